"""Copies to and from L1. The memories that a `DataCopy` joins, and so its pipe and units, are known only as it runs."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import as_bytes
from npurig_emulator.ascendc.hardware import arithmetic
from npurig_emulator.ascendc.hardware.clocks import MTE1, MTE2, MTE3, VECTOR
from npurig_emulator.ascendc.hardware.core import Core, Pipe
from npurig_emulator.ascendc.hardware.cube import fractals
from npurig_emulator.ascendc.hardware.cube.fractals import FRACTAL_BYTES, Held, Pieces
from npurig_emulator.ascendc.hardware.cube.memories import on_partner
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Pointer, Space, advance, all_set
from npurig_emulator.ascendc.library import sides
from npurig_emulator.ascendc.library.binding import Binder, Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor, element_bits
from npurig_emulator.ascendc.library.matmul import server
from npurig_emulator.ascendc.library.memory.copies import store_out

LIBRARY = Library("AscendC")
_GLOBAL, _LOCAL = "const GlobalTensor<T>&", "const LocalTensor<T>&"


class _Path(NamedTuple):
    pipe: Pipe
    unit: int = BLOCK_BYTES
    """Of `blockLen` and `dstGap`."""


_IN_BOTH: dict[tuple[Space, Space], _Path] = {("gm", "l1"): _Path("MTE2"), ("l1", "fb"): _Path("FIX", 128)}
_PATHS: dict[int, dict[tuple[Space, Space], _Path]] = {
    2201: {**_IN_BOTH, ("l1", "bt"): _Path("MTE1", 64), ("l1", "gm"): _Path("MTE3")},
    3510: {**_IN_BOTH, ("l1", "bt"): _Path("MTE1"), ("ub", "l1"): _Path("MTE3")},
}


def _spaces(site: Site, to: Tensor, source: Tensor) -> tuple[Space, Space]:
    first, second = source.start(site.place), to.start(site.place)
    return first.buffer.space if first else "gm", second.buffer.space if second else "gm"


class _Ends(NamedTuple):
    path: _Path
    target: Pointer
    origin: Pointer
    is_served: bool = False
    """A Matmul's client asks the cube core to make the copy. What lies in the UB goes through global memory first."""

    def read(self, core: Core, site: Site, pieces: Pieces) -> tuple[Core, Held]:
        """The core that is to write the bytes, and the bytes."""
        if not self.is_served:
            return core, fractals.read(core, pieces, self.path.pipe, site.place)
        if self.origin and self.origin.buffer.space == "ub":
            core.clocks.order(VECTOR, MTE3)
            held = fractals.read(core, pieces, "MTE3", site.place)
            return server.request(core, site), held
        cube = server.request(core, site)
        return cube, fractals.read(cube, pieces, "MTE2", site.place)

    def write(self, writer: Core, site: Site, pieces: Pieces, held: Held) -> None:
        fractals.write(writer, pieces, held, self.path.pipe, site.place)
        if self.is_served:
            writer.clocks.order(MTE2, MTE1)


def _ends(core: Core, site: Site, to: Tensor, source: Tensor) -> _Ends | None:
    """None if the copy is for the other kind of core."""
    spaces, place = _spaces(site, to, source), site.place
    if server.is_client(core) and (spaces == ("gm", "l1") or (spaces == ("ub", "l1") and site.chip.arch == 2201)):
        target = on_partner(core.partners[0], to.start(place), place)
        return _Ends(_Path("MTE2"), target, source.start(place), is_served=True)
    if (spaces[0] == "ub") == core.seat.is_cube and "l1" in spaces:
        sides.skipped(site)(core)
        return None
    if (path := _PATHS[site.chip.arch].get(spaces)) is None:
        raise place.not_modelled(
            f"this {site.name} from {spaces[0].upper()} to {spaces[1].upper()} on the {site.chip.family}"
        )
    if spaces[0] != "ub":
        return _Ends(path, to.start(place), source.start(place))
    if core.team[:2] != (1, 2):
        raise place.not_modelled("a copy from the UB to L1, unless a block has a cube core and two vector cores")
    return _Ends(path, on_partner(core.partners[0], to.start(place), place), source.start(place))


def _by_rows(site: Site) -> Run:
    """By a count or by `DataCopyParams`. On the way to the table of biases, 16-bit floats may become `float`."""
    place, target_type, source_type = site.place, site.element(), site.element("U" if "U" in site.template else "T")
    widens = source_type is not target_type

    def run(core: Core, to: Tensor, source: Tensor, shape: list[int] | int) -> None:
        if not (ends := _ends(core, site, to, source)):
            return
        (pipe, unit), target, origin, _ = ends
        if widens and (target.buffer.space, str(target_type)) != ("bt", "float"):
            raise place.not_modelled(f"this DataCopy from {source_type} to {target_type}")
        if isinstance(shape, int):
            shape = [1, shape * element_bits(site) // 8 // unit, 0, 0]
        rows, size, source_gap, target_gap = shape[0], shape[1] * unit, shape[2] * BLOCK_BYTES, shape[3] * unit
        if not (rows and size):
            return
        if rows > 1 and target.buffer.space in ("bt", "fb"):
            raise place.not_modelled("a copy of several pieces to the table of biases or scales")
        writer, held = ends.read(core, site, Pieces(origin, (rows,), (size + source_gap,), size))
        if widens:
            values = held.data.view(source_type.dtype).astype(np.float32)
            held, size = Held(values.view(np.uint8), held.defined.repeat(4 // source_type.size, -1)), values[0].nbytes
        if target.buffer.space != "gm":
            ends.write(writer, site, Pieces(target, (rows,), (size + target_gap,), size), held)
            return
        if not all_set(held.defined[:, 0]):
            place.report("uninitialized", f"{origin.buffer} is copied to {target.buffer}, but was never written")
        for row, (data, defined) in enumerate(zip(*held, strict=True)):
            store_out(core, advance(target, row * (size + target_gap)), data, defined, pipe, place)

    return run


LIBRARY.call(
    f"template <class T, class U, std::enable_if_t<!std::is_same_v<T, U>, int> = 0>"
    f" void DataCopy({_LOCAL}, const LocalTensor<U>&, const DataCopyParams&)"
)(_by_rows)


@LIBRARY.call(f"template <class T, bool smallC0 = false> void DataCopy({_LOCAL}, {_GLOBAL}, const Nd2NzParams&)")
@LIBRARY.call(f"template <class T, bool smallC0 = false> void DataCopy({_LOCAL}, {_GLOBAL}, const Dn2NzParams&)")
@LIBRARY.call(f"template <class T> void DataCopy({_LOCAL}, {_LOCAL}, const Nd2NzParams&)")
def _to_fractals(site: Site) -> Run:
    """A row's last block is filled with zeros."""
    place, width, by_columns = site.place, site.element().size, _takes(site) == "Dn2NzParams"
    if "smallC0" in site.template and site.value("smallC0"):
        raise place.not_modelled("enableSmallC0")
    if by_columns and site.chip.arch != 3510:
        raise place.compile_error(f"{site.chip.name} has no DataCopy with Dn2NzParams")

    def run(core: Core, to: Tensor, source: Tensor, shape: list[int]) -> None:
        count, rows, columns, source_step, pitch, block_step, row_step, target_step = shape
        if not ((ends := _ends(core, site, to, source)) and count and rows and columns):
            return
        _, target, origin, is_served = ends
        is_from_ub = bool(origin) and origin.buffer.space == "ub"
        if is_served and (by_columns or (is_from_ub and (count, pitch) != (1, columns))):
            raise place.not_modelled("a client's copy to L1 with Dn2NzParams, or from rows of the UB that have gaps")
        lines, length = (columns, rows) if by_columns else (rows, columns)
        pieces = Pieces(origin, (count, lines), (source_step * width, pitch * width), length * width)
        writer, held = ends.read(core, site, pieces)
        if by_columns:
            held = held.moved(lambda each: each.reshape(count, columns, rows, width).swapaxes(1, 2))
        held = held.shaped(count, rows, -1).padded(-1, BLOCK_BYTES, with_zeros=is_served or not is_from_ub)
        held = held.moved(lambda each: fractals.as_blocks(each, BLOCK_BYTES))
        steps = target_step * width, block_step * BLOCK_BYTES, row_step * BLOCK_BYTES
        ends.write(writer, site, Pieces(target, held.data.shape[:3], steps, BLOCK_BYTES), held)

    return run


def _takes(site: Site) -> str:
    return str(getattr(site.parameters[2], "to", site.parameters[2]))


def _route(site: Site, own: Binder) -> Run:
    """A copy that touches none of the cube's memories is a vector core's."""
    if own in (_by_rows, _to_fractals) or _takes(site) == "DataCopyCO12DstParams":
        return own(site)
    usual = sides.skipped(site) if site.side == "cube" else own(site)
    is_plain = site.name == "DataCopy" and len(site.parameters) == 3 and _takes(site) in ("DataCopyParams", "uint32_t")
    by_rows = _by_rows(site) if is_plain else None

    def run(core: Core, to: Tensor, source: Tensor, *arguments: Any) -> None:
        if {*_spaces(site, to, source)} <= {"gm", "ub"}:
            usual(core, to, source, *arguments)
        elif by_rows:
            by_rows(core, to, source, *arguments)
        elif _ends(core, site, to, source):
            raise site.place.not_modelled(f"this form of {site.name} to or from L1")

    return run


LIBRARY.routes = dict.fromkeys(("DataCopy", "DataCopyPad"), _route)


@LIBRARY.call(f"template <class T> void Fill({_LOCAL}, const InitConstValueParams<T>&)")
@LIBRARY.call(f"template <class T> void InitConstValue({_LOCAL}, const InitConstValueParams<T>&)")
def _fill(site: Site) -> Run:
    place, dtype = site.place, site.element().dtype

    def run(core: Core, to: Tensor, shape: list[Any]) -> None:
        (repeats, blocks, gap, value), target = shape, to.start(place)
        space = target.buffer.space
        if space != "l1" and (space not in ("l0a", "l0b") or site.chip.arch == 3510):
            raise place.not_modelled(f"{site.name} in {space.upper()} on the {site.chip.family}")
        unit = BLOCK_BYTES if space == "l1" else FRACTAL_BYTES
        if repeats and blocks:
            pieces = Pieces(target, (repeats, blocks), ((blocks + gap) * unit, unit), unit)
            data, defined = fractals.touch(core, pieces, True, "MTE2" if space == "l1" else "MTE1", place)
            data[...], defined[...] = np.resize(as_bytes(arithmetic.scalar(value, dtype)), unit), True

    return run
