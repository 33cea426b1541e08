"""The Matmul object, in its three forms."""

import numpy as np
import pytest

import npurig
from npurig import InOut, Out, Workspace
from npurig_suites.kernel_loading.checks import finding
from npurig_suites.kernel_loading.matmuls import BIASES, HEAD, TILING_FIELDS, A, B, K, M, N, plan, product, small
from npurig_suites.queue_kernels import load_for_cube

TRANSPOSED, BIAS, TAIL, ATOMIC, TILES, IN_PLACE = 1, 2, 4, 8, 16, 32
SOURCE = (
    HEAD
    + """
extern "C" __global__ __cube__ void plain(PARAMETERS) {
    MatmulImpl<Far<half>, Far<half>, Far<float>> mm;
    START(mm);
    if (with & 4) mm.SetTail(19, 33, 20);
    mm.SetTensorA(Global<half>(with & 32 ? c : a), with & 1), mm.SetTensorB(Global<half>(b), with & 1);
    if (with & 2) mm.SetBias(Global<float>(extra));
    if (with & 16) for (int i = 0; mm.Iterate(); ++i) mm.GetTensorC(Global<float>(c)[256 * i], 0, true);
    else mm.IterateAll(Global<float>(c), with & 8 ? 1 : 0);
    mm.End();
}

static_assert(sizeof(TCubeTiling) == 200 && alignof(TCubeTiling) == 8);
extern "C" __global__ __cube__ void kept_in_l0c(PARAMETERS) {
    MatmulImpl<Far<half>, Far<half>, MatmulType<TPosition::CO1, CubeFormat::NZ, float>, Far<float>, CFG_MDL> mm;
    START(mm);
    LocalTensor<float> sums(TPosition::CO1, 0, 16 * 64);
    mm.SetTensorA(Global<half>(a)), mm.SetTensorB(Global<half>(b));
    for (int i = 0; i < 4; ++i) mm.Iterate(false, sums[256 * i]);
    if (with) { SetFlag<HardEvent::M_FIX>(0); WaitFlag<HardEvent::M_FIX>(0); }
    Fixpipe(Global<float>(c), sums, FixpipeParamsV220(64, 16, 16, 64, false));
    mm.End();
}

extern "C" __global__ __cube__ void quantised(PARAMETERS) {
    using Rows = MatmulType<TPosition::GM, CubeFormat::ND, int8_t>;
    MatmulImpl<Rows, MatmulType<TPosition::GM, CubeFormat::NZ, int8_t>, Far<half>, Far<int32_t>, CFG_MDL> mm;
    START(mm);
    mm.SetTensorA(Global<int8_t>(a)), mm.SetTensorB(Global<int8_t>(b));
    if (with) mm.SetQuantVector(Global<uint64_t>(extra));
    mm.IterateAll(Global<half>(c));
    mm.End();
}

extern "C" __global__ __cube__ void batch(PARAMETERS) {
    constexpr auto ND = CubeFormat::ND;
    constexpr auto NORMAL = LayoutMode::NORMAL;
    MatmulImpl<Far<half, ND, NORMAL>, Far<half, ND, NORMAL>, Far<float, ND, NORMAL>, Far<float>> mm;
    START(mm);
    mm.SetTensorA(Global<half>(a)), mm.SetTensorB(Global<half>(b)), mm.SetBias(Global<float>(extra));
    mm.SetBatchNum(4, 2);
    mm.IterateBatch(Global<float>(c), false, 0, false);
    mm.End();
}

// Each vector core has a 16 x 16 matrix x. It makes x @ b + bias in c, and doubles it, or else makes x @ b in the UB.
extern "C" __global__ __mix__(1, 2) void served(PARAMETERS, __kfc_workspace__ GM_ADDR system) {
    TPipe pipe;
    TCubeTiling tiling;
    for (int i = 0; i < 50; ++i) ((int32_t*)&tiling)[i] = ((__gm__ int32_t*)plan)[i];
    Matmul<Far<half>, Far<half>, Far<float>> far;
    Matmul<MatmulType<TPosition::VECOUT, CubeFormat::ND, half>, Far<half>,
           MatmulType<TPosition::VECIN, CubeFormat::ND, float>, Far<float>> near;
    REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), far, &tiling, near, &tiling);
    TBuf<> left, right;
    pipe.InitBuffer(left, 512), pipe.InitBuffer(right, 1024);
    LocalTensor<float> result = right.Get<float>();
    GlobalTensor<half> x = Global<half>(a)[256 * GetBlockIdx()];
    GlobalTensor<float> own;
    own.SetGlobalBuffer((__gm__ float*)c + (with == 4 ? 0 : 256 * GetBlockIdx()), 256);
    if (with == 2 || with == 3) {
        DataCopy(left.Get<half>(), x, 256);
        PipeBarrier<PIPE_ALL>();
        near.SetTensorA(left.Get<half>()), near.SetTensorB(Global<half>(b));
        if (with == 2) while (near.Iterate()) near.GetTensorC(result, 0, true);
        else near.SetWorkspace(own), near.Iterate<false>(), near.GetTensorC<false>(result);
        near.End();
    } else {
        far.SetTensorA(x), far.SetTensorB(Global<half>(b)), far.SetBias(Global<float>(extra));
        if (with == 7) CrossCoreSetFlag<1, PIPE_MTE3>(3), CrossCoreWaitFlag(3);
        if (with == 5) far.SetOrgShape(16, 16, 16);
        far.IterateAll<false>(own, 0, false, with != 6);
        if (with) far.WaitIterateAll();
        PipeBarrier<PIPE_ALL>();
        DataCopy(result, own, 256);
        PipeBarrier<PIPE_ALL>();
        Muls(result, result, 2.0f, 256);
    }
    PipeBarrier<PIPE_ALL>();
    DataCopy(own, result, 256);
}
"""
)


@pytest.fixture
def module(device):
    return load_for_cube(device, SOURCE)


@pytest.mark.parametrize("options", [0, TRANSPOSED | BIAS, TAIL | BIAS, ATOMIC])
def test_a_whole_product(module, options):
    before = small(M, N, dtype=np.float32)
    m, n, k = (19, 33, 20) if options & TAIL else (M, N, K)
    expected = before.copy()
    expected[:m, :n] = product(A[:m, :k], B[:k, :n])
    if options & BIAS:
        expected[:m, :n] += BIASES[:n]
    if options & ATOMIC:
        expected += before
    a, b = (A.T.copy(), B.T.copy()) if options & TRANSPOSED else (A, B)
    found = module.run("plain", a, b, BIASES, InOut(before), plan(), np.uint32(options))
    npurig.assert_close(found, expected, rule="exact")


@pytest.mark.parametrize(
    ("changes", "order"),
    [
        ({}, "00 10 01 11 02 12 03 13"),
        ({"iterateOrder": 1}, "00 01 02 03 10 11 12 13"),
        ({"stepM": 2, "stepN": 2, "depthA1": 4, "depthB1": 4}, "00 01 10 11 02 03 12 13"),
        ({"stepM": 2, "stepN": 2, "depthA1": 4, "depthB1": 4, "iterateOrder": 1}, "00 10 01 11 02 12 03 13"),
    ],
)
def test_iterate_gives_tiles_in_the_tilings_order(module, changes, order):
    tiles = product(A[:32], B).reshape(2, 16, 4, 16)
    found = module.run("plain", A, B, BIASES, Out((8, 16, 16), "float32"), plan(32, **changes), np.uint32(TILES))
    expected = np.stack([tiles[int(row), :, int(column)] for row, column in order.split()])
    npurig.assert_close(found, expected, rule="exact")


def kept_in_l0c(module, *, waits):
    return module.run("kept_in_l0c", A, B, BIASES, Out((16, N), "float32"), plan(16), np.uint32(waits))


def test_tiles_may_stay_in_the_kernels_own_l0c(module):
    npurig.assert_close(kept_in_l0c(module, waits=True), product(A[:16], B), rule="exact")


@pytest.mark.npu_self_test
def test_a_tile_in_l0c_must_be_waited_for(module):
    with finding("missing-sync", "M_FIX"):
        kept_in_l0c(module, waits=False)


def quantised(module, *, has_scales):
    scales = 2.0 ** -(np.arange(N) % 3).astype(np.float32)
    a, b = small(M, 64, dtype=np.int8), small(64, N, dtype=np.int8)
    as_nz, words = b.reshape(64, -1, 32).swapaxes(0, 1).copy(), scales.view(np.uint32).astype(np.uint64)
    tiling = plan(k=64, baseN=32, baseK=32)
    found = module.run("quantised", a, as_nz, words, Out((M, N), "float16"), tiling, np.uint32(has_scales))
    return found, (product(a, b) * scales).astype(np.float16)


def test_an_nz_operand_and_a_scale_for_each_column(module):
    npurig.assert_close(*quantised(module, has_scales=True), rule="exact")


def test_a_batch_repeats_the_operand_that_has_fewer_matrices(module):
    a, b, biases = small(4, M, K), small(2, K, N), small(4, 1, N, dtype=np.float32)
    axes = {"A": (4, M, 1, 1, K), "B": (2, N, 1, 1, K), "C": (4, M, 1, 1, N)}
    names = [each for each in TILING_FIELDS.split() if "LayoutInfo" in each]
    tiling = plan(BatchNum=4, **dict(zip(names, (size for each in axes.values() for size in each), strict=True)))
    found = module.run("batch", a, b, biases, Out((4, M, N), "float32"), tiling, np.uint32(0))
    npurig.assert_close(found, product(a, b.repeat(2, 0)) + biases, rule="exact")


def served(module, way, system_bytes=16 << 20):
    a, b, system = small(4, 16, 16), small(16, 16), Workspace(system_bytes)
    out = InOut(np.zeros((4, 16, 16), np.float32))
    return module.run("served", a, b, BIASES, out, plan(16, 16, 16), np.uint32(way), system, blocks=2), product(a, b)


@pytest.mark.parametrize("way", [1, 2, 3], ids=["awaited", "in-the-ub", "parked"])
def test_the_cube_serves_both_of_its_vector_cores(module, way):
    found, expected = served(module, way)
    npurig.assert_close(found, 2 * (expected + BIASES[:16]) if way == 1 else expected, rule="exact")


@pytest.mark.npu_self_test
@pytest.mark.parametrize(
    ("way", "kind", "words"),
    [
        (0, "race", "Matmul.*WaitIterateAll"),
        (4, "race", "vector core"),
        (5, "matmul-misuse", "SetOrgShape undoes"),
        (6, "deadlock", "waitIterateAll"),
        (7, "matmul-misuse", "flags 0 to 3"),
    ],
)
def test_mistakes_of_a_client(module, way, kind, words):
    with finding(kind, words):
        served(module, way)


@pytest.mark.npu_self_test
@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({"baseM": 256, "baseK": 256}, "bad-tiling", "L0A"),
        ({"baseM": 512, "baseN": 256}, "bad-tiling", "L0C"),
        ({"depthB1": 1024}, "bad-tiling", "L1 has"),
        ({"baseN": 24}, "bad-tiling", "multiple of 16"),
        ({"baseK": 24}, "bad-tiling", "baseK is 24"),
        ({"stepM": 0}, "bad-tiling", "stepM is 0"),
        ({"isBias": 0}, "bad-tiling", "isBias"),
        ({"singleCoreM": M + 1}, "out-of-bounds", "'a'"),
    ],
)
def test_a_tiling_must_fit_the_chip_and_the_tensors(module, changes, kind, words):
    with finding(kind, words):
        module.run("plain", A, B, BIASES, Out((M, N), "float32"), plan(**changes), np.uint32(BIAS))


@pytest.mark.npu_self_test
@pytest.mark.npu_needs("950")
def test_a_950_may_pass_requests_through_its_shared_buffer(device):
    module = load_for_cube(device, "#define ENABLE_CV_COMM_VIA_SSBUF true\n" + SOURCE)
    found, expected = served(module, 5)
    npurig.assert_close(found, 2 * (expected + BIASES[:16]), rule="exact")
    with finding("race", "Matmul"):
        served(module, 0)


RAGGED = """
extern "C" __global__ __mix__(1, 2) void ragged(PARAMETERS) {
    TPipe pipe;
    Matmul<MatmulType<TPosition::VECOUT, CubeFormat::ND, half>, Far<half>, Far<float, CubeFormat::ND_ALIGN>> mm;
    REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), mm, (__gm__ TCubeTiling*)plan);
    if (GetSubBlockIdx()) return;
    LocalTensor<half> x(TPosition::VECOUT, 0, 16 * 32);
    DataCopy(x, Global<half>(a), 16 * 32);
    if (with != 1) PipeBarrier<PIPE_ALL>();
    if (with != 2) mm.SetLocalWorkspace(LocalTensor<uint8_t>(TPosition::VECCALC, 1024, 16 * 32));
    mm.SetTensorA(x), mm.SetTensorB(Global<half>(b));
    mm.IterateAll(Global<float>(c));
}
"""


@pytest.mark.npu_self_test
@pytest.mark.npu_needs("950")
def test_with_the_shared_buffer_rows_in_the_ub_are_padded_and_so_are_aligned_results(device):
    module = load_for_cube(device, "#define ENABLE_CV_COMM_VIA_SSBUF true\n" + HEAD + RAGGED)
    a, b = small(16, 32), small(20, 13)

    def run(way):
        return module.run(
            "ragged", a, b, BIASES, InOut(np.zeros((16, 16), "float32")), plan(16, 13, 20), np.uint32(way)
        )

    found = run(0)
    npurig.assert_close(found[:, :13], product(a[:, :20], b), rule="exact")
    with finding("uninitialized", "48 of the 48"):
        np.sum(found[:, 13:])
    with finding("missing-sync", "MTE2_MTE3"):
        run(1)
    with finding("matmul-misuse", "SetLocalWorkspace"):
        run(2)


@pytest.mark.npu_self_test
def test_a_result_needs_defined_operands_and_its_scales(module):
    with finding("uninitialized", "comes from bytes of A"):
        module.run("plain", A, Workspace(B.nbytes), BIASES, Out((M, N), "float32"), plan(), np.uint32(0))
    with finding("matmul-misuse", "SetQuantVector"):
        quantised(module, has_scales=False)


@pytest.mark.npu_self_test
def test_a_result_must_not_overwrite_what_later_tiles_read(module):
    with finding("missing-sync", "buffer 'c'"):
        module.run("plain", A, B, BIASES, InOut(small(M, N, dtype=np.float32)), plan(), np.uint32(IN_PLACE))


@pytest.mark.npu_self_test
def test_clients_need_the_whole_of_the_systems_workspace(module):
    with finding("out-of-bounds", "GetLibApiWorkSpaceSize"):
        served(module, 1, system_bytes=4096)


@pytest.mark.npu_self_test
@pytest.mark.npu_needs("910B")
def test_rows_too_far_apart_for_one_copy_need_a_config_that_says_so(module):
    a, tiling = np.ones((2, 1 << 16), np.float16), plan(2, Ka=1 << 16)
    with finding("matmul-misuse", "intrinsicsCheck"):
        module.run("plain", a, B, BIASES, Out((2, N), "float32"), tiling, np.uint32(0))
