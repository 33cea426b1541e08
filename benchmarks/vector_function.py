"""Vector functions on the emulator, with every check on: batched, one iteration at a time, and as float32 numpy.

Each figure is the best CPU time of a whole launch, copies in and out included. The three take turns.
Name the kernels to run, or none for all.
"""

import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from npurig.device.chips import find_chip
from npurig.device.commands import Source
from npurig_emulator.ascendc.hardware.memory import Buffer
from npurig_emulator.ascendc.program import Program

LANES, BLOCK = 64, 128
SOURCE = """using namespace AscendC; using namespace AscendC::Reg;
constexpr uint32_t TILE = %d, RESULTS = %d, BLOCK = 128, LANES = GetVecLen() / sizeof(float);
__simd_vf__ inline void Tile(__ubuf__ float* y, __ubuf__ float* x, uint32_t count, uint16_t turns) {
    RegTensor<float> in, t, total, scale;
    MaskReg mask, all = CreateMask<float>();
    %s
}
__global__ __vector__ void tiles(__gm__ float* x, __gm__ float* y, uint32_t length) {
    GlobalTensor<float> xGm, yGm; xGm.SetGlobalBuffer(x); yGm.SetGlobalBuffer(y);
    LocalMemAllocator<> ub; auto xLocal = ub.Alloc<float>(TILE); auto yLocal = ub.Alloc<float>(RESULTS);
    for (uint32_t tile = 0; tile < length / TILE; ++tile) {
        DataCopy(xLocal, xGm[tile * TILE], TILE);
        SetFlag<HardEvent::MTE2_V>(0); WaitFlag<HardEvent::MTE2_V>(0);
        asc_vf_call<Tile>((__ubuf__ float*)yLocal.GetPhyAddr(), (__ubuf__ float*)xLocal.GetPhyAddr(), TILE,
                          (TILE + LANES - 1) / LANES);
        SetFlag<HardEvent::V_MTE3>(0); WaitFlag<HardEvent::V_MTE3>(0);
        DataCopy(yGm[tile * RESULTS], yLocal, RESULTS);
        SetFlag<HardEvent::MTE3_MTE2>(0); WaitFlag<HardEvent::MTE3_MTE2>(0);
    }
}"""
GELU = """for (uint16_t i = 0; i < turns; ++i) {
        mask = UpdateMask<float>(count);
        LoadAlign(in, x + i * LANES);
        Mul(t, in, in, mask);
        Mul(t, t, in, mask);
        Muls(t, t, 0.044715f, mask);
        Add(t, in, t, mask);
        Muls(t, t, -1.595769f, mask);
        Exp(t, t, mask);
        Adds(t, t, 1.0f, mask);
        Div(t, in, t, mask);
        StoreAlign(y + i * LANES, t, mask);
    }"""
SQUARES = """Duplicate(total, 0.0f);
    for (uint16_t i = 0; i < turns; ++i) {
        mask = UpdateMask<float>(count);
        LoadAlign(in, x + i * LANES);
        Mul(t, in, in, mask);
        Add<float, MaskMergeMode::MERGING>(total, total, t, mask);
    }
    StoreAlign(y, total, all);"""
AVERAGE = """Duplicate(total, 0.0f);
    for (uint16_t i = 0; i < turns; ++i) {
        mask = UpdateMask<float>(count);
        LoadAlign(in, x + i * LANES);
        Sub(t, in, total, mask);
        Muls(t, t, 0.1f, mask);
        Add(total, total, t, mask);
    }
    StoreAlign(y, total, all);"""
QUANTISER = """for (uint16_t block = 0; block < TILE / BLOCK; ++block) {
        Duplicate(total, 0.0f);
        count = BLOCK;
        for (uint16_t i = 0; i < BLOCK / LANES; ++i) {
            mask = UpdateMask<float>(count);
            LoadAlign(in, x + block * BLOCK + i * LANES);
            Abs(t, in, mask);
            Max<float, MaskMergeMode::MERGING>(total, total, t, mask);
        }
        Reduce<ReduceType::MAX>(total, total, all);
        Duplicate(scale, total, all);
        Muls(scale, scale, 1.0f / 128, all);
        for (uint16_t i = 0; i < BLOCK / LANES; ++i) {
            LoadAlign(in, x + block * BLOCK + i * LANES);
            Div(t, in, scale, all);
            Truncate<float, RoundMode::CAST_RINT>(t, t, all);
            StoreAlign(y + block * BLOCK + i * LANES, t, all);
        }
    }"""


def gelu(x):
    return x / (np.exp((x + x * x * x * np.float32(0.044715)) * np.float32(-1.595769)) + np.float32(1))


def squares(x):
    return (x * x).reshape(len(x), -1, LANES).sum(axis=1)


def moving_average(x):
    total = np.zeros((len(x), LANES), np.float32)
    for row in x.reshape(len(x), -1, LANES).swapaxes(0, 1):
        total += (row - total) * np.float32(0.1)
    return total


def quantised(x):
    blocks = x.reshape(-1, BLOCK)
    return np.rint(blocks / (np.abs(blocks).max(axis=1, keepdims=True) / np.float32(128)))


class Case(NamedTuple):
    body: str
    formula: Callable
    """Of an array with a row for each tile."""
    tile: int
    results: int


CASES = {
    "gelu": Case(GELU, gelu, 30_000, 30_000),
    "squares": Case(SQUARES, squares, 30_720, LANES),
    "average": Case(AVERAGE, moving_average, 30_720, LANES),
    "quantiser": Case(QUANTISER, quantised, 30_720, 30_720),
}


def launcher(case, x, *, batched):
    source = Source(SOURCE % (case.tile, case.results, case.body))
    kernel = Program(source, find_chip("Ascend950PR_9599"), batched=batched).kernel("tiles")
    y = np.empty(len(x) * case.results, np.float32)
    given = Buffer("x", 1 << 32, x.ravel().view(np.uint8), np.ones(x.nbytes, bool), writable=False)
    result = Buffer("y", 2 << 32, y.view(np.uint8), np.zeros(y.nbytes, bool))

    def launch():
        kernel.launch([given, result, np.uint32(x.size)])
        return y

    return launch


def best(call, repeats):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def measure(case, tiles):
    """Milliseconds for numpy, batched, and one iteration at a time."""
    x = np.random.default_rng(0).uniform(-4, 4, (tiles, case.tile)).astype(np.float32)
    fast, slow = launcher(case, x, batched=True), launcher(case, x, batched=False)
    assert fast().tobytes() == slow().tobytes()
    np.testing.assert_allclose(fast(), case.formula(x).ravel(), rtol=1e-6)
    repeats = 100 // tiles
    rounds = [(best(lambda: case.formula(x), repeats), best(fast, repeats), best(slow, 1)) for _ in range(3)]
    return np.min(rounds, axis=0) * 1e3


def main():
    print("| Kernel | Elements | numpy ms | Batched ms | Plain ms | Batched / numpy | Plain / batched | Growth |")
    print("|---" * 8 + "|")
    for name in sys.argv[1:] or CASES:
        case, smaller = CASES[name], None
        for tiles in (1, 10):
            peer, batched, plain = measure(case, tiles)
            growth, smaller = f"{batched / smaller:.1f}" if smaller else "", batched
            print(
                f"| {name} | {tiles * case.tile:,} | {peer:.3f} | {batched:.2f} | {plain:.1f} "
                f"| {batched / peer:.1f} | {plain / batched:.1f} | {growth} |"
            )


if __name__ == "__main__":
    main()
