"""Inputs, and the comparison that every case ends in."""

import ml_dtypes
import numpy as np

import npurig
from npurig_suites.microapi.reference import is_float


def special_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if not is_float(dtype):
        limits = np.iinfo(dtype)
        return np.array([0, 1, 2, limits.max - 1, limits.max, *([-1, limits.min] if limits.min else [])], dtype)
    info = ml_dtypes.finfo(dtype)
    magnitudes = [0.0, float(info.smallest_subnormal), float(info.tiny), 1.0, 2.5, float(info.max), np.inf]
    return np.array([*magnitudes, *(-each for each in magnitudes), np.nan], np.float32).astype(dtype)


def with_neighbours(values):
    """Each float, and the two whose bits are one less and one more."""
    bits = values[values != 0].view(f"u{values.itemsize}")
    return np.concatenate([values, (bits - 1).view(values.dtype), (bits + 1).view(values.dtype)])


def beside_whole_numbers(dtype):
    """Halves and whole numbers of either sign and their neighbours, at every size up to where no fraction is left."""
    sizes = 2.0 ** np.arange(ml_dtypes.finfo(dtype).nmant + 3)
    values = (sizes[:, None] + np.arange(-2, 4) / 2).ravel()
    return with_neighbours(np.concatenate([values, -values]).astype(dtype))


def c_type(dtype):
    name = np.dtype(dtype).name
    return {"float16": "half", "float32": "float"}.get(name, f"{name}_t")


def between(rng, low, high, shape):
    """Unlike `rng.uniform`, whose product and sum a compiler may fuse, it gives the same bits on every host."""
    return low + (high - low) * rng.random(shape)


def sample(rng, dtype, shape):
    """Integers of every size, or floats of either sign from 1/64 to 16."""
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if is_float(dtype):
        signs = 2 * rng.integers(0, 2, shape) - 1
        return np.asarray(np.ldexp(signs * (1 + rng.random(shape)), rng.integers(-6, 4, shape))).astype(dtype)
    limits = np.iinfo(dtype)
    full = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return np.asarray(full >> np.asarray(rng.integers(0, limits.bits, shape) * rng.integers(0, 2, shape), dtype))


def operands(rng, dtype, count, length):
    """Random elements, then every combination of the special values."""
    grids = np.meshgrid(*[special_values(dtype)] * count)
    return [np.concatenate([sample(rng, dtype, length), grid.ravel()]) for grid in grids]


def edge_lengths(rng, depth, dtype):
    """1, a length at or beside a 32-byte block, and one at or beside a register. A deeper run takes them all."""
    size = np.dtype(dtype).itemsize
    return [1, *(edge // size + step for edge in (32, 256) for step in rng.permutation([-1, 0, 1])[:depth].tolist())]


def check(actual, expected, rule, what=""):
    if actual.dtype != expected.dtype:
        raise AssertionError(f"{what}: the dtype is {actual.dtype}, not {expected.dtype}")
    try:
        npurig.assert_close(actual, expected, rule=rule)
    except AssertionError as error:
        raise AssertionError(f"{what}: {error}" if what else str(error)) from None


def check_all(checks):
    """Like `check` on each, but one failure names all that are wrong."""
    failures = []
    for arguments in checks:
        try:
            check(*arguments)
        except AssertionError as error:
            failures.append(str(error))
    if failures:
        raise AssertionError("\n".join(failures))


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)
