"""Rules that a card enforces silently, each with its near miss. A body starts on line 10 of its file."""

import numpy as np
import pytest

import npurig

HEAD = """using namespace AscendC;
#define SYNC(event) SetFlag<HardEvent::event>(0); WaitFlag<HardEvent::event>(0);
#define FLUSH(at) DataCacheCleanAndInvalid<float, CacheLine::SINGLE_CACHE_LINE>(y[at]);
#define ALL PipeBarrier<PIPE_ALL>();
__global__ __mix__(0, 1) void k(__gm__ float* in, __gm__ float* out) {
    GlobalTensor<float> x, y; x.SetGlobalBuffer(in); y.SetGlobalBuffer(out); int me = GetBlockIdx();
    LocalTensor<float> a(TPosition::VECCALC, 66560, 128), b(TPosition::VECCALC, 67584, 128);
    LocalTensor<uint8_t> m(TPosition::VECCALC, 68608, 32);
    DataCopy(a, x, 128); ALL
"""
X = np.arange(1, 129, dtype=np.float32)
MANUAL, TWO = {"options": ["--cce-auto-sync=off"]}, {"blocks": 2}
SELECT = "Compare(m, a, a, CMPMODE::LT, 64); Select(b, m, a, a, SELMODE::%s, 64);"
KEEP = "LocalTensor<float> c(TPosition::VECCALC, %d, 8); Duplicate(c, 1.0f, 8);"
FROM_TOP = "LocalTensor<float> c(TPosition::VECCALC, 196608 - 256, 64);"


def source(*lines):
    return HEAD + "\n".join(lines) + "\n}"


@pytest.fixture
def kernel(run):
    def launch(*lines, out=None, **settings):
        return run(source(*lines), X, out or npurig.InOut(np.zeros(128, np.float32)), **{"soc": "910B"} | settings)

    return launch


# The kind, a body with a gap, what makes it faulty, what makes it sound, and settings.
RULES = {
    "a store that another core copies": (
        "stale-cache",
        "if (!me) { y.SetValue(3, 1); %s } SyncAll(); if (me) DataCopy(b, y, 8);",
        "FLUSH(16)",
        "FLUSH(0)",
        TWO,
    ),
    "a store that another core reads after its own flush": (
        "stale-cache",
        "if (!me) { y(3) = 1; %s } SyncAll(); if (me) { FLUSH(0) y.GetValue(3); }",
        "",
        "FLUSH(0)",
        TWO,
    ),
    "a flush after the meeting": (
        "stale-cache",
        "if (me) y.SetValue(3, 1); %s if (!me) DataCopy(b, y, 8);",
        "SyncAll(); FLUSH(0)",
        "FLUSH(0) SyncAll();",
        TWO,
    ),
    "a store that its own core copies": ("stale-cache", "y.SetValue(3, 1); ALL DataCopy(b, y[%d], 8);", 0, 8, {}),
    "a dirty line over a later copy": ("stale-cache", "y.SetValue(0, 1); ALL DataCopy(y[%d], a, 8);", 8, 16, {}),
    "an old line over an earlier copy": (
        "stale-cache",
        "y.GetValue(0); DataCopy(y[8], a, 8); ALL %s y.SetValue(0, 1);",
        "",
        "FLUSH(0)",
        {},
    ),
    "a line loaded while another core copies": (
        "stale-cache",
        "if (!me) DataCopy(y[8], a, 8); %s if (me) y.SetValue(0, 1);",
        "",
        "SyncAll();",
        TWO,
    ),
    "a line loaded while its own core copies": (
        "stale-cache",
        "DataCopy(y[8], a, 8); %s y.SetValue(0, 1);",
        "",
        "SYNC(MTE3_S)",
        MANUAL,
    ),
    "a read from an old line": (
        "stale-cache",
        "FLUSH(0) y.GetValue(0); SyncAll(); if (me) DataCopy(y[8], a, 8); SyncAll(); y.GetValue(%d);",
        8,
        7,
        TWO,
    ),
    "two dirty copies of a line, in order": (
        "stale-cache",
        "if (!me) { y.SetValue(0, 1); %s } SyncAll(); if (me) y.SetValue(1, 1);",
        "",
        "FLUSH(0)",
        TWO,
    ),
    "the same stores from every core": ("race", "y.SetValue(0, 1); if (%s) y.SetValue(1, 2);", "!me", "true", TWO),
    "a polled flag that publishes stores": (
        "stale-cache",
        "if (me) { y.SetValue(0, 5); %s y.SetValue(64, 1); FLUSH(64) }"
        " else { do { FLUSH(64) } while (!y.GetValue(64)); y.GetValue(0); }",
        "",
        "FLUSH(0)",
        TWO,
    ),
    "no flush at the end": (
        "stale-cache",
        "y.SetValue(0, 1); %s",
        "",
        "FLUSH(0)",
        {"soc": "950", "options": ["--cce-no-dcache-flush"]},
    ),
    "data in the last 8 KiB": (
        "uninitialized",
        f"{KEEP} {SELECT % 'VSEL_TENSOR_TENSOR_MODE'} c.GetValue(0);",
        188416,
        188384,
        {},
    ),
    "the mode of Select that takes no scratch": (
        "uninitialized",
        f"{KEEP % 188416} {SELECT} c.GetValue(0);",
        "VSEL_TENSOR_TENSOR_MODE",
        "VSEL_CMPMASK_SPR",
        {},
    ),
    "the scratch of AddDeqRelu": (
        "uninitialized",
        f"{KEEP} SetDeqScale(half(1)); auto n = a.ReinterpretCast<int32_t>();"
        " AddDeqRelu(b.ReinterpretCast<half>(), n, n, 64); c.GetValue(0);",
        188416,
        188384,
        {},
    ),
    "the scratch of a 310P's Brcb": (
        "uninitialized",
        f"{KEEP} Brcb(b, a, 1, {{1, 8}}); c.GetValue(0);",
        253952,
        253920,
        {"soc": "310P"},
    ),
    "two fills": ("missing-sync", "InitGlobalMemory(y, 64, 0.0f); auto z = y[64]; Fill(z, 64, %d.0f);", 1, 0, {}),
    "a fill by two cores": ("race", "Fill(y, 64, 1.0f + me * %d);", 1, 0, TWO),
    "a cast that a 950 compiles to nothing": (
        "unsupported",
        "auto i = a.ReinterpretCast<int>(); if (me == %d) Cast(i, i, RoundMode::CAST_NONE, TWO * FOUR);",
        0,
        1,
        {"soc": "950"},
    ),
    "a buffer where a fill was staged": (
        "missing-sync",
        "TPipe p; InitOutput(y, 64); %s TBuf<> t; p.InitBuffer(t, 32); DataCopy(t.Get<float>(), x, 8);",
        "",
        "SYNC(MTE3_MTE2)",
        {"soc": "950"},
    ),
    "a flag's counter": (
        "deadlock",
        "for (int i = 0; i < %d; i++) CrossCoreSetFlag<0, PIPE_MTE3>((i & 1) * 16);"
        " for (int i = 0; i < 15; i++) CrossCoreWaitFlag(0);",
        16,
        15,
        TWO,
    ),
    "an empty mask": ("out-of-bounds", f"{FROM_TOP} Duplicate(c[64], 0.0f, uint64_t(0), %d, 1, 8);", 1, 0, {}),
    "an empty mask's source": ("out-of-bounds", f"{FROM_TOP} Abs(b, %s, uint64_t(0), 1, {{}});", "c[64]", "a[128]", {}),
    "an empty reduction": ("out-of-bounds", f"{FROM_TOP} WholeReduceSum(b, c[%d], me, 1, 1, 1, 8);", 64, 56, {}),
    "a result one block on": ("overlap", "Adds(a[%d], a, 1.0f, 64);", 8, 64, {}),
    "a source one block on": ("overlap", "Add(a, a, a[8], %d);", 9, 8, {}),
    "a block that every lane reads": ("overlap", "Div(a, a, %s, 64, 1, {1, 1, 0, 8, 8, 8});", "a", "a[64]", {}),
    "interleaved blocks": ("overlap", "Abs(a, a[%d], 32, 1, {2, 2, 8, 8});", 16, 8, {}),
    "a Select onto its source": (
        "overlap",
        "Compare(m, a, a, CMPMODE::LT, 64); Select(a, m, a[%d], 0.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64);",
        8,
        0,
        {},
    ),
    "two calls in place on one line": ("missing-sync", "Abs(a, a, 64); %s Abs(a, a, 64);", "", "ALL", MANUAL),
    "a call over what the last one wrote, or only read": (
        "missing-sync",
        "Abs(b, a, 64); Duplicate(%s, 0.0f, 64);",
        "b",
        "a",
        MANUAL,
    ),
    "a call in place, in a loop": (
        "missing-sync",
        "for (int i = 0; i < 2; i++) { Axpy(a, a, 2.0f, 64, 2, {1, 1, 0, 8}); %s }",
        "",
        "PipeBarrier<PIPE_V>();",
        MANUAL,
    ),
    "the barriers inside Select": (
        "missing-sync",
        "Compare(m, a, a, CMPMODE::LT, 64); Select(b, m, a, %s, 64); Abs(b, b, 64);",
        "0.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE",
        "a, SELMODE::VSEL_TENSOR_TENSOR_MODE",
        MANUAL,
    ),
    "the flags inside ReduceMax": (
        "missing-sync",
        "%s b.GetValue(0);",
        "WholeReduceMax(b, a, 64, 1, 1, 1, 8);",
        "ReduceMax(b, a, b, 128);",
        MANUAL,
    ),
    "filler beside padding that nobody chose": (
        "uninitialized",
        "DataCopyPad(b, x, {1, 4, 0, 0, 0}, {false, 0, %d, 0}); b.GetValue(7);",
        1,
        0,
        {},
    ),
}


@pytest.mark.parametrize("name", RULES)
def test_a_broken_rule_is_found_and_its_near_miss_is_not(kernel, name):
    kind, body, fault, near_miss, settings = RULES[name]
    kernel(body % near_miss, **settings)
    with pytest.raises(npurig.Finding) as caught:
        kernel(body % fault, **settings)
    assert (caught.value.kind, caught.value.line) == (kind, 10)


def test_lost_data_is_put_down_to_select(kernel):
    lines = KEEP % 196576, SELECT % "VSEL_TENSOR_TENSOR_MODE", "c.GetValue(0);"
    kernel(*lines, soc="950")
    with pytest.raises(npurig.Finding, match=r"k\.asc:12: .* Select at k\.asc:11 took the last 8 KiB"):
        kernel(*lines)


@pytest.mark.parametrize(
    ("soc", "pads", "filler"), [("910B", "true", None), ("950", "false", None), ("950", "true", 9)]
)
def test_each_row_is_filled_with_its_first_element(kernel, soc, pads, filler):
    y = kernel(f"DataCopyPad(b, x, {{2, 12, 4, 0, 0}}, {{{pads}, 0, 0, 9}}); ALL DataCopy(y, b, 16);", soc=soc)
    assert y[:16].tolist() == [1, 2, 3, *[filler or 1] * 5, 5, 6, 7, *[filler or 5] * 5]


def test_undefined_bytes_may_land_in_declared_padding_alone(kernel):
    rows = "Abs(b, a, 13); Abs(b[16], a, 13); ALL DataCopy(y, b, 32);"
    assert kernel(rows, out=npurig.Out((2, 13), np.float32, padding=3)).tolist() == [X[:13].tolist()] * 2
    with pytest.raises(npurig.Finding, match="uninitialized: offset 52 of UB"):
        kernel(rows, out=npurig.Out((2, 14), np.float32, padding=2))


LEFT_OVER = {
    "an atomic add": ("SetAtomicAdd<float>();", "DataCopy(y, a, 8);", "SetAtomicNone();"),
    "counter mode": ("SetMaskCount();", "Abs(b, a, 64, 1, {});", "SetMaskNorm();"),
    "the mask 0xff": ("SetVectorMask<float>(8);", "Abs<float, false>(b, a, MASK_PLACEHOLDER, 1, {});", "ResetMask();"),
}


@pytest.mark.parametrize("soc", ["910B", "950"])
@pytest.mark.parametrize("words", LEFT_OVER)
def test_a_setting_outlives_its_kernel_until_something_resets_it(soc, words):
    leaves, uses, resets = LEFT_OVER[words]
    steps = ["", leaves, uses, resets, "InitSocState();", "{ TPipe pipe; }"]
    text = source(*(f"if (step == {number}) {{ {each} }}" for number, each in enumerate(steps)))
    with npurig.open_device("emulator", soc=soc) as device:
        module = device.load(device.compile(text.replace("float* out", "float* out, int step")))

        def launch(*numbers):
            for number in numbers:
                module.run("k", X, npurig.InOut(X), np.int32(number))

        launch(2, 1, 3, 2, 1, 4, 2, 1, 5, 2)
        with pytest.raises(npurig.Finding, match=f"uninitialized: .*{words}, because the kernel 'k' left it so"):
            launch(1, 0, 2)


def test_a_block_inherits_from_those_that_had_its_core(kernel):
    body = "if (me == GetBlockNum() - 1) DataCopy(y, a, 8); SetAtomicAdd<float>();"
    kernel(body, blocks=48)
    with pytest.raises(npurig.Finding, match="this copy is an atomic add"):
        kernel(body, blocks=49)


def test_the_seed_decides_the_order_of_the_blocks_that_the_chip_holds_together():
    text = """using namespace AscendC;
    __global__ __vector__ void k(__gm__ int* n) { n[16 + 16 * GetBlockIdx()] = AtomicAdd(n, 1); }"""

    def turns(seed):
        with npurig.open_device("emulator", soc="Ascend950PR_950z", seed=seed) as device:
            counts = npurig.InOut(np.zeros(16 * 13, np.int32))
            return device.load(device.compile(text)).run("k", counts, blocks=12)[16::16].tolist()

    assert turns(0) == list(range(12))
    assert turns(0) != turns(1) == turns(1) != turns(2)
    assert (sorted(turns(1)[:8]), sorted(turns(1)[8:])) == ([*range(8)], [*range(8, 12)])
