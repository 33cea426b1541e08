"""Memory-based vector calls as kernels use them. The microapi suite has the plain arithmetic."""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import npurig
from npurig_suites.kernel_loading.checks import finding
from npurig_suites.queue_kernels import branches, lacked, load

BYTES = 2048
SOURCE = """
extern "C" __global__ __vector__ void calls(GM_ADDR first, GM_ADDR second, GM_ADDR result, uint32_t which)
{
    TPipe pipe;
    TBuf<TPosition::VECCALC> x, y, z, spare;
    pipe.InitBuffer(x, 2048);
    pipe.InitBuffer(y, 2048);
    pipe.InitBuffer(z, 2048);
    pipe.InitBuffer(spare, 2048);
    GlobalTensor<uint8_t> xGm, yGm, zGm;
    xGm.SetGlobalBuffer(first);
    yGm.SetGlobalBuffer(second);
    zGm.SetGlobalBuffer(result);
    DataCopy(x.Get<uint8_t>(), xGm, 2048);
    DataCopy(y.Get<uint8_t>(), yGm, 2048);
    DataCopy(z.Get<uint8_t>(), zGm, 2048);
    PipeBarrier<PIPE_ALL>();
%s
    PipeBarrier<PIPE_ALL>();
    DataCopy(zGm, z.Get<uint8_t>(), 2048);
}
"""
C_TYPES = {"float16": "half", "float32": "float"}


class Call(NamedTuple):
    """`body` reads the tensors a and b, and changes c. `reference` gives the start of c, whose rest must stay."""

    body: str
    reference: Callable
    source: str = "float32"
    target: str = ""
    rule: str = "exact"
    not_on: str = ""
    """The families that have the call, but not this form of it."""

    def text(self):
        source, target = (C_TYPES.get(name, f"{name}_t") for name in (self.source, self.target or self.source))
        return f"auto a = x.Get<{source}>(); auto b = y.Get<{source}>(); auto c = z.Get<{target}>(); {self.body}"


def draw(rng, dtype):
    """Floats are distinct odd quarters, so that extremes never tie, and sums and products are exact in float32."""
    dtype = np.dtype(dtype)
    count = BYTES // dtype.itemsize
    if dtype.kind not in "iu":
        return ((2 * rng.permutation(count) - count + 1) / 4).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(max(limits.min, -(2**30)), min(limits.max, 2**30), count, endpoint=True).astype(dtype)


def check(device, rng, table, name, trials=1, first=None):
    call, family = table[name], device.chip.family
    if family in call.not_on.split():
        pytest.skip(f"the {family} has no such form of the call")
    usable = [each for each in table.values() if family not in each.not_on.split() and not lacked(device, each.text())]
    usable = usable if call in usable else [call]
    kernel = load(device, SOURCE % branches(each.text() for each in usable)).function("calls")
    for _ in range(trials):
        a, b, c = draw(rng, call.source), draw(rng, call.source), draw(rng, call.target or call.source)
        b[::5] = a[::5]  # for comparisons
        if first is not None:
            a[: len(first)] = first
        start = np.ravel(
            call.reference(*(each.astype("int64" if each.dtype.kind in "iu" else "float64") for each in (a, b, c)))
        )
        expected = np.concatenate([start.astype(c.dtype), c[start.size :]])
        result = kernel.run(a, b, npurig.InOut(c, rule=call.rule), np.uint32(usable.index(call)))
        npurig.assert_close(result, expected, rule=call.rule)


def lanes(body, function, *types, **options):
    """123 elements, which end inside a block."""
    return Call(body, lambda a, b, c: function(a[:123], b[:123], c[:123]), *types, **options)


def relu(values):
    return np.where(values > 0, values, 0)


# A 910B has about 8 bits of these two.
ROUGH = f"rtol={2**-7},atol=0"
LANEWISE = {
    "And": lanes("And(c, a, b, 123);", lambda a, b, c: a & b, "uint16"),
    "Or": lanes("Or(c, a, b, 123);", lambda a, b, c: a | b, "int16"),
    "Not": lanes("Not(c, a, 123);", lambda a, b, c: 65_535 - a, "uint16"),
    "ShiftLeft": lanes("ShiftLeft(c, a, uint32_t(5), 123);", lambda a, b, c: a * 32 % 2**32, "uint32"),
    "ShiftRight-signed": lanes("ShiftRight(c, a, int16_t(3), 123);", lambda a, b, c: a // 8, "int16"),
    "ShiftRight-unsigned": lanes("ShiftRight(c, a, uint16_t(3), 123);", lambda a, b, c: a // 8, "uint16"),
    "Relu": lanes("Relu(c, a, 123);", lambda a, b, c: relu(a), "float16"),
    "Mins": lanes("Mins(c, a, -2.5f, 123);", lambda a, b, c: np.minimum(a, -2.5)),
    "AddRelu": lanes("AddRelu(c, a, b, 123);", lambda a, b, c: relu(a + b)),
    "SubRelu": lanes("SubRelu(c, a, b, 123);", lambda a, b, c: relu(a - b)),
    "Axpy": lanes("Axpy(c, a, 3.0f, 123);", lambda a, b, c: 3 * a + c),
    "MulAddDst": lanes("MulAddDst(c, a, b, 123);", lambda a, b, c: a * b + c),
    "MulAddDst-widening": lanes("MulAddDst(c, a, b, 123);", lambda a, b, c: a * b + c, "float16", "float32"),
    "FusedMulAdd": lanes("FusedMulAdd(c, a, b, 123);", lambda a, b, c: a * c + b),
    "MulAddRelu": lanes("MulAddRelu(c, a, b, 123);", lambda a, b, c: relu(a * c + b)),
    "Reciprocal": lanes("Reciprocal(c, a, 123);", lambda a, b, c: 1 / a, rule=ROUGH),
    "Rsqrt": lanes("Abs(a, a, 123); Rsqrt(c, a, 123);", lambda a, b, c: np.abs(a) ** -0.5, rule=ROUGH),
    "CreateVecIndex": Call("CreateVecIndex(c, -5, 123);", lambda a, b, c: np.arange(-5, 118), "int32"),
}


def at(c, indices, values):
    c[np.ravel(indices)] = np.ravel(values)
    return c


def spots(repeats, block_stride, repeat_stride):
    """Of float32, which has 8 to a block."""
    return [8 * (r * repeat_stride + b * block_stride) + e for r, b, e in np.ndindex(repeats, 8, 8)]


CHOSEN = np.add.outer([0, 128], [0, 2, 65, 127])
MASKS = {
    "bits-in-both-words": Call(
        "uint64_t mask[2] = {5, 0x8000000000000002}; Sub(c, a, b, mask, 2, {1, 1, 1, 8, 8, 8});",
        lambda a, b, c: at(c, CHOSEN, (a - b)[CHOSEN]),
        "float16",
    ),
    "the-mask-register": Call(
        "SetVectorMask<half>(0x8000000000000002, 5);"
        " Sub<half, false>(c, a, b, MASK_PLACEHOLDER, 2, {1, 1, 1, 8, 8, 8});"
        " ResetMask(); Abs<half, false>(c[256], a[256], MASK_PLACEHOLDER, 1, {1, 1, 8, 8});",
        lambda a, b, c: at(at(c, CHOSEN, (a - b)[CHOSEN]), np.r_[256:384], np.abs(a[256:384])),
        "float16",
    ),
    "counter-mode-and-back": Call(
        "SetMaskCount(); SetVectorMask<float, MaskMode::COUNTER>(131);"
        " Abs<float, false>(c, a, MASK_PLACEHOLDER, 1, {1, 1, 8, 8}); SetMaskNorm(); ResetMask();"
        " Abs(c[256], a[256], 3, 2, {1, 1, 8, 8});",
        lambda a, b, c: at(c, np.r_[:131, 256:259, 320:323], np.abs(a[np.r_[:131, 256:259, 320:323]])),
    ),
    "six-different-strides": Call(
        "Sub(c, a, b, 64, 2, {2, 3, 1, 17, 5, 9});",
        lambda a, b, c: at(c, spots(2, 2, 17), a[spots(2, 3, 5)] - b[spots(2, 1, 9)]),
    ),
    "one-block-for-all": Call("Mul(c, a, b, 64, 3, {1, 1, 0, 8, 8, 1});", lambda a, b, c: a[:192] * b[spots(3, 0, 1)]),
    "a-sum-over-repeats": Call(
        "Add(c, a, c, 64, 8, {1, 1, 1, 0, 8, 0});", lambda a, b, c: c[:64] + a.reshape(8, 64).sum(axis=0)
    ),
    "Copy": Call("Copy(c, a, 64, 2, {1, 2, 9, 20});", lambda a, b, c: at(c, spots(2, 1, 9), a[spots(2, 2, 20)])),
    "Duplicate": Call("Duplicate(c, 7.0f, 64, 2, 2, 20);", lambda a, b, c: at(c, spots(2, 2, 20), 7)),
}


def cast(source, target, mode, function=lambda a: a, before="", not_on=""):
    body = f"{before} Cast(c, a, RoundMode::CAST_{mode}, 123);"
    return lanes(body, lambda a, b, c: function(a), source, target, not_on=not_on)


def to_bits(values, bits, rounding=np.rint):
    fraction, exponent = np.frexp(values)
    return np.ldexp(rounding(np.ldexp(fraction, bits)), exponent - bits)


def odd(values):
    return np.where(values % 1, np.floor(values / 2) * 2 + 1, values)


SPREAD = "Muls(a, a, 37.0f, 123);"  # past the 11 bits of a half
CASTS = {
    "half-to-float": cast("float16", "float32", "NONE"),
    "float-to-half": cast("float32", "float16", "NONE", lambda a: to_bits(37 * a, 11), SPREAD),
    "float-to-half-down": cast("float32", "float16", "FLOOR", lambda a: to_bits(37 * a, 11, np.floor), SPREAD, "310P"),
    "float-to-half-odd": cast("float32", "float16", "ODD", lambda a: to_bits(37 * a, 11, odd), SPREAD),
    "float-to-bfloat16": cast("float32", "bfloat16", "RINT", lambda a: to_bits(a, 8), not_on="310P 310B"),
    "bfloat16-to-float": cast("bfloat16", "float32", "NONE", not_on="310P 310B"),
    "float-to-whole-float": cast("float32", "float32", "CEIL", np.ceil, not_on="310P"),
    "half-to-int8-saturates": cast("float16", "int8", "NONE", lambda a: np.clip(np.rint(a), -128, 127)),
    "int8-to-half": cast("int8", "float16", "NONE"),
    "uint8-to-half": cast("uint8", "float16", "NONE"),
    "int32-to-float": cast(
        "int32", "float32", "TRUNC", lambda a: to_bits(a.astype(np.float64), 24, np.trunc), not_on="310P"
    ),
    "int32-to-int64": cast("int32", "int64", "NONE", not_on="310P"),
    "int64-to-int32": cast("int64", "int32", "NONE", not_on="310P"),
    "int32-to-half-by-a-scale": cast(
        "int32", "float16", "NONE", lambda a: a // 2**20 / 4, "ShiftRight(a, a, 20, 123); SetDeqScale(half(0.25f));"
    ),
    "half-to-int4": Call(
        "Muls(a, a, half(0.0625f), 128); Cast(c.ReinterpretCast<int4b_t>(), a, RoundMode::CAST_FLOOR, 128);",
        lambda a, b, c: (np.clip(a[:128] // 16, -8, 7) % 16).reshape(-1, 2) @ [1, 16],
        "float16",
        "uint8",
        not_on="310P",
    ),
    "with-strides": Call(
        "Cast(c, a, RoundMode::CAST_NONE, 64, 2, {1, 1, 8, 5});",
        lambda a, b, c: a[np.r_[:64, 80:144]],
        "float16",
        "float32",
    ),
}


def pack(bits):
    return bits.reshape(-1, 8) @ 2 ** np.arange(8)


def comparison(mode, function):
    return Call(
        f"Compare(c, a, b, CMPMODE::{mode}, 128);", lambda a, b, c: pack(function(a, b)[:128]), "float32", "uint8"
    )


def kept(pattern, wanted):
    body = f"uint64_t n = 0; GatherMask(c, a, uint8_t({pattern}), false, 0, {{1, 2, 8, 0}}, n); c.SetValue(n, 7.0f);"
    return Call(body, lambda a, b, c: np.append(a[:128][wanted], 7))


MODES = {mode: getattr(operator, mode.lower()) for mode in ("LT", "GT", "EQ", "LE", "GE", "NE")}
POSITIVE = "auto bits = spare.Get<uint8_t>(); CompareScalar(bits, b, 0.0f, CMPMODE::GT, 128);"
CHOICES = {
    **{mode: comparison(mode, function) for mode, function in MODES.items()},
    "Select-a-scalar": lanes(
        f"{POSITIVE} Select(c, bits, a, 7.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 123);",
        lambda a, b, c: np.where(b > 0, a, 7),
    ),
    "Select-by-the-same-bits": Call(
        f"{POSITIVE} Select(c, bits, a, b, SELMODE::VSEL_CMPMASK_SPR, 64, 2, {{1, 1, 1, 8, 8, 8}});",
        lambda a, b, c: np.where(np.tile(b[:64] > 0, 2), a[:128], b[:128]),
    ),
    "GatherMask-odd-places": kept(2, np.s_[1::2]),
    "GatherMask-third-of-four": kept(5, np.s_[2::4]),
    "GatherMask-by-bits": Call(
        f"{POSITIVE} uint64_t n = 0; GatherMask(c, a, bits.ReinterpretCast<uint32_t>(), true, 123, {{1, 1, 8, 8}}, n);",
        lambda a, b, c: a[:123][b[:123] > 0],
        not_on="310P",
    ),
}


def with_index(values, indices):
    """An index is an integer in the bits of a float."""
    return np.stack([np.float32(values), np.uint32(indices).view(np.float32)], axis=-1)


def rows(a, count, length):
    return a.reshape(-1, 64)[:count, :length]


SCRATCH = "spare.Get<float>()"
REDUCTIONS = {
    "ReduceMax": Call(
        f"ReduceMax(c, a, {SCRATCH}, 301, true);", lambda a, b, c: with_index(max(a[:301]), a[:301].argmax())
    ),
    "ReduceMin-of-positives": Call(
        f"Abs(a, a, 512); ReduceMin(b, a, {SCRATCH}, 67); Adds(c, b, 0.0f, 1);", lambda a, b, c: min(abs(a[:67]))
    ),
    "ReduceSum-with-a-mask": Call(f"ReduceSum(c, a, {SCRATCH}, 50, 3, 16);", lambda a, b, c: rows(a, 6, 50)[::2].sum()),
    "WholeReduceMax": Call(
        "WholeReduceMax(c, a, 50, 4, 1, 1, 8);",
        lambda a, b, c: with_index(rows(a, 4, 50).max(1), rows(a, 4, 50).argmax(1)),
    ),
    "WholeReduceMin-values-only": Call(
        "WholeReduceMin(c, a, 50, 4, 2, 1, 8, ReduceOrder::ORDER_ONLY_VALUE);",
        lambda a, b, c: at(c, np.r_[:8:2], rows(a, 4, 50).min(1)),
        not_on="310P",
    ),
    "BlockReduceSum": Call("BlockReduceSum(c, a, 2, 64, 1, 2, 16);", lambda a, b, c: a.reshape(-1, 8)[:32:2].sum(1)),
    "BlockReduceMin": Call(
        "BlockReduceMin(c, a, 1, 61, 1, 1, 8);", lambda a, b, c: [*a[:56].reshape(7, 8).min(1), min(a[56:61])]
    ),
    "PairReduceSum": Call("PairReduceSum(c, a, 2, 64, 1, 1, 8);", lambda a, b, c: a[:128:2] + a[1:128:2]),
}


def sorted_records(scores):
    order = np.argsort(-scores)
    return with_index(scores[order], order)


OFFSETS = "auto at = spare.Get<int32_t>(); CreateVecIndex(at, 0, 128); Muls(at, at, %d, 128);"
OFFSETS += " auto offsets = at.ReinterpretCast<uint32_t>();"
SHAPES = "uint32_t to[2] = {16, 24}, from[2] = %s;"
MOVES = {
    "Gather-from-a-base": Call(f"{OFFSETS % 12} Gather(c, a, offsets, 32, 123);", lambda a, b, c: a[8::3][:123]),
    "Gatherb": Call(
        f"{OFFSETS % 96} Gatherb(c, a, offsets, 2, {{1, 8}});", lambda a, b, c: a.reshape(-1, 8)[:48:3], "uint32"
    ),
    "Brcb-of-halves": Call("Brcb(c, a, 2, {1, 8});", lambda a, b, c: a[:16].repeat(16), "float16"),
    "Broadcast-a-row": Call(
        f"{SHAPES % '{1, 24}'} Broadcast<float, 2, 0>(c, a, to, from);",
        lambda a, b, c: [a[:24]] * 16,
        not_on="310P 310B",
    ),
    "Broadcast-a-column": Call(
        f"{SHAPES % '{16, 1}'} Broadcast<float, 2, 1>(c, a, to, from);",
        lambda a, b, c: a[:16].repeat(24),
        not_on="310P 310B",
    ),
    "Transpose": Call("Transpose(c, a);", lambda a, b, c: a[:256].reshape(16, 16).T, "float16"),
    "TransDataTo5HD": Call(
        "LocalTensor<half> to[16], from[16]; for (int i = 0; i < 16; i++) { to[i] = c[16 * i]; from[i] = a[32 * i]; }"
        " TransDataTo5HD<half>(to, from, TransDataTo5HDParams{false, false, 2, 16, 1});",
        lambda a, b, c: a[:512].reshape(16, 32).T,
        "float16",
    ),
    "Sort32-then-MrgSort": Call(
        f"{OFFSETS % 1} Sort32(b, a, offsets, 3); uint16_t lengths[4] = {{32, 32, 32, 0}};"
        " MrgSort(c, MrgSortSrcList<float>{b, b[64], b[128], b}, MrgSort4Info(lengths, false, 7, 1));",
        lambda a, b, c: sorted_records(a[:96]),
    ),
}
ON_THE_950 = {
    "Neg": lanes("Neg(c, a, 123);", lambda a, b, c: -a, "int32"),
    "Subs": lanes("Subs(c, a, 3.0f, 123);", lambda a, b, c: a - 3),
    "Subs-from-a-scalar": lanes("Subs(c, 3.0f, a, 123);", lambda a, b, c: 3 - a),
    "Mul-of-int64": lanes("Mul(c, a, b, 123);", lambda a, b, c: a * b, "int64"),
    "Scatter": Call(f"{OFFSETS % 12} Scatter(c, a, offsets, 32, 123);", lambda a, b, c: at(c, np.r_[8:377:3], a[:123])),
    "Interleave": Call("Interleave(c, c[64], a, b, 64);", lambda a, b, c: np.stack([a[:64], b[:64]], axis=1)),
    "DeInterleave": Call(
        "DeInterleave(c, c[64], a, b, 64);", lambda a, b, c: np.r_[a[:64:2], b[:64:2], a[1:64:2], b[1:64:2]]
    ),
}


GROUPS = {"lanes": LANEWISE, "masks": MASKS, "cast": CASTS, "choose": CHOICES, "reduce": REDUCTIONS, "move": MOVES}


@pytest.mark.parametrize(("group", "name"), [(group, name) for group, table in GROUPS.items() for name in table])
def test_a_call(device, rng, npu_depth, group, name):
    check(device, rng, GROUPS[group], name, npu_depth)


@pytest.mark.npu_needs("950")
@pytest.mark.parametrize("name", ON_THE_950)
def test_calls_that_came_with_the_950(device, rng, npu_depth, name):
    check(device, rng, ON_THE_950, name, npu_depth)


@pytest.mark.parametrize(("repeats", "on_910b", "on_950"), [(8, 0, 6), (4, 0, 4)], ids=["long", "short"])
def test_a_sum_follows_its_chip_s_order_of_addition(device, rng, repeats, on_910b, on_950):
    """Ones are lost as they are added to 2**24 one by one, which is what a 910B does with the sums of its repeats.

    A 950 pairs those sums first or, up to four repeats, adds the repeats lane by lane. A 310P and a 310B always pair.
    """
    values = np.zeros((repeats, 64), np.float32)
    values[0, 0], values[1:, 1] = 2**24, 1
    total = 2**24 + {"950": on_950, "310P": repeats - 2, "310B": repeats - 2}.get(device.chip.family, on_910b)
    table = {"sum": Call(f"ReduceSum(c, a, {SCRATCH}, {values.size});", lambda a, b, c: total)}
    check(device, rng, table, "sum", first=values.ravel())


MISTAKES = {
    "half-a-block": ("Abs(c, a[4], 8);", "misaligned"),
    "one-element-past-the-tensor": ("Abs(c[8], a, 505);", "out-of-bounds"),
    "a-stride-past-the-tensor": ("Abs(c, a, 64, 2, {1, 1, 8, 57});", "out-of-bounds"),
    "a-mask-for-halves": ("Abs(c, a, 128, 1, {1, 1, 8, 8});", "out-of-bounds"),
    "offsets-in-elements": (f"{OFFSETS % 1} Gather(c, a, offsets, 0, 8);", "misaligned"),
    "reads-an-earlier-repeat-s-result": ("Abs(c[8], c, 128);", "overlap"),
    "computes-on-unwritten-bytes": (f"Add(c, a, {SCRATCH}, 8);", "uninitialized"),
    "sums-an-unwritten-tail": (
        f"Abs({SCRATCH}, a, 63); WholeReduceSum(c, {SCRATCH}, 64, 1, 1, 1, 8);",
        "uninitialized",
    ),
    "copies-in-over-a-source": ("Abs(c, a, 8); DataCopy(x.Get<uint8_t>(), yGm, 32);", "missing-sync"),
}


@pytest.mark.parametrize("name", MISTAKES)
@pytest.mark.npu_self_test
def test_a_mistake_is_found(device, rng, name):
    table = {each: Call(body, lambda a, b, c: c) for each, (body, _) in MISTAKES.items()}
    with finding(MISTAKES[name][1]):
        check(device, rng, table, name)
