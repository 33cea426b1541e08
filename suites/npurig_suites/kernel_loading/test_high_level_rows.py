"""The high-level calls on rows: the SoftMax family, norms, ordering, quantisation and changes of shape."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import npurig
from npurig_suites.kernel_loading.checks import finding
from npurig_suites.kernel_loading.tilings import TILINGS
from npurig_suites.queue_kernels import branches, load

ROOM = 2048
SOURCE = """
// Copies rows without their padding, which a call leaves undefined.
__aicore__ inline void keep(LocalTensor<float> to, LocalTensor<float> from, int rows, int count, int stride)
{
    for (int row = 0; row < rows; row++) Adds(to[row * stride], from[row * stride], 0.0f, count);
}

extern "C" __global__ __vector__ void calls(__gm__ float* first, __gm__ float* second, __gm__ float* result, int which)
{
    TPipe pipe;
    TBuf<TPosition::VECCALC> x, y, z, w, spare;
    pipe.InitBuffer(x, 8192);
    pipe.InitBuffer(y, 8192);
    pipe.InitBuffer(z, 8192);
    pipe.InitBuffer(w, 8192);
    pipe.InitBuffer(spare, 32768);
    GlobalTensor<float> aGm, bGm, cGm;
    aGm.SetGlobalBuffer(first);
    bGm.SetGlobalBuffer(second);
    cGm.SetGlobalBuffer(result);
    auto a = x.Get<float>(), b = y.Get<float>(), c = z.Get<float>(), d = w.Get<float>();
    auto halves = w.Get<half>();
    auto numbers = w.Get<int32_t>();
    auto tmp = spare.Get<uint8_t>();
    DataCopy(a, aGm, 2048);
    DataCopy(b, bGm, 2048);
    DataCopy(c, cGm, 2048);
    PipeBarrier<PIPE_ALL>();
%s
    PipeBarrier<PIPE_ALL>();
    DataCopy(cGm, c, 2048);
}
"""
FLOAT_RULE, HALF_RULE, EXACT = f"rtol={2**-10},atol={2**-16}", f"rtol={2**-9},atol={2**-9}", "rtol=0,atol=0"
EPSILON = 0.25


class Call(NamedTuple):
    """`body` reads a and b, and changes c. `reference` gives what lies at each offset of c, whose rest must stay.

    Of a row that ends in NaN, that padding must stay too.
    """

    body: str
    reference: Callable
    rule: str = FLOAT_RULE


def check(device, rng, table, name, trials=1):
    if device.chip.family in ("310P", "310B"):
        pytest.skip(f"the high-level calls on rows are not modelled for the {device.chip.family}")
    call = table[name]
    kernel = load(device, SOURCE % branches(each.body for each in table.values())).function("calls")
    for _ in range(trials):
        # Thirty-seconds are exact in half, and have many ties. None is 0, whose sign could matter.
        a, b, c = ((2 * rng.integers(-48, 48, (3, ROOM)) + 1) / 32).astype(np.float32)
        expected, changed = c.astype(np.float64), np.zeros(ROOM, bool)
        for start, values in call.reference(a.astype(np.float64), b.astype(np.float64)).items():
            where = np.flatnonzero(~np.isnan(np.ravel(values)))
            expected[start + where], changed[start + where] = np.ravel(values)[where], True
        result = kernel.run(a, b, npurig.InOut(c), np.int32(list(table).index(name)))
        npurig.assert_close(result[changed], expected[changed], rule=call.rule)
        npurig.assert_close(result[~changed], c[~changed])


def rows(values, count, length, stride=0):
    return values[: count * (stride or length)].reshape(count, -1)[:, :length]


def padded(values, stride):
    return np.pad(values, [(0, 0), (0, stride - values.shape[1])], constant_values=np.nan)


def blocks(values):
    return np.ravel(values).repeat(8)


def shares(x):
    return np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)


def statistics(x):
    """The sums and the maxima, where the cases put them."""
    return {1024: blocks(np.exp(x).sum(axis=1) / np.exp(x.max(axis=1))), 1536: blocks(x.max(axis=1))}


def in_two_pieces(a, b, divides):
    """What the second piece of each row comes to, and the factor that corrects the first."""
    first, second = rows(a, 8, 64), rows(b, 8, 64)
    whole = np.hstack([first, second])
    if divides:
        return {0: shares(whole)[:, 64:], 512: blocks(shares(whole)[:, :64].sum(axis=1)), **statistics(whole)}
    factor = np.exp(first.max(axis=1) - whole.max(axis=1))
    return {0: np.exp(second - whole.max(axis=1, keepdims=True)), 512: blocks(factor), **statistics(whole)}


def slopes(a, b):
    return rows(a, 8, 64) * rows(b, 8, 64)


SHAPE, PIECE = "SoftMaxTiling{}, {8, 64, 8, 64}", "c[512], c[1024], c[1536], tmp, SoftMaxTiling{}"
SOFTMAX = {
    "padded-rows": Call(
        "SoftMax(d, c[1024], c[1536], a, tmp, SoftMaxTiling{}, {5, 48, 5, 45}); keep(c, d, 5, 45, 48);",
        lambda a, b: {0: padded(shares(rows(a, 5, 45, 48)), 48), **statistics(rows(a, 5, 45, 48))},
    ),
    "halves-in-place": Call(
        f"Cast(halves, a, RoundMode::CAST_NONE, 512); SoftMax<half>(halves, c[1024], c[1536], halves, {SHAPE});"
        " Cast(c, halves, RoundMode::CAST_NONE, 512);",
        lambda a, b: {0: shares(rows(a, 8, 64)), **statistics(rows(a, 8, 64))},
        HALF_RULE,
    ),
    "shape-from-the-tensor": Call(
        "uint32_t shape[] = {2, 4, 64}; a.SetShapeInfo(ShapeInfo(3, shape)); SoftMax(c, a, SoftMaxTiling{});",
        lambda a, b: {0: shares(rows(a, 8, 64))},
    ),
    "NZ": Call(
        "SoftMax<float, false, false, true>(c, d, d[512], a, SoftMaxTiling{}, {16, 48, 16, 48});",
        lambda a, b: {0: np.hsplit(shares(np.hstack(a[:768].reshape(3, 16, 16))), 3)},
    ),
    "simple": Call(
        f"SoftMax(d, d[1024], d[1536], a, {SHAPE}); SimpleSoftMax(c, d[1024], d[1536], a, {SHAPE});",
        lambda a, b: {0: shares(rows(a, 8, 64))},
    ),
    "log": Call(
        "LogSoftMax(c, d, d[512], a, tmp, LogSoftMaxTiling{}, {8, 64, 8, 64});",
        lambda a, b: {0: np.log10(shares(rows(a, 8, 64)))},
    ),
    "flash": Call(
        f"SoftmaxFlash(d, c[1024], c[1536], a, {PIECE}, false, {{8, 64, 8, 64}});"
        f" SoftmaxFlash(c, c[1024], c[1536], b, {PIECE}, true, {{8, 64, 8, 64}});",
        lambda a, b: in_two_pieces(a, b, divides=True),
    ),
    "flash-2": Call(
        f"SoftmaxFlashV2<float, false>(d, c[1024], c[1536], a, {PIECE}, {{8, 64, 8, 64}});"
        f" SoftmaxFlashV2<float, true>(c, c[1024], c[1536], b, {PIECE}, {{8, 64, 8, 64}});",
        lambda a, b: in_two_pieces(a, b, divides=False),
    ),
    "flash-3-with-no-shift": Call(
        f"{TILINGS['flash']} Cast(halves, a, RoundMode::CAST_NONE, 1280); SoftmaxFlashV3(halves, c, c[1024], c[1536],"
        " halves, halves[2048], b, b, b, tmp, t, {2, 640, 2, 640, 1, 8, 0.0f});",
        lambda a, b: {0: blocks(rows(a, 2, 640).mean(axis=1)), **statistics(rows(a, 2, 640))},
    ),
    "gradient": Call(
        f"SoftmaxGrad(c, a, b, SoftMaxTiling{{}}, false, {{8, 64, 8, 64}}); SoftmaxGradFront(c[1024], a, b, {SHAPE});",
        lambda a, b: {
            0: slopes(a, b) - slopes(a, b).sum(axis=1, keepdims=True) * rows(b, 8, 64),
            1024: blocks(slopes(a, b).sum(axis=1)),
        },
    ),
    "adjust": Call(
        "Duplicate(d, 2.0f, 64); Duplicate(d[16], 1.0f, 8); AdjustSoftMaxRes(c, d, 0x3f800000, 7.0f, {8, 64, 8, 64});",
        lambda a, b: {128: np.full(64, 7.0)},
    ),
}


def standard(x, axis=-1):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + EPSILON)


def normed(x, gamma, beta, axis=-1):
    return {0: standard(x, axis) * gamma + beta, 1024: x.mean(axis), 1536: x.var(axis)}


def gradients(a, b):
    """That of the input is by central differences."""
    x, slope, gamma, step = rows(a, 16, 48), rows(b[1024:], 16, 48), b[:48], 1e-6 * np.eye(48)
    above, below = ((standard(x[:, None] + each) * gamma * slope[:, None]).sum(axis=2) for each in (step, -step))
    return {0: (above - below) / 2e-6, 1024: (standard(x) * slope).sum(axis=0), 1536: slope.sum(axis=0)}


def of_short_rows(a, b):
    x = rows(a, 5, 43, 48)
    result = padded(standard(x) * b[:43] + b[64:107], 48)
    return {0: result, 1024: x.mean(axis=1), 1536: (x.var(axis=1) + EPSILON) ** -0.5}


def by_root_mean_square(a, b):
    x = rows(a, 16, 43, 48)
    return {0: padded(x * b[:43] / np.sqrt((x**2).mean(axis=1, keepdims=True) + EPSILON), 48)}


RESULTS = "c, c[1024], c[1536], a"
NORMS = {
    "layer": Call(
        f"{TILINGS['layer']} LayerNorm({RESULTS}, b, b[64], tmp, 0.25f, t);",
        lambda a, b: normed(rows(a, 16, 48), b[:48], b[64:112]),
    ),
    "deep": Call(
        f"{TILINGS['deep']} DeepNorm({RESULTS}, b[1024], b[64], b, 1.5f, 0.25f, t);",
        lambda a, b: normed(1.5 * rows(a, 16, 48) + rows(b[1024:], 16, 48), b[:48], b[64:112]),
    ),
    "batch": Call(
        f"{TILINGS['batch']} BatchNorm({RESULTS}, b, b[64], 0.25f, t);",
        lambda a, b: normed(rows(a, 16, 64), b[:16, None], b[64:80, None], axis=0),
    ),
    "group": Call(
        f"{TILINGS['group']} GroupNorm({RESULTS}, b, b[64], 0.25f, t);",
        lambda a, b: normed(a[:768].reshape(2, 4, 96), *(each.repeat(48).reshape(4, 96) for each in (b[:8], b[64:72]))),
    ),
    "rms": Call(f"{TILINGS['rms']} RmsNorm(d, a, b, 0.25f, t); keep(c, d, 16, 43, 48);", by_root_mean_square),
    "short-rows": Call(
        f"{TILINGS['rows']} LayerNorm(d, c[1024], c[1536], a, b, b[64], 0.25f, {{5, 43, 48}}, t);"
        " keep(c, d, 5, 43, 48);",
        of_short_rows,
    ),
    "gradients": Call(
        f"{{ {TILINGS['layer']} LayerNorm(d, d[1024], d[1536], a, b, b[64], 0.25f, t); }}"
        f" {{ {TILINGS['grad']} LayerNormGrad(c, d, b[1024], a, d[1536], d[1024], b, 0.25f, t); }}"
        f" {TILINGS['beta']} LayerNormGradBeta(c[1024], c[1536], d, b[1024], t);",
        gradients,
    ),
    "welford-then-normalize": Call(
        "Duplicate(d, 0.0f, 128); float share[] = {1.0f, 0.5f, 1.0f / 3}; for (int i = 0; i < 3; i++)"
        " WelfordUpdate(d, d[64], d, d[64], a[64 * i], {1, 64, i < 2 ? 64u : 40u, share[i]});"
        " WelfordFinalizePara p{3, 64, 3, 40, 2, 24, 1.0f / 64, 1.0f / 168};"
        " WelfordFinalize(d[128], d[136], d, d[64], p);"
        " Normalize<float, float, false, NLCFG_NOBETA>(c, d[144], d[128], d[136], a, b, b, 0.25f, {1, 168, 168});",
        lambda a, b: {0: standard(a[:168]) * b[:168]},
    ),
}


def best(values, count=None, largest=True):
    """Indices. Equal values keep their order."""
    return np.array(sorted(range(values.size), key=values.__getitem__, reverse=largest)[:count])


def top_five(a, largest):
    order = np.array([best(row, 5, largest) for row in rows(a, 3, 160)])
    found = {0: np.take_along_axis(rows(a, 3, 160), order, 1), 64: order + 7.0}
    return {start: np.pad(each, [(0, 0), (0, 3)]) for start, each in found.items()}  # the zeros were there before


def top(largest):
    return Call(
        f"{TILINGS['top']} CreateVecIndex(numbers, 7, 160); Duplicate(numbers[512], 0, 24); LocalTensor<bool> none;"
        " Duplicate(b, 0.0f, 24);"
        f" TopK<float, true>(b, numbers[512], a, numbers, none, 5, t, {{3, 160, 160}}, {int(largest)});"
        " Cast(c[64], numbers[512], RoundMode::CAST_NONE, 24); Adds(c, b, 0.0f, 24);",
        lambda a, b: top_five(a, largest),
        EXACT,
    )


def exact(body, function):
    return Call(body, lambda a, b: {0: function(a, b)}, EXACT)


BYTES, INDICES = "auto bytes = w.Get<int8_t>()[4096];", "auto indices = w.Get<uint32_t>();"
FROM_BYTES = "Cast(halves, bytes, RoundMode::CAST_NONE, 256); Cast(c, halves, RoundMode::CAST_NONE, 256);"
TO_BYTES = f"{BYTES} Cast(halves, b, RoundMode::CAST_NONE, 256); Cast(bytes, halves, RoundMode::CAST_FLOOR, 256);"
FLAGS = "auto flags = y.Get<uint8_t>(); {} s; s.firstAxis = 4; s.srcLastAxis = 64; s.maskLastAxis = {};"


def mask_bytes(b):
    return b.astype("<f4").view(np.uint8)


EXACT_CALLS = {
    "sort": Call(
        f"{INDICES} CreateVecIndex(numbers, 0, 160); auto room = spare.Get<float>(); Sort<float, true>(b, a, indices,"
        " room, 5); Extract(c, indices, b, 5); Cast(c[512], numbers, RoundMode::CAST_NONE, 160);",
        lambda a, b: {0: a[best(a[:160])], 512: best(a[:160])},
        EXACT,
    ),
    "largest": top(largest=True),
    "smallest": top(largest=False),
    "quantise": exact(
        f"{BYTES} AscendQuant(bytes, a, 48.0f, 1.0f, 256); {FROM_BYTES}",
        lambda a, b: [min(max(round(48 * x + 1), -128), 127) for x in a[:256]],
    ),
    "dequantise": exact(
        "Cast(numbers, a, RoundMode::CAST_FLOOR, 96); AscendDequant(c, numbers, b, DequantParams{4, 24, 24});",
        lambda a, b: np.floor(rows(a, 4, 24)) * b[:24],
    ),
    "antiquantise": exact(
        f"{TO_BYTES} bytes.SetSize(256); AscendAntiQuant<int8_t, half, false>(halves, bytes, half(3), half(0.5f), 4);"
        " Cast(c, halves, RoundMode::CAST_NONE, 256);",
        lambda a, b: (np.floor(b[:256]) + 3) / 2,
    ),
    "pad": exact(
        f"{TILINGS['pad']} PadParams p(1, 2, 9); Pad(c, a, p, t);",
        lambda a, b: [[9, *row, 9, 9] for row in rows(a, 16, 13)],
    ),
    "unpad": exact(f"{TILINGS['unpad']} UnPadParams p(0, 3); UnPad(c, a, p, t);", lambda a, b: rows(a, 16, 13, 16)),
    "transpose": exact(
        f"{TILINGS['heads']} Transpose(c, a, TransposeType::TRANSPOSE_NZ2ND_0213, t);",
        lambda a, b: np.einsum("hsrc->rhsc", a.reshape(2, 2, 32, 16)),
    ),
    "broadcast-integers": exact(
        "uint32_t to[] = {8, 13}, from[] = {8, 1}; Broadcast<int32_t, 2, 1>(numbers, x.Get<int32_t>(), to, from);"
        " Adds(c, d, 0.0f, 104);",
        lambda a, b: a[:8].repeat(13),
    ),
    "drop-out-by-bits": exact(
        FLAGS.format("DropOutShapeInfo", 8) + "DropOut(c, a, flags, 0.5f, s);",
        lambda a, b: [2 * x * (int(mask_bytes(b)[at // 8]) >> at % 8 & 1) for at, x in enumerate(a[:256])],
    ),
    "select": exact(
        FLAGS.format("SelectWithBytesMaskShapeInfo", 96)
        + "a.SetSize(256); flags.SetSize(384); Select(c, a, 7.0f, flags, tmp, s);",
        lambda a, b: np.where(rows(mask_bytes(b), 4, 64, 96), 7, rows(a, 4, 64)),
    ),
}
ON_THE_950 = {
    "radix-sort": Call(
        f"{INDICES} Sort(c, indices, a, 300); Cast(c[512], numbers, RoundMode::CAST_NONE, 300);",
        lambda a, b: {0: np.sort(a[:300]), 512: best(a[:300], largest=False)},
        EXACT,
    ),
    "broadcast-of-any-rank": exact(
        "uint32_t to[] = {2, 3, 5, 4}, from[] = {2, 1, 5, 1}; BroadcastTiling t;"
        " GetBroadcastTilingInfo<float>(4, to, from, false, t); Broadcast<float>(c, a, to, from, &t);",
        lambda a, b: a[:10].reshape(2, 1, 5, 1) * np.ones((2, 3, 5, 4)),
    ),
    "quantise-by-group": exact(
        f"{BYTES} static constexpr QuantizeConfig q{{QuantizePolicy::PER_GROUP, true, RoundMode::CAST_FLOOR}};"
        f" Quantize<q>(bytes, a, b, 2.0f, {{4, 64, 32}}); {FROM_BYTES}",
        lambda a, b: np.floor(a[:256] * b[:8].repeat(32) + 2),
    ),
    "antiquantise-by-token": exact(
        f"{TO_BYTES} static constexpr AntiQuantizeConfig q{{AntiQuantizePolicy::PER_TOKEN, true}};"
        " AntiQuantize<q>(c, bytes, a, a[8], {4, 64});",
        lambda a, b: (np.floor(rows(b, 4, 64)) + a[8:12, None]) * a[:4, None],
    ),
}


@pytest.mark.parametrize("name", SOFTMAX)
def test_softmax(device, rng, npu_depth, name):
    check(device, rng, SOFTMAX, name, npu_depth)


@pytest.mark.parametrize("name", NORMS)
def test_norms(device, rng, npu_depth, name):
    check(device, rng, NORMS, name, npu_depth)


@pytest.mark.parametrize("name", EXACT_CALLS)
def test_exact_calls(device, rng, npu_depth, name):
    check(device, rng, EXACT_CALLS, name, npu_depth)


@pytest.mark.npu_needs("950")
@pytest.mark.parametrize("name", ON_THE_950)
def test_calls_that_came_with_the_950(device, rng, npu_depth, name):
    check(device, rng, ON_THE_950, name, npu_depth)


MISTAKES = {
    "copies-the-padding-out": ("SoftMax(c, a, SoftMaxTiling{}, {5, 48, 5, 45});", "uninitialized", ""),
    "one-undefined-element-spoils-a-row": (
        "Adds(d, a, 0.0f, 63); SoftMax(d[64], d, SoftMaxTiling{}, {1, 64, 1, 64}); Adds(c, d[64], 0.0f, 1);",
        "uninitialized",
        "",
    ),
    "unaligned-rows": ("SoftMax(c, a, SoftMaxTiling{}, {5, 45, 5, 45});", "misaligned", "multiple of 32"),
    "no-shape": ("SoftMax(c, a, SoftMaxTiling{});", "uninitialized", "no shape"),
    "less-scratch-than-planned": (
        f"{TILINGS['layer']} LayerNorm({RESULTS}, b, b, spare.Get<uint8_t>(1024), 0.25f, t);",
        "ub-overflow",
        "4608 bytes",
    ),
    "blank-tiling": (f"LayerNormTiling t; LayerNorm({RESULTS}, b, b, 0.25f, t);", "uninitialized", "blank"),
    "tiling-for-another-k": (
        f"{TILINGS['top']} LocalTensor<bool> none; TopK(c, numbers, a, numbers, none, 9, t, {{3, 160, 160}});",
        "out-of-bounds",
        "not made for 9",
    ),
    "keeps-data-in-a-sort's-scratch": (
        "Sort<float, true>(d, a, x.Get<uint32_t>(), b, 4); Adds(c, b, 0.0f, 8);",
        "uninitialized",
        "as scratch",
    ),
}


@pytest.mark.npu_self_test
@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_found(device, rng, name):
    table = {each: Call(body, lambda a, b: {}) for each, (body, *_) in MISTAKES.items()}
    with finding(*MISTAKES[name][1:]):
        check(device, rng, table, name)
