"""What one core may see of another's work, and the calls that order them."""

import numpy as np
import pytest

import npurig
from npurig import InOut
from npurig_suites.kernel_loading.checks import finding
from npurig_suites.queue_kernels import branches, load

# Each core starts with its row of x in the tile.
KERNEL = """
extern "C" __global__ __vector__ void kernel(
    __gm__ float* source, __gm__ float* target, __gm__ int32_t* workspace, uint32_t which)
{
    uint32_t core = GetBlockIdx(), next = (core + 1) %% GetBlockNum();
    GlobalTensor<float> x, y;
    GlobalTensor<int32_t> flags;
    x.SetGlobalBuffer(source);
    y.SetGlobalBuffer(target);
    flags.SetGlobalBuffer(workspace);
    TPipe pipe;
    TBuf<TPosition::VECCALC> tileBuffer, flagBuffer;
    pipe.InitBuffer(tileBuffer, 256);
    pipe.InitBuffer(flagBuffer, 1024);
    LocalTensor<float> tile = tileBuffer.Get<float>();
    LocalTensor<int32_t> own = flagBuffer.Get<int32_t>();
    DataCopy(tile, x[core * 64], 64);
    PipeBarrier<PIPE_ALL>();
%s
    PipeBarrier<PIPE_ALL>();
}
"""
CORES = 3
PUBLISH = "DataCopy(y[core * 64], tile, 64);"
FETCH = "PipeBarrier<PIPE_ALL>(); DataCopy(tile, y[next * 64], 64); PipeBarrier<PIPE_ALL>();"
PASS_ON = f"{FETCH} DataCopy(y[(core + {CORES}) * 64], tile, 64);"
MEETINGS = {
    "SyncAll": f"{PUBLISH} SyncAll(); {PASS_ON}",
    "twice-in-a-row": f"SyncAll(); {PUBLISH} SyncAll(); {PASS_ON}",
    "CrossCoreSetFlag": f"{PUBLISH} CrossCoreSetFlag<0, PIPE_MTE3>(3); CrossCoreWaitFlag(3); {PASS_ON}",
    "IBSet": f"{PUBLISH} IBSet(flags, own, core, 0); IBWait(flags, own, next, 0); {PASS_ON}",
}
BAD_MEETINGS = {
    "before-the-copy": (f"SyncAll(); {PUBLISH} {PASS_ON}", "race"),
    "on-the-wrong-pipe": (f"{PUBLISH} CrossCoreSetFlag<0, PIPE_V>(3); CrossCoreWaitFlag(3); {PASS_ON}", "race"),
    "with-the-wrong-core": (f"{PUBLISH} IBSet(flags, own, core, 0); IBWait(flags, own, core, 0); {PASS_ON}", "race"),
    "that-one-core-misses": ("if (core) SyncAll();", "deadlock"),
}
RACES = {
    "copies-that-overlap": "DataCopy(y[core * 56], tile, 64);",
    "a-barrier-is-not-between-cores": f"{PUBLISH} {PASS_ON}",
    "scalars-in-one-cache-line": "if (core < 2) y.SetValue(core * 15, 1.0f);",
    "a-scalar-and-a-copy": "if (core) DataCopy(tile, y, 64); else y.SetValue(9, 1.0f);",
    "a-copy-beside-atomic-ones": "if (core) SetAtomicAdd<float>(); DataCopy(y, tile, 64); SetAtomicNone();",
}


@pytest.fixture
def x(rng):
    return rng.standard_normal((CORES, 64), np.float32)


def run(device, bodies, body, x, y=None):
    # Cores wait for each other only in a kernel that CANN launches as a mixed one.
    waits = any(call in body for call in ("SyncAll", "WaitFlag", "IBWait"))
    source = (KERNEL % branches(bodies)).replace("__vector__", "__mix__(0, 1)" if waits else "__vector__")
    y, flags = InOut(np.zeros((2 * CORES, 64), x.dtype) if y is None else y), InOut(np.zeros(1024, np.int32))
    return load(device, source).run("kernel", x, y, flags, np.uint32(bodies.index(body)), blocks=len(x))


@pytest.mark.parametrize("name", MEETINGS)
def test_after_a_meeting_a_core_sees_what_the_next_one_wrote(device, x, name):
    y, _ = run(device, [MEETINGS[name]], MEETINGS[name], x)
    npurig.assert_close(y, np.concatenate([x, np.roll(x, -1, axis=0)]), rule="exact")


@pytest.mark.parametrize("name", BAD_MEETINGS)
@pytest.mark.npu_self_test
def test_a_meeting_that_orders_nothing_is_found(device, x, name):
    with finding(BAD_MEETINGS[name][1]):
        run(device, [BAD_MEETINGS[name][0]], BAD_MEETINGS[name][0], x)


@pytest.mark.parametrize("name", RACES)
@pytest.mark.npu_self_test
def test_a_race_is_found(device, x, name):
    with finding("race"):
        run(device, list(RACES.values()), RACES[name], x)


UNORDERED = [
    "SetAtomicAdd<float>(); DataCopy(y, tile, 64); SetAtomicNone();",
    "flags.SetValue(core * 16, core + 1);"
    " DataCacheCleanAndInvalid<int32_t, CacheLine::SINGLE_CACHE_LINE>(flags[core * 16]);",
    "DataCopy(tile, x, 64); PipeBarrier<PIPE_ALL>(); DataCopy(y, tile, 64);",
]


def test_atomic_copies_from_several_cores_all_count(device, rng, npu_depth):
    rows = rng.integers(-1000, 1000, (1 + 4 * npu_depth, 64)).astype(np.float32)  # whole, so any order adds alike
    total, _ = run(device, UNORDERED, UNORDERED[0], rows[1:], rows[0])
    npurig.assert_close(total, rows.sum(axis=0), rule="exact")


def test_cores_may_write_scalars_to_neighbouring_cache_lines(device, x):
    _, flags = run(device, UNORDERED, UNORDERED[1], x)
    assert flags[: 16 * CORES : 16].tolist() == [1, 2, 3]


def test_cores_may_write_the_same_values_to_one_place(device, x):
    npurig.assert_close(run(device, UNORDERED, UNORDERED[2], x)[0][0], x[0], rule="exact")


@pytest.mark.npu_needs("950")
def test_scalar_atomics_from_several_cores_all_count(device, x):
    body = "AtomicAdd(workspace, int32_t(core + 1)); AtomicMax(workspace + 1, int32_t(7 - core));"
    body += " AtomicMin(workspace + 2, -int32_t(core));"
    assert run(device, [body], body, x)[1][:4].tolist() == [6, 7, -2, 0]
