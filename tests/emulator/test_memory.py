import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npurig
from npurig.device import commands
from npurig.device.chips import find_chip
from npurig_emulator.memory import Memory


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"])
def test_fresh_memory_is_nan(emulator, dtype):
    ref = emulator.empty(5, dtype).ref
    assert np.isnan(ref.view(emulator.execute(commands.Read(ref)).data)).all()


def test_the_unwritten_part_of_a_tensor_stays_unwritten(emulator):
    tensor = emulator.empty(4, "uint8")
    tensor[1:3].write(np.uint8([1, 2]))
    assert tensor.read().filled(0).tolist() == [0, 1, 2, 0]


@pytest.mark.parametrize(("count", "offset"), [(9, 0), (8, 1), (1, 32), (1, -4)])
def test_an_overrun_names_the_buffer_and_the_range(emulator, count, offset):
    with emulator.allocate(32, label="rows") as buffer:
        buffer.view(8, "float32").read()
        with pytest.raises(
            npurig.Finding, match=f"out-of-bounds: .* bytes {offset}..{offset + 4 * count} of buffer 1 'rows'"
        ):
            buffer.view(count, "float32", offset).read()


def test_use_after_free_and_double_free(emulator):
    tensor = emulator.tensor([1], label="ids")
    tensor.free()
    with pytest.raises(npurig.Finding, match=r"use-after-free: .*'ids'"):
        emulator.ops.embedding(np.ones((2, 2), np.float32), tensor)
    with pytest.raises(npurig.Finding, match=r"double-free: .*'ids'"):
        tensor.free()


def test_only_raw_buffers_leak():
    device = npurig.open_device()
    device.tensor([1])
    device.allocate(8).free()
    device.allocate(24, label="scratch")
    with pytest.raises(npurig.Finding, match=r"^leak: never freed: buffer 3 'scratch' \(24 bytes\)$"):
        device.close()


def test_a_call_frees_what_it_staged_even_when_it_fails(emulator):
    with pytest.raises(npurig.Finding):
        emulator.ops.embedding(np.ones((2, 2), np.float32), np.array([2]))
    for staged in (1, 2, 3):
        with pytest.raises(npurig.Finding, match="double-free"):
            emulator.execute(commands.Free(staged))


def test_an_operator_may_not_read_what_was_never_written_even_through_a_copy(emulator):
    partial, copy = emulator.empty(4, "float32"), emulator.empty(4, "float32")
    partial[:3].write(np.float32([1, 2, 3]))
    copy.copy_from(partial)
    assert emulator.ops.add(copy[:3], copy[:3]).tolist() == [2, 4, 6]
    with pytest.raises(npurig.Finding, match=r"uninitialized: .* 4 of them were never written, the first at offset 12"):
        emulator.ops.add(copy, copy)


def test_an_operand_may_not_start_inside_an_element(emulator):
    shifted = emulator.tensor(np.zeros(9, np.uint8)).buffer.view(2, "float32", offset=1)
    with pytest.raises(npurig.Finding, match="misaligned"):
        emulator.ops.add(shifted, shifted)


def test_a_pointer_is_followed_only_into_live_memory():
    memory = Memory(find_chip("910B"), 0x1000)
    for buffer in (1, 2):
        memory.allocate(commands.Allocate(buffer, 40))
    first, second = (memory.whole(buffer).address for buffer in (1, 2))
    assert str(memory.region_at(second + 8, 32, "it")) == "bytes 8..40 of buffer 2"
    memory.free(2)
    for address, kind in ((first + 40, "out-of-bounds"), (0, "out-of-bounds"), (second + 8, "use-after-free")):
        with pytest.raises(npurig.Finding, match=kind):
            memory.region_at(address, 1, "it")


@pytest.mark.parametrize("keep_stale", [False, True])
def test_an_address_that_is_used_again_means_its_latest_buffer(keep_stale):
    memory, address = Memory(find_chip("910B"), 0x1000), 1 << 32
    for buffer in (1, 2):
        memory.allocate(commands.Allocate(buffer, 40, known_as=address))
        memory.whole(buffer).allocation.pointed_at = True
        memory.free(buffer, keep_stale=keep_stale)
    if keep_stale:
        assert str(memory.region_at(address, 8, "it")) == "bytes 0..8 of buffer 2"
    else:
        with pytest.raises(npurig.Finding, match="into buffer 2"):
            memory.region_at(address, 8, "it")


@pytest.mark.parametrize("starts", [(0, 64), (64, 0)])
def test_buffers_that_ask_to_be_neighbours_are_told_apart(starts):
    memory = Memory(find_chip("910B"), 0x1000)
    for buffer, start in enumerate(starts):
        memory.allocate(commands.Allocate(buffer, 64, known_as=(1 << 32) + start))
    for buffer in (0, 1):
        address = memory.whole(buffer).address
        assert str(memory.region_at(address, 8, "it")) == f"bytes 0..8 of buffer {buffer}"
        with pytest.raises(npurig.Finding, match="out-of-bounds"):
            memory.region_at(address + 64, 8, "it")


@given(st.lists(st.tuples(st.integers(0, 12), st.lists(st.booleans(), max_size=12), st.booleans()), max_size=8))
def test_definedness_matches_a_flag_per_byte(writes):
    memory = Memory(find_chip("910B"), 0)
    memory.allocate(commands.Allocate(1, 12))
    allocation, model = memory.whole(1).allocation, [False] * 12
    for start, drawn, all_defined in writes:
        flags = [flag or all_defined for flag in drawn[: 12 - start]]
        allocation.define(start, start + len(flags), None if all_defined else np.array(flags, bool))
        model[start : start + len(flags)] = flags
        known = allocation.defined(0, 12)
        assert (known is None) if all(model) else known.tolist() == model
