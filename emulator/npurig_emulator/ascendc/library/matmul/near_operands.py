"""Operands in the UB under `ENABLE_CV_COMM_VIA_SSBUF`: the vector core copies them to L1 as each product starts."""

from __future__ import annotations

from npurig_emulator.ascendc.hardware.clocks import MTE3, VECTOR
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.cube import fractals
from npurig_emulator.ascendc.hardware.cube.fractals import ROWS, Pieces
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Pointer, advance, whole_blocks
from npurig_emulator.ascendc.library.binding import Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.matmul.matrices import Staged, rounded_up
from npurig_emulator.ascendc.library.matmul.product import Operand, Product


def copied(core: Core, site: Site, start: Pointer, size: int) -> Pointer:
    """Whole blocks, with no wait for the vector unit."""
    staged = Staged.blank(start.buffer.name, whole_blocks(size))
    staged.data[:], staged.defined[:] = core.read(start, staged.data.size, "MTE3", site.place, alignment=BLOCK_BYTES)
    return Pointer(staged, 0)


def matrix(core: Core, site: Site, product: Product, name: str, given: Operand, room: Tensor | None) -> Operand:
    """The tensor holds only this core's share, with each row padded to whole blocks."""
    form, place, (m, n, k) = product.form(site), site.place, product.extent
    kind, across = (form.a, m) if name == "A" else (form.b, n)
    run_along_k = (name == "A") != given.is_transposed
    is_converted = form.config["enVecND2NZ"] or form.config["enableStaticPadZeros"]
    if is_converted or kind.format not in ("ND", "NZ") or (kind.bits == 8 and not run_along_k):
        raise place.not_modelled(f"this form of Matmul's {name} in the UB under ENABLE_CV_COMM_VIA_SSBUF")
    height, width = (across, k) if run_along_k else (k, across)
    pitch = whole_blocks(size := width * kind.element.size)
    if kind.format == "NZ":
        start = copied(core, site, given.start, rounded_up(height, ROWS) * pitch)
    else:
        start = _rows(core, site, Pieces(given.start, (height,), (pitch,), size), room)
    return Operand(start, given.is_transposed, pitch // kind.element.size)


def _rows(core: Core, site: Site, rows: Pieces, room: Tensor | None) -> Pointer:
    """The vector unit pads the rows' last blocks in the local workspace."""
    place, (height,), (pitch,) = site.place, rows.counts, rows.steps
    full, rest = rows.size - rows.size % BLOCK_BYTES, rows.size % BLOCK_BYTES
    if full:
        fractals.read(core, rows._replace(size=full), "MTE3", place)
    if rest:
        if room is None:
            raise place.finding("matmul-misuse", "rows in the UB that do not fill whole blocks need SetLocalWorkspace")
        fractals.read(core, rows._replace(start=advance(rows.start, full), size=rest), "V", place)
        used = Staged.blank("", height * BLOCK_BYTES)
        core.write(room.start(place), used.data, "V", place, alignment=BLOCK_BYTES, defined=False)
        core.clocks.order(VECTOR, MTE3)
    staged = Staged.blank(rows.start.buffer.name, height * pitch)
    target, source = rows._replace(start=Pointer(staged, 0)).views(), rows.views()
    target.data[:], target.defined[:] = source
    return Pointer(staged, 0)
