"""Sums, extremes and histograms of one register, under random masks."""

import numpy as np
import pytest

from npurig_suites.microapi.by_hand import ITERATIONS, check_lines, lanes, loop_inputs, zeroed
from npurig_suites.microapi.reference import PLAIN_FLOATS, pairwise, widen, wrap

pytestmark = pytest.mark.npu_needs("register-api")


@pytest.mark.parametrize("dtype", PLAIN_FLOATS)
def test_sums_add_neighbours_level_by_level(device, rng, dtype):
    formulas = {
        "Reduce<ReduceType::SUM>(d, a, all)": lambda a, b, c, m: pairwise(a),
        "ReduceSum(d, b, m)": lambda a, b, c, m: pairwise(zeroed(b, m)),
        "ReduceDataBlock<ReduceType::SUM>(d, a, m)": lambda a, b, c, m: pairwise(zeroed(a, m).reshape(8, -1)),
        "PairReduceElem<PairReduce::SUM>(d, a, m)": lambda a, b, c, m: pairwise(zeroed(a, m).reshape(-1, 2)),
    }
    check_lines(device, rng, loop_inputs(rng, dtype), formulas)


@pytest.mark.parametrize(("dtype", "total"), [("int16", "int32"), ("uint16", "uint32"), ("int64", "int64")])
def test_integer_sums_have_at_least_32_bits(device, rng, dtype, total):
    def sums(groups):
        return lambda a, b, c, m: wrap(widen(zeroed(a, m)).reshape(groups, -1).sum(1), total)

    formulas = {"Reduce<ReduceType::SUM>(d, a, m)": sums(1)}
    if dtype != "int64":
        formulas["ReduceDataBlock<ReduceType::SUM>(d, a, m)"] = sums(8)
    check_lines(device, rng, loop_inputs(rng, dtype), formulas, total)


@pytest.mark.parametrize("dtype", ["int16", "uint32", "int64", "float16", "float32"])
def test_an_extreme_comes_with_its_first_index(device, rng, dtype):
    """`a` is of one sign and `b` of the other, so a disabled lane that is taken for zero shows."""
    data = rng.integers(1, 9, (3, ITERATIONS, lanes(dtype)))
    data[1] *= -1

    def extreme(pick, values, enabled):
        at = pick(np.flatnonzero(enabled), key=values.__getitem__)
        return np.concatenate([values[at : at + 1], np.array([at], f"u{values.itemsize}").view(dtype)])

    def of_blocks(pick, values, enabled):
        blocks = zip(values.reshape(8, -1), enabled.reshape(8, -1), strict=True)
        return np.array([pick([block[0], *block[on]]) for block, on in blocks])

    formulas = {
        "Reduce<ReduceType::MAX>(d, b, m)": lambda a, b, c, m: extreme(max, b, m),
        "ReduceMin(d, a, m)": lambda a, b, c, m: extreme(min, a, m),
    }
    if dtype != "int64":  # each block keeps its first lane, so that none is empty
        firsts = "p = CreateMask<uint64_t, MaskPattern::M4>(); Or(p, p, m, all);"
        formulas[f"{firsts} ReduceMaxWithDataBlock(d, b, p)"] = lambda a, b, c, m: of_blocks(max, b, m)
        formulas["ReduceDataBlock<ReduceType::MIN>(d, a, p)"] = lambda a, b, c, m: of_blocks(min, a, m)
    check_lines(device, rng, data.astype(dtype), formulas)


@pytest.mark.parametrize("kind", ["FREQUENCY", "ACCUMULATE"])
def test_histograms_add_to_their_destination(device, rng, kind):
    def counts(half):
        def formula(a, b, c, m):
            each = np.bincount(a[m], minlength=256)
            return 3 + (each.cumsum() if kind == "ACCUMULATE" else each)[128 * half :][:128]

        return formula

    line = "Duplicate(d, (U)3); Histograms<T, U, HistogramsBinType::BIN{}, HistogramsType::{}>(d, a, m)"
    formulas = {line.format(half, kind): counts(half) for half in (0, 1)}
    check_lines(device, rng, rng.integers(0, 256, (3, ITERATIONS, 256), np.uint8), formulas, "uint16")


@pytest.mark.parametrize("dtype", PLAIN_FLOATS)
def test_the_first_nan_wins_and_minus_zero_is_below_plus_zero(device, rng, dtype):
    """Only the index is kept."""
    choices = np.array([[np.nan, np.inf, -np.inf], [0.0, -0.0, -1], [0.0, -0.0, 1]], dtype)
    data = np.stack([row[rng.integers(0, 3, (ITERATIONS, lanes(dtype)))] for row in choices])
    data[..., :3] = choices[:, None, ::-1]
    start, index = (
        "p = CreateMask<T, MaskPattern::VL1>(); Not(p, p, all);",
        "Move(e, (RegTensor<U> &){0}); Or(d, e, e, p)",
    )
    formulas = {
        f"{start} ReduceMax(a, a, all); {index.format('a')}": lambda *_: np.array([0, 2]),
        f"ReduceMax(b, b, all); {index.format('b')}": lambda *_: np.array([0, 2]),
        f"ReduceMin(c, c, all); {index.format('c')}": lambda *_: np.array([0, 1]),
    }
    check_lines(device, rng, data, formulas, dtype.replace("float", "uint"))
