"""`LoadData` in two dimensions and `LoadDataWithTranspose`, which move whole fractals into L0A and L0B."""

from __future__ import annotations

from npurig_emulator.ascendc.hardware.core import Core, Pipe
from npurig_emulator.ascendc.hardware.cube import fractals
from npurig_emulator.ascendc.hardware.cube.fractals import FRACTAL_BYTES, ROWS, Pieces
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Pointer, advance, require_reachable
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor, element_bits

LIBRARY = Library("AscendC")
_FROM_L1 = "const LocalTensor<T>&, const LocalTensor<T>&"
_FROM_GM = "const LocalTensor<T>&, const GlobalTensor<T>&"


def ends(site: Site, to: Tensor, source: Tensor) -> tuple[Pointer, Pointer, Pipe]:
    target, origin = to.start(site.place), source.start(site.place)
    require_reachable(origin, False, site.place)
    first, second = origin.buffer.space, target.buffer.space
    if first == "l1" and second in ("l0a", "l0b"):
        return target, origin, "MTE1"
    if first == "gm" and (second == "l1" or (second in ("l0a", "l0b") and site.chip.arch == 2201)):
        return target, origin, "MTE2"
    raise site.place.fault(f"the {site.chip.family} has no {site.name} from {first.upper()} to {second.upper()}")


def _grid(start: Pointer, first: int, counts: tuple[int, ...], steps: tuple[int, ...]) -> Pieces:
    """All in fractals."""
    in_bytes = tuple(each * FRACTAL_BYTES for each in steps)
    return Pieces(advance(start, first * FRACTAL_BYTES), counts, in_bytes, FRACTAL_BYTES)


@LIBRARY.call(f"template <class T> void LoadData({_FROM_L1}, const LoadData2DParams&)")
@LIBRARY.call(f"template <class T> void LoadData({_FROM_GM}, const LoadData2DParams&)")
def _line_of_fractals(site: Site) -> Run:
    place, bits = site.place, element_bits(site)
    rectangle = _rectangle(site) if site.chip.arch == 3510 else None

    def run(core: Core, to: Tensor, source: Tensor, shape: list[int]) -> None:
        first, count, step, _, gap, flips, counts_down = shape
        target, origin, pipe = ends(site, to, source)
        if flips and (bits != 16 or pipe != "MTE1"):
            raise place.not_modelled("ifTranspose, except on 16-bit elements from L1", "; use LoadDataWithTranspose")
        if rectangle and not flips:  # Huawei's library gives these to the 950's own form
            rectangle(core, to, source, [0, first, 1 if pipe == "MTE1" else step, count, step, gap + 1, False, 0])
        elif count:
            if rectangle:
                first = first * step if target.buffer.space == "l0a" else 0
                gap = gap if target.buffer.space == "l0b" else 0
            elif counts_down:
                step = -step
            held = fractals.read(core, _grid(origin, first, (count,), (step,)), pipe, place)
            if flips:
                held = fractals.transposed(held.shaped(count, 1, ROWS, BLOCK_BYTES), bits)
            fractals.write(core, _grid(target, 0, (count,), (gap + 1,)), held, pipe, place)

    return run


@LIBRARY.call(f"template <class T> void LoadData({_FROM_L1}, const LoadData2DParamsV2&)")
@LIBRARY.call(f"template <class T> void LoadData({_FROM_GM}, const LoadData2DParamsV2&)")
def _rectangle(site: Site) -> Run:
    place, bits = site.place, element_bits(site)
    if site.chip.arch != 3510:
        raise place.not_modelled(f"LoadData2DParamsV2 on the {site.chip.family}")

    def run(core: Core, to: Tensor, source: Tensor, shape: list[int]) -> None:
        row, column, rows, columns, source_step, target_step, flips, _ = shape
        target, origin, pipe = ends(site, to, source)
        if not (rows and columns):
            return
        pieces = _grid(origin, column * abs(source_step) + row, (columns, rows), (source_step, 1))
        held = fractals.read(core, pieces, pipe, place)
        if flips and pipe == "MTE1":
            if (bits == 8 and rows % 2) or (bits == 32 and columns % 2):
                raise place.fault(f"to transpose {bits}-bit elements, {'mStep' if bits == 8 else 'kStep'} must be even")
            held = fractals.transposed(held.shaped(columns, rows * ROWS, BLOCK_BYTES), bits)
            columns, rows = len(held.data), held.data.shape[1] // ROWS
        fractals.write(core, _grid(target, 0, (columns, rows), (target_step, 1)), held, pipe, place)

    return run


@LIBRARY.call(f"template <class T> void LoadDataWithTranspose({_FROM_L1}, const LoadData2dTransposeParams&)")
@LIBRARY.call(f"template <class T> void LoadDataWithTranspose({_FROM_L1}, const LoadData2dTransposeParamsV2&)")
def _squares(site: Site) -> Run:
    """Each turn joins as many fractals as make a square, and transposes that."""
    place, bits = site.place, element_bits(site)
    side = max(ROWS, 8 * BLOCK_BYTES // bits)
    per_square, counts_fractals = side * side * bits // 8 // FRACTAL_BYTES, str(site.parameters[2]).endswith("V2&")
    if counts_fractals and site.chip.arch != 3510:
        raise place.not_modelled(f"LoadData2dTransposeParamsV2 on the {site.chip.family}")
    if bits == 32 and site.chip.arch == 3510:
        raise place.not_modelled("LoadDataWithTranspose of 32-bit elements on the 950", "; use LoadData2DParamsV2")

    def run(core: Core, to: Tensor, source: Tensor, shape: list[int]) -> None:
        first, count, step, gap, inner_gap = shape[:5]
        target, origin, pipe = ends(site, to, source)
        if target.buffer.space == "l0a" and (site.chip.arch == 3510 or bits == 4):
            raise place.fault(f"the {site.chip.family} has no LoadDataWithTranspose of {site.element()} into L0A")
        if not count:
            return
        unit, source_gap = (1, shape[5]) if counts_fractals else (per_square, 0)
        steps = -step * unit if shape[-1] else step * unit, source_gap + 1
        held = fractals.read(core, _grid(origin, first * unit, (count, per_square), steps), pipe, place)
        held = fractals.transposed(held.shaped(count, -1, side, BLOCK_BYTES), bits)
        fractals.write(core, _grid(target, 0, (count, per_square), (gap + 1, inner_gap + 1)), held, pipe, place)

    return run
