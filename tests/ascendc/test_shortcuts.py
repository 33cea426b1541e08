"""Random kernels, sound and faulty, give the same bytes and findings with every shortcut as on the plain path."""

from collections import Counter

import numpy as np
import pytest

from npurig.device.chips import find_chip
from npurig.device.commands import Source
from npurig.device.errors import RigError
from npurig_emulator.ascendc.findings import Findings
from npurig_emulator.ascendc.hardware.memory import Buffer, all_true
from npurig_emulator.ascendc.program import Program

TILE, BLOCKS, EXAMPLES = 256, 2, 200
LOADS = [
    "DataCopy(a[i], x[j], n);",
    "DataCopy(a[i], y[own + j], n);",
    "DataCopy(a[i], x[j], DataCopyParams(n / 32, 2, 1, 1));",
    "DataCopyPad(a[i], x[j], DataCopyExtParams(2, n, 0, 0, 0), DataCopyPadExtParams<T>());",
    "DataCopyPad(a[i], x[j], DataCopyExtParams(2, n - 3, 4, 0, 0), DataCopyPadExtParams<T>(true, 1, 1, T(2)));",
]
CALLS = [
    "Add(b[i], a[j], b, n);",
    "Mul(b[i], b[j], b[j], n);",
    "Div(b[i], a[j], a, n);",
    "Max(b[i], a[j], b[i], n);",
    "Abs(b[i], a[j], n);",
    "Exp(b[i], b[j], n);",
    "Muls(b[i], a[j], T(3), n);",
    "Axpy(b[i], a[j], T(2), n);",
    "FusedMulAdd(b[i], a[j], a, n);",
    "Duplicate(b[i], T(7), n);",
    "Sub(b[i], a[j], b[j], 256 / sizeof(T), n / 128, {1, 1, 1, 8, 8, 8});",
    "Adds(b[i], a[j], T(1), n / 4, 1, {1, 1, 8, 8});",
    "SetMaskCount(); Relu(b[i], a[j], n); SetMaskNorm();",
    "Cast(b[i].ReinterpretCast<int32_t>(), a[j], RoundMode::CAST_RINT, n / 2);",
    "ReduceSum(b[i], a[j], spare, n);",
    "{ LocalTensor<T> c = b[i], d; d = c; c = a[j]; held.tile = d; d = held.tile; Adds(d, c, b.GetValue(j), n); }",
    "b.SetValue(i + numbers.GetValue(j) % 2, T(1));",
    "b.SetValue(i, a.GetValue(j));",
    "Add(b[i], b[i], b[j], n);",
    "Duplicate(b[i], T(7), uint64_t(n / 128), 1, 1, 8);",
]
STORES = [
    "DataCopy(y[own + j], b[i], n);",
    "DataCopy(y[j], b[i], n);",
    "DataCopy(y[own + j], b[i], DataCopyParams(n / 32, 1, 1, 2));",
    "DataCopyPad(y[own + j], b[i], DataCopyExtParams(2, n - 4, 0, 4, 0));",
    "SetAtomicAdd<T>(); DataCopy(y[j], b[i], n); SetAtomicNone();",
    "y.SetValue(own + j, b.GetValue(i));",
    "y.SetValue(own + j, b.GetValue(i)); DataCacheCleanAndInvalid<T, CacheLine::ENTIRE_DATA_CACHE>(y);",
    "b.SetValue(i, y.GetValue(own + j));",
]
ALLOCATE, FREE = "a = in.AllocTensor<T>();", "out.FreeTensor(b);"
TO_VECTOR = ["in.EnQue(a); a = in.DeQue<T>();", "b = out.AllocTensor<T>();"]
FROM_VECTOR = ["out.EnQue(b); b = out.DeQue<T>();", "in.FreeTensor(a);"]
AFTER_LOAD, AFTER_CALL, AFTER_STORE = BARRIERS = [f"PipeBarrier<PIPE_{pipe}>();" for pipe in ("MTE2", "V", "MTE3")]
EVERYONE = "SyncAll();"
STEPS = [*LOADS, *CALLS, *STORES, ALLOCATE, FREE, *TO_VECTOR, *FROM_VECTOR, *BARRIERS, EVERYONE]
CASES = "\n".join(f"case {number}: {step} break;" for number, step in enumerate(STEPS))
# The kernel is data, so that clang runs once. Each kind of step has a line of its own.
SOURCE = f"""using namespace AscendC; using T = ELEMENT;
__global__ __mix__(0, 1) void k(__gm__ int* steps, int count, __gm__ T* from, __gm__ T* to) {{
    GlobalTensor<T> x, y; x.SetGlobalBuffer(from); y.SetGlobalBuffer(to);
    GlobalTensor<int> numbers; numbers.SetGlobalBuffer(steps);
    TPipe pipe; TQue<TPosition::VECIN, 2> in; TQue<TPosition::VECOUT, 2> out; TBuf<> scratch;
    int size = {TILE} * sizeof(T), own = {2 * TILE} * GetBlockIdx();
    pipe.InitBuffer(in, 2, size); pipe.InitBuffer(out, 2, size); pipe.InitBuffer(scratch, size);
    LocalTensor<T> a, b, spare = scratch.Get<T>();
    struct {{ int unused; LocalTensor<T> tile; }} held;
    for (; count--; steps += 4) {{
        int i = steps[1], j = steps[2], n = steps[3];
        switch (steps[0]) {{ {CASES} }}
    }}
}}"""


def random_steps(rng):
    def some(kinds, chance=0.3):
        step = rng.choice(kinds), *rng.choice([0, 0, 16, 64], 2), rng.choice([32, 128, 176])
        return [step] if rng.random() < chance else []

    def whole(*kinds):
        return [(kind, 0, 0, TILE) for kind in kinds]

    steps = []
    for _ in range(rng.integers(1, 7)):
        steps += whole(ALLOCATE, LOADS[0], AFTER_LOAD) + some(LOADS) + whole(*TO_VECTOR, "Muls(b[i], a[j], T(3), n);")
        for _ in range(2):
            steps += whole(AFTER_CALL) + some(CALLS, 0.5)
        steps += whole(*FROM_VECTOR, STORES[0], AFTER_STORE) + some(STORES) + whole(AFTER_STORE, FREE)
        steps += whole(EVERYONE) if rng.random() < 0.3 else []
    steps = np.array([(STEPS.index(kind), *numbers) for kind, *numbers in steps], np.int32)
    for _ in range(rng.integers(3)):
        at, slip = rng.integers(len(steps)), rng.random()
        if slip < 0.25:
            steps = np.delete(steps, at, axis=0)
        elif slip < 0.6:  # a stray copy into part of a tile, late enough that the shortcuts have seen all of it
            steps = np.insert(steps, max(at, len(steps) - 1 - at), (STEPS.index(LOADS[0]), 64, 0, 32), axis=0)
        elif slip < 0.7:
            stray = STEPS.index(rng.choice([ALLOCATE, FREE, *TO_VECTOR, *FROM_VECTOR]))
            steps = np.insert(steps, at, (stray, 0, 0, 0), axis=0)
        else:
            steps[at, rng.integers(1, 4)] = rng.choice([0, 3, 16, 64, 240, 300])
    return steps


def outcome(kernel, steps, x, defined, seed):
    y = np.ones(2 * TILE * BLOCKS, x.dtype)
    arrays = [each.reshape(-1).view(np.uint8) for each in (steps, x, y)]
    x_flags = all_true(x.nbytes) if defined.all() else defined.repeat(x.itemsize)
    flags = [all_true(steps.nbytes), x_flags, np.ones(y.nbytes, bool)]
    buffers = [Buffer("", at + 1 << 32, arrays[at], flags[at], writable=at == 2) for at in range(3)]
    findings = Findings(keep_going=seed % 3 == 0)
    try:
        kernel.launch([buffers[0], np.int32(len(steps)), *buffers[1:]], BLOCKS, seed=seed, findings=findings)
        ending = "ok", ""
    except RigError as error:
        ending = getattr(error, "kind", "other"), str(error)
    return *ending, y.tobytes(), flags[2].tobytes()


@pytest.mark.parametrize(
    ("soc", "element", "dtype", "options"),
    [
        ("910B", "float", np.float32, ()),
        ("910B", "float", np.float32, ("--cce-auto-sync=off",)),
        ("950", "half", np.float16, ()),
    ],
)
def test_shortcuts_change_nothing(soc, element, dtype, options):
    source = Source(SOURCE, name="k.asc", options=(f"-DELEMENT={element}", *options))
    plain, fast = (Program(source, find_chip(soc), batched=batched).kernel("k") for batched in (False, True))
    rng, endings = np.random.default_rng(0), Counter()
    for seed in range(EXAMPLES):
        steps, x = random_steps(rng), rng.standard_normal(2 * TILE).astype(dtype)
        x[rng.integers(x.size, size=4)] = rng.choice([np.nan, -np.inf, np.inf, 0, 1e-40, 1], 4)
        defined = np.arange(x.size) != rng.integers(10 * x.size)
        expected = outcome(plain, steps, x, defined, seed)
        assert outcome(fast, steps, x, defined, seed) == expected, steps.tolist()
        endings[expected[0]] += 1
    assert endings["ok"] > 10, endings
    kinds = {"missing-sync", "out-of-bounds", "overlap", "queue-misuse", "race", "stale-cache", "uninitialized"}
    assert kinds <= set(endings), endings
