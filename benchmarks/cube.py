"""A product of square half matrices through the basic API, as a 910B on 8 blocks, with queues and every check on.

The peer is numpy's float32 product on one thread. Times are CPU times, and the best of several.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import time

import click
import numpy as np

import npurig

SOURCE = """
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
"""


def seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


@click.command(help=__doc__)
@click.option("--size", default=1024, help="A multiple of 256.")
@click.option("--rounds", default=3)
def main(size, rounds):
    wide = np.random.default_rng(0).integers(-4, 5, (2, size, size)).astype(np.float32)
    arguments, out = (*wide.astype(np.float16), npurig.Out((size, size), "float32"), np.uint16(size)), wide[0].copy()
    with npurig.open_device("emulator", soc="910B") as device:
        module = device.load(device.compile(SOURCE))
        npurig.assert_close(module.run("product", *arguments, blocks=8), wide[0] @ wide[1], rule="exact")
        spent = min(seconds(lambda: module.run("product", *arguments, blocks=8)) for _ in range(rounds))
    plain = min(seconds(lambda: np.matmul(*wide, out=out)) for _ in range(3 * rounds))
    print(f"npurig {spent * 1e3:.0f} ms, numpy {plain * 1e3:.1f} ms, ratio {spent / plain:.0f}")


if __name__ == "__main__":
    main()
