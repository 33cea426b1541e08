"""Calls that make values from nothing: `Arange` and `PhiloxRandom`."""

from __future__ import annotations

from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware import arithmetic
from npurig_emulator.ascendc.hardware.clocks import SCALAR, VECTOR
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES
from npurig_emulator.ascendc.hardware.operands import REPEAT_BYTES, Values
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.highlevel.lanes import chip_type
from npurig_emulator.ascendc.library.highlevel.work import TENSOR, Work

LIBRARY = Library(
    "AscendC",
    """
    constexpr uint16_t PHILOX_KEY_SIZE = 2, PHILOX_COUNTER_SIZE = 4;
    using PhiloxKey = uint32_t[PHILOX_KEY_SIZE];
    using PhiloxCounter = uint32_t[PHILOX_COUNTER_SIZE];
    struct PhiloxRandomParams { uint32_t stride, row, column; };
    """,
)
_WORD = (1 << 32) - 1


def _continued(start: Array, step: Array, count: int) -> Array:
    """Each further piece is the one before it plus a constant, so rounding errors add up as they do on a card."""
    pieces = [start]
    stride = (step * start.size).astype(start.dtype)
    while len(pieces) * start.size < count:
        pieces.append(pieces[-1] + stride)
    return np.concatenate(pieces)[:count]


@LIBRARY.call(f"template <class T> void Arange({TENSOR}, const T first, const T step, int32_t count)")
@LIBRARY.call(f"template <class T> void ArithProgression({TENSOR}, const T first, const T step, int32_t count)")
def _arange(site: Site) -> Run:
    dtype, on_950 = chip_type(site, "i16 f16 i32 f32", "i64"), site.chip.arch == 3510
    block, lanes = BLOCK_BYTES // dtype.itemsize, REPEAT_BYTES // dtype.itemsize
    # Before the 950, the scalar unit computes the first block, and it has no half.
    inside = np.dtype(np.float32) if dtype.kind == "f" and not on_950 else dtype

    def run(core: Core, target: Tensor, first: Any, step: Any, count: int) -> None:
        if not 0 <= count <= site.chip.ub_bytes:
            raise site.place.finding("out-of-bounds", f"{site.name} is asked for {count} elements")
        first, step = (arithmetic.scalar(each, dtype).astype(inside).reshape(1) for each in (first, step))
        start = (first + step * np.arange(lanes if on_950 else block).astype(inside)).astype(dtype)
        is_scalar_work = not on_950 and count <= block
        written = count if on_950 or is_scalar_work else count + -count % block
        values = _continued(_continued(start, step, lanes), step, written)
        with Work(core, site, resets_mask=not is_scalar_work, barriers=(True, True)) as work:
            work.write(target, dtype, written, Values(values))
        if is_scalar_work:
            core.clocks.order(VECTOR, SCALAR)
        elif not on_950 and (count <= lanes or count % lanes):  # it leaves the mask of its last step
            core.control.vector_mask = (1 << (block if count <= lanes else (written - 1) % lanes + 1)) - 1

    return run


def _philox(counters: Array, key: list[int], rounds: int) -> Array:
    """Philox 4x32 (Salmon et al., 2011). Each row of `counters` is four words, held as uint64."""
    a, b, c, d = counters.T
    for turn in range(rounds):
        left, right = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        keys = np.uint64((key[0] + turn * 0x9E3779B9) & _WORD), np.uint64((key[1] + turn * 0xBB67AE85) & _WORD)
        high, low = np.uint64(32), np.uint64(_WORD)
        a, b, c, d = right >> high ^ b ^ keys[0], right & low, left >> high ^ d ^ keys[1], left & low
    return np.stack([a, b, c, d], axis=-1).astype(np.uint32)


_PHILOX = f"template <uint16_t rounds = 7, class T> void PhiloxRandom({TENSOR}, const PhiloxKey&, const PhiloxCounter&"


@LIBRARY.call(f"{_PHILOX}, uint16_t count)")
@LIBRARY.call(f"{_PHILOX}, const PhiloxRandomParams& params)")
def _random(site: Site) -> Run:
    dtype, rounds = chip_type(site, "i32 u32 f32", chips="950"), site.value("rounds")
    if rounds not in (7, 10):
        raise site.place.compile_error(f"{site.name} takes 7 or 10 rounds, not {rounds}")

    def run(core: Core, target: Tensor, key: list[int], counter: list[int], shape: int | list[int]) -> None:
        stride, rows, columns = shape if isinstance(shape, list) else (0, 1, shape)
        if rows * columns > site.chip.ub_bytes:
            raise site.place.finding("out-of-bounds", f"{site.name} is asked for {rows * columns} elements")
        if rows > 1 and (stride % 4 or columns % 4):
            raise site.place.finding("misaligned", f"{site.name}'s stride and column must be multiples of 4")
        first = sum(word << 32 * position for position, word in enumerate(counter))
        numbers = (first + row * stride // 4 + each for row in range(rows) for each in range(-(-columns // 4)))
        counters = np.frombuffer(b"".join((each % 2**128).to_bytes(16, "little") for each in numbers), "<u4")
        words = _philox(counters.reshape(-1, 4).astype(np.uint64), key, rounds).ravel()[: rows * columns]
        values = (words & 0x7FFFFF).astype(dtype) / dtype.type(2**23) if dtype.kind == "f" else words.view(dtype)
        # Short rows are gathered by indices, which it keeps in the stack space.
        scratch = REPEAT_BYTES if rows > 1 and stride != columns and columns <= 256 else 0
        with Work(core, site, scratch=scratch, touches=scratch) as work:
            work.write(target, dtype, values.size, Values(values))

    return run
