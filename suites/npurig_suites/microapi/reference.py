"""What Huawei's documentation says each operation gives, in float64 and Python's integers, rounded once."""

import operator

import ml_dtypes
import numpy as np

FLOATS = ["float16", "bfloat16", "float32"]
PLAIN_FLOATS = ["float16", "float32"]
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
NUMBERS = FLOATS + INTEGERS
SIGNED = PLAIN_FLOATS + INTEGERS[::2]

ROUNDINGS = {
    "rint": np.rint,
    "round": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
}
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
APPROXIMATE = {"exp": np.exp, "ln": np.log, "log2": np.log2, "log10": np.log10, "sqrt": np.sqrt}

UNARY = {
    **dict.fromkeys(("abs", "neg"), SIGNED),
    "relu": [*PLAIN_FLOATS, "int32", "int64"],
    **dict.fromkeys(APPROXIMATE, PLAIN_FLOATS),
    **dict.fromkeys(ROUNDINGS, FLOATS),
    "not": [*INTEGERS, "bool"],
}
BINARY = {
    **dict.fromkeys(("add", "sub", "max", "min"), NUMBERS),
    "mul": FLOATS + INTEGERS[2:],
    "div": PLAIN_FLOATS + INTEGERS[2:],
    **{op: [*INTEGERS, "bool"] for op in ("and", "or", "xor")},
}
REDUCTIONS = {
    "reduce_sum": [*PLAIN_FLOATS, "int32", "uint32"],
    **dict.fromkeys(("reduce_max", "reduce_min"), PLAIN_FLOATS + INTEGERS[2:6]),
}
CASTS = {
    "float32": "float16 bfloat16 float8_e4m3fn float8_e5m2 int16 int32 int64",
    "float16": "float32 bfloat16 int8 uint8 int16 int32",
    "bfloat16": "float32 float16 int32",
    "float8_e4m3fn": "float32",
    "float8_e5m2": "float32",
    "int8": "int16 int32 float16",
    "uint8": "uint16 uint32 float16",
    "int16": "uint8 int32 uint32 float16 float32",
    "uint16": "uint8 uint32",
    "int32": "uint8 int16 uint16 int64 float32",
    "uint32": "uint8 int16 uint16",
    "int64": "int32 float32",
}


def is_float(dtype):
    return "float" in str(dtype)


def rule_of(op, dtype):
    """The documented bound. Huawei's tables lose the sign of zero for a quotient and a leaky ReLU, so it is free."""
    if op in APPROXIMATE or (op == "div" and dtype == "float16"):
        return "ulp:1"
    return "ulp:0" if op in ("div", "leaky_relu") and is_float(dtype) else "exact"


def widen(array):
    return array.astype(np.float64 if is_float(array.dtype) else object)


def wrap(integers, dtype):
    return np.asarray(integers % 2**64, object).astype(np.uint64).astype(dtype)


def _to_odd(x):
    whole = np.trunc(x)
    return np.where((whole != x) & (whole % 2 == 0), whole + np.sign(x), whole)


def to_float(x, dtype, mode="rint", saturate=False):
    info = ml_dtypes.finfo(dtype)
    quantum = np.ldexp(1.0, np.maximum(np.frexp(x)[1] - 1, info.minexp) - info.nmant)
    rounded = (_to_odd if mode == "odd" else ROUNDINGS[mode])(x / quantum) * quantum
    largest = float(info.max)
    if saturate:
        rounded = np.where(np.isnan(x), 0.0, np.clip(rounded, -largest, largest))
    return np.where(np.abs(rounded) > largest, rounded * np.inf, rounded).astype(np.float32).astype(dtype)


def _flushed(x, dtype):
    return np.where(np.abs(x) < float(ml_dtypes.finfo(dtype).tiny), x * 0.0, x)


def _larger(x, y):
    """NaN wins, and -0 is below +0."""
    return np.where(x == y, np.where(np.signbit(x), y, x), np.maximum(x, y))


def _to_53_bits(integer):
    """Rounded to odd, so that rounding it again gives what rounding the integer would."""
    step = 2 ** max(abs(integer).bit_length() - 53, 0)
    return (integer // step | bool(integer % step)) * step


def _cast(array, to, round=None, saturate=False):
    x = widen(array)
    if to == "bool":
        return np.asarray(x != 0, bool)
    if is_float(to):
        x = np.vectorize(_to_53_bits, otypes=[float])(x) if array.dtype == "int64" else x
        return to_float(x.astype(np.float64), to, round or "rint", saturate)
    limits = np.iinfo(to)
    if is_float(array.dtype):
        whole = ROUNDINGS[round or "trunc"](np.where(np.isfinite(x), x, 0.0))
        integers = np.array([int(each) for each in whole.flat], object).reshape(x.shape)
        integers[x == np.inf], integers[x == -np.inf] = limits.max, limits.min
        x = integers
    if saturate or (array.dtype.name, to) == ("int16", "uint32"):
        x = np.clip(x, limits.min, limits.max)
    return wrap(x, to)


def _extreme(x):
    largest = x.max(axis=-1, keepdims=True)
    has_plus_zero = ((x == 0) & ~np.signbit(x)).any(axis=-1, keepdims=True)
    return np.where(largest == 0, np.where(has_plus_zero, 0.0, -0.0), largest)


_SHARED = {"abs": abs, "neg": operator.neg, "add": operator.add, "sub": operator.sub, "mul": operator.mul}
_ON_FLOATS = {
    **_SHARED,
    **ROUNDINGS,
    "relu": lambda x: np.where(x <= 0, 0.0, x),
    "leaky_relu": lambda x, slope: np.where(x > 0, x, x * slope),
    "max": _larger,
    "min": lambda x, y: -_larger(-x, -y),
    "reduce_max": _extreme,
    "reduce_min": lambda x: -_extreme(-x),
}
_ON_INTEGERS = {
    **_SHARED,
    **{"and": operator.and_, "or": operator.or_, "xor": operator.xor, "not": lambda x: -1 - x},
    **{"shift_left": operator.lshift, "shift_right": operator.rshift, "max": np.maximum, "min": np.minimum},
    **{f"reduce_{name}": lambda x, name=name: getattr(x, name)(-1, keepdims=True) for name in ("sum", "max", "min")},
    "relu": lambda x: np.maximum(x, 0),
    "div": lambda x, y: abs(x) // abs(y) * np.where((x < 0) == (y < 0), 1, -1).astype(object),
}


def expect(op, *arrays, **attributes):
    """The result in its own dtype. The arrays broadcast, and a reduction keeps its axis."""
    arrays = [np.atleast_1d(array) for array in arrays]
    dtype = arrays[0].dtype.name
    with np.errstate(all="ignore"):
        wide = [widen(array) for array in arrays]
        if op == "cast":
            return _cast(*arrays, **attributes)
        if op == "where":
            return np.where(_cast(arrays[0], "bool"), *arrays[1:])
        if op in COMPARISONS:
            return np.asarray(COMPARISONS[op](*wide), bool)
        if dtype == "bool":
            return (_ON_INTEGERS[op](*wide) % 2).astype(bool)
        if not is_float(dtype):
            return wrap(_ON_INTEGERS[op](*wide), dtype)
        if op in APPROXIMATE or op == "div":  # these flush subnormals, going in and coming out
            result = to_float(APPROXIMATE.get(op, np.divide)(*(_flushed(x, dtype) for x in wide)), dtype)
            return _flushed(widen(result), dtype).astype(dtype)
        return to_float(_ON_FLOATS[op](*wide), dtype)


def pairwise(x):
    """The sum along the last axis, of neighbours, level by level."""
    while x.shape[-1] > 1:
        x = expect("add", x[..., 0::2], x[..., 1::2])
    return x
