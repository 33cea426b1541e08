import numpy as np
import pytest

import npurig

KERNEL = """#include "kernel_operator.h"
using namespace AscendC;
template <MemDsbT KIND> __global__ __aicore__ void fill(__gm__ int32_t* y)
{
    TPipe pipe;
    TBuf<> buffer;
    pipe.InitBuffer(buffer, 32);
    LocalTensor<int32_t> local = buffer.Get<int32_t>();
    for (int i = 0; i < 8; i++) local.SetValue(i, i);
    DataSyncBarrier<KIND>();
    GlobalTensor<int32_t> out;
    out.SetGlobalBuffer(y);
    DataCopy(out, local, 8);
}
"""


def test_a_barrier_on_the_ub_holds_later_instructions_until_scalar_writes_end(device):
    on_ub, on_gm = "fill<MemDsbT::UB>", "fill<MemDsbT::DDR>"
    module = device.load(device.compile(KERNEL, entries=[on_ub, on_gm], options=["--cce-auto-sync=off"]))
    npurig.assert_close(module.run(on_ub, npurig.Out(8, "int32")), np.arange(8, dtype=np.int32))
    with pytest.raises(npurig.Finding, match="missing-sync"):
        module.run(on_gm, npurig.Out(8, "int32"))
