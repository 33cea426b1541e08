"""The happens-before check against a search of the dependency graph, on random programs."""

import numpy as np
import pytest

import npurig

PIPES = ("MTE2", "V", "MTE3")
# The program is data, so the kernel is compiled once. A step is (kind, first, second).
SOURCE = """using namespace AscendC;
__global__ __vector__ void k(__gm__ int* steps, int count, __gm__ float* in, __gm__ float* out) {
    GlobalTensor<float> x, y; x.SetGlobalBuffer(in); y.SetGlobalBuffer(out);
    LocalTensor<float> a(TPosition::VECCALC, 0, 64);
    Duplicate(a, 0.0f, 64); PipeBarrier<PIPE_ALL>();
    pipe_t pipes[] = {PIPE_MTE2, PIPE_V, PIPE_MTE3};
    for (int i = 0; i < count; i++) {
        int kind = steps[3 * i], first = steps[3 * i + 1], second = steps[3 * i + 2];
        if (kind == 0) DataCopy(a[8 * first], x, 8 * second);
        if (kind == 1) Duplicate(a[8 * first], 1.0f, 8 * second);
        if (kind == 2) DataCopy(y[32 * i], a[8 * first], 8 * second);
        if (kind == 3) set_flag(pipes[first], pipes[second], 0);
        if (kind == 4) wait_flag(pipes[first], pipes[second], 0);
        if (kind == 5) pipe_barrier(pipes[first]);
    }
}"""
SET, WAIT, BARRIER = 3, 4, 5


def random_steps(rng):
    steps, raised = [], []
    for _ in range(rng.integers(4, 24)):
        flag = tuple(rng.permutation(3)[:2].tolist())
        roll = rng.random()
        if roll < 0.3:
            steps.append((int(rng.integers(3)), int(rng.integers(5)), int(rng.integers(1, 4))))
        elif roll < 0.35:
            steps.append((BARRIER, flag[0], 0))
        elif roll < 0.6 and raised:
            steps.append((WAIT, *raised.pop(0)))
        elif flag not in raised:
            steps.append((SET, *flag))
            raised.append(flag)
    return steps + [(WAIT, *flag) for flag in raised]


def is_ordered(steps):
    """Whether every pair of conflicting accesses has a path between them."""
    pipes = [kind if kind < SET else second if kind == WAIT else first for kind, first, second in steps]
    before = []
    for index, (kind, first, second) in enumerate(steps):
        same_pipe = [at for at in range(index) if pipes[at] == pipes[index]]
        # A set or a barrier follows all of its pipe's work, and anything follows a wait or a barrier.
        direct = [at for at in same_pipe if kind in (SET, BARRIER) or steps[at][0] in (WAIT, BARRIER)]
        if kind == WAIT:
            direct.append(max(at for at in range(index) if steps[at] == (SET, first, second)))
        if PIPES[pipes[index]] == "V":
            direct += same_pipe
        before.append(set(direct).union(*(before[at] for at in direct)))
        for at, (other, start, length) in enumerate(steps[:index]):
            overlaps = start < first + second and first < start + length
            if max(kind, other) < SET and min(kind, other) < 2 and overlaps and at not in before[index]:
                return False
    return True


def test_it_finds_exactly_the_unordered_programs():
    rng, verdicts = np.random.default_rng(0), []
    with npurig.open_device("emulator", soc="910B") as device:
        module = device.load(device.compile(SOURCE))
        for _ in range(300):
            steps = [(0, 0, 1), *random_steps(rng)]
            given = np.array(steps, np.int32), np.int32(len(steps)), np.ones(32, np.float32)
            verdicts.append(is_ordered(steps))
            if verdicts[-1]:
                module.run("k", *given, npurig.Out(1024, np.float32))
            else:
                with pytest.raises(npurig.Finding, match="missing-sync"):
                    module.run("k", *given, npurig.Out(1024, np.float32))
    assert 60 < sum(verdicts) < 240


def launch(body, blocks, y):
    source = f"""using namespace AscendC;
    __global__ __mix__(0, 1) void k(__gm__ int* out) {{
        GlobalTensor<int> y; y.SetGlobalBuffer(out);
        LocalTensor<int> a(TPosition::VECCALC, 0, 8);
        int block = GetBlockIdx(), last = GetBlockNum() - 1;
        {body}
    }}"""
    with npurig.open_device("emulator") as device:
        return device.load(device.compile(source)).run("k", npurig.InOut(np.int32(y)), blocks=blocks)


# Each block but the first and the last reports to a counter, which the last block waits for.
@pytest.mark.parametrize("use", ["DataCopy(a, y, 8);", "SetAtomicAdd<int>(); DataCopy(y, a, 8); SetAtomicNone();"])
def test_the_first_of_many_uses_of_a_byte_is_not_forgotten(use):
    body = f"""Duplicate(a, 1, 8); PipeBarrier<PIPE_ALL>();
        if (block < last) {{ {use} PipeBarrier<PIPE_ALL>(); }}
        if (block >= %d) AtomicAdd(out + 16, 1);
        if (block == last) y.SetValue(0, -5);"""
    with pytest.raises(npurig.Finding, match=r"race: this write and block 0's"):
        launch(body % 1, 140, np.zeros(32))
    assert launch(body % 0, 140, np.zeros(32))[[0, 16]].tolist() == [-5, 140]


def test_a_write_of_the_same_value_does_not_hide_the_one_before():
    assert launch("y.SetValue(0, 1);", 3, [0]) == [1]
    with pytest.raises(npurig.Finding, match=r"race: this write and block 0's write"):
        launch("y.SetValue(0, 1); if (block == 1) y.SetValue(0, 2);", 2, [0])
    with pytest.raises(npurig.Finding, match=r"same 64-byte cache line as block 0's"):
        launch("y.SetValue(0, 1); if (block == 1) y.SetValue(1, 2);", 2, [0, 0])


def test_atomic_copies_commute_only_if_they_do_the_same():
    body = """Duplicate(a, 3, 8); PipeBarrier<PIPE_ALL>();
        if (block) SetAtomicAdd<int>(); else SetAtomic%s<int>();
        DataCopy(y, a, 8); SetAtomicNone();"""
    assert launch(body % "Add", 2, np.zeros(8))[0] == 6
    with pytest.raises(npurig.Finding, match=r"race: this write and block 0's write"):
        launch(body % "Max", 2, np.zeros(8))
