"""`LoadData` in three dimensions: a part of the matrix whose rows are the windows of an NC1HWC0 image.

With a 1 x 1 window the image is simply a matrix in Nz, which is how most kernels use it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import POISON_BYTE, Array, as_bytes
from npurig_emulator.ascendc.hardware import arithmetic
from npurig_emulator.ascendc.hardware.core import Access, Core
from npurig_emulator.ascendc.hardware.cube import fractals
from npurig_emulator.ascendc.hardware.cube.fractals import FRACTAL_BYTES, ROWS, Held, Pieces, whole
from npurig_emulator.ascendc.hardware.cube.memories import memory, with_room_behind
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Pointer
from npurig_emulator.ascendc.library.binding import Library, Run, Site, Slot
from npurig_emulator.ascendc.library.core.tensors import Tensor, element_bits
from npurig_emulator.ascendc.library.cube.loads import ends
from npurig_emulator.ascendc.place import Place

LIBRARY = Library("AscendC")
_LARGE_FILTER = 256


class _Image(NamedTuple):
    height: int
    width: int
    left: int
    right: int
    top: int
    bottom: int


class _Load(NamedTuple):
    """Pairs have the width first."""

    channels: int
    columns: int
    rows: int
    first_column: int
    first_row: int
    strides: tuple[int, int]
    window: tuple[int, int]
    dilations: tuple[int, int]
    flips: bool
    image: int
    """Which of the two that `SetFmatrix` describes."""


class _Settings:
    def __init__(self) -> None:
        self.images: dict[int, _Image] = {}
        self.filler: bytes | None = None
        self.boundary = 0
        self.repeat_step, self.repeats, self.repeats_columns = 0, 1, 0
        self.target_step: int | None = None
        """On the 950, the fractals from one block of columns to the next."""


def _repeated(first: int, count: int, step: int, times: int) -> Array:
    return np.asarray(np.add.outer(np.arange(times) * step, np.arange(first, first + count)).ravel())


def _gather(core: Core, origin: Pointer, load: _Load, per_block: int, place: Place) -> Held:
    """The part of the matrix that is asked for, in Nz. What lies beyond the matrix is undefined."""
    settings = core.state(_Settings)
    if (image := settings.images.get(load.image)) is None:
        raise place.finding(
            "uninitialized", "this LoadData takes its image's size from SetFmatrix, and none came before"
        )
    (step_x, step_y), (wide, high), (gap_x, gap_y) = load.strides, load.window, load.dilations
    across = (image.width + image.left + image.right - (wide - 1) * gap_x - 1) // step_x + 1
    down = (image.height + image.top + image.bottom - (high - 1) * gap_y - 1) // step_y + 1
    if min(across, down) < 1:
        raise place.fault(f"a window of {high} x {wide} does not fit an image of {image.height} x {image.width}")
    row_times, column_times = (1, settings.repeats) if settings.repeats_columns else (settings.repeats, 1)
    rows = _repeated(load.first_row, load.rows, settings.repeat_step * ROWS, row_times)
    blocks = _repeated(
        load.first_column // per_block, whole(load.columns, per_block), settings.repeat_step, column_times
    )
    plane, within = np.divmod(blocks[:, None], wide * high)
    y = rows // across * step_y - image.top + within // wide * gap_y
    x = rows % across * step_x - image.left + within % wide * gap_x
    exists = (rows < across * down) & (plane < load.channels // per_block)
    inside = exists & (y >= 0) & (y < image.height) & (x >= 0) & (x < image.width)
    held = Held(np.full((*y.shape, BLOCK_BYTES), POISON_BYTE, np.uint8), np.zeros((*y.shape, BLOCK_BYTES), np.bool_))
    if inside.any():
        numbers = ((plane * image.height + y) * image.width + x)[inside]
        held.data[inside], held.defined[inside] = _read_blocks(core, origin, numbers, place)
    if settings.filler and (padding := exists & ~inside).any():
        held.data[padding] = np.resize(np.frombuffer(settings.filler, np.uint8), BLOCK_BYTES)
        held.defined[padding] = True
    return held


def _read_blocks(core: Core, origin: Pointer, numbers: Array, place: Place) -> Held:
    """Past a boundary, reading goes on from the start of L1."""
    fractals.require_aligned(origin, False, place)
    buffer, offsets = with_room_behind(core, origin, place).buffer, origin.offset + numbers * BLOCK_BYTES
    if boundary := core.state(_Settings).boundary:
        buffer, offsets = memory(core, "l1", place).whole, (offsets + buffer.address) % boundary
    ordered = np.sort(offsets)
    breaks = np.flatnonzero(np.diff(ordered) > BLOCK_BYTES)
    for start, last in zip(ordered[[0, *breaks + 1]].tolist(), ordered[[*breaks, -1]].tolist(), strict=True):
        core.touch(Access(Pointer(buffer, start), last + BLOCK_BYTES - start, False, "MTE1", place, None))
    first = int(ordered[0])
    count = (int(ordered[-1]) - first) // BLOCK_BYTES + 1
    spanned = Pieces(Pointer(buffer, first), (count,), (BLOCK_BYTES,), BLOCK_BYTES).views()
    return spanned.moved(lambda each: each[(offsets - first) // BLOCK_BYTES])


def _load(core: Core, site: Site, to: Tensor, source: Tensor, load: _Load) -> None:
    place, bits, settings = site.place, element_bits(site), core.state(_Settings)
    (target, origin, _), per_block = ends(site, to, source), 8 * BLOCK_BYTES // bits
    image, is_950, into_b = settings.images.get(load.image), site.chip.arch == 3510, target.buffer.space == "l0b"
    if not all([load.channels, load.columns, load.rows, *load.window, settings.repeats, *(image or ())[:2]]):
        return
    flips = load.flips or into_b
    if load.channels % per_block or not all(load.strides):
        raise place.not_modelled(f"a stride of 0, or a channelSize that is no multiple of {per_block}")
    if load.first_column % per_block:
        raise place.finding("misaligned", f"kStartPt is {load.first_column}, which must be a multiple of {per_block}")
    if flips and bits < 16 and not is_950:
        raise place.fault(
            f"on the {site.chip.family}, this LoadData cannot transpose {site.element()} or put it in L0B"
        )
    if settings.repeats > 1 and (load.rows % ROWS or (settings.repeats_columns and not (flips or is_950))):
        raise place.not_modelled("these repeats of LoadData")
    held = _gather(core, origin, load, per_block, place)
    in_zz = not (is_950 or into_b)
    held = held.padded(-2, ROWS) if in_zz or not flips else held
    held = fractals.transposed(held, bits) if flips else held
    blocks, rows = len(held.data), held.data.shape[1] // ROWS
    if is_950 and settings.target_step is None:
        raise place.finding("uninitialized", "this LoadData needs the dstStride of SetLoadDataRepeatWithStride")
    steps = (1, blocks) if in_zz else (settings.target_step or 0, 1) if is_950 else (rows, 1)
    pieces = Pieces(target, (blocks, rows), tuple(each * FRACTAL_BYTES for each in steps), FRACTAL_BYTES)
    fractals.write(core, pieces, held, "MTE1", place)


def _window(sizes: list[int], large: list[int]) -> tuple[int, int]:
    return sizes[0] + _LARGE_FILTER * large[0], sizes[1] + _LARGE_FILTER * large[1]


def _filler(site: Site, value: float) -> bytes:
    element = site.element()
    return as_bytes(arithmetic.scalar(value, element.dtype if element.size > 1 else np.dtype(np.uint8))).tobytes()


_CONFIGURED = "template <class T, const IsResetLoad3dConfig& config = IS_RESER_LOAD3D_DEFAULT_CONFIG> void"
_TENSORS = "const LocalTensor<T>&, const LocalTensor<T>&"


@LIBRARY.call(f"{_CONFIGURED} LoadData({_TENSORS}, const LoadData3DParamsV2<T>&)")
@LIBRARY.call(f"{_CONFIGURED} LoadDataWithStride({_TENSORS}, const LoadData3DParamsV2<T>&)")
def _by_fields(site: Site) -> Run:
    config = site.value("config")
    if site.name == "LoadDataWithStride" and site.chip.arch != 3510:
        raise site.place.not_modelled(f"LoadDataWithStride on the {site.chip.family}")

    def run(core: Core, to: Tensor, source: Tensor, fields: list[Any]) -> None:
        pads, height, width, channels, columns, rows, first_column, first_row, *steps = fields[:14]
        flips, _, filler, *large, image = fields[14:]
        settings = core.state(_Settings)
        if config["isSetFMatrix"]:
            settings.images[0] = _Image(height, width, *pads)
        if config["isSetPadding"]:
            settings.filler = _filler(site, filler)
        if site.name == "LoadData":
            settings.target_step = whole(columns if flips else rows, ROWS)
        shape = (steps[0], steps[1]), _window(steps[2:4], large), (steps[4], steps[5])
        _load(core, site, to, source, _Load(channels, columns, rows, first_column, first_row, *shape, flips, image))

    return run


@LIBRARY.call(f"template <class T> void LoadData({_TENSORS}, const LoadData3DParamsV2Pro&)")
def _by_words(site: Site) -> Run:
    def run(core: Core, to: Tensor, source: Tensor, fields: list[Any]) -> None:
        channels, flips, _, *large, image, extents, filters = fields
        columns, rows, first_column, first_row = (extents >> shift & 0xFFFF for shift in range(0, 64, 16))
        steps = [*filters.to_bytes(8, "little")]
        shape = (steps[0], steps[1]), _window(steps[2:4], large), (steps[4], steps[5])
        _load(core, site, to, source, _Load(channels, columns, rows, first_column, first_row, *shape, flips, image))

    return run


@LIBRARY.call("void SetFmatrix(uint16_t height, uint16_t width, const uint8_t pads[4], FmatrixMode which)")
def _set_image(site: Site) -> Run:
    def run(core: Core, height: int, width: int, pads: Slot, which: int) -> None:
        core.state(_Settings).images[which] = _Image(height, width, *map(pads.get, range(4)))

    return run


@LIBRARY.call("template <class T> void SetLoadDataPaddingValue(T value)")
def _set_filler(site: Site) -> Run:
    def run(core: Core, value: float) -> None:
        core.state(_Settings).filler = _filler(site, value)

    return run


@LIBRARY.call("void SetLoadDataBoundary(uint32_t boundary)")
def _set_boundary(site: Site) -> Run:
    def run(core: Core, boundary: int) -> None:
        if boundary and (site.chip.arch == 3510 or boundary < 1024 or boundary % BLOCK_BYTES):
            raise site.place.not_modelled(f"a boundary of {boundary} bytes on the {site.chip.family}")
        core.state(_Settings).boundary = boundary

    return run


@LIBRARY.call("void SetLoadDataRepeat(const LoadDataRepeatParam&)")
@LIBRARY.call("void SetLoadDataRepeatWithStride(const LoadDataRepeatParamWithStride&)")
def _set_repeats(site: Site) -> Run:
    def run(core: Core, fields: list[int]) -> None:
        settings = core.state(_Settings)
        settings.repeat_step, settings.repeats, settings.repeats_columns, *stride = fields
        settings.target_step = stride[0] if stride else settings.target_step

    return run
