import functools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import npurig

SOURCE = """using namespace AscendC; using namespace AscendC::Reg;
{declarations}
__simd_vf__ void vf(__ubuf__ uint8_t* ub) {{
    for (uint16_t row = 0; row < {rows}; ++row) {{
        RegTensor<{a}> a; RegTensor<{b}> b; RegTensor<{d}> d, e, unset; RegTensor<uint8_t> flags;
        MaskReg all = CreateMask<uint8_t>(), m, p, q;
        LoadAlign(a, (__ubuf__ {a}*)(ub + row * 1024)); LoadAlign(b, (__ubuf__ {b}*)(ub + row * 1024 + 256));
        LoadAlign(d, (__ubuf__ {d}*)(ub + row * 1024 + 512)); LoadAlign(flags, ub + row * 1024 + 768);
        Compares<uint8_t, CMPMODE::NE>(m, flags, 0, all);
        {code}
        StoreAlign((__ubuf__ {d}*)(ub + {rows} * 1024 + row * 256), d, all);
    }}
}}
__global__ __vector__ void k(__gm__ uint8_t* x, __gm__ uint8_t* y) {{
    GlobalTensor<uint8_t> xGm, yGm; xGm.SetGlobalBuffer(x); yGm.SetGlobalBuffer(y);
    LocalMemAllocator<> allocator; auto ub = allocator.Alloc<uint8_t>({rows} * 1280);
    DataCopy(ub, xGm, {rows} * 1024); SetFlag<HardEvent::MTE2_V>(0); WaitFlag<HardEvent::MTE2_V>(0);
    {control}
    asc_vf_call<vf>((__ubuf__ uint8_t*)ub.GetPhyAddr());
    SetFlag<HardEvent::V_MTE3>(0); WaitFlag<HardEvent::V_MTE3>(0); DataCopy(yGm, ub[{rows} * 1024], {rows} * 256);
}}"""


def spelled(dtype):
    return {"float16": "half", "float32": "float"}.get(dtype.name, f"{dtype.name}_t")


@pytest.fixture
def vector(run):
    """Runs code on each 256 bytes of `a`, `b` and `d` under the mask `m`, and returns what it leaves in `d`.

    `mask` has an entry for each lane of some width. `types` renames the element types, `ctrl` sets CTRL bits,
    and `before` is code for the kernel.
    """

    def launch(code, a, b=None, d=None, *, to=None, mask=None, types=None, ctrl=None, before="", declarations=""):
        b = a if b is None else b
        d = np.zeros(a.nbytes, np.uint8).view(to or a.dtype) if d is None else d
        flags = np.ones(a.nbytes, np.uint8) if mask is None else np.asarray(mask, f"u{a.nbytes // np.size(mask)}")
        rows = np.hstack([np.ascontiguousarray(each).view(np.uint8).reshape(-1, 256) for each in (a, b, d, flags)])
        names = {"a": spelled(a.dtype), "b": spelled(b.dtype), "d": spelled(d.dtype)} | (types or {})
        control = before + "".join(f"SetCtrlSpr<{bit}, {bit}>({value});" for bit, value in (ctrl or {}).items())
        source = SOURCE.format(**names, code=code, rows=len(rows), control=control, declarations=declarations)
        return run(source, rows.ravel(), npurig.Out(a.nbytes, np.uint8)).view(d.dtype)

    return launch


@pytest.fixture
def sample():
    """Lanes of any bits, with a type's limits and special values among them."""
    rng = np.random.default_rng(5)

    def draw(dtype, rows=3):
        dtype = np.dtype(dtype)
        values = rng.integers(0, 256, rows * 256, np.uint8).view(dtype)
        if dtype.kind in "iu":
            special = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 2, 7]
        else:
            limits = ml_dtypes.finfo(dtype)
            special = [0, np.inf, np.nan, 0.5, 1.5, 2.5, limits.max, limits.smallest_normal, limits.smallest_subnormal]
            special = [sign * float(value) for value in special for sign in (1, -1)]
            values[::2] = rng.normal(size=values.size // 2) * 10.0 ** rng.integers(-1, 4, values.size // 2)
        values[rng.choice(values.size, 2 * len(special), replace=False)] = np.array(2 * special, dtype)
        return values

    return draw


class Exact:
    """Rounding and comparison in fractions and Python numbers."""

    @staticmethod
    def numbers(values):
        with np.errstate(invalid="ignore"):
            return (values if values.dtype.kind in "iu" else values.astype(np.float64)).tolist()

    @staticmethod
    def whole(value, rounding):
        value, half = Fraction(value), Fraction(1, 2)
        low, high = math.floor(value), math.ceil(value)
        return {
            "RINT": round(value),
            "FLOOR": low,
            "CEIL": high,
            "TRUNC": math.trunc(value),
            "ROUND": math.floor(value + half) if value > 0 else math.ceil(value - half),
            "ODD": low if low % 2 else high,
        }[rounding]

    @staticmethod
    def wrapped(value, dtype):
        low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        return (value - low) % (high - low + 1) + low

    @staticmethod
    @functools.cache
    def _format(dtype):
        limits = ml_dtypes.finfo(dtype)
        return limits.nmant, limits.minexp, float(limits.max)

    def rounded(self, value, dtype, rounding="RINT"):
        if not value or (isinstance(value, float) and not math.isfinite(value)):
            return float(value)
        (digits, lowest, largest), size, sign = self._format(dtype), abs(Fraction(value)), 1 if value > 0 else -1
        exponent = size.numerator.bit_length() - size.denominator.bit_length()
        step = Fraction(2) ** (max(exponent - (size < Fraction(2) ** exponent), lowest) - digits)
        result = abs(self.whole(sign * size / step, rounding)) * step
        if result > largest:
            result = math.inf if rounding in ("RINT", "ROUND", "CEIL" if sign > 0 else "FLOOR") else largest
        return math.copysign(result, sign)

    def same(self, actual, expected):
        """Zeros must agree in sign."""
        assert list(map(repr, self.numbers(actual))) == list(map(repr, expected))


@pytest.fixture
def exact():
    return Exact()
