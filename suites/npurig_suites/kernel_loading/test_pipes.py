"""Flags between pipes, and tensors that are placed by hand in the UB."""

from contextlib import nullcontext

import numpy as np
import pytest

import npurig
from npurig import Out
from npurig_suites.kernel_loading.checks import UB_KIB, finding
from npurig_suites.queue_kernels import branches, load

# A DataCopy inside the UB runs on the vector pipe, on every chip.
KERNEL = """
#define SET(event, id) SetFlag<HardEvent::event>(id);
#define WAIT(event, id) WaitFlag<HardEvent::event>(id);
#define FLAG(event) { SET(event, EVENT_ID0) WAIT(event, EVENT_ID0) }
extern "C" __global__ __vector__ void kernel(__gm__ float* source, __gm__ float* target, uint32_t which, uint32_t n)
{
    GlobalTensor<float> x, y;
    x.SetGlobalBuffer(source);
    y.SetGlobalBuffer(target);
    LocalTensor<float> a(TPosition::VECCALC, 0, 64), b(TPosition::VECCALC, 256, 64);
%s
    PipeBarrier<PIPE_ALL>();
}
"""
# Each step needs the flag before it, and no other flag stands in for that one.
CHAIN = """
#define STEP(number, event, reverse) if (which != number) FLAG(event) else if (n) FLAG(reverse)
    DataCopy(a, x, 64);
    STEP(0, MTE2_V, V_MTE2) DataCopy(b, a, 64);
    STEP(1, V_MTE3, MTE3_V) DataCopy(y, b, 64);
    STEP(2, MTE3_V, V_MTE3) DataCopy(b, a, 64);
    STEP(3, V_MTE2, MTE2_V) DataCopy(a, x[64], 64);
    STEP(4, MTE2_MTE3, MTE3_MTE2) DataCopy(y[64], a, 64);
    STEP(5, MTE3_MTE2, MTE2_MTE3) DataCopy(a, x, 64);
    if (which != 6) PipeBarrier<PIPE_MTE2>(); else if (n) PipeBarrier<PIPE_V>();
    DataCopy(a, x[128], 64);
    FLAG(MTE2_MTE3) DataCopy(y[128], a, 64);
"""
STEPS = ["MTE2_V", "V_MTE3", "MTE3_V", "V_MTE2", "MTE2_MTE3", "MTE3_MTE2", "PIPE_MTE2"]


@pytest.fixture
def x(rng):
    return rng.standard_normal(192, np.float32)


def run(device, body, x, which, n=0, *, size=192):
    return load(device, KERNEL % body).run("kernel", x, Out(size, x.dtype), np.uint32(which), np.uint32(n))


def test_a_chain_with_every_flag_in_place(device, x):
    npurig.assert_close(run(device, CHAIN, x, len(STEPS)), x, rule="exact")


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.npu_self_test
def test_a_flag_that_is_left_out_or_reversed_is_found_and_named(device, x, step):
    for reverse in (False, True):
        with finding("missing-sync", f"[:<]{step}>"):
            run(device, CHAIN, x, STEPS.index(step), reverse)


LOAD, STORE = "DataCopy(a, x, 64);", "DataCopy(y, a, 64);"
SOUND = {
    "through-a-third-pipe": (f"{LOAD} FLAG(MTE2_V) FLAG(V_MTE3) {STORE}", np.r_[:64]),
    "two-ids-in-flight": (
        f"{LOAD} SET(MTE2_MTE3, 0) DataCopy(b, x[64], 64); SET(MTE2_MTE3, 1)"
        " WAIT(MTE2_MTE3, 0) DataCopy(y[32], a, 32); WAIT(MTE2_MTE3, 1) DataCopy(y, b, 32);",
        np.r_[64:96, :32],
    ),
    "neighbouring-bytes-need-no-flag": (
        "DataCopy(a, x, 32); FLAG(MTE2_MTE3) DataCopy(y, a, 32); DataCopy(a[32], x[64], 32);"
        " FLAG(MTE2_MTE3) DataCopy(y[32], a[32], 32);",
        np.r_[:32, 64:96],
    ),
    "tensors-at-one-address-alias": (
        f"{LOAD} DataCopy(b, x[64], 64); FLAG(MTE2_MTE3)"
        " LocalTensor<float> across(TPosition::VECCALC, 96, 64); DataCopy(y, across, 64);",
        np.r_[24:88],
    ),
    "scalars-in-the-ub": (
        f"{LOAD} FLAG(MTE2_S) for (int i = 0; i < 64; i++) b.SetValue(i, a.GetValue(63 - i));"
        " FLAG(S_MTE3) DataCopy(y, b, 64);",
        np.r_[63:-1:-1],
    ),
    "an-allocator-starts-at-0-and-leaves-no-gap": (
        f"{LOAD} DataCopy(b, x[64], 64); FLAG(MTE2_MTE3) LocalMemAllocator<Hardware::UB> ub;"
        " ub.Alloc<half>(16); ub.Alloc<float, 16>(); auto third = ub.Alloc<float>(72);"
        " DataCopy(y, third, third[8].GetSize());",
        np.r_[24:88],
    ),
    "the-compiler-s-own-flags": (
        f"{LOAD} set_flag(PIPE_MTE2, PIPE_MTE3, EVENT_ID7); wait_flag(PIPE_MTE2, PIPE_MTE3, EVENT_ID7); {STORE}",
        np.r_[:64],
    ),
    "a-pipe-hands-out-ids-that-are-free": (
        f"TPipe pipe; {LOAD} TEventID one = pipe.AllocEventID<HardEvent::MTE2_MTE3>(); SET(MTE2_MTE3, one)"
        " TEventID other = GetTPipePtr()->FetchEventID(HardEvent::MTE2_MTE3); SET(MTE2_MTE3, other)"
        f" WAIT(MTE2_MTE3, one) WAIT(MTE2_MTE3, other) pipe.ReleaseEventID<HardEvent::MTE2_MTE3>(one); {STORE}",
        np.r_[:64],
    ),
    "the-last-bytes-of-the-ub": (
        "LocalTensor<float> last(TPosition::VECCALC, n - 256, 64); DataCopy(last, x, 64);"
        " FLAG(MTE2_MTE3) DataCopy(y, last, 64);",
        np.r_[:64],
    ),
}
MISTAKES = {
    "set-before-the-copy": (f"SET(MTE2_MTE3, 0) {LOAD} WAIT(MTE2_MTE3, 0) {STORE}", "missing-sync"),
    "flags-in-the-wrong-order": (f"{LOAD} FLAG(V_MTE3) FLAG(MTE2_V) {STORE}", "missing-sync"),
    "through-an-alias": (
        f"{LOAD} LocalTensor<float> tail(TPosition::VECCALC, 224, 8); DataCopy(y, tail, 8);",
        "missing-sync",
    ),
    "the-same-values-twice": (f"{LOAD} {LOAD}", "missing-sync"),
    "through-global-memory": (f"{LOAD} FLAG(MTE2_MTE3) {STORE} DataCopy(b, y, 64);", "missing-sync"),
    "waits-for-another-id": ("SET(MTE2_V, 0) WAIT(MTE2_V, 1)", "deadlock"),
    "set-twice": ("SET(MTE2_V, 0) SET(MTE2_V, 0) WAIT(MTE2_V, 0)", "deadlock"),
    "a-ninth-id": ("SET(MTE2_V, 8) WAIT(MTE2_V, 8)", "out-of-bounds"),
    "left-set": ("SET(MTE2_V, 0)", "deadlock"),
    "a-block-past-the-ub": ("LocalTensor<float> last(TPosition::VECCALC, n - 224, 64);", "ub-overflow"),
    "an-unwritten-scalar": (f"{LOAD} FLAG(MTE2_S) y.SetValue(0, b.GetValue(0));", "uninitialized"),
}


def run_one_of(device, table, name, x):
    bodies = branches(body for body, _ in table.values())
    return run(device, bodies, x, list(table).index(name), UB_KIB.get(device.chip.family, 0) << 10, size=64)


@pytest.mark.parametrize("name", SOUND)
def test_sound_code_passes(device, x, name):
    npurig.assert_close(run_one_of(device, SOUND, name, x), x[SOUND[name][1]], rule="exact")


@pytest.mark.parametrize("name", MISTAKES)
@pytest.mark.npu_self_test
def test_a_mistake_is_found(device, x, name):
    with finding(MISTAKES[name][1]):
        run_one_of(device, MISTAKES, name, x)


LOCKED = "Mutex::Lock<PIPE_{0}>({1}); {2} Mutex::Unlock<PIPE_{0}>({1});"


@pytest.mark.npu_needs("950")
def test_a_mutex_orders_the_pipes_that_share_it(device, x):
    body = LOCKED.format("MTE2", 1, LOAD) + LOCKED.format("MTE3", "n", STORE)
    npurig.assert_close(run(device, body, x, 0, 1, size=64), x[:64], rule="exact")
    with finding("missing-sync"):
        run(device, body, x, 0, 2, size=64)


def test_without_the_compiler_s_help_only_the_950_keeps_its_vector_pipe_in_order(device, x):
    body = f"{LOAD} FLAG(MTE2_V) DataCopy(b, a, 64); if (n) PipeBarrier<PIPE_V>();"
    body += f" DataCopy(a, b, 64); FLAG(V_MTE3) {STORE}"
    module = load(device, KERNEL % body, "--cce-auto-sync=off")
    for barrier in (1, 0):
        with nullcontext() if barrier or device.chip.family == "950" else finding("missing-sync", "<PIPE_V>"):
            result = module.run("kernel", x, Out(64, x.dtype), np.uint32(0), np.uint32(barrier))
            npurig.assert_close(result, x[:64], rule="exact")


def test_without_the_compiler_s_help_the_scalar_unit_needs_its_flags_too(device, x):
    body = f"{LOAD} if (n) FLAG(MTE2_S) y.SetValue(0, a.GetValue(5));"
    module = load(device, KERNEL % body, "--cce-auto-sync=off")
    assert module.run("kernel", x, Out(1, x.dtype), np.uint32(0), np.uint32(1)) == x[5]
    with finding("missing-sync", "MTE2_S"):
        module.run("kernel", x, Out(1, x.dtype), np.uint32(0), np.uint32(0))
