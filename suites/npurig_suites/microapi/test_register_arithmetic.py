"""Register arithmetic that the generator never emits, in small kernels of their own."""

import numpy as np
import pytest

from npurig_suites.microapi._by_hand import registers, run, written
from npurig_suites.microapi._data import check
from npurig_suites.microapi._reference import PLAIN_FLOATS, expect

pytestmark = pytest.mark.npu_needs("register-api")


@pytest.mark.parametrize("dtype", PLAIN_FLOATS)
def test_multiply_add_rounds_once(device, rng, dtype):
    data = rng.uniform(1, 2, registers(rng, dtype).shape).astype(dtype)  # so that float64 holds a * b + c
    data[2] *= -2
    a, b, c, _ = data.astype(np.float64)
    body = """
        Move(d, c); MulAddDst(d, a, b, all); StoreAlign(out, d, all);
        Move(d, a); MulDstAdd(d, b, c, all); StoreAlign(out + LANES, d, all);
        Move(d, c); Axpy(d, a, (T)1.7f, all); StoreAlign(out + 2 * LANES, d, all);"""
    slope = float(np.dtype(dtype).type(1.7))
    check(run(device, body, data), written(dtype, a * b + c, a * b + c, a * slope + c), "exact")


@pytest.mark.parametrize("dtype", PLAIN_FLOATS)
def test_abs_sub_and_prelu(device, rng, dtype):
    data = registers(rng, dtype)
    a, b, *_ = data.astype(np.float64)
    body = "AbsSub(d, a, b, all); StoreAlign(out, d, all); Prelu(e, a, b, all); StoreAlign(out + LANES, e, all);"
    check(run(device, body, data), written(dtype, np.abs(a - b), np.where(a > 0, a, a * b)), "exact")


def test_exp_sub(device, rng):
    data = registers(rng, "float32")
    result = run(device, "ExpSub(d, a, b, all); StoreAlign(out, d, all);", data, rule="ulp:1")
    check(result, written("float32", expect("exp", expect("sub", data[0], data[1]))), "ulp:1")


def test_muls_cast(device, rng):
    data = registers(rng, "float16")[:, :64].astype(np.float32)  # so that nothing is rounded
    body = "MulsCast<half, float, float, RegLayout::ZERO>(d, a, 4.0f, all); StoreAlign(out, d, all);"
    check(run(device, body, data, "float16"), written("float16", np.stack([data[0] * 4, np.zeros(64)], 1)), "exact")


@pytest.mark.parametrize(("call", "function"), [("Exp", np.exp), ("Ln", np.log), ("Sqrt", np.sqrt)])
def test_modes_that_keep_subnormals(device, rng, call, function):
    data = rng.uniform(*((-100, -88) if call == "Exp" else (1e-42, 1e-38)), (4, 64)).astype(np.float32)
    fields = f"MaskMergeMode::ZEROING, {'false, ' * (call == 'Sqrt')}AscendC::{call}Algo::PRECISION_1ULP_FTZ_FALSE"
    constants = f"constexpr {call}SpecificMode mode = {{{fields}}};"
    body = f"{call}<float, &mode>(d, a, all); StoreAlign(out, d, all);"
    result = run(device, body, data, constants=constants, rule="ulp:1")
    check(result, written("float32", function(data[0].astype(np.float64))), "ulp:1")


@pytest.mark.parametrize("dtype", ["int32", "uint32"])
def test_long_product(device, rng, dtype):
    data = registers(rng, dtype)
    product = data[0].astype(dtype.replace("32", "64")) * data[1]
    body = "Mull(d, e, a, b, all); StoreAlign(out, d, all); StoreAlign(out + LANES, e, all);"
    check(run(device, body, data), written(dtype, product, product >> 32), "exact")


@pytest.mark.parametrize(("call", "function"), [("Add", np.add), ("Sub", np.subtract)])
def test_a_carry_joins_two_words(device, rng, call, function):
    data = rng.integers(0, 2**32, (4, 64), np.uint32)
    low_x, low_y, high_x, high_y = data.astype(np.uint64)
    total = function(high_x << np.uint64(32) | low_x, high_y << np.uint64(32) | low_y)
    body = f"""
        MaskReg carry, onward;
        {call}(carry, d, a, b, all); StoreAlign(out, d, all);
        LoadAlign(b, in + 3 * LANES);
        {call}C(onward, e, c, b, carry, all); StoreAlign(out + LANES, e, all);"""
    check(run(device, body, data), written("uint32", total, total >> np.uint64(32)), "exact")


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_disabled_lanes_are_zeroed_or_kept(device, rng, dtype):
    data = registers(rng, dtype)
    body = """
        uint32_t count = 21;
        MaskReg some = UpdateMask<T>(count);
        Move(d, c); Add(d, a, b, some); StoreAlign(out, d, all);
        Move(d, c); Add<T, MaskMergeMode::MERGING>(d, a, b, some); StoreAlign(out + LANES, d, all);
        Move(d, c); Move(d, a, some); StoreAlign(out + 2 * LANES, d, all);
        Duplicate(d, a, some); StoreAlign(out + 3 * LANES, d, all);"""
    some, total = np.arange(data.shape[1]) < 21, expect("add", data[0], data[1])
    pairs = (total, 0), (total, data[2]), (data[0], data[2]), (data[0, 0], 0)
    check(run(device, body, data), written(dtype, *(np.where(some, *pair) for pair in pairs)), "exact")


def test_cast_layouts(device, rng):
    data = registers(rng, "int8")
    names = "ZERO", "ONE", "TWO", "THREE"
    fields = "SatMode::UNKNOWN, MaskMergeMode::ZEROING, AscendC::RoundMode::UNKNOWN"
    constants = "\n".join(f"constexpr CastTrait PART_{name} = {{RegLayout::{name}, {fields}}};" for name in names)
    body = "".join(
        f"Cast<U, T, PART_{it}>(d, a, all); StoreAlign(out + {64 * k}, d, all);" for k, it in enumerate(names)
    )
    check(run(device, body, data, "int32", constants=constants), written("int32", data[0].reshape(64, 4).T), "exact")


def pairwise(x):
    while x.shape[-1] > 1:
        x = expect("add", x[..., 0::2], x[..., 1::2])
    return x


@pytest.mark.parametrize("dtype", PLAIN_FLOATS)
def test_sums_add_neighbours_level_by_level(device, rng, dtype):
    data = registers(rng, dtype)
    body = """
        MaskReg one = CreateMask<T, MaskPattern::VL1>(), eight = CreateMask<T, MaskPattern::VL8>();
        MaskReg low = CreateMask<T, MaskPattern::H>();
        Reduce<ReduceType::SUM>(d, a, all); StoreAlign(out, d, one);
        Reduce<ReduceType::SUM>(d, b, low); StoreAlign(out + LANES, d, one);
        ReduceDataBlock<ReduceType::SUM>(d, a, all); StoreAlign(out + 2 * LANES, d, eight);
        PairReduceElem<PairReduce::SUM>(d, a, all); StoreAlign(out + 3 * LANES, d, low);"""
    expected, half = written(dtype, []), data.shape[1] // 2
    groups = data[0], data[1, :half], data[0].reshape(8, -1), data[0].reshape(-1, 2)
    for row, sums in zip(expected, map(pairwise, groups), strict=True):
        row[: sums.size] = sums.ravel()
    check(run(device, body, data), expected, "exact")


@pytest.mark.parametrize("dtype", ["int16", "float32"])
@pytest.mark.parametrize("kind", ["max", "min"])
def test_an_extreme_comes_with_its_first_index(device, rng, kind, dtype):
    data = rng.integers(-9, 9, registers(rng, dtype).shape).astype(dtype)
    body = f"""
        MaskReg two = CreateMask<T, MaskPattern::VL2>(), eight = CreateMask<T, MaskPattern::VL8>();
        Reduce<ReduceType::{kind.upper()}>(d, a, all); StoreAlign(out, d, two);
        ReduceDataBlock<ReduceType::{kind.upper()}>(d, a, all); StoreAlign(out + LANES, d, eight);"""
    expected = written(dtype, getattr(data[0], kind)())
    expected.view(f"u{data.itemsize}")[0, 1] = getattr(data[0], f"arg{kind}")()
    expected[1, :8] = getattr(data[0].reshape(8, -1), kind)(axis=1)
    check(run(device, body, data), expected, "exact")


@pytest.mark.parametrize("dtype", ["int8", "int32", "float16"])
def test_arange(device, rng, dtype):
    data = registers(rng, dtype)
    body = """
        Arange(d, (T)5); StoreAlign(out, d, all);
        Arange<T, IndexOrder::DECREASE_ORDER>(e, (T)5); StoreAlign(out + LANES, e, all);"""
    rising = 5 + np.arange(data.shape[1])
    check(run(device, body, data), written(dtype, rising, rising[::-1]), "exact")


def test_histograms(device, rng):
    data = rng.integers(0, 256, (4, 256), np.uint8)
    parts = [(half, kind) for kind in ("FREQUENCY", "ACCUMULATE") for half in (0, 1)]
    body = "".join(
        f"""Duplicate(d, (U)3); Histograms<T, U, HistogramsBinType::BIN{half}, HistogramsType::{kind}>(d, a, all);
        StoreAlign(out + {128 * index}, d, all);"""
        for index, (half, kind) in enumerate(parts)
    )
    counts = np.bincount(data[0], minlength=256)
    check(run(device, body, data, "uint16"), written("uint16", counts + 3, counts.cumsum() + 3), "exact")
