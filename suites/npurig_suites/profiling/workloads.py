"""A random run packed as a capture, with the plain list of what it did."""

from typing import NamedTuple

from npurig_suites.profiling.packed import THREAD, PackedCapture, Run
from npurig_suites.profiling.records import INPUT, OUTPUT, tensor

_DTYPES = {0: "FLOAT", 1: "FLOAT16", 3: "INT32", 9: "INT64", 27: "DT_BF16"}
_FORMATS = {2: "ND", 3: "NC1HWC0", 29: "FRACTAL_NZ", 4 | 32 << 8: "FRACTAL_Z:32"}
_PIPES = ("PipeUtilization", (0x8, 0xA, 0x9, 0xB, 0xC, 0xD, 0x54, 0x55))
_PIPES_OF_950 = ("PipeUtilization", (0x501, 0x301, 0x1, 0x701, 0x202, 0x203, 0x34, 0x35, 0x714))
_IDS_PER_BATCH = 7


class Op(NamedTuple):
    run: Run
    name: str
    op_type: str
    core: str
    blocks: int
    cycles: int
    tensors: list


def _pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def _tensors(rng):
    """As packed, and as they should be read."""
    roles = [(INPUT, "input")] * rng.integers(1, 9) + [(OUTPUT, "output")] * rng.integers(1, 4)
    packed, meant = [], []
    for role, word in roles:
        shape = rng.integers(1, 5000, rng.integers(1, 9)).tolist()
        dtype, format_ = _pick(rng, _DTYPES), _pick(rng, _FORMATS)
        packed.append(tensor(shape, dtype, format_, role))
        meant.append((word, shape, _DTYPES[dtype], _FORMATS[format_]))
    return packed, meant


def random_workload(parent, chip, rng, count, devices=(0, 3)):
    """Kernels from two threads on three streams of each device, whose ids soon wrap. The ops are in table order."""
    pipes = _PIPES_OF_950 if chip == "950" else _PIPES
    capture = PackedCapture(parent, chip, devices=devices, host_mhz="100", metrics={"ai_core": pipes, "aiv": pipes})
    ops, issued = [], {}
    for index in range(count):
        device, stream = devices[index % len(devices)], _pick(rng, (0, 9, 2047))
        batch, task = divmod(issued.setdefault((device, stream), 0), _IDS_PER_BATCH)
        issued[device, stream] += 1
        if chip == "950":
            task = 0xFFF0 + index
        elif batch and not task:
            capture.flip(stream, batch, device=device)
        op_type = f"Type{rng.integers(4)}"
        core = "AI_CORE" if chip in ("910A", "310P") else _pick(rng, ("AI_CORE", "AI_VECTOR_CORE"))
        blocks, cycles, (packed, meant) = int(rng.integers(1, 20)), int(rng.integers(2000, 6000)), _tensors(rng)
        host = {"op_type": op_type, "core": core, "blocks": blocks, "tensors": packed, "call": f"aclnn{op_type}"}
        us, thread = 5 * int(rng.integers(1, 40)), THREAD + int(rng.integers(2))
        run = capture.kernel(f"op{index}", us=us, stream=stream, device=device, task=task + 1, thread=thread, **host)
        capture.count(run, cycles, rng.integers(100, 2000, len(pipes[1])).tolist(), on_vector=core != "AI_CORE")
        ops.append(Op(run, f"op{index}", op_type, core, blocks, cycles, meant))
    return capture, sorted(ops, key=lambda op: (op.run.device, op.run.start))
