"""Values of the memory-based calls where the chips differ, or where the suites do not reach."""

import numpy as np
import pytest

import npurig

SOURCE = """using namespace AscendC;
__global__ __vector__ void k(__gm__ {T}* in, __gm__ {T}* out) {{
    GlobalTensor<{T}> x, y; x.SetGlobalBuffer(in); y.SetGlobalBuffer(out);
    LocalMemAllocator<> ub; auto a = ub.Alloc<{T}, 512>(); auto b = ub.Alloc<{T}, 512>(); auto c = ub.Alloc<{T}, 512>();
    DataCopy(a, x, 512); Duplicate(b, {T}(-1), 512); PipeBarrier<PIPE_ALL>();
    {body}
    PipeBarrier<PIPE_ALL>(); DataCopy(y, b, 512);
}}"""
X = np.arange(512, dtype=np.float32)
ROWS = X.reshape(8, 64)


@pytest.fixture
def compute(run):
    def launch(body, x=X, soc="910B"):
        source = SOURCE.format(T="half" if x.dtype == np.float16 else "float", body=body)
        return run(source, x, npurig.Out(512, x.dtype), soc=soc)

    return launch


def bits(*numbers):
    return np.array(numbers, np.uint32).view(np.float32)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("b.SetValue<int64_t>(0, 3); b.template SetValue<float>(1, 0.5f);", np.array([3, 0.5])),
        (
            "DataCopyPad(b, x, {3, 12, 8, 1, 0}, {true, 1, 4, 9.0f});",
            np.array([[9, row, row + 1, row + 2, *[9] * 4, *[-1] * 8] for row in (0, 5, 10)]).ravel(),
        ),
        ("Add(b, a, b, 64, 8, {1, 1, 1, 0, 8, 0});", ROWS.sum(axis=0) - 1),
        (
            "SetMaskCount(); SetVectorMask<float>(0, 70); Adds<float, false>(b, a, 1.0f, MASK_PLACEHOLDER, 1, {});",
            X[:70] + 1,
        ),
        ("Abs(c, a, 3, 1, {}); Abs<float, false>(b, a, MASK_PLACEHOLDER, 1, {});", X[:3]),
        ("Abs(c, a, 3, 1, {}); Abs(c, a, 8); Abs<float, false>(b, a, MASK_PLACEHOLDER, 1, {});", X[:64]),
        ("SetMaskCount(); Copy(b, a, 72, 2, {1, 2, 9, 32});", X.reshape(2, 32, 8)[:, :18:2]),
        ("Axpy(b, a, 2.0f, 5);", 2 * X[:5] - 1),
        ("MulAddDst(b, a, a, 5);", X[:5] ** 2 - 1),
        ("FusedMulAdd(b, a, a[8], 5);", X[8:13] - X[:5]),
        ("WholeReduceMax(b, a, 10, 2, 1, 1, 8);", [9, *bits(9), 73, *bits(9)]),
        ("WholeReduceMin(b, a[8], 64, 1, 1, 1, 8, ReduceOrder::ORDER_INDEX_VALUE);", [*bits(0), 8]),
        ("WholeReduceMax(b, a, 5, 2, 1, 1, 8, ReduceOrder::ORDER_ONLY_INDEX);", bits(4, 4)),
        ("ReduceMax(b, a, c, 300, true);", [299, *bits(299)]),
        ("PairReduceSum(b, a, 1, 6, 1, 1, 8);", [1, 5, 9]),
        ("BlockReduceSum(b, a, 1, 9, 1, 1, 8);", [28, 8]),
        ("uint64_t n; GatherMask(b, a, 4, false, 0, {1, 2, 8, 0}, n); b.SetValue(32, n);", [*X[1:128:4], 32]),
        (
            "auto m = c.ReinterpretCast<uint8_t>(); CompareScalar(m, a, 3.0f, CMPMODE::LT, 128);"
            " Select(b, m, a, a[256], SELMODE::VSEL_CMPMASK_SPR, 128);",
            np.where(np.arange(128) % 64 < 3, X[:128], X[256:384]),
        ),
        (
            "uint32_t to[] = {3, 8}, of[] = {3, 1};"
            " Broadcast<float, 2, 1>(b, a, to, of, c.ReinterpretCast<uint8_t>());",
            X[:3].repeat(8),
        ),
        ("DataCopyPad(b, x[1], {2, 8, 4, 0, 0}, {true, 1, 2, 9});", [9, 1, 2, *[9] * 5, 9, 4, 5, *[9] * 5]),
        ("DataCopyParams p(2, 1, 5, 5); p.srcGap = 2; p.dstStride = 0; DataCopy(b, a, p);", [*X[:8], *X[24:32]]),
        ("uint32_t to[] = {0, 8}, from[] = {1, 8}; Broadcast<float, 2, 0>(b, a, to, from);", []),
        ("DataCopy(b, a, DataCopyParams(2, 1, 1, 0));", [*X[:8], *X[16:24]]),
        (
            "Sort32(c, a, a[64].ReinterpretCast<uint32_t>(), 2); uint16_t n[4] = {32, 32};"
            " MrgSort(b, {c, c[64], c, c}, MrgSort4Info(n, false, 3, 1));",
            np.stack([X[63::-1], X[127:63:-1]], axis=1),
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_call_writes_this_and_nothing_after_it(compute, body, expected):
    expected = np.array(expected, np.float32).ravel()
    npurig.assert_close(compute(body), np.pad(expected, (0, 512 - expected.size), constant_values=-1), rule="exact")


def test_the_950_fills_blocks_that_have_no_enabled_lane(compute):
    assert compute("BlockReduceMax(b, a, 1, 9, 1, 1, 8);", soc="950")[:9].tolist() == [7, 8, *[-np.inf] * 6, -1]


@pytest.mark.parametrize(
    ("soc", "call", "total"),
    [("910B", "512", 2048), ("910B", "128, 4, 8", 2050), ("950", "512", 2048), ("950", "128, 4, 8", 2050)],
)
def test_a_sum_follows_its_chips_order(compute, soc, call, total):
    # In half, 2048 + 1 is 2048, so the ones count only if they meet each other first.
    x = np.zeros(512, np.float16)
    x[[0, 256, 384]] = 2048, 1, 1
    assert compute(f"ReduceSum(b, a, c, {call});", x, soc)[0] == total


@pytest.mark.parametrize(("soc", "kept"), [("910B", True), ("950", False)])
def test_only_the_950_flushes_subnormals(compute, soc, kept):
    assert (compute("Exp(b, a, 1);", np.full(512, -100, np.float32), soc)[0] > 0) == kept


def test_a_rounding_that_a_cast_lacks_is_found(compute):
    with pytest.raises(npurig.Finding, match="not CAST_NONE"):
        compute("Cast(b.ReinterpretCast<int32_t>(), a, RoundMode::CAST_NONE, 8);")


def test_nibbles_round_saturate_and_come_back(compute):
    body = """auto n = c.ReinterpretCast<int4b_t>(); Cast(n[64], a, RoundMode::CAST_FLOOR, 128, 2, {1, 1, 2, 8});
    Cast(b, n[64], RoundMode::CAST_NONE, 20);"""
    x = (X - 9.5).astype(np.float16)
    assert compute(body, x)[:21].tolist() == [-8, -8, *range(-8, 8), 7, 7, -1]
    with pytest.raises(npurig.NotModelledError, match="GetValue on int4b_t"):
        compute("c.ReinterpretCast<int4b_t>().GetValue(1);")


def test_int32_becomes_half_through_the_scale(compute):
    body = "auto n = c.ReinterpretCast<int32_t>(); Duplicate(n, 70000, 8); %s Cast(b, n, RoundMode::CAST_NONE, 8);"
    assert compute(body % "SetDeqScale(half(0.125));", X.astype(np.float16))[0] == 8752
    with pytest.raises(npurig.Finding, match="SetDeqScale"):
        compute(body % "", X.astype(np.float16))


@pytest.mark.parametrize("soc", ["910B", "950"])
def test_init_soc_state_ends_atomic_copies_and_the_counter_mode(compute, soc):
    found = compute("SetAtomicAdd<float>(); SetMaskCount(); InitSocState(); Abs(b, a, 2, 2, {});", soc=soc)
    assert found[[1, 2, 65]].tolist() == [1, -1, 65]


def test_init_soc_state_resets_the_910bs_mask_and_the_950s_scale(compute):
    body = "SetVectorMask<float>(3); InitSocState(); Abs<float, false>(b, a, MASK_PLACEHOLDER, 1, {});"
    assert compute(body)[63] == 63
    body = "auto n = c.ReinterpretCast<int>(); Duplicate(n, 7, 8); InitSocState(); Cast(b, n, RoundMode::CAST_NONE, 8);"
    assert compute(body, X.astype(np.float16), "950")[0] == 7


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("TPipe p; TBuf<> t; p.InitBuffer(in, 32);", npurig.CompileError, "not __gm__ float"),
        ("TPipe p; p.InitBufPool(in, 32);", npurig.CompileError, "takes a TBufPool"),
        ("uint32_t to[] = {3, 8}, of[] = {2, 1}; Broadcast<float, 2, 1>(b, a, to, of);", npurig.Finding, "2x1 .* 3x8"),
        ("y.SetGlobalBuffer(nullptr); DataCopy(y, c, 16);", npurig.Finding, "null pointer"),
        ("SetMaskCount(); Compare(a, a, CMPMODE::LT, 200, {});", npurig.NotModelledError, "counter mode"),
        ("Select(b, a, a, a, SELMODE(3), 8);", npurig.NotModelledError, "SELMODE 3"),
        ("LocalTensor<float> t(TPosition(77), 0, 8);", npurig.NotModelledError, "TPosition 77"),
        ("int n = 9; pipe_barrier(pipe_t(n));", npurig.NotModelledError, "pipe_t 9"),
        ("SetSaturationFlag<SaturationMode(9)>(true);", npurig.NotModelledError, "SaturationMode 9"),
        (
            "Transpose(b, a, c.ReinterpretCast<uint8_t>(), {1, 1, 1, 1, TransposeType(7)});",
            npurig.NotModelledError,
            "7",
        ),
        ("Adds(b, a, nullptr, 8);", npurig.CompileError, "needs a number"),
        (
            "Adds(b, a, c.ReinterpretCast<half>(), 8);",
            npurig.CompileError,
            "needs a number or a LocalTensor of float32",
        ),
        ("Axpy(b, a, x, 8);", npurig.CompileError, "needs a number"),
        ("Compares(b, UnaryRepeatParams{}, a, CMPMODE::LT, 64);", npurig.CompileError, "needs a number"),
        ("Select(b, a, x, a, SELMODE::VSEL_TENSOR_TENSOR_MODE, 8);", npurig.CompileError, "not GlobalTensor"),
        ("int none = 0; b.SetValue(0, DivCeil(1, none));", npurig.DeviceFaultError, "division by zero"),
        ("TQueSync<PIPE_V, PIPE_S> s; s.WaitFlag(0);", npurig.Finding, "no SetFlag"),
        ("ToFloat(1);", npurig.CompileError, "ToFloat takes"),
    ],
)
def test_a_misused_call_names_its_line(compute, body, error, message):
    with pytest.raises(error, match=f"k.asc:6: .*{message}"):
        compute(body, soc="950")


def low_bytes_only(call, kept):
    """`p` has a word whose third byte was never written. The result is the bytes `kept` of what `call` makes of it."""
    return f"""
    auto bytes = c.ReinterpretCast<uint8_t>(); bytes.SetValue(0, 0xF3); bytes.SetValue(1, 0x21); bytes.SetValue(3, 6);
    auto p = c.ReinterpretCast<int32_t>(), q = p[64], r = p[128]; q.SetValue(0, 0x03050117);
    PipeBarrier<PIPE_ALL>(); {call}; PipeBarrier<PIPE_ALL>();
    int at = 0; for (int each : {{{kept}}}) b.SetValue(at++, float(int(bytes.GetValue(512 + each))));"""


@pytest.mark.parametrize(
    ("call", "word"),
    [
        ("Add(r, p, q, 1)", 0x21F3 + 0x0117),
        ("Add(r, q, p, 1, 1, {2, 2, 2, 8, 8, 8})", 0x21F3 + 0x0117),
        ("Sub(r, q, p, 1)", 0x0117 - 0x21F3),
        ("Mul(r, p, q, 1)", 0x21F3 * 0x0117),
        ("Adds(r, p, 29, 1)", 0x21F3 + 29),
        ("Muls(r, p, -3, 1)", 0x21F3 * -3),
    ],
)
def test_an_undefined_byte_of_an_integer_spoils_only_those_above_it(compute, call, word):
    assert compute(low_bytes_only(call, "0, 1"))[:2].tolist() == [word & 255, word >> 8 & 255]
    for spoilt in "23":
        with pytest.raises(npurig.Finding, match="uninitialized"):
            compute(low_bytes_only(call, spoilt))


@pytest.mark.parametrize(
    ("call", "word"),
    [
        ("And(r, p, q, 1)", 0x060021F3 & 0x03050117),
        ("Or(r, p, q, 1)", 0x060021F3 | 0x03050117),
        ("Not(r, p, 1)", ~0x060021F3),
    ],
)
def test_logic_keeps_each_byte_apart(compute, call, word):
    found = compute(low_bytes_only(call, "0, 1, 3"), soc="950")
    assert found[:3].tolist() == [word >> shift & 255 for shift in (0, 8, 24)]
    with pytest.raises(npurig.Finding, match="uninitialized"):
        compute(low_bytes_only(call, "2"), soc="950")


@pytest.mark.parametrize(
    "call",
    [
        "Max(r, p, q, 1)",
        "ShiftRight(r, p, 9, 1)",
        "Add(c[128], c, c[64], 1)",
        "SetCtrlSpr<53, 53>(1); Add(r, p, q, 1)",
    ],
)
def test_a_low_byte_that_can_depend_on_a_high_one_is_undefined(compute, call):
    with pytest.raises(npurig.Finding, match="uninitialized"):
        compute(low_bytes_only(call, "0"), soc="950")


def test_the_sum_of_two_short_comparisons_selects(compute):
    body = """auto low = c[64].ReinterpretCast<uint8_t>(), high = c[128].ReinterpretCast<uint8_t>();
    Adds(c, a, 0.0f, 21); PipeBarrier<PIPE_V>();
    CompareScalar(low, c, 4.0f, CMPMODE::LT, 64); CompareScalar(high, c, 18.0f, CMPMODE::GE, 64); PipeBarrier<PIPE_V>();
    auto sum = low.ReinterpretCast<int32_t>(); Add(sum, sum, high.ReinterpretCast<int32_t>(), 2); PipeBarrier<PIPE_V>();
    Select(b, low, a, a[256], SELMODE::VSEL_TENSOR_TENSOR_MODE, {});"""
    assert compute(body.format(21))[:21].tolist() == [*X[:4], *X[260:274], *X[18:21]]
    with pytest.raises(npurig.Finding, match="uninitialized"):
        compute(body.format(25))


def test_one_block_needs_the_whole_of_its_first_element(compute):
    copy = "GlobalTensor<int32_t> words; words.SetGlobalBuffer((__gm__ int32_t*)out); DataCopy(words, r, 8)"
    with pytest.raises(npurig.Finding, match=r"uninitialized: offset 514 .* is copied"):
        compute(low_bytes_only(f"Add(r, p, q, 1); PipeBarrier<PIPE_ALL>(); {copy}", "0"))
