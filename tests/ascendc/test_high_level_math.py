"""The high-level calls' host functions, their rule in lockstep, and answers known from Huawei's own code."""

import sys
from contextlib import nullcontext

import numpy as np
import pytest

import npurig
from npurig.device import commands
from npurig.device.commands.control import Adopt
from npurig.device.lockstep import Lockstep
from npurig_emulator import Emulator
from npurig_emulator.ascendc.library.highlevel import habits, patterns

KERNEL = """#include "kernel_operator.h"
using namespace AscendC;
extern "C" __global__ __aicore__ void k(GM_ADDR given, GM_ADDR result)
{
    TPipe pipe;
    TBuf<> x, y;
    pipe.InitBuffer(x, 4096);
    pipe.InitBuffer(y, 4096);
    GlobalTensor<T> from, to;
    from.SetGlobalBuffer((__gm__ T*)given);
    to.SetGlobalBuffer((__gm__ T*)result);
    auto a = x.Get<T>(), c = y.Get<T>();
    DataCopy(a, from, 32);
    PipeBarrier<PIPE_ALL>();
    %s
    PipeBarrier<PIPE_ALL>();
    DataCopy(to, c, 32);
}
"""
C_TYPES = {"float32": "float", "float16": "half", "uint32": "uint32_t", "int32": "int32_t", "int16": "int16_t"}


def compute(run, body, values, dtype="float32", soc="910B", options=()):
    given = np.resize(np.array(values, dtype), 32)
    options = (f"-DT={C_TYPES[dtype]}", *options)
    return run(KERNEL % body, given, npurig.Out(32, dtype), soc=soc, options=options)[: len(values)]


NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("body", "dtype", "soc", "given", "expected"),
    [
        ("FasterGeluV2(c, a, 32);", "float16", "910B", [0, INF, 4], [NAN, NAN, 4]),
        ("FasterGeluV2<T, true>(c, a, 32);", "float16", "910B", [0, 4], [0, 4]),
        ("Exp<T, 2>(c, a, 32);", "float32", "950", [0.5, -INF], [1.625, 0]),
        ("Acosh(c, a, 32);", "float32", "910B", [1, 0.5, -999], [0, NAN, NAN]),
        ("Log(c, a, 32);", "float16", "950", [1, 1e-7], [0, -INF]),
        ("Power(c, a, -3, 32);", "int32", "950", [1, -1, 2], [1, -1, 0]),
        ("Not(c, a, 32); Xor(c, c, a, 32);", "int16", "950", [5, -9], [-1, -1]),
        ("Floor(c, a, 32);", "float32", "310P", [2.5, -2.5], [2, -3]),
        ("Floor(c, a, 32);", "float16", "310B", [2.5, -2.5], [2, -3]),
        # The known answer of Random123's Philox4x32-10.
        ("PhiloxRandom<10>(c, {0, 0}, {0, 0, 0, 0}, 32);", "uint32", "950", [0, 0], [0x6627E8D5, 0xE169C58D]),
    ],
)
def test_a_known_answer(run, body, dtype, soc, given, expected):
    np.testing.assert_array_equal(compute(run, body, given, dtype, soc), np.array(expected, dtype))


def test_arange_of_halves_drifts_because_it_adds_block_to_block(run):
    body = "Arange(a, half(2048), half(0.0625f), 128); Adds(c, a[96], half(0), 32);"
    assert compute(run, body, [0], "float16") == [2048]  # and not 2054


def test_a_long_sum_leaves_its_last_count_in_the_mask(run):
    body = (
        "Duplicate(c, 0.0f, 64); Duplicate(a, 1.0f, 192); Sum(c[64], a, SumParams{1, 192, 192});"
        " Abs<T, false>(c, a, MASK_PLACEHOLDER, 1, {1, 1, 8, 8}); ResetMask();"
    )
    assert compute(run, body, [0] * 4).tolist() == [1, 1, 0, 0]  # the bits of 3


def test_with_automatic_sync_off_only_some_calls_end_with_a_barrier(run):
    off = ("--cce-auto-sync=off",)
    assert compute(run, "Ceil(a, a, 32); Abs(c, a, 32);", [-2.5], options=off) == [2]
    with pytest.raises(npurig.Finding, match="missing-sync"):
        compute(run, "Round(a, a, 32); Abs(c, a, 32);", [-2.5], options=off)


def test_a_910b_power_in_place_loses_the_sign_of_its_base(run):
    assert compute(run, "Power(a, a, 2.0f, 32); Abs(c, a, 32);", [3, -2, 0]).tolist() == [9, 4, 0]
    with pytest.raises(npurig.Finding, match="positive, finite values in place"):
        compute(run, "Power(a, a, 3.0f, 32); Abs(c, a, 32);", [3, -2])


def test_a_950_needs_more_for_the_maxima_of_long_rows_than_the_host_function_gives(run):
    body = "uint32_t shape[] = {2, 512}; ReduceMax<T, Pattern::Reduce::AR>(c, a, y.Get<uint8_t>(1024)[512], shape, 1);"
    with pytest.raises(npurig.Finding, match="needs 2048 bytes of scratch"):
        compute(run, body, [0], soc="950")


@pytest.mark.parametrize(
    ("soc", "call", "shape", "sums"),
    [
        ("950", "Sum", "2, 16", [16, 16]),
        ("950", "Sum", "2, 1", None),
        ("950", "Mean", "2, 16", None),
        ("910B", "Sum", "2, 16", None),
    ],
)
def test_a_950_streams_the_sums_of_rows_to_any_element(run, soc, call, shape, sums):
    body = f"""uint32_t shape[] = {{{shape}}}; Duplicate(c, 0.0f, 32);
        Reduce{call}<T, Pattern::Reduce::AR, true>(c[1], a, y.Get<uint8_t>()[2048], shape, true);"""
    with nullcontext() if sums else pytest.raises(npurig.Finding, match="misaligned"):
        assert compute(run, body, [1] * 4, soc=soc).tolist() == [0, *sums, 0]


def test_a_310p_rounds_only_what_fits_an_int32(run):
    with pytest.raises(npurig.Finding, match="takes only values from -2147483647"):
        compute(run, "Floor(c, a, 32);", [3e9], soc="310P")


class Scaled:
    """An emulator whose kernels' results are too large by a fraction, as a card's may be."""

    def __init__(self, error):
        self.inner, self.error = Emulator(), error
        self.info, self.close = self.inner.info, self.inner.close

    def execute(self, command):
        result = self.inner.execute(command)
        if isinstance(command, commands.Launch):
            output = command.operands[-1].tensor
            (contents,) = self.inner.execute(commands.Observe((output,)))
            values = output.view(contents.data)
            values = values.view(np.float32) if values.dtype == np.uint8 else values
            values[...] = values * (1 + self.error)
            self.inner.execute(Adopt(output, contents.data))
        return result


SIN, IN_HALF = "Sin(c, a, 32);", "auto h = x.Get<half>()[512]; Duplicate(h, half(1), 8); Sin(h, h, 8); Abs(c, a, 32);"


@pytest.mark.parametrize(
    ("body", "error", "dtype", "rule", "agrees"),
    [
        (SIN, 2**-12, "float32", None, True),
        (SIN, 2**-9, "float32", None, False),
        (SIN, 2**-22, "float32", "exact", False),
        (SIN, 2**-22, "uint32", None, False),
        ("Floor(c, a, 32);", 2**-22, "float32", None, False),
        (IN_HALF, 2**-9, "float32", None, True),
        (f"{IN_HALF} Muls(c, c, 1e-4f, 32);", -1, "float32", None, False),
    ],
)
def test_lockstep_widens_only_the_default_rule_of_floats_after_an_approximate_call(body, error, dtype, rule, agrees):
    outcome = nullcontext() if agrees else pytest.raises(npurig.Divergence)
    with outcome, npurig.Device(Lockstep(Scaled(error), Emulator())) as device:
        module = device.load(device.compile(KERNEL % body, options=("-DT=float",)))
        module.run("k", np.full(32, 1.5, np.float32), npurig.Out(32, dtype, rule=rule))


PROGRAM = """
#include "acl/acl.h"
#include "kernel_operator.h"
using namespace AscendC;
__global__ __vector__ void k(int counts, GM_ADDR result) {
    TPipe pipe; TBuf<> a, b; pipe.InitBuffer(a, 256); pipe.InitBuffer(b, 256);
    Duplicate(a.Get<float>(), 1.5f, 8); Sin(b.Get<float>(), a.Get<float>(), 8); PipeBarrier<PIPE_ALL>();
    GlobalTensor<float> y; y.SetGlobalBuffer((__gm__ float*)result);
    DataCopy(y, b.Get<float>(), 8);
    if (counts == 1) ((__gm__ int*)result)[32] = 1000;
    if (counts == 2) DataCopy(y.ReinterpretCast<int>()[8], a.Get<int>(), 8);
}
int main(int, char** words) {
    void* y; aclInit(nullptr); aclrtSetDevice(0); aclrtMalloc(&y, 256, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemset(y, 256, 0, 256);
    k<<<1, nullptr, nullptr>>>(words[1][0] - '0', (uint8_t*)y);
    return aclrtSynchronizeDevice();
}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="host code runs on Linux")
@pytest.mark.parametrize(
    ("counts", "error", "agrees"), [(0, 2**-12, True), (0, 2**-8, False), (1, 2**-12, False), (2, 2**-12, False)]
)
def test_a_programs_bytes_are_compared_as_floats_if_they_hold_nothing_else(tmp_path, counts, error, agrees):
    (tmp_path / "p.asc").write_text(PROGRAM)
    outcome = nullcontext() if agrees else pytest.raises(npurig.Divergence)
    with outcome, npurig.Device(Lockstep(Scaled(error), Emulator())) as device:
        assert npurig.run_program(device, tmp_path / "p.asc", args=[counts]).status == 0


def test_the_wider_rule_ends_with_its_launch():
    def launch_both():
        with npurig.Device(Lockstep(Scaled(2**-12), Emulator())) as device:
            for body in (SIN, "Abs(c, a, 32);"):
                module = device.load(device.compile(KERNEL % body, options=("-DT=float",)))
                module.run("k", np.ones(32, np.float32), npurig.Out(32, "float32"))

    with pytest.raises(npurig.Divergence, match=r"expected 1\.0"):
        launch_both()


ALIKE = "Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Erf Erfc Lgamma Digamma Exp Log2 Sign Floor Frac"
MATRICES = [(1, 128), (5, 20), (8, 300)]


@pytest.mark.skipif(sys.platform != "linux", reason="host code runs on Linux")
def test_the_device_demands_what_the_host_functions_give(tmp_path):
    demands = {}
    for name in f"{ALIKE} Sigmoid GeGLU".split():
        for dtype in map(np.dtype, ("float32", "float16")):
            habit = habits.habit(name, 2201, dtype, 4096)
            for reuses, least in enumerate((habit.scratch, habit.reusing or habit.scratch)):
                demands[f"Get{name}MaxMinTmpSize(ge::Shape({{4096}}), {dtype.itemsize}, {reuses}"] = least
    for kind, (rows, columns), pattern, reuses in (
        (kind, matrix, pattern, reuses)
        for kind in ("Sum", "Prod", "Max")
        for matrix in MATRICES
        for pattern in ("AR", "RA")
        for reuses in (0, 1)
    ):
        shape = f"ge::Shape({{{rows}, {columns}}})"
        call = f"GetReduce{kind}MaxMinTmpSize({shape}, ge::DT_FLOAT, ReducePattern::{pattern}, true, {reuses}"
        demands[call] = patterns.scratch_bytes(kind, pattern == "AR", rows, columns, 4, reuses)
    body = "".join(f'{call}, most, least); printf("%u ", least);\n' for call in demands)
    head = '#include <cstdio>\n#include "tiling/tiling_api.h"\nusing namespace AscendC;\n'
    (tmp_path / "main.asc").write_text(f"{head}int main() {{ uint32_t most, least;\n{body} }}\n")
    with npurig.open_device("emulator", soc="910B") as device:
        given = map(int, npurig.run_program(device, tmp_path / "main.asc").output.split())
    assert dict(zip(demands, given, strict=True)) == demands
    assert demands["GetSinMaxMinTmpSize(ge::Shape({4096}), 4, 1"] == 512
