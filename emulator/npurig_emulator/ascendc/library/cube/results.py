"""`Fixpipe`, and the `DataCopy` that is its older form. They take results out of L0C, as rows, columns or fractals."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Array, is_float
from npurig_emulator.ascendc.hardware import leeway
from npurig_emulator.ascendc.hardware.clocks import FIX
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.cube import fractals, unit_flags
from npurig_emulator.ascendc.hardware.cube.fractals import ROWS, Held, Pieces, as_matrix, whole
from npurig_emulator.ascendc.hardware.cube.memories import memory, on_partner
from npurig_emulator.ascendc.hardware.cube.unit_flags import RESULT_FRACTAL_BYTES, UnitFlags
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Flags, Pointer, advance, all_set, require_reachable
from npurig_emulator.ascendc.library import sides
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.cube import quantisation
from npurig_emulator.ascendc.library.memory.copies import store_out

LIBRARY = Library("AscendC")
_ROW_BYTES = 4 * ROWS
"""Of a fractal in L0C."""


class _Transfer(NamedTuple):
    """Steps in L0C count rows of a fractal, and those at the target count elements."""

    layout: str
    n: int
    m: int
    source_pitch: int
    target_pitch: int
    relu: bool
    mode: int
    unit_flag: int
    splits: bool
    matrices: int = 1
    source_step: int = 0
    target_step: int = 0
    row_step: int = 1
    halving: int = 0
    """Into two vector cores' UBs: 1 gives each half of the rows, and 2 half of the columns."""
    sub_block: int = 0


class _Settings:
    def __init__(self) -> None:
        self.scale: int | None = None
        self.scales_at: int | None = None
        self.matrices: tuple[int, int, int] | None = None


def _in_rows(site: Site, step: int) -> int:
    """From one matrix in L0C to the next, a 910B counts fractals."""
    return step * ROWS if site.chip.arch == 2201 else step


def _scales(core: Core, site: Site, transfer: _Transfer, table: Tensor | None) -> tuple[Array | None, Flags | bool]:
    """The words of quantisation, and whether each is defined. Without a `table`, registers give or locate them."""
    settings, place = core.state(_Settings), site.place
    if not quantisation.mode_of(site, transfer.mode).scaled:
        return None, True
    name = quantisation.NAMES[transfer.mode]
    if not name.startswith("V"):
        if settings.scale is None:
            raise place.finding("uninitialized", f"{name} needs a scale, and no SetFixpipePreQuantFlag came before")
        return np.array([settings.scale], np.uint64), True
    if table:
        fractals.require_in("l1", start := table.start(place), "Fixpipe's table of scales", place)
    elif settings.scales_at is None:
        raise place.finding("uninitialized", f"{name} needs a table of scales, and no SetFixPipeConfig came before")
    else:
        start = Pointer(memory(core, "fb", place).whole, settings.scales_at)
    data, defined = fractals.read(core, Pieces(start, (transfer.n,), (8,), 8), "FIX", place)
    known = np.asarray(defined.all(1))
    return np.where(known, data.view(np.uint64)[:, 0], np.uint64(0)), known


def _take(core: Core, site: Site, origin: Pointer, transfer: _Transfer) -> tuple[Array, Flags]:
    """Matrices from L0C, and whether each element is defined."""
    counts = transfer.matrices, whole(transfer.n, ROWS), transfer.m
    steps = tuple(each * _ROW_BYTES for each in (transfer.source_step, transfer.source_pitch, transfer.row_step))
    starts = [origin.address + i * steps[0] + j * steps[1] for i in range(counts[0]) for j in range(counts[1])]
    length = (transfer.m - 1) * steps[2]
    used = [
        fractal
        for start in (starts if transfer.unit_flag else ())
        for fractal in range(start // RESULT_FRACTAL_BYTES, (start + length) // RESULT_FRACTAL_BYTES + 1)
    ]
    with unit_flags.guarded(core, FIX, transfer.unit_flag, used, site.place):
        data, defined = fractals.read(core, Pieces(origin, counts, steps, _ROW_BYTES), "FIX", site.place)
    values, known = as_matrix(data.view(site.element("U").dtype)), as_matrix(defined.view(np.uint32)) == 0x01010101
    return values[..., : transfer.n], known[..., : transfer.n]


def _lines(transfer: _Transfer, values: Array, known: Flags) -> Iterator[tuple[int, Held]]:
    """Each run of bytes to write, and how many elements into the target it starts."""
    width = values.itemsize

    def held(part: Array, flags: Flags) -> Held:
        return Held(np.ascontiguousarray(part).view(np.uint8), flags.repeat(width, -1))

    for index, (matrix, flags) in enumerate(zip(values, known, strict=True)):
        if transfer.layout == "NZ":
            # Bytes are merged into blocks of 32 columns, and floats may be split into blocks of 8.
            columns = 2 * ROWS if width == 1 else ROWS // 2 if transfer.splits else ROWS
            cuts = (np.s_[:, first : first + columns] for first in range(0, matrix.shape[1], columns))
            lines = [held(matrix[cut], flags[cut]).shaped(-1) for cut in cuts]
        else:
            both = held(matrix, flags) if transfer.layout == "ROW_MAJOR" else held(matrix.T, flags.T)
            is_dense = both.data.shape[1] == transfer.target_pitch * width
            lines = [both.shaped(-1)] if is_dense else [*map(Held, *both)]
        for number, line in enumerate(lines):
            yield index * transfer.target_step + number * transfer.target_pitch, line


def _targets(
    core: Core, site: Site, target: Pointer, transfer: _Transfer, values: Array, known: Flags
) -> list[tuple[Pointer, Array, Flags]]:
    place, space = site.place, target.buffer.space
    if space in ("gm", "l1"):
        return [(target, values, known)]
    if space != "ub" or site.chip.arch != 3510:
        raise place.fault(f"the {site.chip.family} has no {site.name} from L0C to {space.upper()}")
    vector_cores = core.partners[1:]
    if len(vector_cores) < (2 if transfer.halving or transfer.sub_block else 1):
        raise place.fault("this Fixpipe writes to the UB of a vector core that the kernel does not start")
    if not transfer.halving:
        return [(on_partner(vector_cores[transfer.sub_block], target, place), values, known)]
    if transfer.halving > 2 or (transfer.m % 2 if transfer.halving == 1 else transfer.n % (2 * ROWS)):
        raise place.fault("dualDstCtl 1 needs an even mSize, and 2 an nSize that is a multiple of 32")
    halves = zip(vector_cores, np.split(values, 2, transfer.halving), np.split(known, 2, transfer.halving), strict=True)
    return [(on_partner(each, target, place), part, flags) for each, part, flags in halves]


def _transfer(core: Core, site: Site, to: Tensor, source: Tensor, transfer: _Transfer, table: Tensor | None) -> None:
    place, dtype = site.place, site.element().dtype
    target, origin = to.start(place), source.start(place)
    fractals.require_in("l0c", origin, f"the source of this {site.name}", place)
    if not (transfer.n and transfer.m and transfer.matrices):
        return
    require_reachable(target, True, place)
    if transfer.layout == "NZ":
        if transfer.splits and dtype != np.float32:
            raise place.fault("isChannelSplit is only for float results")
        unit = ROWS // 2 if transfer.splits else ROWS
        transfer = transfer._replace(n=whole(transfer.n, unit) * unit, matrices=1)
    fractals.require_aligned(target, True, place, BLOCK_BYTES if transfer.layout == "NZ" else 0)
    words, words_known = _scales(core, site, transfer, table)
    values, known = _take(core, site, origin, transfer)
    known &= words_known
    # Only a fractal's padding, and so never its first element, may be undefined.
    if target.buffer.space == "gm" and not all_set(corners := known[:, ::ROWS, ::ROWS]):
        _, row, column = (ROWS * int(each) for each in np.unravel_index(corners.argmin(), corners.shape))
        place.report(
            "uninitialized",
            f"row {row}, column {column} of {origin.buffer} is copied to {target.buffer}, "
            "but was never written or comes from bytes that never were",
        )
    if is_float(values.dtype) and is_float(dtype):
        leeway.approximate(core, site.name, place, dtype)
    values = quantisation.finished(core, site, values, dtype, transfer.relu, words)
    for start, part, flags in _targets(core, site, target, transfer, values, known):
        for offset, (data, defined) in _lines(transfer, part, flags):
            there = advance(start, offset * dtype.itemsize)
            if start.buffer.space == "gm":
                store_out(core, there, data, defined, "FIX", place)
            else:
                core.write(there, data, "FIX", place, defined=defined)


def _fixpipe(site: Site) -> Run:
    place, layout, is_950 = site.place, site.value("config")["format"], site.chip.arch == 3510
    is_new, is_global = "3510" in str(site.parameters[-1]), str(site.parameters[0]).startswith("Global")
    if not is_950 and (is_new or layout == "COLUMN_MAJOR"):
        raise place.compile_error(f"{site.chip.name} has no Fixpipe with FixpipeParamsArch3510 or CFG_COLUMN_MAJOR")
    layout = layout if is_950 or is_global else "NZ"
    pitch_unit = BLOCK_BYTES // site.element().size if layout == "NZ" and not is_950 else 1

    def run(core: Core, to: Tensor, source: Tensor, *rest: Any) -> None:
        n, m, source_pitch, target_pitch, relu, mode, scale, *others = rest[-1]
        if is_new:
            matrices, unit_flag, splits, halving, sub_block, relu_mode, clips = others[:7]
            if relu_mode or clips:
                raise place.not_modelled("preReluMode and preClipReluMode", "; reluEn is modelled")
        else:
            (*matrices, unit_flag, splits), halving, sub_block = others, 0, 0
        table = rest[0] if len(rest) > 1 else None
        if table and not quantisation.NAMES[mode].startswith("V"):
            raise place.not_modelled(f"a table of scales with quantPre {quantisation.NAMES[mode]}, which takes none")
        transfer = _Transfer(layout, n, m, source_pitch, target_pitch * pitch_unit, relu, mode, unit_flag, splits)
        if layout != "NZ":
            count, source_step, target_step, row_step = (*matrices, 1)[:4]
            transfer = transfer._replace(
                matrices=count, source_step=_in_rows(site, source_step), target_step=target_step, row_step=row_step
            )
        core.state(_Settings).scale = scale
        if is_global or is_950 or table:  # Huawei's library has this barrier
            core.clocks.order(FIX, FIX)
        _transfer(core, site, to, source, transfer._replace(halving=halving, sub_block=sub_block), table)

    return run


def _copy(site: Site) -> Run:
    """Its scales and its count of matrices come from registers."""
    place, width = site.place, site.element().size

    def run(core: Core, to: Tensor, source: Tensor, fields: list[int]) -> None:
        n, m, target_pitch, source_pitch, mode, relu, splits, by_rows, unit_flag, clips, adds, _ = fields
        if relu > 1 or clips or adds:
            raise place.not_modelled("reluPre over 1, clipReluPre and eltWiseOp")
        pitch = target_pitch if by_rows else target_pitch * BLOCK_BYTES // width
        layout = "ROW_MAJOR" if by_rows else "NZ"
        transfer = _Transfer(layout, n, m, source_pitch, pitch, bool(relu), mode, unit_flag, bool(splits))
        if by_rows:
            if (matrices := core.state(_Settings).matrices) is None:
                raise place.finding("uninitialized", "nz2ndEn needs a count, and no SetFixpipeNz2ndFlag came before")
            count, source_step, target_step = matrices
            transfer = transfer._replace(
                matrices=count, source_step=_in_rows(site, source_step), target_step=target_step
            )
        _transfer(core, site, to, source, transfer, None)

    return run if site.side == "cube" else sides.skipped(site)


_CONFIGURED = "template <class T, class U, const FixpipeConfig& config = CFG_ROW_MAJOR> void Fixpipe"
for _target in ("GlobalTensor", "LocalTensor"):
    _tensors = f"const {_target}<T>&, const LocalTensor<U>&"
    LIBRARY.call(f"template <class T, class U> void DataCopy({_tensors}, const DataCopyCO12DstParams&)")(_copy)
    for _table in ("", "const LocalTensor<uint64_t>&, "):
        for _parameters in ("FixpipeParamsV220", "FixpipeParamsArch3510<config.format>"):
            LIBRARY.call(f"{_CONFIGURED}({_tensors}, {_table}const {_parameters}&)")(_fixpipe)


@LIBRARY.call("void SetFixpipePreQuantFlag(uint64_t scale)")
def _set_scale(site: Site) -> Run:
    return lambda core, scale: setattr(core.state(_Settings), "scale", scale)


@LIBRARY.call("void SetFixpipeNz2ndFlag(uint16_t count, uint16_t sourceStep, __npurig_columns targetStep)")
def _set_matrices(site: Site) -> Run:
    return lambda core, *matrices: setattr(core.state(_Settings), "matrices", matrices)


@LIBRARY.call("template <class T, bool relu = false> void SetFixPipeConfig(const LocalTensor<T>&, bool resets = false)")
@LIBRARY.call(
    "template <class T> void SetFixPipeConfig(const LocalTensor<T>&, const LocalTensor<T>&, bool resets = false)"
)
def _configure(site: Site) -> Run:
    """It names the table of scales, and may empty every unit flag."""
    names_scales = not ("relu" in site.template and site.value("relu"))

    def run(core: Core, *arguments: Any) -> None:
        table, resets = arguments[-2].start(site.place), arguments[-1]
        core.state(_Settings).scales_at = table.address if names_scales and table.buffer.space == "fb" else None
        if resets:
            flipped = core.state(UnitFlags).flipped
            flipped.update(dict.fromkeys(flipped, (FIX, core.clocks.signal(FIX), site.place)))

    return run
