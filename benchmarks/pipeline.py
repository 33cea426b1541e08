"""A double-buffered add over 8 cores in 8 KB tiles, with every check on, against np.add: CPU time, best of 5."""

import time
from functools import partial

import numpy as np

import npurig

SOURCE = """
using namespace AscendC;
constexpr uint32_t TILE = 2048;
extern "C" __global__ __vector__ void add(__gm__ float* x, __gm__ float* y, __gm__ float* z, uint32_t length) {
    TPipe pipe;
    TQue<TPosition::VECIN, 2> xQueue, yQueue;
    TQue<TPosition::VECOUT, 2> zQueue;
    pipe.InitBuffer(xQueue, 2, TILE * 4); pipe.InitBuffer(yQueue, 2, TILE * 4); pipe.InitBuffer(zQueue, 2, TILE * 4);
    uint32_t share = length / GetBlockNum(), first = share * GetBlockIdx();
    GlobalTensor<float> xGm, yGm, zGm;
    xGm.SetGlobalBuffer(x + first); yGm.SetGlobalBuffer(y + first); zGm.SetGlobalBuffer(z + first);
    for (uint32_t at = 0; at < share; at += TILE) {
        auto a = xQueue.AllocTensor<float>(); auto b = yQueue.AllocTensor<float>();
        DataCopy(a, xGm[at], TILE); DataCopy(b, yGm[at], TILE);
        xQueue.EnQue(a); yQueue.EnQue(b);
        a = xQueue.DeQue<float>(); b = yQueue.DeQue<float>();
        auto sum = zQueue.AllocTensor<float>();
        Add(sum, a, b, TILE);
        zQueue.EnQue(sum); xQueue.FreeTensor(a); yQueue.FreeTensor(b);
        sum = zQueue.DeQue<float>();
        DataCopy(zGm[at], sum, TILE);
        zQueue.FreeTensor(sum);
    }
}
"""


def seconds(call, calls):
    start = time.process_time()
    for _ in range(calls):
        call()
    return (time.process_time() - start) / calls


with npurig.open_device("emulator", soc="910B") as device:
    module, jobs = device.load(device.compile(SOURCE)), {}
    for length, calls in ((1 << 20, 10), (10 << 20, 1)):
        x, y = np.random.default_rng(0).standard_normal((2, length), np.float32)
        run = partial(module.run, "add", x, y, npurig.Out(length, np.float32), np.uint32(length), blocks=8)
        npurig.assert_close(run(), x + y, rule="exact")
        jobs[length, "npurig"] = run, calls
        jobs[length, "numpy"] = partial(np.add, x, y, out=np.empty_like(x)), 10 * calls
    # Both sizes take turns, in samples of the same length, so that they meet the same noise.
    rounds = [{name: seconds(*job) for name, job in jobs.items()} for _ in range(5)]

best = {name: min(each[name] for each in rounds) for name in jobs}
print("| Floats | npurig ms | np.add ms | Ratio | Growth |\n" + "|---" * 5 + "|")
for length in (1 << 20, 10 << 20):
    spent, peer = best[length, "npurig"], best[length, "numpy"]
    growth = spent / best[1 << 20, "npurig"]
    print(f"| {length:,} | {spent * 1e3:.0f} | {peer * 1e3:.2f} | {spent / peer:.0f} | {growth:.1f} |")
