"""Matrix products on cube cores. The operands are small integers, so every order of summing gives the same bits."""

import numpy as np
import pytest

import npurig
from npurig import InOut, Out
from npurig.device.dtypes import DTYPES
from npurig_suites.kernel_loading.checks import finding
from npurig_suites.queue_kernels import load_for_cube

M, N, K = 30, 56, 140
BY_ROWS, BY_SQUARES, BY_WINDOWS = range(3)
BIAS, RELU, UNIT_FLAG, SCALES = 1, 2, 4, 8
WAITS = ("MTE2_MTE1", "MTE1_M", "MTE1_MTE2", "M_MTE1", "M_FIX", "PIPE_M")
SOURCE = """
constexpr uint16_t M = 30, N = 56, K = 140, PART = K / 2;
#define SYNC(number, event) if (omit != number) { SetFlag<HardEvent::event>(0); WaitFlag<HardEvent::event>(0); }
#define PARAMETERS GM_ADDR a, GM_ADDR b, GM_ADDR extra, GM_ADDR c, uint32_t route, uint32_t with, uint32_t omit
template <class T> __aicore__ GlobalTensor<T> Global(GM_ADDR at) {
    GlobalTensor<T> made;
    made.SetGlobalBuffer((__gm__ T*)at);
    return made;
}

template <class T> __aicore__ void LoadWindows(const LocalTensor<T>& to, const LocalTensor<T>& from,
                                               uint16_t rows, uint16_t columns, bool flips) {
    LoadData3DParamsV2<T> load;
    load.l1H = 1, load.l1W = load.mExtension = rows, load.channelSize = load.kExtension = columns;
    load.enTranspose = flips;
    LoadData(to, from, load);
}

// K is taken in two parts. With route 0, b is stored as [N, K].
template <class T, class Sum, class Result> __aicore__ void Product(QuantMode_t mode, PARAMETERS) {
    InitSocState();
    constexpr uint16_t K0 = 32 / sizeof(T), FRACTAL = 16 * K0, BLOCKS = (PART + K0 - 1) / K0;
    constexpr uint16_t SIDE = K0 < 16 ? 16 : K0, DEPTH = (PART + SIDE - 1) / SIDE * SIDE;
    LocalTensor<T> a1(TPosition::A1, 0, 8192), b1(TPosition::B1, 32768, 8192);
    LocalTensor<T> a2(TPosition::A2, 0, 8192), b2(TPosition::B2, 0, 8192);
    LocalTensor<Sum> bias1(TPosition::C1, 65536, 64), bias2(TPosition::C2, 0, 64), sums(TPosition::CO1, 0, 32 * 64);
    LocalTensor<uint64_t> scales(TPosition::C1, 66560, 64);
    if (with & 1) DataCopy(bias1, Global<Sum>(extra), 64);
    if (with & 8) { DataCopy(scales, Global<uint64_t>(extra), 64); SYNC(9, MTE2_FIX) }
    for (int part = 0; part < 2; ++part) {
        DataCopy(a1, Global<T>(a)[part * PART], Nd2NzParams(1, M, PART, 0, K, 32, 1, 0));
        if (route == 0) DataCopy(b1, Global<T>(b)[part * PART], Nd2NzParams(1, N, PART, 0, K, 64, 1, 0));
        else DataCopy(b1, Global<T>(b)[part * PART * N], Nd2NzParams(1, PART, N, 0, N, DEPTH, 1, 0));
        SYNC(0, MTE2_MTE1)
        if (part == 0 && with & 1) DataCopy(bias2, bias1, 64);
        if (route == 2) LoadWindows(a2, a1, 32, BLOCKS * K0, false);
        else if (__NPU_ARCH__ == 3510) LoadData(a2, a1, LoadData2DParams(0, 2 * BLOCKS, 1, 0, 0, false, 0));
        else for (uint16_t i = 0; i < 2; ++i) LoadData(a2[i * BLOCKS * FRACTAL], a1, {i, BLOCKS, 2, 0, 0, false, 0});
        if (route == 0) LoadData(b2, b1, LoadData2DParams(0, 4 * BLOCKS, 1, 0, 0, false, 0));
        if constexpr (sizeof(T) > 1) if (route == 2) LoadWindows(b2, b1, DEPTH, 64, true);
        if constexpr (sizeof(T) < 4) if (route == 1) for (uint16_t i = 0; i < BLOCKS; ++i)
            LoadDataWithTranspose(b2[i * 4 * FRACTAL], b1, LoadData2dTransposeParams(
                i, 64 / K0, BLOCKS, K0 / 16 - 1, 0));
        SYNC(1, MTE1_M)
        SYNC(2, MTE1_MTE2)
        MmadParams product(M, N, PART, with & 4 ? 2 + part : 0, false, part == 0 && !(with & 1));
        if (part == 0 && with & 1) Mmad(sums, a2, b2, bias2, product);
        else Mmad(sums, a2, b2, product);
        if (omit != 5) { PipeBarrier<PIPE_M>(); SYNC(3, M_MTE1) }
        else { a2 = a2[4096]; b2 = LocalTensor<T>(TPosition::B2, 32768, 8192); }  // M_MTE1 would order the products too
    }
    if (!(with & 4)) SYNC(4, M_FIX)
    FixpipeParamsV220 out(N, M, 32, N, with & 2);
    out.quantPre = mode, out.unitFlag = with & 4 ? 3 : 0;
    if (with & 8) Fixpipe(Global<Result>(c), sums, scales, out);
    else Fixpipe(Global<Result>(c), sums, out);
    PipeBarrier<PIPE_ALL>();
}
#define KERNEL(name, T, Sum, Result, mode) extern "C" __global__ __cube__ void name(PARAMETERS) { \\
    Product<T, Sum, Result>(mode, a, b, extra, c, route, with, omit); }
KERNEL(float16_float32, half, float, float, NoQuant)
KERNEL(bfloat16_bfloat16, bfloat16_t, float, bfloat16_t, F322BF16)
KERNEL(float32_float16, float, float, half, F322F16)
KERNEL(int8_int32, int8_t, int32_t, int32_t, NoQuant)
KERNEL(int8_int8, int8_t, int32_t, int8_t, VREQ8)

// Each block multiplies 16 x 16 matrices through queues, and each of its vector cores doubles half of the rows.
extern "C" __global__ __mix__(1, 2) void mixed(GM_ADDR a, GM_ADDR b, GM_ADDR c, uint32_t waits) {
    TPipe pipe;
    if ASCEND_IS_AIC {
        TQue<TPosition::A1, 1> first; TQue<TPosition::A2, 1> left; TQue<TPosition::B2, 1> right;
        TQue<TPosition::CO1, 1> results;
        pipe.InitBuffer(first, 1, 1024), pipe.InitBuffer(left, 1, 512), pipe.InitBuffer(right, 1, 512);
        pipe.InitBuffer(results, 1, 1024);
        LocalTensor<half> both = first.AllocTensor<half>(), x = left.AllocTensor<half>(), y = right.AllocTensor<half>();
        DataCopy(both, Global<half>(a)[256 * GetBlockIdx()], 256);
        DataCopy(both[256], Global<half>(b), 256);
        first.EnQue(both), both = first.DeQue<half>();
        LoadData(x, both, LoadData2DParams(0, 1, 1, 0, 0, false, 0));
        LoadData(y, both[256], LoadData2DParams(0, 1, 1, 0, 0, true, 0));
        left.EnQue(x), right.EnQue(y), x = left.DeQue<half>(), y = right.DeQue<half>();
        LocalTensor<float> sums = results.AllocTensor<float>();
        Mmad(sums, x, y, MmadParams(16, 16, 16, 0, false, true));
        results.EnQue(sums), sums = results.DeQue<float>();
        Fixpipe(Global<float>(c)[256 * GetBlockIdx()], sums, FixpipeParamsV220(16, 16, 16, 16, false));
        first.FreeTensor(both), left.FreeTensor(x), right.FreeTensor(y), results.FreeTensor(sums);
        CrossCoreSetFlag<2, PIPE_FIX>(1);
    } else {
        TBuf<> held;
        pipe.InitBuffer(held, 512);
        LocalTensor<float> rows = held.Get<float>();
        if (waits) CrossCoreWaitFlag(1);
        DataCopy(rows, Global<float>(c)[128 * GetBlockIdx()], 128);
        PipeBarrier<PIPE_ALL>();
        Muls(rows, rows, 2.0f, 128);
        PipeBarrier<PIPE_ALL>();
        DataCopy(Global<float>(c)[128 * GetBlockIdx()], rows, 128);
    }
}
"""
CASES = [
    ("float16_float32", BY_ROWS, 0),
    ("float16_float32", BY_SQUARES, BIAS | RELU),
    ("float16_float32", BY_WINDOWS, UNIT_FLAG),
    ("bfloat16_bfloat16", BY_WINDOWS, BIAS),
    ("float32_float16", BY_ROWS, RELU),
    ("float32_float16", BY_WINDOWS, 0),
    ("int8_int32", BY_ROWS, BIAS),
    ("int8_int32", BY_SQUARES, UNIT_FLAG),
]


@pytest.fixture
def module(device):
    return load_for_cube(device, SOURCE)


@pytest.fixture
def operands(rng):
    return rng.integers(-3, 4, (M, K)), rng.integers(-3, 4, (K, N))


def multiply(module, name, operands, extra, route=BY_ROWS, options=0, omit=99):
    (a, b), (given, result) = operands, (DTYPES[each] for each in name.split("_"))
    stored = np.ascontiguousarray(b.T if route == BY_ROWS else b)
    settings = map(np.uint32, (route, options, omit))
    return module.run(name, a.astype(given), stored.astype(given), extra, Out((M, N), result), *settings)


@pytest.mark.parametrize(("name", "route", "options"), CASES)
def test_a_product_with_ragged_edges_is_exact(module, operands, rng, name, route, options):
    bias = rng.integers(-50, 50, 64)
    wanted = operands[0] @ operands[1] + (bias[:N] if options & BIAS else 0)
    wanted = np.maximum(wanted, 0) if options & RELU else wanted
    result = multiply(module, name, operands, bias.astype("int32" if "int" in name else "float32"), route, options)
    npurig.assert_close(result, wanted.astype("float32").astype(result.dtype), rule="exact")


def test_each_column_has_its_own_scale_and_offset(module, operands, rng):
    """A scale keeps only ten bits of its fraction, so the low ones here change nothing."""
    scales, offsets = rng.choice(np.float32([0.25, 0.5, 1.5, 2]), 64), rng.integers(-20, 20, 64)
    words = scales.view("uint32").astype("int64") | 0x1FFF | offsets % 512 << 37 | 1 << 46
    scaled = np.rint((operands[0] @ operands[1]) * scales[:N].astype("float64")).clip(-256, 255)
    result = multiply(module, "int8_int8", operands, words.astype("uint64"), options=SCALES)
    npurig.assert_close(result, (scaled + offsets[:N]).clip(-128, 127).astype("int8"), rule="exact")


@pytest.mark.parametrize("wait", WAITS)
@pytest.mark.npu_self_test
def test_each_missing_wait_is_named(module, operands, wait):
    with finding("missing-sync", f"(HardEvent::|PipeBarrier<){wait}>"):
        multiply(module, "float16_float32", operands, np.zeros(64, "float32"), omit=WAITS.index(wait))


def run_mixed(module, rng, waits):
    a, b = rng.integers(-3, 4, (48, 16)), rng.integers(-3, 4, (16, 16))
    cleared = InOut(np.zeros((48, 16), "float32"))
    return module.run("mixed", a.astype("float16"), b.astype("float16"), cleared, np.uint32(waits), blocks=3), a @ b


def test_vector_cores_finish_what_their_cube_core_began(module, rng):
    result, product = run_mixed(module, rng, waits=True)
    npurig.assert_close(result, np.float32(2 * product), rule="exact")


@pytest.mark.npu_self_test
def test_a_vector_core_that_does_not_wait_races_with_its_cube_core(module, rng):
    with finding("race", "cube core"):
        run_mixed(module, rng, waits=False)
