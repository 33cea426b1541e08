"""Three whole kernels as a 910B on 8 blocks, with queues and every check on, upload and download included.

The peer is numpy doing the same job into a preallocated array. Times are CPU times, and the best of several.
"""

import time
import tracemalloc
from contextlib import contextmanager
from functools import partial

import click
import numpy as np

import npurig

COLUMNS, FETCHED_COLUMNS, BLOCKS = 4096, 512, 8
SOURCE = """
using namespace AscendC;
constexpr uint32_t TILE = 2048, COLUMNS = 4096, FETCHED_COLUMNS = 512;

struct Stages {
    TPipe pipe;
    TQue<TPosition::VECIN, 2> in;
    TQue<TPosition::VECOUT, 2> out;
    GlobalTensor<float> x, y;
    uint32_t length, first, last;

    __aicore__ void Init(GM_ADDR from, GM_ADDR to, uint32_t pieces, uint32_t each) {
        x.SetGlobalBuffer((__gm__ float*)from);
        y.SetGlobalBuffer((__gm__ float*)to);
        length = each;
        first = pieces * GetBlockIdx() / GetBlockNum();
        last = pieces * (GetBlockIdx() + 1) / GetBlockNum();
        pipe.InitBuffer(in, 2, length * sizeof(float));
        pipe.InitBuffer(out, 2, length * sizeof(float));
    }
    __aicore__ void CopyIn(uint32_t piece) {
        LocalTensor<float> tile = in.AllocTensor<float>();
        DataCopy(tile, x[piece * length], length);
        in.EnQue(tile);
    }
    __aicore__ void CopyOut(uint32_t piece) {
        LocalTensor<float> tile = out.DeQue<float>();
        DataCopy(y[piece * length], tile, length);
        out.FreeTensor(tile);
    }
};

extern "C" __global__ __vector__ void affine(GM_ADDR x, GM_ADDR y, uint32_t tiles) {
    Stages op;
    op.Init(x, y, tiles, TILE);
    for (uint32_t tile = op.first; tile < op.last; ++tile) {
        op.CopyIn(tile);
        LocalTensor<float> from = op.in.DeQue<float>(), to = op.out.AllocTensor<float>();
        Muls(to, from, 3.0f, TILE);
        Adds(to, to, 1.0f, TILE);
        op.out.EnQue(to);
        op.in.FreeTensor(from);
        op.CopyOut(tile);
    }
}

extern "C" __global__ __vector__ void norm(GM_ADDR x, GM_ADDR y, uint32_t rows) {
    Stages op;
    op.Init(x, y, rows, COLUMNS);
    TBuf<TPosition::VECCALC> sums, spare;
    op.pipe.InitBuffer(sums, 32);
    op.pipe.InitBuffer(spare, COLUMNS * sizeof(float));
    LocalTensor<float> sum = sums.Get<float>(), scratch = spare.Get<float>();
    for (uint32_t row = op.first; row < op.last; ++row) {
        op.CopyIn(row);
        LocalTensor<float> from = op.in.DeQue<float>(), to = op.out.AllocTensor<float>();
        Mul(to, from, from, COLUMNS);
        ReduceSum(sum, to, scratch, COLUMNS);
        float scale = 1.0f / sqrt(sum.GetValue(0) / COLUMNS + 1e-6f);
        Muls(to, from, scale, COLUMNS);
        op.out.EnQue(to);
        op.in.FreeTensor(from);
        op.CopyOut(row);
    }
}

extern "C" __global__ __vector__ void fetch(GM_ADDR x, GM_ADDR ids, GM_ADDR y, uint32_t rows) {
    Stages op;
    op.Init(x, y, rows, FETCHED_COLUMNS);
    GlobalTensor<int32_t> id;
    id.SetGlobalBuffer((__gm__ int32_t*)ids);
    for (uint32_t row = op.first; row < op.last; ++row) {
        op.CopyIn(id.GetValue(row));
        LocalTensor<float> from = op.in.DeQue<float>(), to = op.out.AllocTensor<float>();
        Muls(to, from, 0.5f, FETCHED_COLUMNS);
        op.out.EnQue(to);
        op.in.FreeTensor(from);
        op.CopyOut(row);
    }
}
"""


def affine(x):
    def peer(out):
        return np.add(np.multiply(x, np.float32(3), out=out), np.float32(1), out=out)

    return [x], x.size // 2048, peer


def norm(x):
    def peer(out):
        means = np.square(x, out=out).mean(axis=1, keepdims=True)
        return np.multiply(x, 1 / np.sqrt(means + np.float32(1e-6)), out=out)

    return [x], len(x), peer


def fetch(x):
    table = x.reshape(-1, FETCHED_COLUMNS)
    ids = np.random.default_rng(1).integers(len(table), size=len(table), dtype=np.int32)

    def peer(out):
        # With its default mode, `take` would fill a copy of `out` first.
        return np.multiply(np.take(table, ids, axis=0, out=out, mode="clip"), np.float32(0.5), out=out)

    return [table, ids], len(ids), peer


KERNELS = {each.__name__: each for each in (affine, norm, fetch)}


def seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def prepared(name, rows):
    """The launch, which takes a module, and its peer."""
    inputs, pieces, peer = KERNELS[name](np.random.default_rng(0).standard_normal((rows, COLUMNS), np.float32))
    out = np.empty_like(inputs[0])
    arguments = *inputs, npurig.Out(out.shape, out.dtype), np.uint32(pieces)
    return lambda module: module.run(name, *arguments, blocks=BLOCKS), partial(peer, out)


@contextmanager
def loaded():
    with npurig.open_device("emulator", soc="910B") as device:
        yield device.load(device.compile(SOURCE))


def peak_memory(name, rows):
    """Over the tensors' bytes. The device is new, so it has no memory of an earlier launch to use again."""
    launch, _ = prepared(name, rows)
    with loaded() as module:
        tracemalloc.start()
        result = launch(module)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peak / (2 * result.nbytes)


def best_seconds(name, rows, rounds):
    """Of the launch and of its peer, which take turns so that they meet the same noise."""
    launch, peer = prepared(name, rows)
    with loaded() as module:
        npurig.assert_close(launch(module), peer(), rule="rtol=1e-5" if name == "norm" else "exact")
        times = [(seconds(lambda: launch(module)), min(seconds(peer) for _ in range(3))) for _ in range(rounds)]
    return np.min(times, axis=0)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(KERNELS)))
@click.option("--rows", default=2048, help=f"Of {COLUMNS} floats each.")
@click.option("--rounds", default=9)
@click.option("--growth", is_flag=True, help="Also run ten times the rows.")
@click.option("--memory", is_flag=True, help="Also trace the peak of what a launch allocates.")
def main(names, rows, rounds, growth, memory):
    print("| Kernel | npurig ms | numpy ms | Ratio | Ten times the data | Peak memory / tensors |\n" + "|---" * 6 + "|")
    for name in names or KERNELS:
        spent, plain = best_seconds(name, rows, rounds)
        grown = f"{best_seconds(name, 10 * rows, 2)[0] / spent:.1f}" if growth else ""
        peak = f"{peak_memory(name, rows):.2f}" if memory else ""
        print(f"| {name} | {spent * 1e3:.0f} | {plain * 1e3:.1f} | {spent / plain:.0f} | {grown} | {peak} |")


if __name__ == "__main__":
    main()
