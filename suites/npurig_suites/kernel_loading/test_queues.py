"""TPipe and its queues: what they order, in which order they hand tensors out, and each misuse."""

import numpy as np
import pytest

import npurig
from npurig import Out
from npurig_suites.kernel_loading.checks import UB_KIB, finding
from npurig_suites.queue_kernels import branches, load

# A DataCopy inside the UB runs on the vector pipe, on every chip.
PIPELINE = """
extern "C" __global__ __vector__ void pipeline(__gm__ float* source, __gm__ float* target, uint32_t tiles)
{
    GlobalTensor<float> x, y;
    x.SetGlobalBuffer(source + GetBlockIdx() * tiles * 64);
    y.SetGlobalBuffer(target + (GetBlockNum() - 1 - GetBlockIdx()) * tiles * 64);
    TPipe pipe;
    TQue<TPosition::VECIN, BUFFERS> in;
    TQue<TPosition::VECOUT, 1> out;
    pipe.InitBuffer(in, BUFFERS, 250);
    pipe.InitBuffer(out, BUFFERS, 256);
    uint32_t fetched = 0;
    for (uint32_t tile = 0; tile < tiles; tile++) {
        for (; fetched < tiles && in.VacantInQue(); fetched++) {
            LocalTensor<float> next = in.AllocTensor<float>();
            DataCopy(next, x[fetched * 64], 64);
            in.EnQue(next);
        }
        LocalTensor<float> a = in.DeQue<float>(), b = out.AllocTensor<float>();
        DataCopy(b, a[32], 32);
        DataCopy(b[32], a, 32);
        in.FreeTensor(a);
        out.EnQue(b);
        b = out.DeQue<float>();
        DataCopy(y[tile * 64], b, 64);
        out.FreeTensor(b);
    }
}
"""


@pytest.mark.parametrize("buffers", [1, 2, 3])
def test_tiles_leave_a_queue_in_the_order_in_which_they_came(device, rng, npu_depth, buffers):
    x = rng.standard_normal((3, 5 * npu_depth, 64), np.float32)
    y = load(device, PIPELINE, BUFFERS=buffers).run(
        "pipeline", x, Out(x.shape, x.dtype), np.uint32(x.shape[1]), blocks=3
    )
    npurig.assert_close(y, np.roll(x[::-1], 32, axis=2), rule="exact")


MISUSE = """
extern "C" __global__ __vector__ void misuse(__gm__ float* source, __gm__ float* target, uint32_t which, uint32_t ub)
{
    GlobalTensor<float> x, y;
    x.SetGlobalBuffer(source);
    y.SetGlobalBuffer(target);
    TPipe pipe;
    TQue<TPosition::VECIN, 1> in, spare;
    TQue<TPosition::VECOUT, 1> out;
    pipe.InitBuffer(in, 2, 256);
    pipe.InitBuffer(out, 1, 256);
    LocalTensor<float> a = in.AllocTensor<float>(), b = out.AllocTensor<float>();
    DataCopy(a, x, 64);
%s
}
"""
ARRIVED = "in.EnQue(a); a = in.DeQue<float>();"
READY = "out.EnQue(b); b = out.DeQue<float>();"
MISTAKES = {
    "used-without-its-queue": ("DataCopy(b, a, 64);", "missing-sync"),
    "used-before-deque": ("in.EnQue(a); DataCopy(b, a, 64);", "missing-sync"),
    "copied-out-without-its-queue": (f"{ARRIVED} DataCopy(b, a, 64); DataCopy(y, b, 64);", "missing-sync"),
    "copied-out-of-an-input-queue": (f"{ARRIVED} DataCopy(y, a, 64);", "missing-sync"),
    "refilled-without-being-freed": (f"{ARRIVED} DataCopy(b, a, 64); DataCopy(a, x, 64);", "missing-sync"),
    "half-written": (f"{ARRIVED} DataCopy(b, a, 32); {READY} DataCopy(y, b, 64);", "uninitialized"),
    "into-the-next-buffer": ("DataCopy(a[64], x, 8);", "out-of-bounds"),
    "no-free-buffer": ("out.AllocTensor<float>();", "queue-misuse"),
    "past-its-depth": ("in.EnQue(a); in.EnQue(in.AllocTensor<float>());", "queue-misuse"),
    "nothing-to-deque": ("in.DeQue<float>();", "queue-misuse"),
    "freed-twice": ("in.FreeTensor(a); in.FreeTensor(a);", "queue-misuse"),
    "freed-to-another-queue": ("out.FreeTensor(a);", "queue-misuse"),
    "no-memory": ("spare.AllocTensor<float>();", "queue-misuse"),
    "a-65th-buffer": ("pipe.InitBuffer(spare, 62, 32);", "queue-misuse"),
    "one-byte-more-than-the-ub": ("pipe.InitBuffer(spare, 2, (ub - 3 * 256) / 2 + 1);", "ub-overflow"),
}


@pytest.mark.parametrize("name", MISTAKES)
@pytest.mark.npu_self_test
def test_a_mistake_is_found_at_its_line(device, name):
    source, which = MISUSE % branches(body for body, _ in MISTAKES.values()), list(MISTAKES).index(name)
    kernel = load(device, source).function("misuse")
    with pytest.raises(npurig.Finding) as found:
        kernel.run(
            np.ones(64, np.float32), Out(64, "float32"), np.uint32(which), np.uint32(UB_KIB[device.chip.family] << 10)
        )
    first_branch = MISUSE[: MISUSE.index("%s")].count("\n") + 3  # two lines go before the source
    assert (found.value.kind, found.value.line) == (MISTAKES[name][1], first_branch + which)


RESET = """
extern "C" __global__ __vector__ void reset(__gm__ float* source, __gm__ float* target, uint32_t bytes, uint32_t stale)
{
    GlobalTensor<float> x, y;
    x.SetGlobalBuffer(source);
    y.SetGlobalBuffer(target);
    TPipe pipe;
    TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> queue;
    for (uint32_t turn = 0; turn < 9; turn++) {
        if (turn != stale) pipe.InitBuffer(queue, 1, bytes);
        LocalTensor<float> tile = queue.AllocTensor<float>();
        DataCopy(tile, x[turn * 8], 8);
        queue.EnQue(tile);
        tile = queue.DeQue<float>();
        DataCopy(y[turn * 8], tile, 8);
        queue.FreeTensor(tile);
        pipe.Reset();
    }
}
"""


def test_a_reset_gives_back_the_ub_and_the_event_ids_and_ends_the_queues(device, rng):
    x, kernel = rng.standard_normal(72, np.float32), load(device, RESET).function("reset")
    npurig.assert_close(kernel.run(x, Out(72, "float32"), np.uint32(100_000), np.uint32(9)), x, rule="exact")
    with finding("queue-misuse", "released"):
        kernel.run(x, Out(72, "float32"), np.uint32(32), np.uint32(1))


POOLS = """
extern "C" __global__ __vector__ void pools(__gm__ float* source, __gm__ float* target, uint32_t bytes)
{
    GlobalTensor<float> x, y;
    x.SetGlobalBuffer(source);
    y.SetGlobalBuffer(target);
    TPipe pipe;
    TBufPool<TPosition::VECCALC> first, other, shared;
    TBuf<TPosition::VECCALC> a, b, c;
    pipe.InitBufPool(other, 256);
    pipe.InitBufPool(first, 256);
    pipe.InitBufPool(shared, 256, first);
    first.InitBuffer(a, 256);
    other.InitBuffer(b, 256);
    DataCopy(a.Get<float>(), x, 64);
    DataCopy(b.Get<float>(), x[64], 64);
    PipeBarrier<PIPE_ALL>();
    first.Reset();
    shared.InitBuffer(c, bytes);
    DataCopy(y, c.GetWithOffset<float>(32, 128), 32);
    PipeBarrier<PIPE_ALL>();
}
"""


def test_a_pool_that_shares_another_has_its_bytes_and_no_more(device, rng):
    x, kernel = rng.standard_normal(128, np.float32), load(device, POOLS).function("pools")
    npurig.assert_close(kernel.run(x, Out(32, "float32"), np.uint32(256)), x[32:64], rule="exact")
    with finding("ub-overflow"):
        kernel.run(x, Out(32, "float32"), np.uint32(257))
