"""Copies between global memory and the UB, and inside the UB, in the hardware's units."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from npurig.device.dtypes import POISON_BYTE, Bytes, as_bytes
from npurig_emulator.ascendc.hardware import arithmetic
from npurig_emulator.ascendc.hardware.core import LIBRARY_CALL_STEPS, Access, Core, Pipe
from npurig_emulator.ascendc.hardware.leftovers import Inherited
from npurig_emulator.ascendc.hardware.memory import (
    BLOCK_BYTES,
    Flags,
    Pointer,
    advance,
    all_set,
    require_reachable,
    whole_blocks,
)
from npurig_emulator.ascendc.hardware.tiles import Copier
from npurig_emulator.ascendc.hardware.vector_unit import UndefinedStores
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor, element_bits
from npurig_emulator.ascendc.library.memory.forms import require_950, spelled
from npurig_emulator.ascendc.place import Place

LIBRARY = Library(
    "AscendC",
    """
    CONSTRUCTED struct DataCopyParams {
        uint16_t blockCount = 1, blockLen = 0;
        union { uint16_t srcGap = 0; uint16_t srcStride; };
        union { uint16_t dstGap = 0; uint16_t dstStride; };
    };
    CONSTRUCTED struct DataCopyExtParams {
        uint16_t blockCount = 1; uint32_t blockLen = 0; int64_t srcStride = 0, dstStride = 0; uint32_t rsv = 0;
    };
    CONSTRUCTED struct DataCopyPadParams {
        bool isPad = false; uint8_t leftPadding = 0, rightPadding = 0; uint64_t paddingValue = 0; };
    template <class T> CONSTRUCTED struct DataCopyPadExtParams {
        bool isPad = false; uint8_t leftPadding = 0, rightPadding = 0; T paddingValue = {}; };
    template <class T> DataCopyPadExtParams(bool, uint8_t, uint8_t, T) -> DataCopyPadExtParams<T>;
    enum class PaddingMode : uint8_t { Normal, Compact };
    enum class DataCopyMVType : uint8_t { UB_TO_OUT, OUT_TO_UB };
    CONSTRUCTED struct LoopModeParams {
        uint32_t loop1Size = 0, loop2Size = 0;
        uint64_t loop1SrcStride = 0, loop1DstStride = 0, loop2SrcStride = 0, loop2DstStride = 0; };
    """,
)
_MAX_ROWS, _MAX_ROW_BYTES = 4095, 2_097_151
_ATOMIC_TYPES = {2002: "i16 f16 f32", 3002: "i16 f16 i32 f32"}
_BLOCK_BITS = 8 * BLOCK_BYTES
_OUTWARDS, _INWARDS = range(2)
_GLOBAL, _LOCAL = "const GlobalTensor<T>&", "const LocalTensor<T>&"
_Copy = Callable[[Core, Pointer, Pointer, int, Place], None]
_Shortcut = Callable[[Core, Pointer | None, Pointer | None, int], bool]


class CopySettings:
    """The registers that change what a copy does."""

    def __init__(self) -> None:
        self.atomic = ""
        self.atomic_type: np.dtype[Any] = np.dtype(np.float32)
        self.filler: bytes | None = None
        self.loops: dict[int, list[int]] = {}


def _copy_in(core: Core, to: Pointer, source: Pointer, size: int, place: Place) -> None:
    data, defined = core.read(source, size, "MTE2", place)
    core.write(to, data, "MTE2", place, alignment=BLOCK_BYTES, defined=defined)


def _copy_within(core: Core, to: Pointer, source: Pointer, size: int, place: Place) -> None:
    data, defined = core.read(source, size, "V", place, alignment=BLOCK_BYTES)
    core.write(to, data, "V", place, alignment=BLOCK_BYTES, defined=defined)


def first_outside_padding(to: Pointer, defined: Flags) -> int | None:
    """Of the undefined bytes of a copy."""
    gaps, buffer = np.flatnonzero(~defined), to.buffer
    if buffer.padding and buffer.data.size:
        gaps = gaps[~buffer.padding.holds(gaps + to.offset, buffer.data.size)]
    return int(gaps[0]) if gaps.size else None


def _copy_out(
    core: Core,
    to: Pointer,
    source: Pointer,
    size: int,
    place: Place,
    *,
    alignment: int = BLOCK_BYTES,
    needed: int | None = None,
) -> None:
    """If the first `needed` bytes are defined, undefined ones may follow."""
    require_reachable(to, size > 0, place)
    data, defined = core.read(source, size, "MTE3", place, alignment=alignment)
    if not all_set(defined[:needed]) and (gap := first_outside_padding(to, defined)) is not None:
        first = advance(source, gap)
        detail = f"{first} is copied to {to.buffer}, but was never written or comes from bytes that never were"
        core.state(UndefinedStores).report(source, detail, place)
    store_out(core, to, data, defined, "MTE3", place)


def store_out(core: Core, to: Pointer, data: Bytes, defined: Flags, pipe: Pipe, place: Place) -> None:
    """To global memory, atomically if the core is set so."""
    settings, size = core.state(CopySettings), data.size
    if not settings.atomic:
        core.write(to, data, pipe, place, defined=defined)
        return
    if isinstance(settings.atomic, Inherited):
        settings.atomic.report(f"this copy is an atomic {settings.atomic}", place)
    dtype = settings.atomic_type
    if size % dtype.itemsize:
        raise place.finding("misaligned", f"an atomic copy of {size} bytes is not a whole number of {dtype.name}")
    access = Access(to, size, True, pipe, place, None, "atomic", operation=f"{settings.atomic} {dtype.name}")
    span = core.touch(access, dtype.itemsize)
    old, known = to.buffer.data[span], to.buffer.defined[span]
    if not all_set(known) and (gap := first_outside_padding(to, known)) is not None:
        first = advance(to, gap)
        detail = f"an atomic {settings.atomic} starts from {first}, which was never written; clear it, or pass an InOut"
        place.report("uninitialized", detail)
    old[:] = as_bytes(arithmetic.OPERATIONS[settings.atomic](core.control, old.view(dtype), data.view(dtype)))
    known &= defined


def _blocks_out(site: Site) -> _Copy:
    width = max(element_bits(site) // 8, 1)

    def copy(core: Core, to: Pointer, source: Pointer, size: int, place: Place) -> None:
        # DataCopy moves a block at least, so one number, such as a sum, has to take its padding along.
        _copy_out(core, to, source, size, place, needed=width if size == BLOCK_BYTES else None)

    return copy


def _shortcut_in(place: Place) -> _Shortcut:
    return Copier("MTE2", place).inwards


def _shortcut_out(place: Place) -> _Shortcut:
    outwards = Copier("MTE3", place).outwards
    return lambda core, to, source, size: not core.state(CopySettings).atomic and outwards(core, to, source, size)


def _no_shortcut(place: Place) -> _Shortcut:
    return lambda core, to, source, size: False


def _rows(rows: int, size: int, target_pitch: int, source_pitch: int) -> Iterator[tuple[int, int, int]]:
    """The offsets and size of each copy. Rows with no gaps make one."""
    if target_pitch == source_pitch == size:
        yield 0, 0, rows * size
    elif size:
        yield from ((row * target_pitch, row * source_pitch, size) for row in range(rows))


def _check_rows(site: Site, rows: int, size: int) -> None:
    if rows > _MAX_ROWS or size > _MAX_ROW_BYTES:
        raise site.place.fault(
            f"blockCount {rows} or blockLen {size} is past its limit ({_MAX_ROWS}, {_MAX_ROW_BYTES})"
        )
    if size % site.element().size:
        raise site.place.finding("misaligned", f"blockLen is {size} bytes, not a whole number of {site.element()}")


def _add_block_copy(ends: str, copy_at: Callable[[Site], _Copy], shortcut_at: Callable[[Place], _Shortcut]) -> None:
    @LIBRARY.call(f"template <class T> void DataCopy({ends}, uint32_t count)")
    def by_count(site: Site) -> Run:
        place, bits, copy, shortcut = site.place, element_bits(site), copy_at(site), shortcut_at(site.place)

        def run(core: Core, to: Tensor, source: Tensor, count: int) -> None:
            # The hardware moves whole blocks, and drops what is left over.
            size = count * bits // _BLOCK_BITS * BLOCK_BYTES
            if not shortcut(core, to.pointer, source.pointer, size):
                copy(core, to.start(place), source.start(place), size, place)

        return run

    @LIBRARY.call(f"template <class T> void DataCopy({ends}, const DataCopyParams& rows)")
    def by_rows(site: Site) -> Run:
        place, copy, shortcut = site.place, copy_at(site), shortcut_at(site.place)

        def run(core: Core, to: Tensor, source: Tensor, shape: list[int]) -> None:
            rows, *blocks = shape[:4]
            size, source_gap, target_gap = (each * BLOCK_BYTES for each in blocks)
            _check_rows(site, rows, size)
            for target, origin, length in _rows(rows, size, size + target_gap, size + source_gap):
                ends = advance(to.start(place), target), advance(source.start(place), origin)
                if not shortcut(core, *ends, length):
                    copy(core, *ends, length, place)

        return run


_add_block_copy(f"{_LOCAL}, {_GLOBAL}", lambda site: _copy_in, _shortcut_in)
_add_block_copy(f"{_GLOBAL}, {_LOCAL}", _blocks_out, _shortcut_out)
_add_block_copy(f"{_LOCAL}, {_LOCAL}", lambda site: _copy_within, _no_shortcut)


def _is_compact(site: Site) -> bool:
    if site.chip.family == "310P":
        raise site.place.compile_error(f"{site.chip.name} has no DataCopyPad")
    if compact := bool(site.value("mode") == "Compact"):
        require_950(site, "PaddingMode::Compact")
    return compact


def _iterations(
    core: Core, direction: int, to: Pointer, source: Pointer, place: Place
) -> Iterator[tuple[Pointer, Pointer]]:
    """Where each iteration of the 950's two outer loops starts."""
    inner, outer, *strides = core.state(CopySettings).loops.get(direction, (1, 1, 0, 0, 0, 0))
    core.steps -= LIBRARY_CALL_STEPS * (inner * outer - 1)
    if core.steps < 0:
        raise core.runaway(place)
    for far in range(outer):
        for near in range(inner):
            origin, target = (near * strides[side] + far * strides[2 + side] for side in (0, 1))
            yield advance(to, target), advance(source, origin)


def _shape(site: Site, shape: Sequence[int]) -> tuple[int, int, int, int]:
    rows, size, source_gap, target_gap = shape[:4]
    _check_rows(site, rows, size)
    if min(source_gap, target_gap) < 0:
        require_950(site, "negative strides")
    return rows, size, source_gap, target_gap


def _filler(core: Core, dtype: np.dtype[Any], padding: list[Any], as_bits: bool) -> bytes | None:
    """None where the kernel did not choose the filler, which then counts as undefined."""
    is_pad, left, right, value = padding
    if not (left or right or core.chip.arch == 3510):
        return None
    if not is_pad:
        return core.state(CopySettings).filler
    return arithmetic.scalar(value, np.dtype(f"u{dtype.itemsize}") if as_bits else dtype).tobytes()


def _repeats_first_element(core: Core, dtype: np.dtype[Any], padding: list[Any]) -> bool:
    """Whether that fills the rest of a row's last block. A 64-bit element is copied in halves, so it does not."""
    is_pad, left, right, _ = padding
    is_chosen = is_pad and core.chip.arch == 3510
    return not (left or right or is_chosen or dtype.itemsize > 4) and (is_pad or not core.state(CopySettings).filler)


def _read_rows(core: Core, start: Pointer, rows: int, size: int, gap: int, place: Place) -> tuple[Bytes, Flags]:
    """Of global memory, one after the other."""
    if not gap or rows == 1:
        return core.read(start, rows * size, "MTE2", place)
    stop = start.offset + rows * (size + gap) - gap if start else 0
    if gap > 0 and start and start.buffer in core.constants and start.offset >= 0 and stop <= start.buffer.data.size:
        data = np.ndarray((rows, size), np.uint8, start.buffer.data, start.offset, (size + gap, 1))
        return data.ravel(), np.ones(rows * size, np.bool_)
    read = [core.read(advance(start, row * (size + gap)), size, "MTE2", place) for row in range(rows)]
    return np.concatenate([each[0] for each in read]), np.concatenate([each[1] for each in read])


def _padded_in(site: Site, as_bits: bool = False) -> Run:
    compact, place, dtype = _is_compact(site), site.place, site.element().dtype
    shortcut = _shortcut_in(place)

    def run(core: Core, to: Tensor, source: Tensor, shape: list[int], padding: list[Any]) -> None:
        rows, size, source_gap, gap_blocks = _shape(site, shape)
        left, right = (elements * dtype.itemsize for elements in padding[1:3])
        if max(left, right) > BLOCK_BYTES:
            raise place.fault(f"padding of {max(padding[1:3])} elements is more than {BLOCK_BYTES} bytes")
        # In compact mode all the rows make one, which is padded at its end.
        pieces, left, right = (rows, 0, 0) if compact else (1, left, right)
        pitch, filler = whole_blocks(left + pieces * size + right), _filler(core, dtype, padding, as_bits)
        if pitch > site.chip.ub_bytes:
            raise place.finding("out-of-bounds", f"a write of {pitch} bytes at {to.start(place)}")
        for target, origin in _iterations(core, _INWARDS, to.start(place), source.start(place), place):
            if pitch == pieces * size and not source_gap and (compact or not gap_blocks):
                if not shortcut(core, target, origin, rows * size):
                    _copy_in(core, target, origin, rows * size, place)
                continue
            if not rows * size:
                continue
            if (count := rows // pieces) * pitch > site.chip.ub_bytes:
                raise place.finding("out-of-bounds", f"a write of {count} rows of {pitch} bytes at {target}")
            row = np.frombuffer(bytes(filler or [POISON_BYTE]) * pitch, np.uint8, pitch)
            tile, known = np.tile(row, (count, 1)), np.full((count, pitch), filler is not None)
            repeats_first = not compact and _repeats_first_element(core, dtype, padding)
            for each, read in zip((tile, known), _read_rows(core, origin, rows, size, source_gap, place), strict=True):
                each[:, left : left + pieces * size] = read.reshape(count, -1)
                if repeats_first:
                    each[:, size:] = np.tile(each[:, : dtype.itemsize], (pitch - size) // dtype.itemsize)
            for there, here, length in _rows(count, pitch, pitch + gap_blocks * BLOCK_BYTES, pitch):
                data, defined = tile.ravel()[here : here + length], known.ravel()[here : here + length]
                core.write(advance(target, there), data, "MTE2", place, alignment=BLOCK_BYTES, defined=defined)

    return run


def _padded_out(site: Site) -> Run:
    compact, place, shortcut = _is_compact(site), site.place, _shortcut_out(site.place)

    def run(core: Core, to: Tensor, source: Tensor, shape: list[int]) -> None:
        rows, size, gap_blocks, target_gap = _shape(site, shape)
        pitch = size if compact else whole_blocks(size) + gap_blocks * BLOCK_BYTES
        for target, origin in _iterations(core, _OUTWARDS, to.start(place), source.start(place), place):
            for there, here, length in _rows(rows, size, size + target_gap, pitch):
                ends = advance(target, there), advance(origin, here)
                if not shortcut(core, *ends, length):
                    _copy_out(core, *ends, length, place, alignment=1 if here else BLOCK_BYTES)

    return run


_PADDED = "template <class T, PaddingMode mode = PaddingMode::Normal> void DataCopyPad"
LIBRARY.call(f"{_PADDED}({_LOCAL}, {_GLOBAL}, const DataCopyExtParams&, const DataCopyPadExtParams<T>&)")(_padded_in)
LIBRARY.call(f"{_PADDED}({_GLOBAL}, {_LOCAL}, const DataCopyExtParams&)")(_padded_out)
LIBRARY.call(f"{_PADDED}({_GLOBAL}, {_LOCAL}, const DataCopyParams&)")(_padded_out)


@LIBRARY.call(f"{_PADDED}({_LOCAL}, {_GLOBAL}, const DataCopyParams&, const DataCopyPadParams&)")
def _padded_in_with_bits(site: Site) -> Run:
    return _padded_in(site, as_bits=True)


@LIBRARY.call("template <class T, TPosition position = TPosition::VECIN> void SetPadValue(T value)")
def _set_filler(site: Site) -> Run:
    dtype = site.element().dtype

    def run(core: Core, value: float) -> None:
        core.state(CopySettings).filler = arithmetic.scalar(value, dtype).tobytes()

    return run


@LIBRARY.call("void SetLoopModePara(const LoopModeParams& loops, DataCopyMVType direction)")
def _set_loops(site: Site) -> Run:
    require_950(site)
    return lambda core, loops, direction: core.state(CopySettings).loops.update({direction: list(loops)})


@LIBRARY.call("void ResetLoopModePara(DataCopyMVType direction)")
def _reset_loops(site: Site) -> Run:
    require_950(site)
    return lambda core, direction: core.state(CopySettings).loops.pop(direction, None)


@LIBRARY.call("template <class T> void SetAtomicAdd()")
@LIBRARY.call("template <class T> void SetAtomicMax()")
@LIBRARY.call("template <class T> void SetAtomicMin()")
@LIBRARY.call("template <class T> void SetAtomicType()")
def _set_atomic(site: Site) -> Run:
    dtype, listed = site.element().dtype, _ATOMIC_TYPES.get(site.chip.arch, "i8 i16 f16 bf16 i32 f32")
    if site.element().name not in spelled(listed).split():
        raise site.unsupported(f"{site.chip.name} has no {site.name} on {site.element()}")
    if site.chip.arch in _ATOMIC_TYPES and site.name in ("SetAtomicMax", "SetAtomicMin"):
        raise site.unsupported(f"{site.chip.name} has no {site.name}")

    def run(core: Core) -> None:
        settings = core.state(CopySettings)
        settings.atomic_type = dtype
        if site.name != "SetAtomicType":
            settings.atomic = site.name[-3:].lower()

    return run


@LIBRARY.call("void SetAtomicNone()")
@LIBRARY.call("void DisableDmaAtomic()")
def _clear_atomic(site: Site) -> Run:
    def run(core: Core) -> None:
        core.state(CopySettings).atomic = ""

    return run
