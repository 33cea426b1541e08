"""SIMT threads: what they compute together, and each check on them."""

import math

import numpy as np
import pytest

import npurig
from npurig import DeviceFaultError, Finding, InOut, InputError, NotModelledError, Out

ALONE = """
#define KERNEL(name) __global__ void name(int* x, int* out) { int t = threadIdx.x, b = blockIdx.x;
KERNEL(indices) out[((b + gridDim.x * blockIdx.y) * blockDim.z + threadIdx.z) * 12 + threadIdx.y * blockDim.x + t] =
    t + 10 * threadIdx.y + 100 * threadIdx.z + 1000 * b + 10000 * blockIdx.y; }
KERNEL(reverse) extern __ubuf__ int tile[]; tile[t] = x[t]; asc_syncthreads(); out[t] = tile[63 - t]; }
KERNEL(no_barrier) __ubuf__ int tile[64]; tile[t] = 0; asc_syncthreads(); tile[t] = x[t];
    out[t] = tile[63 - t]; }
KERNEL(some_leave) if (t == 5) return; asc_syncthreads(); out[t] = asc_ballot(1); }
KERNEL(idle_lane) if (t != 3) out[t] = asc_shfl(t, 3); }
KERNEL(odd_width) out[t] = asc_shfl(t, 0, 3); }
KERNEL(past_the_end) out[t + (t == 9) * 99] = 0; }
KERNEL(unwritten) __ubuf__ int tile[64]; if (t != 7) tile[t] = 1; asc_syncthreads(); out[t] = tile[t]; }
KERNEL(misaligned) out[t] = *(int*)((char*)x + 2 * (t == 4)); }
KERNEL(same_place) out[t] = b; }
KERNEL(lost_update) x[0] += 1; }
KERNEL(early_atomic) if (t == 0) x[0] = 7; else asc_atomic_add(x, 1); }
KERNEL(for_ever) while (*(volatile int*)x != 77) {} }
KERNEL(too_much) __ubuf__ char big[217 * 1024]; big[t] = 1; }
KERNEL(divides) out[t] = 8 / (t - 11); }
KERNEL(tickets) out[t] = asc_atomic_add(x, 1); }
KERNEL(rounds) out[t] = 0; for (int i = 0; i < 2; i++) { if ((t + i) % 2) continue; out[t] = asc_ballot(1); } }
KERNEL(warp) int* row = out + t; row[0] = asc_shfl_down(t, 2, 8); row[64] = asc_shfl_up(t, 2, 8);
    row[128] = asc_shfl_xor(t, 8, 8); row[192] = asc_shfl(t, 9, 8); row[256] = t % 3 ? asc_reduce_add(t) : -1; }
template <int scope> __aicore__ void relay(int* x, int* out) {
    int me = blockIdx.x * blockDim.x + threadIdx.x, last = gridDim.x * blockDim.x - 1;
    if (me < last) while (((volatile int*)x)[me + 1] != -1) {}
    out[me] = me < last ? out[me + 1] + 1 : 0;
    if (scope == 1) asc_threadfence_block();
    if (scope == 2) asc_threadfence();
    x[me] = -1;
}
KERNEL(unfenced) relay<0>(x, out); }
KERNEL(block_fence) relay<1>(x, out); }
KERNEL(fenced) relay<2>(x, out); }
KERNEL(locked) while (asc_atomic_cas(x, 0, 1)) {} x[1] += 2; asc_threadfence(); asc_atomic_exch(x, 0); }
KERNEL(fenced_tickets) asc_threadfence(); out[t] = asc_atomic_add(x, 1); }
KERNEL(read_back) __ubuf__ int cell[1]; bool two = blockDim.x == 33; if (two && t % 32) return;
    cell[0] = x[t]; asc_atomic_add(out + 64, 1); out[t] = cell[0];
    if (two && asc_atomic_add(out + 64, 1) == 3) cell[0] = 9; }
KERNEL(differs_first) if (t) { x[0] = 7; out[2] = x[0]; } x[0] = 5; out[t] = x[0]; }
KERNEL(reads_first) if (t) out[2] = x[0]; x[0] = 5; out[t] = x[0]; }
KERNEL(differs_last) x[0] = 5; if (t) x[0] = 7; }
__global__ __launch_bounds__(32) void bounded(int* x, int* out) {}
__global__ void numbers(float* x, float* out, uint64_t* wide) {
    int t = threadIdx.x;
    out[t] = erff(x[t]); out[8 + t] = __float2int_rd(x[t]); out[16 + t] = __half2float(__float2half_rz(x[t]));
    out[24 + t] = roundf(x[t]); out[32 + t] = __popc(t) + 10 * __ffs(t) + 100 * __clz(t);
    wide[t] = __umul64hi(~0ull - t, 0x123456789abcdef1);
}
"""
MIXED = """using namespace AscendC;
__simt_vf__ LAUNCH_BOUND(128) void divide(__gm__ uint32_t* x, __ubuf__ uint32_t* tile, uint32_t magic, uint32_t shift) {
    uint32_t at = Simt::GetThreadIdx<1>() * Simt::GetThreadNum() + Simt::GetThreadIdx();
    tile[at] = Simt::UintDiv(x[Simt::GetBlockIdx() * 64 + at], magic, shift);
}
__global__ void k(__gm__ uint32_t* x, __gm__ uint32_t* y, int waits, uint32_t bytes, uint32_t rows) {
    TPipe pipe; TBuf<> buffer; pipe.InitBuffer(buffer, bytes);
    auto tile = buffer.Get<uint32_t>();
    uint32_t magic, shift; GetUintDivMagicAndShift(magic, shift, 7u);
    Simt::VF_CALL<divide>(Simt::Dim3{16, rows}, x, (__ubuf__ uint32_t*)tile.GetPhyAddr(), magic, shift);
    if (waits) { SetFlag<HardEvent::V_MTE3>(0); WaitFlag<HardEvent::V_MTE3>(0); }
    GlobalTensor<uint32_t> out; out.SetGlobalBuffer(y + GetBlockIdx() * 64);
    DataCopy(out, tile, 64);
}
__simt_vf__ void copy_out(__ubuf__ int* tile, __gm__ int* y) { y[threadIdx.x] = tile[threadIdx.x]; }
__global__ void early(__gm__ int* x, __gm__ int* y) {
    LocalTensor<int> tile(TPosition::VECIN, 0, 64); GlobalTensor<int> in; in.SetGlobalBuffer(x);
    DataCopy(tile, in, 64);
    asc_vf_call<copy_out>(dim3(64), (__ubuf__ int*)tile.GetPhyAddr(), y);
}
"""
RAMP = np.arange(64, dtype=np.int32)


def alone(kernel, size=64, *, seed=0, x=RAMP, **shape):
    with npurig.open_device("emulator", soc="950", seed=seed) as device:
        module = device.load(device.compile(ALONE, name="k.asc", options=["--enable-simt"]))
        out = InOut(np.zeros(size, np.int32))
        return module.run(kernel, InOut(x), out, **{"threads": 64, **shape})


def test_indices_have_three_dimensions():
    _, out = alone("indices", 144, blocks=(2, 3), threads=(4, 3, 2))
    assert out.tolist() == [x + 10 * y + 100 * z + 1000 * i + 10000 * j for j, i, z, y, x in np.ndindex(3, 2, 2, 3, 4)]


def test_threads_share_the_dynamic_ub_that_was_asked_for():
    assert alone("reverse", dynamic_ub=256)[1].tolist() == RAMP[::-1].tolist()
    with pytest.raises(Finding, match=r"offset 252 of UB buffer 'tile' \(252 bytes\) \(thread 63\)"):
        alone("reverse", dynamic_ub=252)


@pytest.mark.parametrize(
    ("kernel", "blocks", "message"),
    [
        ("no_barrier", 1, r":[67]: race: .* by thread \d+ at k.asc:[67] .*no barrier.*\(thread \d+\)"),
        ("some_leave", 1, r":8: deadlock: thread 0 waits at this barrier, and thread 5 has ended"),
        ("idle_lane", 1, r":9: .*thread 0 reads lane 3"),
        ("odd_width", 1, "has the width 3"),
        ("past_the_end", 1, r"out-of-bounds: a write of 4 bytes at offset 432 .*\(thread 9\)"),
        ("unwritten", 1, r"uninitialized: offset 28 of UB buffer 'tile'.*\(thread 7\)"),
        ("misaligned", 1, r"misaligned: .*\(thread 4\)"),
        ("same_place", 2, r"race: .*thread \d+ of block 0 .*nothing orders the two cores"),
        ("lost_update", 1, "race"),
        ("early_atomic", 1, "race: .*atomic"),
        ("for_ever", 2, r":17: deadlock: thread \d+ spins here"),
        ("too_much", 1, "ub-overflow: .*a kernel with threads has 221184"),
    ],
)
def test_a_fault_is_found_with_its_threads(kernel, blocks, message):
    with pytest.raises(Finding, match=message):
        alone(kernel, blocks=blocks)


def test_an_accepted_barrier_lets_the_threads_that_came_go_on():
    with npurig.open_device("emulator", soc="950") as device:
        device.accept("deadlock", "k.asc:8", reason="known")
        module = device.load(device.compile(ALONE, name="k.asc", options=["--enable-simt"]))
        votes = module.run("some_leave", RAMP, InOut(np.zeros(64, np.int32)), threads=64)
    assert votes.tolist() == [0 if t == 5 else ~(1 << 5) if t < 32 else -1 for t in range(64)]


def test_threads_may_all_write_one_value_and_read_it_back():
    assert alone("read_back", 65, x=np.full(64, 5, np.int32))[1].tolist() == [*[5] * 64, 64]
    with pytest.raises(Finding, match="race"):
        alone("read_back", 65)
    for seed in range(4):
        with pytest.raises(Finding, match="race"):
            alone("read_back", 65, x=np.full(64, 5, np.int32), threads=33, seed=seed)


@pytest.mark.parametrize("kernel", ["differs_first", "reads_first", "differs_last"])
def test_an_equal_write_hides_no_other_value_in_either_order(kernel):
    for seed in range(6):
        with pytest.raises(Finding, match="race"):
            alone(kernel, threads=2, seed=seed)


def test_undefined_arithmetic_names_its_thread():
    with pytest.raises(DeviceFaultError, match=r"division by zero \(thread 11\)"):
        alone("divides")


@pytest.mark.parametrize("kernel", ["tickets", "fenced_tickets"])
def test_the_order_follows_the_seed(kernel):
    first, again, other = (alone(kernel, seed=seed)[1].tolist() for seed in (1, 1, 2))
    assert first == again != other
    assert sorted(first) == sorted(other) == RAMP.tolist()


@pytest.mark.parametrize("threads", [4, 64])
def test_lanes_in_different_iterations_do_not_meet(threads):
    every_other = np.array([0x55555555, 0xAAAAAAAA] * 32, np.uint32) & np.uint32(2 ** min(threads, 32) - 1)
    assert alone("rounds", threads, threads=threads)[1].view(np.uint32).tolist() == every_other[:threads].tolist()


def test_shuffles_stay_in_their_group_and_sums_skip_idle_lanes():
    down, up, crossed, chosen, total = alone("warp", 320)[1].reshape(5, 64).tolist()
    assert down[8:16] == [10, 11, 12, 13, 14, 15, 14, 15]
    assert up[8:16] == [8, 9, 8, 9, 10, 11, 12, 13]
    assert crossed[:16] == [*range(8), *range(8)]
    assert chosen == [t // 8 * 8 + 1 for t in range(64)]
    assert total == [sum(u for u in range(64) if u % 3 and u // 32 == t // 32) if t % 3 else -1 for t in range(64)]


def test_spinning_threads_yield_in_their_warp_and_across_cores():
    assert alone("fenced", blocks=4, threads=16)[1].tolist() == RAMP[::-1].tolist()
    assert alone("block_fence")[1].tolist() == RAMP[::-1].tolist()
    assert alone("locked", blocks=3, threads=8, x=np.zeros(2, np.int32))[0].tolist() == [0, 48]


@pytest.mark.parametrize(("kernel", "blocks"), [("unfenced", 1), ("block_fence", 2)])
def test_a_flag_publishes_nothing_without_a_fence_that_reaches_the_reader(kernel, blocks):
    with pytest.raises(Finding, match=r":27: race: this read and the write by thread"):
        alone(kernel, blocks=blocks, threads=8)


@pytest.mark.parametrize(
    ("kernel", "shape", "message"),
    [
        ("bounded", {"threads": 33}, "takes 1 to 32 threads, and is started with 33"),
        ("tickets", {"threads": (64, 17)}, "takes 1 to 1024 threads"),
        ("tickets", {"threads": None}, "must say how many threads"),
        ("tickets", {"threads": (1, 0)}, "one to three sizes"),
        ("tickets", {"dynamic_ub": 216 * 1024 + 1}, "221184 bytes of dynamic UB"),
    ],
)
def test_a_launch_that_does_not_suit(kernel, shape, message):
    with pytest.raises(InputError, match=message):
        alone(kernel, **shape)


def test_arithmetic_and_conversions():
    x = np.array([-2.5, -0.5, 0.1, 0.5, 1.0007, 2.5, 3e9, -7e4], np.float32)
    with npurig.open_device("emulator", soc="950") as device:
        module = device.load(device.compile(ALONE, name="k.asc", options=["--enable-simt"]))
        out, wide = module.run("numbers", x, Out((5, 8), "float32"), Out(8, "uint64"), threads=8)
    assert out[0].tolist() == np.float32([math.erf(each) for each in x]).tolist()
    assert out[1].tolist() == [-3, -1, 0, 0, 1, 2, 2**31, -70000]
    assert out[2].tolist() == [-2.5, -0.5, 0.0999755859375, 0.5, 1, 2.5, 65504, -65504]
    assert out[3].tolist() == [-3, -1, 0, 1, 1, 3, 3e9, -7e4]
    assert out[4].tolist() == [3200, 3111, 3021, 3012, 2931, 2912, 2922, 2913]
    assert wide.tolist() == [(2**64 - 1 - t) * 0x123456789ABCDEF1 >> 64 for t in range(8)]


def divided(run, waits=1, size=256, rows=4):
    x = np.arange(128, dtype=np.uint32) * 1000
    return run(MIXED, x, Out(128, "uint32"), np.int32(waits), np.uint32(size), np.uint32(rows), blocks=2)


def test_an_ordinary_kernel_starts_threads(run):
    assert divided(run).tolist() == [each * 1000 // 7 for each in range(128)]
    with pytest.raises(Finding, match="ub-overflow"):
        divided(run, size=217 * 1024)
    with pytest.raises(DeviceFaultError, match="takes 1 to 128 threads, and is started with 144"):
        divided(run, rows=9)


def test_only_what_is_written_must_fit_the_dynamic_ub():
    with npurig.open_device("emulator", soc="950") as device:
        module = device.load(device.compile(MIXED, name="k.asc", entries=["k"]))
        arguments = RAMP.view(np.uint32), Out(64, "uint32"), np.int32(1), np.uint32(217 * 1024), np.uint32(4)
        assert np.array_equal(module.run("k", *arguments, dynamic_ub=256), RAMP // 7)
        with pytest.raises(Finding, match="buffers take 256 bytes of UB, and the launch asks for 224"):
            module.run("k", *arguments, dynamic_ub=224)


def test_padding_that_is_written_past_the_dynamic_ub_counts_too():
    padding = "auto rest = tile[64].ReinterpretCast<int>(); Adds(rest, rest, 1, 8);"
    source = MIXED.replace("DataCopy(out, tile, 64);", f"DataCopy(out, tile, 64); {padding}")
    with npurig.open_device("emulator", soc="950") as device:
        module = device.load(device.compile(source, name="k.asc", entries=["k"]))
        arguments = RAMP.view(np.uint32), Out(64, "uint32"), np.int32(1), np.uint32(512), np.uint32(4)
        assert np.array_equal(module.run("k", *arguments, dynamic_ub=288), RAMP // 7)
        with pytest.raises(Finding, match="buffers take 288 bytes of UB, and the launch asks for 256"):
            module.run("k", *arguments, dynamic_ub=256)


def test_threads_are_ordered_against_the_copies(run):
    with pytest.raises(Finding, match=r":13: missing-sync: .*write by thread \(0, 0, 0\) at k.asc:4.*V_MTE3"):
        divided(run, waits=0)
    with pytest.raises(Finding, match=r":15: missing-sync: .*at k.asc:18.*MTE2_V"):
        run(MIXED, RAMP, Out(64, "int32"), entry="early")


def test_a_kernel_of_threads_needs_its_option(run):
    with pytest.raises(NotModelledError, match="needs the option --enable-simt"):
        run("__global__ void k(__gm__ int* x) { x[threadIdx.x] = 1; }", Out(1, "int32"))


FED = """using namespace AscendC;
__simt_vf__ void consume(__gm__ volatile int* flag) { while (*flag != 77) {} }
__global__ void k(__gm__ int* x, int feeds, int waits) {
    asc_vf_call<consume>(dim3(4), x);
    if (waits) { SetFlag<HardEvent::V_S>(0); WaitFlag<HardEvent::V_S>(0); }
    x[feeds ? 0 : 32] = 77;
}
"""


@pytest.mark.parametrize(
    ("feeds", "waits", "error", "message"),
    [
        (1, 0, NotModelledError, r":6: .* feeds its running threads: they wait at k.asc:2"),
        (1, 1, Finding, ":2: deadlock"),
        (0, 0, Finding, ":2: deadlock"),
    ],
)
def test_threads_that_their_kernel_would_feed_are_no_deadlock(run, monkeypatch, feeds, waits, error, message):
    monkeypatch.setattr("npurig_emulator.ascendc.hardware.threads.block._IDLE_POLLS", 100)
    with pytest.raises(error, match=message):
        run(FED, InOut(RAMP), np.int32(feeds), np.int32(waits))


def test_cast_even_rounds_as_huaweis_software_does(run):
    source = """using namespace AscendC;
    __simt_vf__ void cast(__gm__ float* x, __gm__ half* h, __gm__ bfloat16_t* b, __gm__ int* i) { int t = threadIdx.x;
        h[t] = Simt::Cast<half, float, RoundMode::MODE>(x[t]);
        b[t] = Simt::Cast<bfloat16_t, float, RoundMode::MODE>(x[t]);
        i[t] = Simt::Cast<int, float, RoundMode::MODE>(x[t]); }
    __global__ __vector__ void k(__gm__ float* x, __gm__ half* h, __gm__ bfloat16_t* b, __gm__ int* i) {
        asc_vf_call<cast>(dim3(6), x, h, b, i); }"""
    x = np.array([-0.0, 2.5, 259, 2049, 2051, 2**-14 - 2**-26], np.float32)
    arguments = x, Out(6, "float16"), Out(6, "bfloat16"), Out(6, "int32")
    halves, brains, wholes = run(source, *arguments, defines={"MODE": "CAST_EVEN"})
    assert halves.tobytes() == np.array([0, 2.5, 259, 2048, 2052, 0], np.float16).tobytes()
    assert brains.astype(np.float32).tobytes() == np.array([0, 2.5, 260, 2048, 2048, 2**-14], np.float32).tobytes()
    assert wholes.tolist() == [0, 2, 259, 2049, 2051, 0]
    with pytest.raises(NotModelledError, match="CAST_ZERO"):
        run(source, *arguments, defines={"MODE": "CAST_ZERO"})


def test_a_short_vector_that_a_kernel_defines_again_is_the_librarys(run):
    source = """namespace Own { typedef int32_t int4 __attribute__((ext_vector_type(4))); }
    using namespace Own;
    __simt_vf__ void turn(__gm__ int4* x, __gm__ Own::int4* y) {
        int4 v = x[threadIdx.x]; y[threadIdx.x] = (int4){v.w, v.x, v.y, v.z}; }
    __global__ __vector__ void k(__gm__ int* x, __gm__ int* y) {
        asc_vf_call<turn>(dim3(16), (__gm__ int4*)x, (__gm__ int4*)y); }"""
    assert np.array_equal(run(source, RAMP, Out((16, 4), "int32")), np.roll(RAMP.reshape(16, 4), 1, axis=1))
