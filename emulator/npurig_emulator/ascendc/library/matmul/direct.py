"""`MatmulImpl`: the kernel's own code on a cube core drives the product. Its methods are those of the C++ class."""

from __future__ import annotations

import copy
from typing import Any

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.cube import fractals
from npurig_emulator.ascendc.hardware.cube.fractals import ROWS, Pieces, whole
from npurig_emulator.ascendc.hardware.cube.memories import on_partner
from npurig_emulator.ascendc.hardware.cube.unit_flags import RESULT_FRACTAL_BYTES
from npurig_emulator.ascendc.hardware.memory import Pointer
from npurig_emulator.ascendc.hardware.native import Native
from npurig_emulator.ascendc.library import sides
from npurig_emulator.ascendc.library.binding import Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.cube.products import HalfFloat32, store_sums
from npurig_emulator.ascendc.library.matmul import batches
from npurig_emulator.ascendc.library.matmul.callbacks import Part
from npurig_emulator.ascendc.library.matmul.product import Operand, Product, Shape
from npurig_emulator.ascendc.library.matmul.tilings import Form, require_room_in_l1


def _is_idle(core: Core, site: Site) -> bool:
    """On a vector core the object only counts its tiles."""
    if not core.seat.is_cube:
        sides.skipped(site)(core)
    return not core.seat.is_cube


def _source(core: Core, site: Site, tensor: Tensor) -> Pointer:
    if not core.seat.is_cube:
        return tensor.pointer  # type: ignore[return-value]
    start = tensor.start(site.place)
    if start and start.buffer.space not in ("gm", "l1"):
        raise site.place.not_modelled(f"{site.name} of a MatmulImpl from {start.buffer.space.upper()}")
    return start


class Direct(Native):
    def __init__(self) -> None:
        self.product = Product()
        self.sub_block = 0
        self.batch_sizes: tuple[int, int] | None = None
        self.loading = Part("", range(0), range(0))

    def clone(self) -> Direct:
        twin = super().clone()
        twin.product = copy.copy(self.product)
        twin.product.remaining = copy.copy(self.product.remaining)
        return twin

    def start(self, core: Core, site: Site, form: Form) -> None:
        self.product.start(form)

    def set_shape(
        self, core: Core, site: Site, m: int, n: int, ka: int, kb: int | None = None, c_width: int = 0
    ) -> None:
        self.product.shape = Shape(m, n, ka, ka if kb is None else kb, c_width)

    def set_tail(self, core: Core, site: Site, *sizes: int) -> None:
        self.product.set_tail(*sizes)

    def set_a(self, core: Core, site: Site, tensor: Tensor, is_transposed: int) -> None:
        self.product.a, self.product.remaining = Operand(_source(core, site, tensor), bool(is_transposed)), None

    def set_b(self, core: Core, site: Site, tensor: Tensor, is_transposed: int) -> None:
        self.product.b, self.product.remaining = Operand(_source(core, site, tensor), bool(is_transposed)), None

    def set_bias(self, core: Core, site: Site, tensor: Tensor) -> None:
        self.product.bias, self.product.remaining = _source(core, site, tensor), None

    def disable_bias(self, core: Core, site: Site) -> None:
        self.product.bias = None

    def set_scales(self, core: Core, site: Site, scales: Tensor | int) -> None:
        self.product.scales = scales if isinstance(scales, int) else _source(core, site, scales)

    def set_hf32(self, core: Core, site: Site, is_on: int, rounding: int) -> None:
        mode = core.state(HalfFloat32)
        mode.is_on, mode.ties_to_zero = bool(is_on), rounding == 1

    def set_workspace(self, core: Core, site: Site, *arguments: Any) -> None:
        """Only a client parks its tiles."""

    def set_local_workspace(self, core: Core, site: Site, room: Tensor) -> None:
        """A cube core has no UB."""

    def set_sub_block(self, core: Core, site: Site, number: int) -> None:
        self.sub_block = number

    def get_sub_block(self, core: Core, site: Site) -> int:
        return self.sub_block

    def set_batch_sizes(self, core: Core, site: Site, count_a: int, count_b: int) -> None:
        self.batch_sizes = count_a, count_b

    def end(self, core: Core, site: Site) -> None:
        self.product.is_taken = True

    def _target(self, core: Core, site: Site, tensor: Tensor) -> Pointer:
        start, form = tensor.start(site.place), self.product.form(site)
        if not start or start.buffer.space == "gm":
            return start
        is_shared = form.a.is_shared and form.b.is_shared
        if start.buffer.space != "ub" or site.chip.arch != 3510 or is_shared != form.halves_rows:
            raise site.place.not_modelled(f"this MatmulImpl's result in {start.buffer.space.upper()}")
        if 1 + self.sub_block >= len(core.partners):
            raise site.place.fault("this Matmul writes to the UB of a vector core that the kernel does not start")
        return on_partner(core.partners[1 + self.sub_block], start, site.place)

    def iterate(self, core: Core, site: Site, adds: int) -> bool:
        if _is_idle(core, site):
            return self.product.next_tile(site) is not None
        if (form := self.product.form(site)).policy == "N_BUFFER_33":
            raise site.place.compile_error("NBuffer33MatmulPolicy has IterateAll, and no Iterate")
        require_room_in_l1(core, form, site)
        return self.product.iterate(core, site, adds=bool(adds))

    def begin_load(self, core: Core, site: Site) -> bool:
        """Whether a callback must run before the next tile. The methods after this one give its arguments."""
        if part := core.seat.is_cube and self.product.next_load(site):
            self.loading = part
        return bool(part)

    def loads_a(self, core: Core, site: Site) -> bool:
        return self.loading.name == "A"

    def load_figure(self, core: Core, site: Site, index: int) -> int:
        return self.loading.figures(self.product.form(site))[index]

    def load_source(self, core: Core, site: Site) -> Tensor:
        return Tensor(self.product.operand(site, self.loading.name)[1].start)

    def load_target(self, core: Core, site: Site) -> Tensor:
        room = self.product.loads.room(self.product.form(site), self.loading.name)
        return Tensor(Pointer(room, 0), room.data.size)

    def end_load(self, core: Core, site: Site) -> None:
        product = self.product
        is_transposed = product.operand(site, self.loading.name)[1].is_transposed
        product.loads.accept(core, site, product.form(site), self.loading, is_transposed=is_transposed)

    def iterate_into(self, core: Core, site: Site, adds: int, tensor: Tensor) -> bool:
        """The kernel's own tensor of L0C takes the tile, as from an `Mmad`."""
        form, place = self.product.form(site), site.place
        if adds or form.config["enUnitFlag"] or form.c.position != "CO1" or form.policy != "DEFAULT":
            raise place.not_modelled("Iterate into a tensor with enPartialSum, enUnitFlag, a policy or C not at CO1")
        is_made, sums = self.iterate(core, site, adds), self.product.sums
        if is_made and sums:
            fractals.require_in("l0c", start := tensor.start(place), "the tensor that Iterate fills", place)
            down, across = (whole(each, ROWS) for each in sums.values.shape)
            pieces = Pieces(start, (), (), down * across * RESULT_FRACTAL_BYTES)
            out = fractals.touch(core, pieces, True, "M", place, RESULT_FRACTAL_BYTES)
            store_sums(out.shaped(across, -1, 4 * ROWS), sums.values, sums.known)
            self.product.is_taken = True
        return is_made

    def take(self, core: Core, site: Site, tensor: Tensor, atomic: int, is_dense: int) -> None:
        if not _is_idle(core, site):
            self.product.take(core, site, self._target(core, site, tensor), atomic, is_dense=bool(is_dense))

    def iterate_all(self, core: Core, site: Site, tensor: Tensor, atomic: int, *for_clients: int) -> None:
        if not _is_idle(core, site):
            form = self.product.form(site)
            if form.policy == "N_BUFFER_33" and for_clients and for_clients[0]:
                raise site.place.not_modelled("enSequentialWrite under NBuffer33MatmulPolicy")
            require_room_in_l1(core, form, site)
            self.product.iterate_all(core, site, self._target(core, site, tensor), atomic)

    def iterate_batch(
        self, core: Core, site: Site, tensor: Tensor, adds: int, atomic: int, is_dense: int, *strides: int
    ) -> None:
        if not _is_idle(core, site):
            tiling = self.product.form(site).tiling
            count_a, count_b = self.batch_sizes or (tiling["ALayoutInfoB"], tiling["BLayoutInfoB"])
            batch = batches.Batch(count_a, count_b, bool(is_dense), strides[0], strides[1], bool(adds), atomic)
            batches.iterate(self.product, core, site, self._target(core, site, tensor), batch)
