"""`npurig prof summary` against Huawei's parser, whole process, from a raw 910B capture with counters to CSV.

Usage: python benchmarks/profile_decode.py MSPROF_CHECKOUT. Huawei's parser takes over a minute, and runs once.
Ours is the best of several runs. Memory is the peak of the largest single process.
"""

import argparse
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

OPS = 100_000
METRICS = {
    "ai_core": ("PipeUtilizationExct", "0x416,0x417,0x9,0x302,0xc,0x303,0x54,0x55"),
    "aiv": ("PipeUtilization", "0x8,0xa,0x9,0xb,0xc,0xd,0x54,0x55"),
}


def write(parent, ops):
    """A training step of 2,000 different ops, repeated: eight records and 720 bytes for each run."""
    from npurig.profiling.writer import ChipRecord, KernelRecord, write_capture

    draw = random.Random(0).randrange
    step = [[("float16", (draw(1, 64), draw(1, 4096), 128)) for _ in range(3)] for _ in range(2000)]
    kernels = []
    for index in range(ops):
        kind, (*inputs, output), nanoseconds = f"Op{index % 200}", step[index % 2000], draw(2000, 200_000)
        core = "AI_VECTOR_CORE" if index % 4 else "AI_CORE"
        counts = [draw(1, 16 * nanoseconds) for _ in range(8)]
        fields = (nanoseconds, core, index % 2, 20, inputs, [output], f"aclnn{kind}", 16 * nanoseconds, counts)
        kernels.append(KernelRecord(f"aclnn{kind}_{kind}AiCore_{kind}", kind, *fields))
    return write_capture(parent, ChipRecord(5, 20, 40, METRICS), kernels)


def capture_of(parent, ops):
    """Written by another process, because a child inherits its parent's peak memory."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(write, (parent, ops))


def measure(*command):
    """Wall seconds, CPU seconds and peak MB."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def rows(table):
    with table.open("rb") as lines:
        return sum(1 for _ in lines) - 1


def ours(capture, ops, runs):
    table = capture.with_name("ours.csv")
    command = ("-c", "from npurig.cli import main; main()", "prof", "summary", capture, "-o", table)
    best = [min(each) for each in zip(*(measure(*command) for _ in range(runs)), strict=True)]
    assert rows(table) == ops
    return best


def huaweis(checkout, capture):
    copy = shutil.copytree(capture, capture.parent / "copy" / capture.name)  # it writes into its input
    cost = measure(checkout / "analysis/msprof/msprof.py", "export", "summary", "-dir", copy)
    assert rows(next(copy.rglob("op_summary*.csv"))) == OPS  # it exits 0 when it fails
    return cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a checkout of Ascend/msprof")
    checkout = parser.parse_args().checkout
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as name:
        os.environ.setdefault("PYTHONPYCACHEPREFIX", f"{name}/bytecode")
        capture = capture_of(Path(name), OPS)
        theirs, usual = huaweis(checkout, capture), ours(capture, OPS, 5)
        tenfold = ours(capture_of(Path(name), 10 * OPS), 10 * OPS, 2)
    print("| | Wall s | CPU s | Peak MB |\n" + "|---" * 4 + "|")
    for label, values in {
        f"Huawei's parser, {OPS:,} ops": theirs,
        f"npurig, {OPS:,} ops": usual,
        f"npurig, {10 * OPS:,} ops": tenfold,
        "Huawei's over npurig": [a / b for a, b in zip(theirs, usual, strict=True)],
        "Ten times the ops over the usual": [a / b for a, b in zip(tenfold, usual, strict=True)],
    }.items():
        print(f"| {label} | " + " | ".join(f"{value:.2f}" for value in values) + " |")


if __name__ == "__main__":
    main()
