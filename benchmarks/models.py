"""`npurig model inspect` against itself as weights and ops grow: CPU time (best of 5) and peak memory."""

import os
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from click.testing import CliRunner

from npurig.cli import main
from npurig.kernels import Op, SubmodelSpec, Task, TensorDesc, build_binary, build_model, read_model

MIB = 1 << 20


def model_of(ops):
    """Like ATC's output, with twenty attributes an op. Kernels are few, so that they hide no growth in the rest."""
    desc = TensorDesc("float16", (8, 64), attrs={"origin_format": "ND", "origin_shape": (8, 64)})
    names = [f"te_relu_{index // 100:064x}" for index in range(ops)]
    filler = {f"attr{index}": index for index in range(18)}
    nodes = [
        Op(f"relu{index}", "Relu", filler | {"_kernelname": name, "tvm_blockdim": 8}, None, 0, ["x:0"], [desc], [desc])
        for index, name in enumerate(names)
    ]
    tasks = [Task("kernel", op_id=index, function=name, blocks=8) for index, name in enumerate(names)]
    return build_model(SubmodelSpec(nodes, {name: build_binary([name]) for name in names}, tasks, b"w"))


def write(path, data, weight_bytes):
    """Stretch the one byte of weights to a hole in the file, and mend the lengths and offsets."""
    partitions = read_model(data).root.partitions
    head, extra, shift = bytearray(data[: partitions[1].data.offset]), weight_bytes - 1, 0
    struct.pack_into("<Q", head, 184, len(data) - 256 + extra)
    for index, each in enumerate(partitions):
        grown = extra if each.kind == "weights" else 0
        struct.pack_into("<QQ", head, 272 + 24 * index, each.stated_offset + shift, each.data.size + grown)
        shift += grown
    with path.open("wb") as file:
        file.write(head)
        file.seek(extra, os.SEEK_CUR)
        file.write(data[len(head) :])
    return path


def without_start_up(path):
    start = time.process_time()
    assert CliRunner().invoke(main, ["model", "inspect", str(path)]).exit_code == 0
    return time.process_time() - start


def peak_mib(path):
    """In a fresh process. VmHWM, unlike getrusage, does not inherit the parent's peak."""
    script = (
        "import atexit, sys; from npurig.cli import main;"
        "atexit.register(lambda: sys.stderr.write(open('/proc/self/status').read())); main()"
    )
    done = subprocess.run([sys.executable, "-c", script, "model", "inspect", path], capture_output=True, check=True)
    return int(done.stderr.split(b"VmHWM:")[1].split()[0]) / 1024


with tempfile.TemporaryDirectory() as folder:
    sizes = [(1000, MIB), (1000, 1024 * MIB), (10_000, MIB)]
    paths = [write(Path(folder, f"{index}.om"), model_of(ops), size) for index, (ops, size) in enumerate(sizes)]
    rounds = [[without_start_up(path) for path in paths] for _ in range(5)]
    times, peaks = [min(each) for each in zip(*rounds, strict=True)], [peak_mib(path) for path in paths]

print("| Ops | Weights, MiB | ms | Ratio | Peak MiB | Ratio |\n" + "|---" * 6 + "|")
for (ops, size), spent, peak in zip(sizes, times, peaks, strict=True):
    print(
        f"| {ops:,} | {size // MIB:,} | {spent * 1e3:.0f} | {spent / times[0]:.2f} "
        f"| {peak:.0f} | {peak / peaks[0]:.2f} |"
    )
