"""A profile of kernel launches. Unlike an operator's, their names and block counts are the caller's choice."""

import numpy as np

import npurig
from npurig.profiling import read_profile
from npurig.profiling.writer import ChipRecord, KernelRecord, write_capture

# The recorded names of the element types that every chip can hold.
DTYPES = {"float16": "FLOAT16", "float32": "FLOAT", "float64": "DOUBLE", "bool": "BOOL", "complex64": "COMPLEX64"}
DTYPES |= {f"{sign}int{bits}": f"{sign}int{bits}".upper() for sign in ("", "u") for bits in (8, 16, 32, 64)}
NARROW_FLOATS = {"bfloat16": "DT_BF16", "float8_e5m2": "DT_FLOAT8_E5M2", "float8_e4m3fn": "DT_FLOAT8_E4M3FN"}


def idle_kernels(device, **pointers):
    """A module of kernels that take so many pointers, and do nothing."""
    lines = ['#include "kernel_operator.h"']
    for name, count in pointers.items():
        parameters = ", ".join(f"GM_ADDR tensor{index}" for index in range(count))
        lines.append(f'extern "C" __global__ __vector__ void {name}({parameters}) {{}}')
    return device.load(device.compile("\n".join(lines)))


def test_each_launch_is_one_op(device, rng, npu_depth, tmp_path):
    module, values = idle_kernels(device, first=1, second=1), device.tensor(np.ones(8, np.float32))
    launches = [(("first", "second")[rng.integers(2)], int(rng.integers(1, 9))) for _ in range(8 * npu_depth)]
    with device.profile(tmp_path) as capture:
        for name, blocks in launches:
            module.launch(name, values, blocks=blocks)
    ops = read_profile(capture.path).ops
    for (name, blocks), op in zip(launches, ops.iter_rows(named=True), strict=True):
        assert name in op["name"]  # a compiler may decorate it
        assert (op["blocks"], op["call"]) == (blocks, None)


def test_a_launch_with_many_tensors(device, tmp_path):
    dtypes = DTYPES | {name: recorded for name, recorded in NARROW_FLOATS.items() if device.supports(name)}
    shapes = [(2,) * (index % 10) + (index + 1,) for index in range(len(dtypes))]
    inputs = [np.zeros(shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]
    module = idle_kernels(device, many=len(inputs) + 1)
    with device.profile(tmp_path) as capture:
        module.run("many", *inputs, npurig.InOut(np.zeros(70_000, np.int8)))
    profile = read_profile(capture.path)
    profile.assert_ran("*many*", times=1)
    if profile.synthetic:  # a card records no tensors for a direct launch
        wanted = [("input", list(shape[:8]), dtype) for shape, dtype in zip(shapes, dtypes.values(), strict=True)]
        wanted += [(role, [70_000], "INT8") for role in ("input", "output")]
        assert profile.tensors.select("role", "shape", "dtype").rows() == wanted


def test_more_launches_than_a_stream_has_ids(tmp_path):
    """They are handed straight to the writer of synthetic captures, since making them would take too long."""
    turns = [KernelRecord(name, "Op", 1000, stream=5) for name in "abc"]
    profile = read_profile(write_capture(tmp_path, ChipRecord(5, 1, 2), turns * 22_000))
    assert (profile.ops["name"].to_list(), profile.problems) == (list("abc") * 22_000, ())
