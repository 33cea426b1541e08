import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from npurig.device.errors import CompileError, Finding, NotModelledError

BF16 = ml_dtypes.bfloat16
ROUNDINGS = ["RINT", "ROUND", "FLOOR", "CEIL", "TRUNC"]
LAYOUTS = ["ZERO", "ONE", "TWO", "THREE"]


@pytest.fixture
def cast(vector):
    def launch(a, to, rounding="RINT", layout=0, sat="NO_SAT", merge="ZEROING", code="", ctrl=None, **options):
        mode = "UNKNOWN" if rounding is None else f"CAST_{rounding}"
        trait = f"{{RegLayout::{LAYOUTS[layout]}, SatMode::{sat}, MaskMergeMode::{merge}, RoundMode::{mode}}}"
        code, declared = code or "Cast<DefaultType, DefaultType, t>(d, a, m);", f"constexpr CastTrait t = {trait};"
        return vector(code, a, to=to, declarations=declared, ctrl={60: 0} if ctrl is None else ctrl, **options)

    return launch


def met(a, found):
    """The lanes of a source and a result that meet under RegLayout::ZERO."""
    return a[:: max(found.itemsize // a.itemsize, 1)], found[:: max(a.itemsize // found.itemsize, 1)]


@pytest.mark.parametrize(
    ("origin", "to"),
    [
        *[(np.float32, to) for to in (np.float16, BF16)],
        *[(origin, np.float32) for origin in (np.int32, np.int64)],
        *[(origin, np.float16) for origin in (BF16, np.int16)],
        (np.float16, BF16),
    ],
)
def test_every_rounding_to_a_float(cast, sample, exact, origin, to):
    a = sample(origin)
    if origin is np.int64:
        a[:3] = [2**62 + 2**38 + 1, -(2**62) - 2**38, 2**62 + 1]  # float64 would lose the last bit
    elif origin is np.float32:
        a[:4] = [2049, 2051, -257, 259]
    for rounding in [*ROUNDINGS, "ODD"] if (origin, to) == (np.float32, np.float16) else ROUNDINGS:
        source, found = met(a, cast(a, to, rounding))
        exact.same(found, [exact.rounded(x, to, rounding) for x in exact.numbers(source)])


@pytest.mark.parametrize(
    ("origin", "to"),
    [
        *[(np.float32, to) for to in (np.int16, np.int32, np.int64)],
        *[(np.float16, to) for to in (np.int8, np.uint8, np.int32)],
        (BF16, np.int32),
    ],
)
def test_every_rounding_to_an_integer(cast, sample, exact, origin, to):
    a, (low, high) = sample(origin), (int(np.iinfo(to).min), int(np.iinfo(to).max))

    def expected(x, rounding, sat):
        if not math.isfinite(x):
            return 0 if math.isnan(x) else high if x > 0 else low
        whole = exact.whole(x, rounding)
        return min(max(whole, low), high) if sat == "SAT" else exact.wrapped(whole, to)

    for rounding, sat in zip(ROUNDINGS, ["SAT", "NO_SAT"] * 3, strict=False):
        source, found = met(a, cast(a, to, rounding, sat=sat))
        exact.same(found, [expected(x, rounding, sat) for x in exact.numbers(source)])


@pytest.mark.parametrize("sat", ["SAT", "NO_SAT"])
@pytest.mark.parametrize(
    ("origin", "to"), [("i2", "u1"), ("u4", "i2"), ("i4", "u2"), ("i8", "i4"), ("i1", "i4"), ("i4", "i8"), ("i2", "u4")]
)
def test_between_integers(cast, sample, exact, origin, to, sat):
    a, limits = sample(origin), np.iinfo(to)
    source, found = met(a, cast(a, to, None, sat=sat))
    clamps = sat == "SAT" or (origin, to) == ("i2", "u4")
    exact.same(
        found, [min(max(x, limits.min), limits.max) if clamps else exact.wrapped(x, to) for x in source.tolist()]
    )


@pytest.mark.parametrize("layout", range(4))
def test_layout_places_the_narrow_lanes_and_the_mask_follows_the_source(cast, layout):
    narrow, mask = np.arange(256, dtype=np.uint8), np.arange(256) % 3 != 0
    expected = [4 * i + layout if mask[4 * i + layout] else 0 for i in range(64)]
    assert cast(narrow, np.uint32, layout=layout, mask=mask).tolist() == expected
    expected = [i // 4 if i % 4 == layout and mask[i // 4] else 0 for i in range(256)]
    assert cast(np.arange(64, dtype=np.int32), np.uint8, layout=layout, mask=mask[:64]).tolist() == expected


@pytest.mark.parametrize(
    ("to", "sat", "ctrl", "expected"),
    [
        (np.float16, "SAT", {60: 0}, [65504.0, 0.0]),
        (np.float16, "SAT", {48: 1}, [math.inf, math.nan]),
        (np.float16, "NO_SAT", {48: 0}, [65504.0, 0.0]),
        (np.int16, "NO_SAT", {}, [32767, 0]),
        (np.int16, "SAT", {59: 1}, [70000 - 65536, 0]),
    ],
)
def test_the_trait_saturates_only_while_bit_60_is_clear(cast, exact, to, sat, ctrl, expected):
    exact.same(cast(np.resize(np.float32([70000, np.nan]), 64), to, sat=sat, ctrl=ctrl)[:4:2], expected)


def test_merging_keeps_disabled_lanes(cast):
    a, mask = np.arange(64, dtype=np.float32), np.arange(64) % 2
    found = cast(a, np.int32, merge="MERGING", mask=mask, d=np.full(64, -1, np.int32))
    assert found.tolist() == [i if i % 2 else -1 for i in range(64)]


def test_a_pair_of_registers_converts_lane_for_lane(cast):
    a = np.arange(64, dtype=np.float32) * 2**33
    code = """RegTensor<int64_t, RegTraitNumTwo> x; Cast<int64_t, float, t>(x, a, m);
        Adds(x, x, (int64_t)1 << 32, all); Cast<float, int64_t, t>(d, x, all);"""
    assert cast(a, np.float32, code=code, mask=np.arange(64) != 9).tolist() == [
        (2 * i * (i != 9) + 1) * 2**32 for i in range(64)
    ]


@pytest.mark.parametrize(
    ("name", "dtype"), [("fp8_e4m3fn_t", ml_dtypes.float8_e4m3fn), ("fp8_e5m2_t", ml_dtypes.float8_e5m2)]
)
def test_fp8_agrees_with_ml_dtypes(cast, sample, exact, name, dtype):
    values = exact.numbers(np.arange(256, dtype=np.uint8).view(dtype))
    exact.same(cast(np.arange(256, dtype=np.uint32).view(np.uint8), np.float32, types={"a": name}), values)
    middles = [(x + y) / 2 for x, y in zip(values, [*values[1:], 0], strict=True)]
    a = np.concatenate([np.float32(values + middles), sample(np.float32)])
    with np.errstate(all="ignore"):
        expected = exact.numbers(a.astype(dtype))
    exact.same(cast(a, np.uint8, types={"d": name})[::4].view(dtype), expected)
    largest, a = float(ml_dtypes.finfo(dtype).max), np.resize(np.float32([1e9, -np.inf, np.nan]), 64)
    for keeps_nan, last in ((0, 0.0), (1, math.nan)):
        found = cast(a, np.uint8, types={"d": name}, ctrl={48: 0, 50: keeps_nan})
        exact.same(found[:12:4].view(dtype), [largest, -largest, last])


def test_hifloat8(cast, exact):
    values = cast(np.arange(256, dtype=np.uint32).view(np.uint8), np.float32, types={"a": "hifloat8_t"})
    fractions = {exponent: 3 if abs(exponent) < 4 else 2 if abs(exponent) < 8 else 1 for exponent in range(-15, 16)}
    sizes = [2.0**e * (1 + f / 2**bits) for e, bits in fractions.items() for f in range(2**bits)]
    assert sorted(values[:128].tolist()) == [0, *(2.0**e for e in range(-22, -15)), *sizes[:-1], math.inf]
    exact.same(values[[0b0_01_01_110, 0b1_001_1_000, 0x80, 0xEF]], [14.0, -0.5, math.nan, -math.inf])
    assert cast(values, np.uint8, "ROUND", types={"d": "hifloat8_t"})[::4].tolist() == list(range(256))
    codes = cast(
        np.resize(np.float32([1.0625, -18, 40959, 40960, -1e-9]), 64), np.uint8, "ROUND", types={"d": "hifloat8_t"}
    )
    exact.same(values[codes[:20:4]], [1.125, -20.0, 32768.0, math.inf, 0.0])


@pytest.mark.parametrize(
    ("name", "sizes"), [("fp4x2_e2m1_t", [0, 0.5, 1, 1.5, 2, 3, 4, 6]), ("fp4x2_e1m2_t", [i / 4 for i in range(8)])]
)
def test_four_bit_floats(cast, exact, name, sizes):
    values = [sign * float(size) for sign in (1, -1) for size in sizes]
    found = cast(np.arange(256, dtype=np.uint8), BF16, layout=1, types={"a": name})
    exact.same(found, [values[code] for byte in range(1, 256, 4) for code in (byte % 16, byte // 16)])
    tie = (sizes[2] + sizes[3]) / 2
    a = np.resize(np.array([tie, -tie, np.inf, np.nan], BF16), 128)
    for rounding, byte in {"RINT": 0xA2, "ROUND": 0xB3, "FLOOR": 0xB2, "CEIL": 0xA3, "TRUNC": 0xA2}.items():
        assert cast(a, np.uint8, rounding, layout=2, types={"d": name})[:8].tolist() == [0, 0, byte, 0, 0, 0, 7, 0]


def test_four_bit_integers(cast):
    a = np.resize(np.float16([-1.5, 3, 9, -20]), 128)
    assert cast(a, np.uint8, types={"d": "int4x2_t"})[:8:4].tolist() == [0x3E, 0xC9]
    assert cast(a, np.uint8, sat="SAT", types={"d": "int4x2_t"})[:8:4].tolist() == [0x3E, 0x87]
    assert cast(np.full(256, 0x7E, np.uint8), np.int16, types={"a": "int4x2_t"})[:2].tolist() == [-2, 7]


def test_e8m0_is_the_exponent_and_overwrites_its_source(cast, exact):
    a = np.resize(np.array([1, -7.5, np.nan], BF16), 128)
    assert cast(a, np.uint8, types={"d": "fp8_e8m0_t"})[:6:2].tolist() == [127, 129, 255]
    code = "RegTensor<fp8_e8m0_t> scale; Cast<fp8_e8m0_t, bfloat16_t, t>(scale, a, m);"
    assert cast(a, BF16, code=code + "Move(d, a);").view(np.uint16)[:3].tolist() == [127, 129, 255]
    exact.same(cast(a, BF16, code=code + "Cast<bfloat16_t, fp8_e8m0_t, t>(d, scale, m);")[:3], [1.0, 4.0, math.nan])


def test_exp_sub_widens_before_it_subtracts(vector, exact):
    a, b = np.linspace(1, 30, 128).astype(np.float16), np.full(128, 2**-10, np.float16)
    found = vector("ExpSub<float, half, RegLayout::ONE>(d, a, b, m);", a, b, to=np.float32)
    exact.same(found, [exact.rounded(math.exp(x - 2**-10), np.float32) for x in exact.numbers(a[1::2])])


def test_muls_cast_rounds_ties_away(vector, exact):
    a = np.arange(683, 747, dtype=np.float32)
    found = vector("FusedMulsCast<half, float, float, RegLayout::ONE>(d, a, 3.0f, m);", a, to=np.float16)
    exact.same(found[1::2], [exact.rounded(3 * Fraction(x), np.float16, "ROUND") for x in a.tolist()])
    assert not found[::2].any()


@pytest.mark.parametrize(
    ("origin", "to", "options", "error", "words"),
    [
        (np.float32, np.float16, {"layout": 2}, CompileError, "RegLayout::TWO"),
        (np.float32, np.int32, {"rounding": "ODD"}, CompileError, "CAST_ODD"),
        (np.float32, BF16, {"rounding": "NONE"}, CompileError, "CAST_NONE"),
        (np.float32, np.float16, {"merge": "MERGING", "layout": 1}, CompileError, "MERGING"),
        (np.float32, np.uint8, {"rounding": "FLOOR", "types": {"d": "fp8_e5m2_t"}}, CompileError, "it takes CAST_RINT"),
        (np.float32, np.uint8, {"rounding": "HYBRID", "types": {"d": "hifloat8_t"}}, NotModelledError, "at random"),
    ],
)
def test_casts_that_cannot_run(cast, sample, origin, to, options, error, words):
    with pytest.raises(error, match=words):
        cast(sample(origin), to, **options)


def test_a_cast_with_no_instruction_is_a_finding_once_it_is_reached(cast):
    a, code = np.ones(64, np.float32), "if (row == @) Cast<int8_t, float, t>(d, a, m);"
    assert not cast(a, np.int8, code=code.replace("@", "1")).any()
    with pytest.raises(Finding, match=r"unsupported: Cast from float to int8_t has no instruction.*converts to half"):
        cast(a, np.int8, code=code.replace("@", "0"))
    with pytest.raises(Finding, match="float to float has no instruction"):
        cast(a, np.float32)


def test_a_cast_of_a_register_to_itself_is_harmless(cast):
    assert (cast(np.ones(64, np.float32), np.float32, code="Cast<float, float, t>(a, a, m); d = a;") == 1).all()


@pytest.mark.parametrize(
    ("name", "rounded"), [("SatSMrgZRndR", 2), ("SatSMrgZRndA", 3), ("MrgZRndC", 3), ("MrgZRndF", 2)]
)
def test_the_traits_that_huaweis_header_names(cast, name, rounded):
    code = f"Cast<int32_t, half, AscendC::layoutZ{name}>(d, a, m);"
    assert (cast(np.full(128, 2.5, np.float16), np.int32, code=code) == rounded).all()


def test_only_the_lanes_of_the_layout_need_be_defined(cast):
    code = """RegTensor<half> blank; p = CreateMask<float>(); Select(a, a, blank, p); Cast<float, half, t>(d, a, m);"""
    assert (cast(np.ones(128, np.float16), np.float32, code=code) == 1).all()
    with pytest.raises(Finding, match="never set"):
        cast(np.ones(128, np.float16), np.float32, layout=1, code=code)
