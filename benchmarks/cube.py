"""A product of square half matrices through the basic API and through Matmul, as a 910B on 8 blocks.

Every check is on. The peer is numpy's float32 product on one thread. Times are CPU times, and the best of several.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import time
from functools import partial

import click
import numpy as np

import npurig

SOURCE = """
#include "lib/matmul_intf.h"
using namespace AscendC;
constexpr uint16_t M = 128, N = 256, K = 64;

extern "C" __global__ __cube__ void product(__gm__ half* x, __gm__ half* y, __gm__ float* z, uint16_t size) {
    GlobalTensor<half> a, b;
    GlobalTensor<float> c;
    a.SetGlobalBuffer(x), b.SetGlobalBuffer(y), c.SetGlobalBuffer(z);
    TPipe pipe;
    TQue<TPosition::A1, 2> inA; TQue<TPosition::B1, 2> inB; TQue<TPosition::A2, 2> toA; TQue<TPosition::B2, 2> toB;
    TQue<TPosition::CO1, 1> out;
    pipe.InitBuffer(inA, 2, M * K * 2), pipe.InitBuffer(toA, 2, M * K * 2);
    pipe.InitBuffer(inB, 2, K * N * 2), pipe.InitBuffer(toB, 2, K * N * 2);
    pipe.InitBuffer(out, 1, M * N * 4);
    for (int tile = GetBlockIdx(); tile < size / M * (size / N); tile += GetBlockNum()) {
        int row = tile / (size / N) * M, column = tile % (size / N) * N;
        LocalTensor<float> sums = out.AllocTensor<float>();
        for (int k = 0; k < size; k += K) {
            LocalTensor<half> a1 = inA.AllocTensor<half>(), b1 = inB.AllocTensor<half>();
            DataCopy(a1, a[row * size + k], Nd2NzParams(1, M, K, 0, size, M, 1, 0));
            DataCopy(b1, b[k * size + column], Nd2NzParams(1, K, N, 0, size, K, 1, 0));
            inA.EnQue(a1), inB.EnQue(b1), a1 = inA.DeQue<half>(), b1 = inB.DeQue<half>();
            LocalTensor<half> a2 = toA.AllocTensor<half>(), b2 = toB.AllocTensor<half>();
            for (uint16_t i = 0; i < M / 16; ++i) LoadData(a2[i * 16 * K], a1, {i, K / 16, M / 16, 0, 0, false, 0});
            for (uint16_t i = 0; i < K / 16; ++i) LoadData(b2[i * 16 * N], b1, {i, N / 16, K / 16, 0, 0, true, 0});
            inA.FreeTensor(a1), inB.FreeTensor(b1);
            toA.EnQue(a2), toB.EnQue(b2), a2 = toA.DeQue<half>(), b2 = toB.DeQue<half>();
            Mmad(sums, a2, b2, MmadParams(M, N, K, 0, false, k == 0));
            toA.FreeTensor(a2), toB.FreeTensor(b2);
        }
        out.EnQue(sums), sums = out.DeQue<float>();
        Fixpipe(c[row * size + column], sums, FixpipeParamsV220(N, M, M, size, false));
        out.FreeTensor(sums);
    }
}

extern "C" __global__ __cube__ void matmul_object(__gm__ half* x, __gm__ half* y, __gm__ float* z, uint16_t size) {
    GlobalTensor<half> a, b;
    GlobalTensor<float> c;
    int rows = size / 4, columns = size / 2, row = GetBlockIdx() / 2 * rows, column = GetBlockIdx() % 2 * columns;
    a.SetGlobalBuffer(x + row * size), b.SetGlobalBuffer(y + column), c.SetGlobalBuffer(z + row * size + column);
    using In = MatmulType<TPosition::GM, CubeFormat::ND, half>;
    MatmulImpl<In, In, MatmulType<TPosition::GM, CubeFormat::ND, float>> mm;
    TPipe pipe;
    TCubeTiling tiling{8, size, size, size, size, rows, columns, size, M, N, K, 2, 2, 1, 1};
    mm.Init(&tiling, &pipe);
    mm.SetTensorA(a), mm.SetTensorB(b);
    mm.IterateAll(c);
}
"""


def seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


@click.command(help=__doc__)
@click.option("--size", default=1024, help="A multiple of 256.")
@click.option("--rounds", default=3)
@click.option("--kernel", "kernels", multiple=True, default=("product", "matmul_object"))
def main(size, rounds, kernels):
    wide = np.random.default_rng(0).integers(-4, 5, (2, size, size)).astype(np.float32)
    arguments, out = (*wide.astype(np.float16), npurig.Out((size, size), "float32"), np.uint16(size)), wide[0].copy()
    plain = min(seconds(lambda: np.matmul(*wide, out=out)) for _ in range(3 * rounds))
    with npurig.open_device("emulator", soc="910B") as device:
        module = device.load(device.compile(SOURCE))
        for kernel in kernels:
            run = partial(module.run, kernel, *arguments, blocks=8)
            npurig.assert_close(run(), out, rule="exact")
            spent = min(seconds(run) for _ in range(rounds))
            print(f"{kernel}: npurig {spent * 1e3:.0f} ms, numpy {plain * 1e3:.1f} ms, ratio {spent / plain:.0f}")


if __name__ == "__main__":
    main()
