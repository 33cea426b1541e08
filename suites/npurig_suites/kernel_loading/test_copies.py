"""Copies between global memory and the UB: their units, padding, atomics and limits."""

import numpy as np
import pytest

import npurig
from npurig import InOut, Out
from npurig_suites.kernel_loading.checks import finding
from npurig_suites.queue_kernels import load

# The tile starts as `before` and ends in `after`, so a case sees every byte that its copy leaves alone.
AROUND = """
extern "C" __global__ __vector__ void %s(__gm__ T* before, __gm__ T* memory, __gm__ T* after, __gm__ uint32_t* n)
{
    constexpr uint32_t COUNT = 2048 / sizeof(T);
    TPipe pipe;
    TBuf<TPosition::VECCALC> buffer;
    pipe.InitBuffer(buffer, 2048);
    GlobalTensor<T> beforeGm, gm, afterGm;
    beforeGm.SetGlobalBuffer(before);
    gm.SetGlobalBuffer(memory);
    afterGm.SetGlobalBuffer(after);
    LocalTensor<T> tile = buffer.Get<T>();
    DataCopy(tile, beforeGm, COUNT);
    PipeBarrier<PIPE_ALL>();
    %s
    PipeBarrier<PIPE_ALL>();
    DataCopy(afterGm, tile, COUNT);
}
"""
ROWS = "DataCopyParams(n[0], n[1], n[2], n[3])"
BYTE_ROWS = "DataCopyExtParams{uint16_t(n[0]), n[1], n[2], n[3], 0}"
SIDES = "uint8_t(n[4]), uint8_t(n[5])"
BLOCK_COPIES = {
    "count_in": "DataCopy(tile[n[0]], gm[n[1]], n[2]);",
    "count_out": "DataCopy(gm[n[0]], tile[n[1]], n[2]);",
    "rows_in": f"DataCopy(tile, gm, {ROWS});",
    "rows_out": f"DataCopy(gm, tile, {ROWS});",
    "rows_within": f"DataCopy(tile[COUNT / 2], tile, {ROWS});",
    "add_then_copy": "SetAtomicAdd<T>(); DataCopy(gm, tile, 32); SetAtomicNone(); DataCopy(gm[32], tile[32], 32);",
}
PADDED_COPIES = {
    "padded_in": f"DataCopyPad(tile, gm, {BYTE_ROWS}, DataCopyPadExtParams<T>{{true, {SIDES}, T(7)}});",
    "unpadded_in": f"DataCopyPad(tile, gm, {BYTE_ROWS}, DataCopyPadExtParams<T>{{false, 0, 0, T(0)}});",
    "bytes_out": f"DataCopyPad(gm, tile, {BYTE_ROWS});",
    "short_bytes_out": f"DataCopyPad(gm, tile, {ROWS});",
}
LATER_COPIES = {
    "filler_in": "SetPadValue(T(7));"
    f" DataCopyPad(tile, gm, {BYTE_ROWS}, DataCopyPadExtParams<T>{{false, {SIDES}, T(1)}});",
    "maximum": "SetAtomicMax<T>(); DataCopy(gm, tile, 64); SetAtomicNone();",
    "minimum": "SetAtomicMin<T>(); DataCopy(gm, tile, 64); SetAtomicNone();",
}
FILLS = {"fill": "GlobalTensor<T> part = gm[n[0]]; InitGlobalMemory(part, n[1], T(7));"}
NEWEST_COPIES = {
    "compact_in": f"DataCopyPad<T, PaddingMode::Compact>(tile, gm, {BYTE_ROWS},"
    " DataCopyPadExtParams<T>{true, 0, 0, T(7)});",
    "looped_out": "SetLoopModePara({2, 3, 64, 40, 256, 400}, DataCopyMVType::UB_TO_OUT);"
    f" DataCopyPad(gm, tile, {BYTE_ROWS}); ResetLoopModePara(DataCopyMVType::UB_TO_OUT);"
    f" DataCopyPad(gm[400], tile, {BYTE_ROWS});",
}
C_TYPES = {"int16": "int16_t", "float32": "float"}
each_width = pytest.mark.parametrize("dtype", C_TYPES)


class Copy:
    """One of the copies above, on a tile and a global memory of 2,048 random bytes each."""

    def __init__(self, device, rng, name, dtype="float32"):
        copies = next(
            each for each in (BLOCK_COPIES, PADDED_COPIES, LATER_COPIES, FILLS, NEWEST_COPIES) if name in each
        )
        source = "".join(AROUND % pair for pair in copies.items())
        self.kernel = load(device, source, T=C_TYPES[dtype]).function(name)
        self.width = np.dtype(dtype).itemsize
        self.block = 32 // self.width
        self.tile, self.memory = rng.integers(-9999, 9999, (2, 2048 // self.width)).astype(dtype)

    def run(self, *numbers):
        return self.kernel.run(self.tile, InOut(self.memory), Out(self.tile.shape, self.tile.dtype), np.uint32(numbers))

    def check(self, *numbers, tile=None, memory=None):
        got_memory, got_tile = self.run(*numbers)
        npurig.assert_close(got_tile, self.tile if tile is None else tile, rule="exact")
        npurig.assert_close(got_memory, self.memory if memory is None else memory, rule="exact")


def with_rows(target, source, rows, length, source_pitch, target_pitch):
    """All in elements."""
    result = target.copy()
    for row in range(rows):
        result[row * target_pitch :][:length] = source[row * source_pitch :][:length]
    return result


def shapes(rng, npu_depth):
    """Rows, a length and two gaps: neither gap, each alone, and then any."""
    fixed = [(3, 2, 0, 0), (3, 1, 2, 0), (2, 3, 0, 1)]
    return fixed + rng.integers([1, 1, 0, 0], [5, 5, 4, 4], (2 * npu_depth, 4)).tolist()


@each_width
def test_a_count_is_cut_to_whole_blocks_and_global_memory_needs_no_alignment(device, rng, dtype):
    inwards, outwards = Copy(device, rng, "count_in", dtype), Copy(device, rng, "count_out", dtype)
    block = inwards.block
    for count, moved in ((block, block), (3 * block - 1, 2 * block), (8 * block + 1, 8 * block)):
        tile, memory = inwards.tile.copy(), outwards.memory.copy()
        tile[block:][:moved], memory[3:][:moved] = inwards.memory[3:][:moved], outwards.tile[block:][:moved]
        inwards.check(block, 3, count, tile=tile)
        outwards.check(3, block, count, memory=memory)


@each_width
@pytest.mark.parametrize("name", ["rows_in", "rows_out", "rows_within"])
def test_the_length_and_both_gaps_of_rows_count_blocks(device, rng, npu_depth, name, dtype):
    copy = Copy(device, rng, name, dtype)
    tile, memory, half = copy.tile, copy.memory, copy.tile.size // 2
    for rows, blocks, source_gap, target_gap in shapes(rng, npu_depth):
        layout = rows, *(copy.block * each for each in (blocks, blocks + source_gap, blocks + target_gap))
        expected = {
            "rows_in": {"tile": with_rows(tile, memory, *layout)},
            "rows_out": {"memory": with_rows(memory, tile, *layout)},
            "rows_within": {"tile": np.concatenate([tile[:half], with_rows(tile[half:], tile, *layout)])},
        }
        copy.check(rows, blocks, source_gap, target_gap, **expected[name])


@pytest.mark.parametrize(("name", "dtype"), [("bytes_out", "int16"), ("short_bytes_out", "float32")])
def test_a_padded_copy_out_counts_bytes_in_global_memory_and_blocks_in_the_ub(device, rng, npu_depth, name, dtype):
    copy = Copy(device, rng, name, dtype)
    for rows, blocks, ub_gap, gap in shapes(rng, npu_depth):
        for length in (blocks * copy.block, blocks * copy.block - int(rng.integers(1, copy.block))):
            memory = with_rows(copy.memory, copy.tile, rows, length, (blocks + ub_gap) * copy.block, length + gap)
            copy.check(rows, length * copy.width, ub_gap, gap * copy.width, memory=memory)


def test_a_padded_copy_in_counts_bytes_in_global_memory_and_blocks_in_the_ub(device, rng, npu_depth):
    copy = Copy(device, rng, "unpadded_in", "int16")
    for rows, blocks, gap, ub_gap in shapes(rng, npu_depth):
        length = blocks * copy.block
        tile = with_rows(copy.tile, copy.memory, rows, length, length + gap, length + ub_gap * copy.block)
        copy.check(rows, length * copy.width, gap * copy.width, ub_gap, tile=tile)


@pytest.mark.parametrize(
    ("name", "dtype"), [("padded_in", "int16"), ("padded_in", "float32"), ("filler_in", "float32")]
)
def test_padding_counts_elements_and_surrounds_each_row(device, rng, npu_depth, name, dtype):
    copy = Copy(device, rng, name, dtype)
    for rows, blocks, gap, ub_gap in shapes(rng, npu_depth):
        left, right = int(rng.integers(1, 3)), int(rng.integers(3, 6))
        whole = blocks * copy.block
        length = whole - left - right
        padded = [
            np.pad(copy.memory[row * (length + gap) :][:length], (left, right), constant_values=7)
            for row in range(rows)
        ]
        tile = with_rows(copy.tile, np.concatenate(padded), rows, whole, whole, whole + ub_gap * copy.block)
        copy.check(rows, length * copy.width, gap * copy.width, ub_gap, left, right, tile=tile)


@pytest.mark.npu_needs("950")
def test_compact_rows_follow_each_other_and_are_padded_once(device, rng):
    copy = Copy(device, rng, "compact_in")
    tile = with_rows(np.concatenate([np.full(16, 7, np.float32), copy.tile[16:]]), copy.memory, 3, 5, 7, 5)
    copy.check(3, 20, 8, 0, tile=tile)


@pytest.mark.npu_needs("950")
def test_two_outer_loops_repeat_a_copy_until_they_are_reset(device, rng):
    copy = Copy(device, rng, "looped_out")
    memory = copy.memory.copy()
    for outer, inner in np.ndindex(3, 2):
        memory[100 * outer + 10 * inner :][:5] = copy.tile[64 * outer + 16 * inner :][:5]
    memory[400:405] = copy.tile[:5]
    copy.check(1, 20, 0, 0, memory=memory)


@each_width
def test_an_unpadded_row_is_rounded_up_with_its_first_element(device, rng, dtype):
    copy = Copy(device, rng, "unpadded_in", dtype)
    tile, length = copy.tile.copy(), 20 // copy.width
    for row, values in enumerate(copy.memory[: 2 * length].reshape(2, length)):
        tile[row * copy.block :][: copy.block] = [*values, *[values[0]] * (copy.block - length)]
    copy.check(2, 20, 0, 0, tile=tile)


@each_width
def test_copies_add_until_that_is_switched_off(device, rng, dtype):
    copy = Copy(device, rng, "add_then_copy", dtype)
    copy.check(0, memory=np.concatenate([copy.memory[:32] + copy.tile[:32], copy.tile[32:64], copy.memory[64:]]))


@pytest.mark.parametrize("name", ["maximum", "minimum"])
def test_an_atomic_copy_keeps_the_extreme(device, rng, name):
    copy = Copy(device, rng, name)
    copy.check(0, memory=np.concatenate([getattr(np, name)(copy.memory, copy.tile)[:64], copy.memory[64:]]))


def test_a_fill_of_global_memory_counts_elements(device, rng):
    copy = Copy(device, rng, "fill", "int16")
    memory = copy.memory.copy()
    memory[16:144] = 7
    copy.check(16, 128, memory=memory)


MISTAKES = {
    "into-half-a-block": ("count_in", (4, 0, 8), "misaligned"),
    "from-half-a-block": ("count_out", (0, 4, 8), "misaligned"),
    "past-the-tile": ("count_in", (504, 0, 16), "out-of-bounds"),
    "reads-one-element-past-the-argument": ("count_in", (0, 505, 8), "out-of-bounds"),
    "writes-one-element-past-the-argument": ("count_out", (505, 0, 8), "out-of-bounds"),
    "a-gap-given-in-bytes": ("rows_in", (3, 1, 0, 32), "out-of-bounds"),
}


@pytest.mark.parametrize(("name", "numbers", "kind"), MISTAKES.values(), ids=MISTAKES)
@pytest.mark.npu_self_test
def test_a_stray_copy_is_found(device, rng, name, numbers, kind):
    with finding(kind):
        Copy(device, rng, name).run(*numbers)


@pytest.mark.npu_self_test
def test_a_copy_into_an_input_is_found(device, rng):
    copy = Copy(device, rng, "count_out")
    with finding("read-only"):
        copy.kernel.run(copy.tile, copy.memory, Out(512, "float32"), np.uint32([0, 0, 8]))


@pytest.mark.npu_self_test
def test_an_atomic_add_to_an_output_that_was_never_cleared_is_found(device, rng):
    copy = Copy(device, rng, "add_then_copy")
    with finding("uninitialized"):
        copy.kernel.run(copy.tile, Out(512, "float32"), Out(512, "float32"), np.uint32([0]))
