"""Matmuls whose kernel has a say in L1: operands in TSCM, callbacks that copy them in, and policies."""

import numpy as np
import pytest

import npurig
from npurig import InOut, Out, Workspace
from npurig_suites.kernel_loading.checks import finding
from npurig_suites.kernel_loading.matmuls import BIASES, HEAD, A, B, K, M, N, plan, product, small
from npurig_suites.queue_kernels import load_for_cube

FROM_UB, UNAWAITED, CROWDED, NO_COPY = 1, 2, 4, 8
SOURCE = (
    HEAD
    + """
// Each vector core multiplies two 16 x 32 matrices of its own by b, through one buffer of L1.
template <TPosition from> __aicore__ void ThroughTscm(PARAMETERS) {
    TPipe pipe;
    TCubeTiling tiling;
    for (int i = 0; i < 50; ++i) ((int32_t*)&tiling)[i] = ((__gm__ int32_t*)plan)[i];
    using Near = MatmulType<TPosition::TSCM, CubeFormat::NZ, half, false, LayoutMode::NONE, false, from>;
    Matmul<Near, Far<half>, Far<float>> mm;
    REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), mm, &tiling);
    TSCM<from, 1> shared;
    TBuf<> own;
    pipe.InitBuffer(shared, 1, with & 4 ? 256 << 10 : 1024), pipe.InitBuffer(own, 2048);
    for (int turn = 0, index = 2 * GetBlockIdx(); turn < 2; ++turn, ++index) {
        LocalTensor<half> x = shared.template AllocTensor<half>(), staged = own.Get<half>()[512 * turn];
        if constexpr (from == TPosition::GM) {
            if (!(with & 8)) DataCopy(x, Global<half>(a)[512 * index], Nd2NzParams(1, 16, 32, 0, 32, 16, 1, 0));
        } else {
            for (int half_ = 0; half_ < 2; ++half_)
                DataCopy(staged[256 * half_], Global<half>(a)[512 * index + 16 * half_], DataCopyParams(16, 1, 1, 0));
            SetFlag<HardEvent::MTE2_MTE3>(0), WaitFlag<HardEvent::MTE2_MTE3>(0);
            DataCopy(x, staged, 512);
        }
        shared.EnQue(x), x = shared.template DeQue<half>();
        mm.SetTensorA(x), mm.SetTensorB(Global<half>(b));
        if (with & 2) mm.template IterateAll<false>(Global<float>(c)[256 * index]);
        else mm.IterateAll(Global<float>(c)[256 * index]);
        mm.End();
        shared.FreeTensor(x);
    }
}
extern "C" __global__ __mix__(1, 2) void through_tscm(PARAMETERS, __kfc_workspace__ GM_ADDR system) {
    if (with & 1) ThroughTscm<TPosition::VECOUT>(a, b, extra, c, plan, with);
    else ThroughTscm<TPosition::GM>(a, b, extra, c, plan, with);
}

// Operators name TSCM with the format of the matrix in global memory, and fill a queue of their own.
extern "C" __global__ __cube__ void preloaded(PARAMETERS) {
    MatmulImpl<MatmulType<TPosition::TSCM, CubeFormat::ND, half>, Far<half>, Far<float>> mm;
    START(mm);
    TQue<TPosition::A1, 1> queue;
    pipe.InitBuffer(queue, 1, 48 * 48 * 2);
    LocalTensor<half> x = queue.AllocTensor<half>();
    DataCopy(x, Global<half>(a), Nd2NzParams(1, 40, 48, 0, 48, 48, 1, 0));
    if (with != 1) queue.EnQue(x), x = queue.DeQue<half>();
    if (with == 2) mm.SetTensorA(Global<half>(a));
    else mm.SetTensorA(x);
    mm.SetTensorB(Global<half>(b));
    mm.IterateAll(Global<float>(c));
    mm.End();
}

template <const MatmulConfig& config, class Callbacks, template <const auto&, class...> class Policy>
__aicore__ void Whole(PARAMETERS) {
    MatmulImpl<Far<half>, Far<half>, Far<float>, Far<float>, config, Callbacks, Policy> mm;
    START(mm);
    mm.SetUserDefInfo(2), mm.SetSelfDefineData(with);
    mm.SetTensorA(Global<half>(a)), mm.SetTensorB(Global<half>(b));
    mm.IterateAll(Global<float>(c));
    mm.End();
}
#define WHOLE(name, ...) \\
    extern "C" __global__ __cube__ void name(PARAMETERS) { Whole<__VA_ARGS__>(a, b, extra, c, plan, with); }
WHOLE(upper, CFG_NORM, MatmulCallBackFunc<>, Impl::Detail::TrianUpperMatmulPolicy)
WHOLE(lower, CFG_MDL, MatmulCallBackFunc<>, Impl::Detail::TrianLowerMatmulPolicy)
WHOLE(three_by_three, CFG_MDL, MatmulCallBackFunc<>, Impl::Detail::NBuffer33MatmulPolicy)

// They take every `gap`th row of memory, and leave out the last `missing` rows.
template <int width> __aicore__ void Spaced(const LocalTensor<int8_t>& to, const __gm__ void* from, int row, int column,
                                            int rows, int columns, const uint64_t gap, const uint64_t missing) {
    const int pitch = width * gap;
    DataCopy(to.ReinterpretCast<half>(), Global<half>((GM_ADDR)from)[16 * (row * pitch + column)],
             Nd2NzParams(1, rows - missing, columns, 0, pitch, (rows + 15) / 16 * 16, 1, 0));
}
using Both = MatmulCallBackFunc<nullptr, Spaced<48>, Spaced<64>>;
WHOLE(called_by_tile, CFG_NORM, Both, Impl::Detail::MatmulPolicy)
WHOLE(called_by_step, CFG_MDL, Both, Impl::Detail::MatmulPolicy)
"""
)
WHOLE_K = {"stepKa": 3, "stepKb": 3, "depthA1": 3, "depthB1": 3}


@pytest.fixture
def module(device):
    return load_for_cube(device, SOURCE)


def through_tscm(module, way):
    a, b, out = small(8, 16, 32), small(32, 16), Out((8, 16, 16), "float32")
    arguments = a, b, BIASES, out, plan(16, 16, 32), np.uint32(way), Workspace(16 << 20)
    return module.run("through_tscm", *arguments, blocks=2), product(a, b)


@pytest.mark.parametrize("way", [0, FROM_UB], ids=["from-global-memory", "from-the-ub"])
def test_each_client_has_its_own_part_of_tscm(module, way):
    npurig.assert_close(*through_tscm(module, way), rule="exact")


@pytest.mark.npu_self_test
@pytest.mark.parametrize(
    ("way", "kind", "words"),
    [
        (UNAWAITED, "missing-sync", "L1 buffer 'x'"),
        (UNAWAITED | FROM_UB, "(race|missing-sync)", "L1 buffer 'x'"),
        (CROWDED, "bad-tiling", "SetBufferSpace"),
        (NO_COPY, "uninitialized", "comes from bytes of A"),
    ],
)
def test_mistakes_with_tscm(module, way, kind, words):
    with finding(kind, words):
        through_tscm(module, way)


@pytest.mark.npu_self_test
@pytest.mark.npu_needs("950")
def test_with_the_shared_buffer_tscm_waits_until_the_cube_has_read_it(device):
    module = load_for_cube(device, "#define ENABLE_CV_COMM_VIA_SSBUF true\n" + SOURCE)
    npurig.assert_close(*through_tscm(module, UNAWAITED | FROM_UB), rule="exact")


HALVED = """
extern "C" __global__ __mix__(1, 2) void halved(PARAMETERS) {
    TPipe pipe;
    using Shared = MatmulType<TPosition::GM, CubeFormat::ND, half, false, LayoutMode::NONE, true>;
    Matmul<Shared, Shared, MatmulType<TPosition::VECIN, CubeFormat::ND, float>, Far<float>, CFG_NORM,
           MatmulCallBackFunc<>, Impl::Detail::SplitMMatmulPolicy> mm;
    REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), mm, (__gm__ TCubeTiling*)plan);
    LocalTensor<float> sums(TPosition::VECIN, 0, 256);
    mm.SetTensorA(Global<half>(a)), mm.SetTensorB(Global<half>(b));
    if (with & 1) mm.IterateAll(sums);
    else for (int tile = 0; mm.Iterate(); ++tile) mm.GetTensorC(sums[128 * tile], 0, true);
    if (!(with & 2)) SetFlag<HardEvent::V_MTE3>(0), WaitFlag<HardEvent::V_MTE3>(0);
    DataCopy(Global<float>(c)[256 * GetSubBlockIdx()], sums, 256);
    mm.End();
}
"""


@pytest.mark.npu_self_test
@pytest.mark.npu_needs("950")
def test_with_shared_operands_each_vector_core_gets_half_of_every_tile(device):
    module = load_for_cube(device, "#define ENABLE_CV_COMM_VIA_SSBUF true\n" + HEAD + HALVED)
    a, b = small(32, K), small(K, 16)

    def run(way):
        return module.run("halved", a, b, BIASES, Out((2, 2, 8, 16), "float32"), plan(32, 16), np.uint32(way))

    for way in (0, 1):
        npurig.assert_close(run(way), product(a, b).reshape(2, 2, 8, 16).swapaxes(0, 1), rule="exact")
    with finding("race", "Matmul"):
        run(2)


def whole(module, kernel, way=0, a=A, b=B, **changes):
    return module.run(kernel, a, b, BIASES, InOut(np.full((M, N), 99, np.float32)), plan(**changes), np.uint32(way))


def test_an_operand_in_l1_is_nz_whatever_its_type_says(module):
    npurig.assert_close(whole(module, "preloaded"), product(A, B), rule="exact")


@pytest.mark.parametrize(("kernel", "is_kept"), [("upper", np.less_equal), ("lower", np.greater_equal)])
def test_a_triangular_policy_leaves_the_other_tiles_alone(module, kernel, is_kept):
    kept = is_kept.outer(np.arange(M) // 16, np.arange(N) // 32)
    npurig.assert_close(whole(module, kernel, baseN=32), np.where(kept, product(A, B), np.float32(99)), rule="exact")


def test_three_by_three_tiles_of_a_may_stay_in_l1(module):
    found = whole(module, "three_by_three", **WHOLE_K | {"stepM": 3, "depthA1": 9})
    npurig.assert_close(found, product(A, B), rule="exact")


def called(module, kernel, missing=0, **changes):
    a, b = small(2 * M, K), small(2 * K, N)
    return whole(module, kernel, missing, a, b, **changes), product(a[::2], b[::2])


@pytest.mark.parametrize(
    ("kernel", "changes"),
    [
        ("called_by_tile", {}),
        ("called_by_step", {"stepKa": 2, "depthA1": 4}),
        ("called_by_step", WHOLE_K | {"stepM": 2, "depthA1": 6, "stepN": 3, "depthB1": 9}),
    ],
)
def test_callbacks_copy_the_operands_in(module, kernel, changes):
    npurig.assert_close(*called(module, kernel, **changes), rule="exact")


@pytest.mark.npu_self_test
def test_mistakes_of_a_cube_core(module):
    with finding("missing-sync", "MTE2_MTE1"):
        whole(module, "preloaded", 1)
    with finding("matmul-misuse", "says TPosition::TSCM"):
        whole(module, "preloaded", 2)
    with finding("bad-tiling", "must cover the 3 tiles along M"):
        whole(module, "three_by_three", **WHOLE_K)
    with finding("uninitialized", "comes from bytes of A"):
        called(module, "called_by_tile", missing=1)
