"""A kernel around a few lines of a vector function."""

from string import Template

import numpy as np

import npurig
from npurig_suites.microapi.data import c_type, check_all, sample

_KERNEL = Template("""#include "kernel_operator.h"

using T = $input;
using U = $output;
constexpr uint32_t LANES = 256 / sizeof(T);
constexpr uint32_t OUT_LANES = 256 / sizeof(U);

namespace lines {
using namespace AscendC::Reg;
using AscendC::CMPMODE;
using AscendC::RoundMode;
constexpr auto UPDATE = PostLiteral::POST_MODE_UPDATE;
constexpr auto BLOCKS = DataCopyMode::DATA_BLOCK_COPY;
$constants

__simd_vf__ inline void Function(__ubuf__ U *out, __ubuf__ T *in, __ubuf__ T *spare, uint32_t which, uint32_t n)
{
    RegTensor<T> a, b, c;
    RegTensor<U> d, e;
    MaskReg all = CreateMask<uint8_t>(), m, p, q;
    $body
}
}

extern "C" __global__ __vector__ void by_hand(GM_ADDR input, GM_ADDR output, uint32_t which, uint32_t n)
{
    AscendC::InitSocState();
    $control
    AscendC::GlobalTensor<uint8_t> inGm, outGm;
    inGm.SetGlobalBuffer(input, $in_bytes);
    outGm.SetGlobalBuffer(output, $out_bytes);
    AscendC::LocalMemAllocator<AscendC::Hardware::UB> allocator;
    AscendC::LocalTensor<uint8_t> in = allocator.Alloc<uint8_t, $in_bytes>();
    AscendC::LocalTensor<uint8_t> out = allocator.Alloc<uint8_t, $out_bytes>();
    AscendC::LocalTensor<uint8_t> spare = allocator.Alloc<uint8_t, 4096>();
    AscendC::DataCopy(in, inGm, $in_bytes);
    AscendC::DataCopy(out, outGm, $out_bytes);
    AscendC::SetFlag<AscendC::HardEvent::MTE2_V>(EVENT_ID0);
    AscendC::WaitFlag<AscendC::HardEvent::MTE2_V>(EVENT_ID0);
    asc_vf_call<lines::Function>(
        (__ubuf__ U *)out.GetPhyAddr(), (__ubuf__ T *)in.GetPhyAddr(), (__ubuf__ T *)spare.GetPhyAddr(), which, n);
    AscendC::SetFlag<AscendC::HardEvent::V_MTE3>(EVENT_ID0);
    AscendC::WaitFlag<AscendC::HardEvent::V_MTE3>(EVENT_ID0);
    AscendC::DataCopy(outGm, out, $out_bytes);
    AscendC::PipeBarrier<PIPE_ALL>();
}
""")
UNTOUCHED = 77
ITERATIONS = 5
"""Enough for the emulator to run some alone and some as a batch."""


def source_of(body, data, before, *, constants="", control=None, setup="", types=(None, None)):
    """`control` has bits of the CTRL register, `setup` is code for the kernel, and `types` renames `T` and `U`."""
    bits = {60: 0, 48: 1} | (control or {})
    return _KERNEL.substitute(
        input=types[0] or c_type(data.dtype),
        output=types[1] or c_type(before.dtype),
        in_bytes=data.nbytes,
        out_bytes=before.nbytes,
        control="".join(f"AscendC::SetCtrlSpr<{bit}, {bit}>({value});" for bit, value in bits.items()) + setup,
        constants=constants,
        body=body,
    )


def lanes(dtype):
    return 256 // np.dtype(dtype).itemsize


def random_bytes(rng, dtype, *shape):
    """So many registers, in which every bit matters."""
    return rng.integers(0, 256, (*shape, 256), np.uint8).view(dtype)


def written(dtype, *parts, count=4):
    """What `run` gives if `parts` are stored end to end."""
    flat = np.full(count * lanes(dtype), UNTOUCHED, dtype)
    values = np.concatenate([np.ravel(part).astype(dtype) for part in ([], *parts)])
    flat[: len(values)] = values
    return flat.reshape(count, -1)


def run(device, body, data, output=None, *, count=4, which=0, n=0, rule="exact", **options):
    """The `count` registers at `out`, which start as `UNTOUCHED`. `data` is at `in`, and nothing is at `spare`.

    The body has the registers `a`, `b` and `c` of the input's type, `d` and `e` of the output's, and a full mask `all`.
    """
    before = written(output or data.dtype, count=count)
    module = device.load(device.compile(source_of(body, data, before, **options), name="by_hand.asc"))
    return module.run("by_hand", data, npurig.InOut(before, rule=rule), np.uint32(which), np.uint32(n))


def one_of(bodies):
    """A body that runs the one that `which` picks. Cases that share it are compiled once."""
    return "\n".join(f"if (which == {number}) {{ {body} }}" for number, body in enumerate(bodies))


def loop_inputs(rng, dtype):
    """What `check_lines` loads into `a`, `b` and `c` on each iteration."""
    return sample(rng, dtype, (3, ITERATIONS, lanes(dtype)))


def check_lines(device, rng, data, formulas, output=None, *, rule="exact", **options):
    """Runs each line in a loop, and compares what it leaves in `d` with its formula of `a`, `b`, `c` and `m`.

    `m` is a random mask, which a formula gets by the lanes of `T`. A short result is followed by zeros.
    """
    masks = random_bytes(rng, "uint8", 1, ITERATIONS)
    enabled = np.unpackbits(masks[0, :, :32], axis=-1, bitorder="little")[:, :: data.itemsize].astype(bool)
    body = [f"for (uint16_t i = 0; i < {ITERATIONS}; i++) {{"]
    body += [f"LoadAlign({name}, in + ({at * ITERATIONS} + i) * LANES);" for at, name in enumerate("abcm")]
    body += [
        f"{line}; StoreAlign(out + ({at * ITERATIONS} + i) * OUT_LANES, d, all);" for at, line in enumerate(formulas)
    ]
    given = np.concatenate([data, masks.view(data.dtype)])
    results = run(
        device, "\n".join([*body, "}"]), given, output, count=len(formulas) * ITERATIONS, rule=rule, **options
    )

    checks = []
    for (line, formula), result in zip(formulas.items(), results.reshape(len(formulas), ITERATIONS, -1), strict=True):
        expected = np.zeros_like(result)
        for iteration, row in enumerate(expected):
            with np.errstate(all="ignore"):
                values = np.ravel(formula(*data[:, iteration], enabled[iteration])).astype(row.dtype)
            row[: len(values)] = values
        checks.append((result, expected, rule, line))
    check_all(checks)


def masked(formula):
    """For a call that zeroes the lanes that `m` disables."""
    return lambda a, b, c, m: zeroed(formula(a, b, c), m)


def zeroed(values, enabled):
    return np.where(enabled, values, np.zeros_like(values))


def alternating(*arrays):
    """One lane of each in turn. A number stands for an array of it."""
    dtype = next(each.dtype for each in arrays if isinstance(each, np.ndarray))
    return np.stack(np.broadcast_arrays(*(np.asarray(each, dtype) for each in arrays)), axis=-1).ravel()


def trait(name, layout="ZERO", saturation="NO_SAT", rounding="CAST_RINT", merge="ZEROING"):
    fields = f"RegLayout::{layout}, SatMode::{saturation}, MaskMergeMode::{merge}, RoundMode::{rounding}"
    return f"constexpr CastTrait {name} = {{{fields}}};\n"
