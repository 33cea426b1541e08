"""A small call of an operator that has been built, against its launch alone. CPU time, the tiling's child included."""

import os
import time
from pathlib import Path

import numpy as np

import npurig
from npurig.files.paths import package_folder

lookup = npurig.load_operator(package_folder("npurig_suites") / "kernel_loading/projects/lookup")


def cpu_seconds():
    """With that of the running children, which only Linux tells."""
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    return (
        time.process_time()
        + sum(int(Path(f"/proc/{each}/schedstat").read_text().split()[0]) for each in children) / 1e9
    )


def seconds(function):
    start = cpu_seconds()
    for _ in range(10):
        function()
    return (cpu_seconds() - start) / 10


def best_seconds(*functions):
    """They take turns, so that a busy spell slows them alike."""
    return np.min([[seconds(each) for each in functions] for _ in range(15)], axis=0)


def compare(device, count):
    table, ids = np.ones((100, 64), np.float32), np.arange(count, dtype=np.int32)
    plan = lookup.plan(device.chip, table, ids)
    kernel = lookup.built(device.chip).kernels.kernel(plan.column, plan.tiling.key)
    module = device.load(device.compile(kernel.source))
    rows, tiling = npurig.Out((count, 64), "float32"), np.frombuffer(plan.tiling.data, np.uint8)
    alone, whole = best_seconds(
        lambda: module.run(kernel.entry, table, ids, rows, None, tiling, blocks=plan.tiling.blocks),
        lambda: device.call(lookup, table, ids, out=rows),
    )
    print(f"{count} ids: {1e3 * whole:.2f} ms against {1e3 * alone:.2f} ms, {whole / alone:.2f} times (at most 2)")


with npurig.open_device("emulator", soc="910B") as opened:
    for each in (1, 8, 80):
        compare(opened, each)
