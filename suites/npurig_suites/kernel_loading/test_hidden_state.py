"""What a core holds that a kernel does not name: its cache, its settings, its counters and its scratch space."""

import numpy as np
import pytest

import npurig
from npurig import InOut
from npurig_suites.kernel_loading.checks import finding
from npurig_suites.queue_kernels import branches, load

KERNEL = """
#define FLUSH DataCacheCleanAndInvalid<float, CacheLine::SINGLE_CACHE_LINE>(y);
#define DRAIN PipeBarrier<PIPE_ALL>();
extern "C" __global__ __mix__(0, 1) void kernel(__gm__ float* source, __gm__ float* target, uint32_t which)
{
    bool first = GetBlockIdx() == 0;
    GlobalTensor<float> x, y;
    x.SetGlobalBuffer(source);
    y.SetGlobalBuffer(target);
    LocalTensor<float> tile(TPosition::VECCALC, 65536, 128), low(TPosition::VECCALC, 176 * 1024, 64);
    LocalTensor<float> high(TPosition::VECCALC, 184 * 1024, 64), top(TPosition::VECCALC, 192 * 1024 - 256, 64);
    LocalTensor<uint8_t> bits(TPosition::VECCALC, 66560, 32);
    DataCopy(tile, x, 128);
    DRAIN
%s
    DRAIN
}
"""
OUT = "DRAIN if (first) DataCopy(y, tile, 64);"
PASS_ON = (
    "InitSocState(); if (first) { y.SetValue(0, x.GetValue(5)); %s } SyncAll();"
    " if (!first) { DataCopy(tile, y, 8); DRAIN DataCopy(y[64], tile, 8); }"
)
BESIDE = "InitSocState(); if (first) { y.SetValue(0, 7); %s DRAIN DataCopy(y[8], tile, 8); }"
FILLS = (
    "TPipe pipe; if (first) { GlobalTensor<float> rest = y[64]; InitGlobalMemory(y, 64, 1.0f); %s"
    " InitGlobalMemory(rest, 64, 2.0f); }"
)
FLAGS = (
    "InitSocState(); for (int i = 0; i < {0}; i++) CrossCoreSetFlag<0, PIPE_MTE3>(2);"
    " for (int i = 0; i < {0}; i++) CrossCoreWaitFlag(2);"
)
LARGER = (
    "InitSocState(); Abs({0}, tile, 64); DRAIN Compare(bits, {0}, tile[64], CMPMODE::GT, 64); DRAIN"
    " Select(tile, bits, {0}, tile[64], SELMODE::VSEL_TENSOR_TENSOR_MODE, 64);"
)
LEAVE_ATOMIC = "InitSocState(); SetAtomicAdd<float>();"
# Each has the result that it gives from x, as the start of y.
SOUND = {
    "a-flushed-store": (PASS_ON % "FLUSH", lambda x: [x[5], *[0] * 63, x[5]]),
    "a-copy-beside-a-flushed-store": (BESIDE % "FLUSH", lambda x: [7, *[0] * 7, *x[:8]]),
    "two-fills": (FILLS % "DRAIN", lambda x: [1] * 64 + [2] * 64),
    "fifteen-flags": (FLAGS.format(15) + OUT, lambda x: x[:64]),
    "data-below-the-scratch": (LARGER.format("low") + OUT, lambda x: np.maximum(abs(x[:64]), x[64:])),
    "a-call-in-place": (f"InitSocState(); Add(tile, tile, tile[64], 64); {OUT}", lambda x: x[:64] + x[64:]),
    "repeats-that-accumulate": (
        f"InitSocState(); Add(tile, tile[64], tile, 64, 2, {{1, 1, 1, 0, 0, 0}}); {OUT}",
        lambda x: x[:64] + x[64:] + x[64:],
    ),
    "a-pipe-resets-atomics": (f"SetAtomicAdd<float>(); TPipe pipe; {OUT} DRAIN {OUT}", lambda x: x[:64]),
}
FAULTY = {
    "a-store-that-stays-in-the-cache": (PASS_ON % "", "stale-cache"),
    "a-copy-under-a-dirty-line": (BESIDE % "", "stale-cache"),
    "two-fills-at-once": (FILLS % "", "missing-sync"),
    "sixteen-flags": (FLAGS.format(16), "deadlock"),
    "operands-that-partly-overlap": ("Adds(tile[8], tile, 1.0f, 64);", "overlap"),
    "two-calls-with-no-barrier": ("Abs(tile, tile, 64); Abs(tile, tile, 64);", "missing-sync"),
    "data-in-the-scratch": (LARGER.format("high") + OUT, "uninitialized"),
    "an-empty-mask-past-the-end": ("Duplicate(top[64], 0.0f, uint64_t(which >> 8), 1, 1, 8);", "out-of-bounds"),
}
NOT_ON_THE_950 = ("two-calls-with-no-barrier", "data-in-the-scratch", "an-empty-mask-past-the-end")
BODIES = [LEAVE_ATOMIC, OUT, *(body for body, _ in (*SOUND.values(), *FAULTY.values()))]


@pytest.fixture
def x(rng):
    return rng.standard_normal(128, np.float32)


@pytest.fixture
def run(device, x):
    module = load(device, KERNEL % branches(BODIES), "--cce-auto-sync=off")
    return lambda body: module.run("kernel", x, InOut(np.zeros_like(x)), np.uint32(BODIES.index(body)), blocks=2)


@pytest.mark.parametrize("name", SOUND)
def test_a_kernel_that_keeps_the_rule_is_right(run, x, name):
    body, reference = SOUND[name]
    wanted = np.float32(reference(x))
    npurig.assert_close(run(body), np.pad(wanted, (0, x.size - wanted.size)), rule="exact")


@pytest.mark.parametrize("name", FAULTY)
@pytest.mark.npu_self_test
def test_a_broken_rule_is_found(device, run, name):
    body, kind = FAULTY[name]
    if device.chip.family == "950" and name in NOT_ON_THE_950:
        run(body)
    else:
        with finding(kind):
            run(body)


@pytest.mark.npu_self_test
def test_atomic_mode_that_one_kernel_leaves_on_is_found_in_the_next(run):
    run(LEAVE_ATOMIC)
    with finding("uninitialized", "left it so"):
        run(OUT)
