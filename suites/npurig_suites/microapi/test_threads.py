"""SIMT threads: warps, barriers, atomics and arithmetic against plain Python, and the checks on them."""

import math

import numpy as np
import pytest

import npurig
from npurig import InOut, Out
from npurig_suites.kernel_loading.checks import finding

pytestmark = pytest.mark.npu_needs("register-api")

SOURCE = """
#include "kernel_operator.h"
#include "simt_api/asc_simt.h"
#include "simt_api/asc_fp16.h"
#define THREADS(name, T) \\
    __simt_vf__ __aicore__ inline void name##Threads(__gm__ T* x, __gm__ T* y, __ubuf__ T* tile, uint32_t t0) { \\
        uint32_t t = t0 + threadIdx.x;
#define KERNEL(name, T) } extern "C" __global__ __vector__ void name(__gm__ T* x, __gm__ T* y) { \\
    AscendC::LocalTensor<T> tile(AscendC::TPosition::VECCALC, 0, 64); \\
    asc_vf_call<name##Threads>(dim3(64), x, y, (__ubuf__ T*)tile.GetPhyAddr(), uint32_t(AscendC::GetBlockIdx() * 64)); }

THREADS(warps, int32_t)
    y[t] = asc_shfl_down(x[t], 3, 8);
    y[64 + t] = asc_shfl_up(x[t], 1, 16);
    y[128 + t] = asc_shfl_xor(x[t], 5);
    y[192 + t] = asc_reduce_add(x[t]);
    y[256 + t] = asc_ballot(x[t] > 0);
KERNEL(warps, int32_t)

THREADS(histogram, int32_t)
    tile[threadIdx.x] = 0;
    asc_syncthreads();
    asc_atomic_add(tile + (x[t] & 7), 1);
    asc_syncthreads();
    if (threadIdx.x < 8) asc_atomic_add(y + threadIdx.x, tile[threadIdx.x]);
    asc_atomic_max(y + 8, x[t]);
KERNEL(histogram, int32_t)

THREADS(wrapping, uint32_t)
    asc_atomic_inc(y, 9u);
    asc_atomic_dec(y + 1, 9u);
KERNEL(wrapping, uint32_t)

THREADS(numbers, float)
    y[t] = expf(x[t]);
    y[64 + t] = erff(x[t]);
    y[128 + t] = __half2float(__float2half_rd(x[t]));
    y[192 + t] = __int2float_rn(__float2int_ru(x[t]));
KERNEL(numbers, float)

THREADS(unordered, int32_t)
    y[t] = 1;
    y[(t + 32) % 64] = 2;
KERNEL(unordered, int32_t)

THREADS(missed, int32_t)
    if (t < 63) asc_syncthreads();
KERNEL(missed, int32_t)

THREADS(overrun, int32_t)
    y[t] = x[t + 1];
KERNEL(overrun, int32_t)
"""
ALONE = """
#include "simt_api/asc_simt.h"
extern "C" __global__ void transpose(float* x, float* y)
{
    extern __ubuf__ float tile[];
    uint32_t first = (blockIdx.y * gridDim.x + blockIdx.x) * 32;
    tile[threadIdx.y * 8 + threadIdx.x] = x[first + threadIdx.y * 8 + threadIdx.x];
    asc_syncthreads();
    uint32_t t = threadIdx.y * 8 + threadIdx.x;
    y[first + t] = tile[t % 4 * 8 + t / 4];
}
"""


@pytest.fixture
def module(device):
    return device.load(device.compile(SOURCE))


def test_a_warp_shuffles_sums_and_votes(module, rng):
    x = rng.integers(-99, 99, 64).astype(np.int32)
    down, up, crossed, total, votes = module.run("warps", x, Out((5, 64), "int32")).tolist()
    assert down == [x[t + 3 if t % 8 < 5 else t] for t in range(64)]
    assert up == [x[t - 1 if t % 16 else t] for t in range(64)]
    assert crossed == [x[t ^ 5] for t in range(64)]
    assert total == [sum(x[:32])] * 32 + [sum(x[32:])] * 32
    assert [votes[t] >> t % 32 & 1 for t in range(64)] == (x > 0).tolist()


def test_atomics_count_in_the_ub_and_then_across_cores(module, rng):
    x = rng.integers(-99, 99, 192).astype(np.int32)
    counts = module.run("histogram", x, InOut(np.zeros(9, np.int32)), blocks=3)
    assert counts.tolist() == [*np.bincount(x & 7, minlength=8), x.max()]


def test_increments_and_decrements_wrap_at_their_operand(module):
    counters = np.zeros(2, np.uint32)
    assert module.run("wrapping", counters, InOut(counters)).tolist() == [64 % 10, -64 % 10]


def test_thread_arithmetic_and_conversions(module, rng):
    x = rng.uniform(1, 2, 64).astype(np.float32)
    exponential, error, as_half, whole = module.run("numbers", x, Out((4, 64), "float32", rule="rtol=1e-6"))
    npurig.assert_close(exponential, np.float32([math.exp(each) for each in x]), rule="rtol=1e-6")
    npurig.assert_close(error, np.float32([math.erf(each) for each in x]), rule="rtol=1e-6")
    assert as_half.tolist() == [math.floor(each * 1024) / 1024 for each in x.tolist()]
    assert whole.tolist() == [math.ceil(each) for each in x]


@pytest.mark.npu_self_test
@pytest.mark.parametrize(
    ("kernel", "kind"), [("unordered", "race"), ("missed", "deadlock"), ("overrun", "out-of-bounds")]
)
def test_a_thread_at_fault_is_named(module, kernel, kind):
    with finding(kind, r"thread \d+"):
        module.run(kernel, np.zeros(64, np.int32), InOut(np.zeros(64, np.int32)))


def test_a_kernel_that_is_simt_alone(device, rng):
    try:
        module = device.load(device.compile(ALONE, options=["--enable-simt"]))
    except npurig.UnsupportedError:
        pytest.skip("kernels that are SIMT alone need CANN 9.2")
    x = rng.standard_normal((6, 4, 8), np.float32)
    y = module.run("transpose", x, Out((6, 8, 4), "float32"), blocks=(3, 2), threads=(8, 4), dynamic_ub=128)
    assert y.tolist() == x.transpose(0, 2, 1).tolist()
