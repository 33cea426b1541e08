import numpy as np
import pytest

import npurig

SOURCE = """using namespace AscendC;
constexpr int32_t INT_MAX = 64;  // Huawei's header leaves this name free
struct Pool {
    template <class Q> __aicore__ void Give(Q& queue, uint32_t size) {
        queue.InitStartBufHandle(GetBufHandle(0), 1, size);
        queue.InitBufHandle(this, 0, GetBufHandle(0), GetCurAddr(), size);
        SetCurAddr(GetCurAddr() + size);
    }
    EXTERN_IMPL_BUFPOOL(Pool, TPosition::VECCALC, 4);
};
__global__ __vector__ void k(__gm__ int64_t* out, uint32_t size) {
    TPipe pipe; TBuf<> before, first, second; Pool pool;
    pipe.InitBuffer(before, 96); pipe.InitBufPool(pool, 2 * INT_MAX);
    pool.Give(first, INT_MAX); pool.Give(second, size);
    out[0] = first.Get<half>().GetPhyAddr(); out[1] = second.Get<half>().GetPhyAddr();
}"""


def test_a_pool_of_the_user_s_places_buffers_inside_its_share(run):
    assert run(SOURCE, npurig.Out(2, "int64"), np.uint32(64), soc="910B").tolist() == [96, 160]
    with pytest.raises(npurig.Finding, match=r"k\.asc:6: ub-overflow"):
        run(SOURCE, npurig.Out(2, "int64"), np.uint32(96), soc="910B")
