"""A kernel around a few lines of a vector function."""

from string import Template

import numpy as np

import npurig
from npurig_suites.microapi._data import sample

BYTES = 1024

_KERNEL = Template("""#include "kernel_operator.h"

using T = $input;
using U = $output;
constexpr uint32_t LANES = 256 / sizeof(T);

namespace lines {
using namespace AscendC::Reg;
$constants

__simd_vf__ inline void Function(__ubuf__ U *out, __ubuf__ T *in)
{
    RegTensor<T> a, b, c;
    RegTensor<U> d, e;
    MaskReg all = CreateMask<uint8_t>();
    LoadAlign(a, in);
    LoadAlign(b, in + LANES);
    LoadAlign(c, in + 2 * LANES);
    $body
}
}

extern "C" __global__ __vector__ void by_hand(GM_ADDR input, GM_ADDR output)
{
    constexpr uint32_t IN_COUNT = $bytes / sizeof(T);
    constexpr uint32_t OUT_COUNT = $bytes / sizeof(U);
    AscendC::InitSocState();
    AscendC::SetCtrlSpr<60, 60>(0);
    AscendC::SetCtrlSpr<48, 48>(1);
    AscendC::GlobalTensor<T> inGm;
    AscendC::GlobalTensor<U> outGm;
    inGm.SetGlobalBuffer((__gm__ T *)input, IN_COUNT);
    outGm.SetGlobalBuffer((__gm__ U *)output, OUT_COUNT);
    AscendC::LocalMemAllocator<AscendC::Hardware::UB> allocator;
    AscendC::LocalTensor<T> in = allocator.Alloc<T, IN_COUNT>();
    AscendC::LocalTensor<U> out = allocator.Alloc<U, OUT_COUNT>();
    AscendC::DataCopy(in, inGm, IN_COUNT);
    AscendC::DataCopy(out, outGm, OUT_COUNT);
    AscendC::SetFlag<AscendC::HardEvent::MTE2_V>(EVENT_ID0);
    AscendC::WaitFlag<AscendC::HardEvent::MTE2_V>(EVENT_ID0);
    asc_vf_call<lines::Function>((__ubuf__ U *)out.GetPhyAddr(), (__ubuf__ T *)in.GetPhyAddr());
    AscendC::SetFlag<AscendC::HardEvent::V_MTE3>(EVENT_ID0);
    AscendC::WaitFlag<AscendC::HardEvent::V_MTE3>(EVENT_ID0);
    AscendC::DataCopy(outGm, out, OUT_COUNT);
    AscendC::PipeBarrier<PIPE_ALL>();
}
""")
UNTOUCHED = 77


def registers(rng, dtype):
    """Four registers of input. The lines find the first three in `a`, `b` and `c`, and all four at `in`."""
    return sample(rng, dtype, (4, 256 // np.dtype(dtype).itemsize))


def run(device, body, data, output=None, *, constants="", rule="exact"):
    """The four registers at `out`, which start as `UNTOUCHED`. `d` and `e` have their type; `all` is a full mask."""
    before = np.full((4, 256 // np.dtype(output or data.dtype).itemsize), UNTOUCHED, output or data.dtype)
    types = [{"float16": "half", "float32": "float"}.get(it.dtype.name, f"{it.dtype}_t") for it in (data, before)]
    source = _KERNEL.substitute(input=types[0], output=types[1], constants=constants, body=body, bytes=BYTES)
    module = device.load(device.compile(source, name="by_hand.asc"))
    return module.run("by_hand", data, npurig.InOut(before, rule=rule))


def written(dtype, *parts):
    """What `run` gives if `parts` are stored end to end."""
    flat = np.full(BYTES // np.dtype(dtype).itemsize, UNTOUCHED, dtype)
    values = np.concatenate([np.ravel(part).astype(dtype) for part in parts])
    flat[: len(values)] = values
    return flat.reshape(4, -1)
