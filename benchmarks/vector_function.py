"""GELU on the interpreter, with every check on: batched, one turn at a time, and as plain float32 numpy.

Each figure is the best CPU time of a whole launch, copies in and out included. The three take turns.
"""

import time

import numpy as np

from npurig.device.chips import find_chip
from npurig.device.commands import Source
from npurig_emulator.ascendc.hardware.memory import Buffer
from npurig_emulator.ascendc.program import Program

SOURCE = """using namespace AscendC; using namespace AscendC::Reg;
constexpr uint32_t TILE = 30000, LANES = GetVecLen() / sizeof(float);
__simd_vf__ inline void Gelu(__ubuf__ float* y, __ubuf__ float* x, uint32_t count, uint16_t turns) {
    RegTensor<float> in, t;
    MaskReg mask;
    for (uint16_t i = 0; i < turns; ++i) {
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
    }
}
__global__ __vector__ void gelu(__gm__ float* x, __gm__ float* y, uint32_t length) {
    GlobalTensor<float> xGm, yGm; xGm.SetGlobalBuffer(x); yGm.SetGlobalBuffer(y);
    LocalMemAllocator<> ub; auto xLocal = ub.Alloc<float>(TILE); auto yLocal = ub.Alloc<float>(TILE);
    for (uint32_t at = 0; at < length; at += TILE) {
        DataCopy(xLocal, xGm[at], TILE);
        SetFlag<HardEvent::MTE2_V>(0); WaitFlag<HardEvent::MTE2_V>(0);
        asc_vf_call<Gelu>((__ubuf__ float*)yLocal.GetPhyAddr(), (__ubuf__ float*)xLocal.GetPhyAddr(), TILE,
                          (TILE + LANES - 1) / LANES);
        SetFlag<HardEvent::V_MTE3>(0); WaitFlag<HardEvent::V_MTE3>(0);
        DataCopy(yGm[at], yLocal, TILE);
        SetFlag<HardEvent::MTE3_MTE2>(0); WaitFlag<HardEvent::MTE3_MTE2>(0);
    }
}"""


def formula(x):
    return x / (np.exp((x + x * x * x * np.float32(0.044715)) * np.float32(-1.595769)) + np.float32(1))


def launcher(x, *, batched):
    chip = find_chip("Ascend950PR_9599")
    kernel = Program(Source(SOURCE), chip, batched=batched).kernel("gelu")
    y = np.empty_like(x)
    given = Buffer("x", 1 << 32, x.view(np.uint8), np.ones(x.nbytes, bool), writable=False)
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


def main():
    print(
        "| Elements | numpy ms | Batched ms | Reference ms | Batched / numpy | Reference / batched |\n"
        + "|---" * 6
        + "|"
    )
    for size, count in ((30_000, 8), (300_000, 2)):
        x = np.random.default_rng(0).uniform(-4, 4, size).astype(np.float32)
        fast, slow = launcher(x, batched=True), launcher(x, batched=False)
        assert fast().tobytes() == slow().tobytes()
        np.testing.assert_allclose(fast(), formula(x), rtol=1e-6)
        repeats = 3_000_000 // size
        rounds = [(best(lambda x=x: formula(x), repeats), best(fast, repeats), best(slow, 1)) for _ in range(count)]
        plain, batched, reference = np.min(rounds, axis=0) * 1e3
        print(
            f"| {size:,} | {plain:.3f} | {batched:.2f} | {reference:.1f} "
            f"| {batched / plain:.1f} | {reference / batched:.1f} |"
        )


if __name__ == "__main__":
    main()
