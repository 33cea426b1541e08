"""What is not set, such as the address of a tensor that has no buffer, may be passed on, and may not be used."""

import numpy as np
import pytest

import npurig

SOURCE = """using namespace AscendC;
__simt_vf__ void threads(__gm__ int* far, __ubuf__ int* near, int use) {
    if (use == 1) far[threadIdx.x] = 1;
    if (use == 2) near[threadIdx.x] = 1;
}
__simd_vf__ void lanes(__ubuf__ int* near, int use) {
    Reg::RegTensor<int> a;
    if (use == 3) Reg::LoadAlign(a, near);
}
__global__ __vector__ void k(__gm__ int* out, int use) {
    LocalTensor<int> first(TPosition::VECCALC, 0, 64), local; GlobalTensor<int> global;
    first.SetValue(0, 1); first.SetValue(8, 1);
    auto far = (__gm__ int*)global.GetPhyAddr();
    auto near = (__ubuf__ int*)local[0].GetPhyAddr();
    asc_vf_call<threads>(dim3(32), far, near, use);
    asc_vf_call<lanes>(near, use);
    out[0] = use == 4 ? *far : use == 5 ? *near : 7;
    if (use == 6) out[0] = *(__ubuf__ int*)(local.GetPhyAddr() + 32);
    if (use == 7) out[0] = local[8].GetValue(0);
}"""


def test_the_address_may_be_taken_and_passed_on(run):
    assert run(SOURCE, npurig.Out(1, np.int32), np.int32(0)) == [7]


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (1, "k.asc:3: out-of-bounds: .* no buffer when its address was taken at k.asc:13"),
        (2, "k.asc:4: out-of-bounds: .* no buffer when its address was taken at k.asc:14"),
        (3, "k.asc:8: out-of-bounds: .* no buffer"),
        (4, "k.asc:17: out-of-bounds: .* no buffer"),
        (5, "k.asc:17: out-of-bounds: .* no buffer"),
        (6, "k.asc:18: out-of-bounds"),
        (7, "k.asc:19: uninitialized: the tensor is used before it is given a buffer"),
    ],
)
def test_its_use_is_a_finding(run, use, words):
    with pytest.raises(npurig.Finding, match=words):
        run(SOURCE, npurig.Out(1, np.int32), np.int32(use))


IGNORING = """using namespace AscendC;
__aicore__ int inner(__ubuf__ int* far, int scale) { if constexpr (USE == 1) return *far; return USE == 2 ? scale : 7; }
__aicore__ int outer(__ubuf__ int* far, int scale) { auto next = far + 8; return inner(next, scale); }
__simd_vf__ void lanes(__ubuf__ int* near) { Reg::RegTensor<int> a; if constexpr (USE == 3) Reg::LoadAlign(a, near); }
__global__ __vector__ void k(__gm__ int* out) {
    LocalTensor<int> tile(TPosition::VECCALC, 0, 64); __ubuf__ int *far, *near;
    int scale = tile(0);
    out[blockIdx.x * 16] = outer(far, scale) + u_int32_t(blockIdx.x);
    asc_vf_call<lanes>(near);
}"""


def test_an_argument_that_is_never_used_need_not_be_set(run):
    out = run(IGNORING, npurig.InOut(np.zeros(32, np.int32)), blocks=2, defines={"USE": 0})
    assert out[::16].tolist() == [7, 8]


@pytest.mark.parametrize(
    ("use", "words"), [(1, ":8: .*'far' is read"), (2, ":7: .*'tile'"), (3, ":9: .*'near' is read")]
)
def test_one_that_is_used_must_be(run, use, words):
    with pytest.raises(npurig.Finding, match=words):
        run(IGNORING, npurig.Out(32, np.int32), defines={"USE": use})
