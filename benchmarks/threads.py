"""SIMT threads with every check on: a grid-stride gather, against numpy's `take`."""

import time

import click
import numpy as np

import npurig

SOURCE = """
__simt_vf__ LAUNCH_BOUND(1024) void fetch(__gm__ float* x, __gm__ int32_t* ids, __gm__ float* y, uint32_t count)
{
    for (uint32_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        y[i] = x[ids[i]];
    }
}
extern "C" __global__ __vector__ void gather(__gm__ float* x, __gm__ int32_t* ids, __gm__ float* y, uint32_t count)
{
    asc_vf_call<fetch>(dim3(1024), x, ids, y, count);
}
"""
BLOCKS = 8


def seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def best_seconds(module, count, rounds):
    """Of the launch and of its peer, which take turns so that they meet the same noise."""
    rng = np.random.default_rng(0)
    x, ids = rng.standard_normal(count, np.float32), rng.integers(count, size=count, dtype=np.int32)

    def launch():
        return module.run("gather", x, ids, npurig.Out(count, "float32"), np.uint32(count), blocks=BLOCKS)

    npurig.assert_close(launch(), np.take(x, ids), rule="exact")
    times = [(seconds(launch), min(seconds(lambda: np.take(x, ids)) for _ in range(3))) for _ in range(rounds)]
    return np.min(times, axis=0)


@click.command(help=__doc__)
@click.option("--count", default=1_000_000)
@click.option("--rounds", default=5)
@click.option("--growth", is_flag=True, help="Also run ten times the elements.")
def main(count, rounds, growth):
    with npurig.open_device("emulator", soc="950") as device:
        module = device.load(device.compile(SOURCE))
        spent, plain = best_seconds(module, count, rounds)
        grown = f"{best_seconds(module, 10 * count, 1)[0] / spent:.1f}" if growth else ""
    print("| npurig ms | numpy ms | Ratio | Ten times the data |\n" + "|---" * 4 + "|")
    print(f"| {spent * 1e3:.0f} | {plain * 1e3:.1f} | {spent / plain:.0f} | {grown} |")


if __name__ == "__main__":
    main()
