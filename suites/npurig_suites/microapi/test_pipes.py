"""From outside, a vector function is work on the vector pipe. Only the near misses reach a card."""

import numpy as np
import pytest

import npurig
from npurig.microapi import Graph, generate
from npurig_suites.microapi.by_hand import one_of

pytestmark = pytest.mark.npu_needs("register-api")

KERNEL = """#include "kernel_operator.h"
using namespace AscendC;
#define HAND_OVER(event) SetFlag<HardEvent::event>(EVENT_ID0); WaitFlag<HardEvent::event>(EVENT_ID0);
#define NEGATE asc_vf_call<Negate>((__ubuf__ int32_t *)y.GetPhyAddr(), (__ubuf__ int32_t *)x.GetPhyAddr());

// It reads and writes elements 0 to 519, and its last load runs on to 575.
__simd_vf__ inline void Negate(__ubuf__ int32_t *y, __ubuf__ int32_t *x)
{
    Reg::RegTensor<int32_t> a;
    uint32_t count = 520;
    for (uint16_t i = 0; i < 9; i++) {
        Reg::MaskReg m = Reg::UpdateMask<int32_t>(count);
        Reg::LoadAlign(a, x + i * 64);
        Reg::Neg(a, a, m);
        Reg::StoreAlign(y + i * 64, a, m);
    }
}

extern "C" __global__ __vector__ void pipes(GM_ADDR input, GM_ADDR output, uint32_t which, uint32_t at)
{
    GlobalTensor<int32_t> in, out;
    in.SetGlobalBuffer((__gm__ int32_t *)input);
    out.SetGlobalBuffer((__gm__ int32_t *)output);
    LocalMemAllocator<Hardware::UB> allocator;
    LocalTensor<int32_t> x = allocator.Alloc<int32_t, 640>(), y = allocator.Alloc<int32_t, 640>();
    DataCopy(x, in, 640);
    DataCopy(y, in, 640);
    PipeBarrier<PIPE_ALL>();
    %s
    PipeBarrier<PIPE_ALL>();
}
"""
# Each touches one block at `at`, with nothing to order it against the vector function.
UNORDERED = {
    "a load before its copy has arrived": "DataCopy(x[at], in, 8); NEGATE",
    "a copy over what is still to be loaded": "NEGATE DataCopy(x[at], in, 8);",
    "a copy of what is still to be stored": "NEGATE DataCopy(out, y[at], 8);",
    "a store over what is still to be copied": "DataCopy(out, y[at], 8); NEGATE",
    "a copy over what is still to be stored": "NEGATE DataCopy(y[at], in, 8);",
    "a flag that is set too early": "SetFlag<HardEvent::V_MTE3>(EVENT_ID0); NEGATE"
    " WaitFlag<HardEvent::V_MTE3>(EVENT_ID0); DataCopy(out, y[at], 8);",
    "a flag between other pipes": "DataCopy(x[at], in, 8); HAND_OVER(MTE2_MTE3) NEGATE",
}


@pytest.mark.parametrize("name", UNORDERED)
def test_a_copy_must_be_ordered_against_every_turn_but_not_against_an_over_read(device, name):
    module, x = device.load(device.compile(KERNEL % one_of(UNORDERED.values()))), np.arange(640, dtype=np.int32)

    def launch(at):
        module.run("pipes", x, npurig.InOut(x[:8]), np.uint32(list(UNORDERED).index(name)), np.uint32(at))

    launch(520)
    for at in (0, 264, 512):
        with pytest.raises(npurig.Finding, match="missing-sync"):
            launch(at)


def test_a_tile_that_passes_the_ub_is_reported(device):
    graph = Graph("copy")
    graph.output(graph.input("x", "float32"))
    fits, x = device.chip.ub_bytes // 8, np.ones(8, np.float32)
    kernel = generate(graph, tile=fits)
    npurig.assert_close(kernel.run(device, x), x, rule="exact")
    module = device.load(device.compile(kernel.source.replace(f"TILE = {fits};", f"TILE = {fits + 8};")))
    with pytest.raises(npurig.Finding, match="ub-overflow"):
        module.run(kernel.name, x, npurig.Out(8, np.float32), np.uint64(8))
