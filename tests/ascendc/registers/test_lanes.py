"""Moves, masks and reductions."""

import math
import operator
from itertools import accumulate

import ml_dtypes
import numpy as np
import pytest

import npurig
from npurig.device.errors import CompileError, DeviceFaultError, Finding

ROWS = 3


def rows(values, count=ROWS):
    return np.reshape(values, (count, -1)).tolist()


def flags(count, seed=0):
    return np.random.default_rng(seed).random(count) < 0.6


def zipped(left, right):
    return [value for pair in zip(left, right, strict=True) for value in pair]


def padded(values, count):
    return [*values, *[0] * (count - len(values))]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint32])
@pytest.mark.parametrize(
    ("code", "formula"),
    [
        ("Select(d, a, b, m);", lambda a, b, m: [x if on else y for x, y, on in zip(a, b, m, strict=True)]),
        ("Copy(d, b); Move(d, a, m);", lambda a, b, m: [x if on else y for x, y, on in zip(a, b, m, strict=True)]),
        ("Duplicate(d, a, m);", lambda a, b, m: [a[0] * on for on in m]),
        ("Duplicate(d, 9, m);", lambda a, b, m: [9 * on for on in m]),
        ("Interleave(d, a, a, b);", lambda a, b, m: zipped(a, b)[: len(a)]),
        ("Interleave(a, d, a, b);", lambda a, b, m: zipped(a, b)[len(a) :]),
        ("DeInterleave(d, a, a, b);", lambda a, b, m: (a + b)[::2]),
        ("DeInterleave(b, d, a, b);", lambda a, b, m: (a + b)[1::2]),
        ("GatherMask(d, a, m);", lambda a, b, m: padded([x for x, on in zip(a, m, strict=True) if on], len(a))),
        ("Unsqueeze(d, m);", lambda a, b, m: [0, *accumulate(map(int, m[:-1]))]),
    ],
)
def test_lanes_move(vector, sample, dtype, code, formula):
    a, b = sample(dtype), sample(dtype)
    mask = flags(a.size)
    assert rows(vector(code, a, b, mask=mask)) == list(map(formula, rows(a), rows(b), rows(mask)))


def test_gather_wraps_its_indices(vector, sample):
    a, index = sample(np.int16), sample(np.uint16)
    expected = [[row[i % 128] for i in at] for row, at in zip(rows(a), rows(index), strict=True)]
    assert rows(vector("Gather(d, a, b);", a, index)) == expected


@pytest.mark.parametrize("size", [1, 2, 4])
@pytest.mark.parametrize("high", [False, True])
def test_pack_and_unpack(vector, sample, size, high):
    part = f"<DefaultType, DefaultType, HighLowPart::{'HIGHEST' if high else 'LOWEST'}>(d, a);"
    wide, narrow, half = sample(f"i{2 * size}"), sample(f"i{size}"), 128 // size
    packed = [padded([0] * half * high + [x % 256**size for x in row], 2 * half) for row in rows(wide)]
    assert rows(vector("Pack" + part, wide, to=f"u{size}")) == packed
    assert rows(vector("UnPack" + part, narrow, to=wide.dtype)) == [row[half * high :][:half] for row in rows(narrow)]


@pytest.mark.parametrize(
    ("code", "dtype", "expected"),
    [
        ("Arange(d, 127);", np.int8, [127, *range(-128, 127)]),
        ("Arange<float, IndexOrder::DECREASE_ORDER>(d, 0.5f);", np.float32, [63.5 - i for i in range(64)]),
        ("Arange(d, 65504.0f);", np.float16, [65504.0] * 16 + [math.inf] * 112),
        ("Arange(d, (int64_t)1 << 40);", np.int64, [2**40 + i for i in range(32)]),
        ("Duplicate(d, -0.0f);", ml_dtypes.bfloat16, [-0.0] * 128),
        ("Duplicate(d, -1);", np.uint64, [2**64 - 1] * 32),
    ],
)
def test_filling(vector, sample, exact, code, dtype, expected):
    exact.same(vector(code, sample(dtype, 1)), expected)


@pytest.mark.parametrize("dtype", [np.int8, ml_dtypes.bfloat16, np.float32, np.uint64])
@pytest.mark.parametrize("test", ["lt", "gt", "eq", "le", "ge", "ne"])
def test_compare_clears_disabled_lanes(vector, sample, exact, dtype, test):
    a, b = sample(dtype), sample(dtype)
    b[::4], mask = a[::4], flags(a.size)
    found = vector(f"Compare<DefaultType, CMPMODE::{test.upper()}>(p, a, b, m); Duplicate(d, 1, p);", a, b, mask=mask)
    holds = map(getattr(operator, test), exact.numbers(a), exact.numbers(b))
    assert exact.numbers(found) == [each and on for each, on in zip(holds, mask.tolist(), strict=True)]


def grouped(bits, size):
    return [bits[at : at + size] for at in range(0, len(bits), size)]


def flat(groups):
    return [bit for group in groups for bit in group]


def bitwise(formula):
    return lambda p, q, m: list(map(formula, p, q, m))


@pytest.mark.parametrize(
    ("code", "formula"),
    [
        ("MaskAnd(p, p, q, m);", bitwise(lambda p, q, m: p & q & m)),
        ("Or(p, p, q, m);", bitwise(lambda p, q, m: (p | q) & m)),
        ("MaskXor(p, p, q, m);", bitwise(lambda p, q, m: (p ^ q) & m)),
        ("Not(p, q, m);", bitwise(lambda p, q, m: m > q)),
        ("MaskSel(p, p, q, m);", bitwise(lambda p, q, m: p if m else q)),
        ("MaskMov(p, q, m);", bitwise(lambda p, q, m: q & m)),
        ("Move(p, q);", bitwise(lambda p, q, m: q)),
        ("MaskPack(p, q);", lambda p, q, m: q[::2] + [0] * 128),
        ("Pack<HighLowPart::HIGHEST>(p, q);", lambda p, q, m: [0] * 128 + q[::2]),
        ("UnPack<HighLowPart::HIGHEST>(p, p);", lambda p, q, m: zipped(p[128:], [0] * 128)),
        ("Interleave<float>(q, p, p, q);", lambda p, q, m: flat(zipped(grouped(p, 4), grouped(q, 4))[64:])),
        ("MaskDeInterleave<half>(p, q, p, q);", lambda p, q, m: flat(grouped(p + q, 2)[::2])),
    ],
)
def test_mask_operations_work_on_every_bit(vector, code, formula):
    p, q, m = (flags(256 * ROWS, seed).astype(np.uint8) for seed in range(3))
    code = f"CompareScalar(p, a, 1, all); Compares(q, b, 1, all); {code} Duplicate(d, 1, p);"
    assert rows(vector(code, p, q, mask=m)) == list(map(formula, rows(p), rows(q), rows(m)))


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32])
def test_a_mask_from_the_bits_of_a_register(vector, sample, dtype):
    a = sample(dtype)
    found = vector("MaskGenWithRegTensor<DefaultType, 3>(p, a); Duplicate(d, 1, p);", a, to=np.uint8)
    lanes, numbers = 256 // a.itemsize, [int.from_bytes(row.tobytes(), "little") for row in a.reshape(ROWS, -1)]
    assert rows(found) == [[number >> 3 * lanes + bit // a.itemsize & 1 for bit in range(256)] for number in numbers]


def tree(values, dtype, exact):
    while len(values) > 1:
        values = [exact.rounded(x + y, dtype) for x, y in grouped(values, 2)]
    return values[0]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(("call", "size"), [("ReduceSum", 256), ("ReduceDataBlock", 32), ("PairReduceElem", 0)])
def test_sums_add_neighbours_level_by_level(vector, exact, dtype, call, size):
    lanes = 256 // np.dtype(dtype).itemsize
    a, mask = (np.random.default_rng(2).normal(size=ROWS * lanes) * 100).astype(dtype), flags(ROWS * lanes)
    groups = [grouped(row, size // a.itemsize or 2) for row in rows(np.where(mask, a, 0))]
    expected = [padded([tree(group, dtype, exact) for group in row], lanes) for row in groups]
    assert rows(vector(f"{call}(d, a, m);", a, mask=mask)) == expected


@pytest.mark.parametrize(
    ("call", "origin", "to", "size"),
    [("Reduce", "i2", "i4", 128), ("Reduce", "u8", "u8", 32), ("ReduceDataBlock", "u2", "u4", 16)],
)
def test_integer_sums(vector, sample, exact, call, origin, to, size):
    a = sample(origin)
    sums = [[exact.wrapped(sum(group), to) for group in grouped(row, size)] for row in rows(a)]
    found = vector(f"{call}<ReduceType::SUM>(d, a, m);", a, to=to)
    assert rows(found) == [padded(row, 256 // found.itemsize) for row in sums]


@pytest.mark.parametrize("dtype", [np.int16, np.uint32, np.int64])
@pytest.mark.parametrize("pick", [max, min])
def test_extremes_come_with_their_first_index(vector, sample, dtype, pick):
    a = sample(dtype) // 4
    a[1::2], mask, expected = a[::2], flags(a.size), []
    for row, on in zip(rows(a), rows(mask), strict=True):
        at = pick((i for i in range(len(row)) if on[i]), key=row.__getitem__)
        expected.append(padded([row[at], at], len(row)))
    assert rows(vector(f"Reduce{pick.__name__.title()}(d, a, m);", a, mask=mask)) == expected


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    ("kind", "values", "value", "index"),
    [
        ("MAX", [-3, -0.0, 0.0, 0.0], 0.0, 2),
        ("MIN", [3, 0.0, -0.0], -0.0, 2),
        ("MAX", [np.inf, -np.nan, np.nan], math.nan, 1),
        ("MIN", [-np.inf, 1, np.nan], math.nan, 2),
        ("MIN", [-1, -2, 4], -2.0, 1),
        ("MAX", [], -math.inf, 0),
        ("MIN", [], math.inf, 0),
    ],
)
def test_float_extremes(vector, exact, dtype, kind, values, value, index):
    a = np.full(256 // np.dtype(dtype).itemsize, np.nan, dtype)
    a[: len(values)], mask = values, np.arange(a.size) < len(values)
    found = vector(f"Reduce<ReduceType::{kind}>(d, a, m);", a, mask=mask)
    assert found.view(f"u{a.itemsize}")[1] == index
    by_block = vector(
        f"ReduceDataBlock<ReduceType::{kind}, DefaultType, MaskMergeMode::ZEROING>(d, a, m);", a, mask=mask
    )
    exact.same(np.array([found[0], by_block[0]]), [value, value])


def test_a_pair_of_registers_reduces_64_lanes(vector):
    a = np.arange(64, dtype=np.int32)
    code = """RegTensor<int64_t, RegTraitNumTwo> x; UnPack(x, a); ShiftLefts(x, x, (int16_t)30, all);
        ReduceSum(x, x, m); ShiftRights(x, x, (int16_t)30, all); Pack(d, x);"""
    assert vector(code, a, to=np.uint32, mask=a % 2).tolist() == padded([sum(range(1, 64, 2))], 64)


@pytest.mark.parametrize(("kind", "counts"), [("FREQUENCY", operator.eq), ("ACCUMULATE", operator.le)])
@pytest.mark.parametrize("half", [0, 1])
def test_histograms_add_to_their_destination(vector, sample, kind, counts, half):
    a, d, mask = sample(np.uint8), sample(np.uint16), flags(256 * ROWS)
    code = f"Histograms<uint8_t, uint16_t, HistogramsBinType::BIN{half}, HistogramsType::{kind}>(d, a, m);"
    kept = [[x for x, on in zip(*pair, strict=True) if on] for pair in zip(rows(a), rows(mask), strict=True)]
    expected = [
        [(old + sum(counts(x, 128 * half + i) for x in values)) % 65536 for i, old in enumerate(start)]
        for start, values in zip(rows(d), kept, strict=True)
    ]
    assert rows(vector(code, a, d=d, mask=mask)) == expected


# Lanes 8 and up of `a` become undefined, and `p` enables the others.
SPOILT = "p = CreateMask<float, MaskPattern::VL8>(); Select(a, a, unset, p);"


@pytest.mark.parametrize(
    ("bad", "good"),
    [
        ("ReduceSum(d, a, all);", "ReduceSum(d, a, p);"),
        ("ReduceMax(d, a, all);", "ReduceMax(d, a, p);"),
        ("ReduceDataBlock(d, a, all);", "ReduceDataBlock(e, a, all); Duplicate(d, e, all);"),
        ("Interleave(e, d, b, a);", "Interleave(e, d, a, b); Abs(d, e, p);"),
        ("Squeeze(d, a, all);", "Squeeze(d, a, p);"),
        ("Compare(q, a, b, all); Select(d, b, b, q);", "Compare(q, a, b, p); Select(d, b, b, q);"),
        (
            "Compare(q, a, b, all); Or(q, q, p, all); Abs(d, b, q);",
            "Compare(q, a, b, all); And(q, q, p, all); Abs(d, b, q);",
        ),
        ("Compare(q, a, b, all); Squeeze(e, b, q);", "Compare(q, a, b, all); Move(q, q, p); Squeeze(d, b, q);"),
    ],
)
def test_undefined_lanes_matter_only_where_they_are_used(vector, bad, good):
    a = np.ones(64, np.float32)
    assert np.isfinite(vector(SPOILT + good, a)).all()
    with pytest.raises(Finding) as caught:
        vector(SPOILT + bad, a)
    assert caught.value.kind == "uninitialized"


@pytest.mark.parametrize(
    ("code", "dtype", "words"),
    [
        ("ReduceSum(d, a, m);", np.int16, "it takes int32_t"),
        ("ReduceMax(d, a, m);", ml_dtypes.bfloat16, "does not take bfloat16_t"),
        ("PairReduceSum(d, a, m);", np.int32, "does not take int32_t"),
        ("Interleave(d, e, a, b);", np.int64, "RegTraitNumTwo"),
        ("Arange(d, 0);", np.uint32, "does not take uint32_t"),
        ("Squeeze(d, a, m);", ml_dtypes.bfloat16, "does not take bfloat16_t"),
        ("Move<float, MaskMergeMode::ZEROING>(d, a, m);", np.float32, "only MaskMergeMode::MERGING"),
        ("MaskGenWithRegTensor<half, 16>(p, a);", np.float16, "offset from 0 to 15"),
    ],
)
def test_what_the_headers_reject_is_rejected(vector, sample, code, dtype, words):
    with pytest.raises(CompileError, match=words):
        vector(code, sample(dtype))


def test_a_counting_squeeze_must_alternate_with_its_store(vector):
    with pytest.raises(DeviceFaultError, match="alternate"):
        vector("Squeeze<float, GatherMaskMode::STORE_REG>(d, a, m);", np.ones(128, np.float32))


def test_special_registers(run):
    source = """using namespace AscendC;
    __simd_vf__ void count() {
        Reg::RegTensor<float> a; Reg::MaskReg m = Reg::CreateMask<float, Reg::MaskPattern::VL3>();
        Reg::ClearSpr<SpecialPurposeReg::AR>(); Reg::Duplicate(a, 1.0f);
        Reg::Squeeze<float, Reg::GatherMaskMode::STORE_REG>(a, a, m);
    }
    __global__ __vector__ void k(__gm__ int64_t* y) {
        SetSaturationFlag<SaturationMode::INT>(true); SetSaturationFlag<SaturationMode::CAST>(false);
        y[0] = GetCtrlSpr<53, 60>(); y[1] = GetSaturationFlag<SaturationMode::FLOAT>();
        ResetCtrlSpr<48, 48>(); y[2] = GetSaturationFlag<SaturationMode::FLOAT>();
        SetSaturationStrategy<OverrideStrategy::USE_API>(); y[3] = GetCtrlSpr<60, 60>();
        asc_vf_call<count>(); y[4] = GetSpr<SpecialPurposeReg::AR>();
    }"""
    assert run(source, npurig.Out(5, np.int64)).tolist() == [0b11000001, 0, 1, 0, 12]
    with pytest.raises(CompileError, match="cannot change bits 49 to 49"):
        run(source.replace("<48, 48>", "<49, 49>"), npurig.Out(5, np.int64))


def test_a_mask_from_the_vector_mask(vector):
    a, setting = np.zeros(128, np.uint16), "SetVectorMask<half>(1, 5);"
    found = vector("p = MoveMask<half>(); Duplicate(d, 1, p);", a, before=setting)
    assert np.flatnonzero(found).tolist() == [0, 2, 64]
