"""The default `Matmul`: a vector core sends requests, and the cube core serves them."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from npurig_emulator.ascendc.hardware.clocks import MTE2, MTE3, SCALAR, VECTOR, Mark
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.cube.memories import on_partner
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Pointer, advance
from npurig_emulator.ascendc.hardware.native import Native
from npurig_emulator.ascendc.library.binding import Site
from npurig_emulator.ascendc.library.core.cross_core import MatmulClients
from npurig_emulator.ascendc.library.core.queues import hold_back
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.cube.products import HalfFloat32
from npurig_emulator.ascendc.library.matmul import batches, near_operands, server
from npurig_emulator.ascendc.library.matmul.matrices import Staged
from npurig_emulator.ascendc.library.matmul.product import Operand, Product, Shape
from npurig_emulator.ascendc.library.matmul.tilings import Form, require_room_in_l1

_SETTERS = {"a": "SetTensorA", "b": "SetTensorB", "bias": "SetBias", "tail": "SetTail or SetSingleShape"}


class _Parked(NamedTuple):
    """A result that waits in the workspace."""

    start: Pointer
    size: int
    answer: Mark


def _whole_blocks_of(tensor: Tensor) -> int:
    return max(tensor.size, 0) // BLOCK_BYTES * BLOCK_BYTES


def _source(core: Core, site: Site, tensor: Tensor) -> Pointer:
    """A tensor of the UB is copied out at once, all of it, unless requests pass through the shared buffer."""
    start = tensor.start(site.place)
    if not start or start.buffer.space == "gm":
        return start
    if start.buffer.space == "l1":
        return on_partner(core.partners[0], start, site.place)
    if start.buffer.space != "ub":
        raise site.place.not_modelled(f"{site.name} of a Matmul client from {start.buffer.space.upper()}")
    if server.uses_ssbuf(core):
        if site.name == "SetQuantVector":
            raise site.place.not_modelled("SetQuantVector from the UB under ENABLE_CV_COMM_VIA_SSBUF")
        return start
    core.clocks.order(VECTOR, MTE3)
    return near_operands.copied(core, site, start, _whole_blocks_of(tensor))


def _deliver(core: Core, site: Site, target: Pointer, tensor: Tensor, *, waits: bool = True) -> None:
    """A result for the UB fills the whole tensor, also where the product does not reach."""
    if isinstance(staged := target and target.buffer, Staged):
        core.write(
            tensor.start(site.place), staged.data, "MTE2", site.place, alignment=BLOCK_BYTES, defined=staged.defined
        )
        if waits:
            core.clocks.order(MTE2, VECTOR)


class Client(Native):
    def __init__(self) -> None:
        self.product = Product()
        self.unsent: dict[str, Any] = {}
        """Settings travel with the request that starts a product. Any other request drops them."""
        self.given: dict[str, Tensor] = {}
        """The operands, as the kernel last gave them."""
        self.answers: deque[Mark] = deque()
        self.parked: deque[_Parked] = deque()
        self.workspace: Pointer | None = None
        self.room: Tensor | None = None
        self.is_sync, self.is_for_ub, self.tiles_to_count = True, False, 0

    def clone(self) -> Client:
        twin = super().clone()
        twin.__dict__.update(
            {name: copy.copy(self.__dict__[name]) for name in ("product", "unsent", "given", "answers", "parked")}
        )
        return twin

    def _request(self, core: Core, site: Site) -> Core:
        self.unsent = {}
        return server.request(core, site)

    def _begin(self, core: Core, site: Site) -> Core:
        """The bias lasts for one product. The other settings stay until they are changed."""
        product, unsent = self.product, self.unsent
        if not self._is_fresh:
            raise site.place.finding(
                "matmul-misuse", f"{site.name} needs a SetTensorA or SetTensorB since the last request"
            )
        product.a, product.b = unsent.get("a", product.a), unsent.get("b", product.b)
        product.bias, product.scales = unsent.get("bias"), unsent.get("scales", product.scales)
        product.set_tail(*unsent.get("tail", (-1, -1, -1)))
        product.remaining, form = None, product.form(site)
        require_room_in_l1(core, form, site)
        if server.uses_ssbuf(core):
            self._copy_near_operands(core, site)
        if any(each.comes_from_ub or each.is_in_ub for each in (form.a, form.b, form.bias)):
            server.announce(core, MTE3)
        return self._request(core, site)

    def _copy_near_operands(self, core: Core, site: Site) -> None:
        product, form = self.product, self.product.form(site)
        starts = {name: tensor.pointer for name, tensor in self.given.items()} | {"bias": product.bias}
        for name, start in starts.items():
            is_near = bool(start and start.buffer.space == "ub")
            if start and (is_near != getattr(form, name).is_in_ub or (is_near and self._is_paired(core, site))):
                raise site.place.not_modelled(f"this Matmul's {name.upper()} in {start.buffer.space.upper()}")
            if start and is_near and name == "bias":
                product.bias = near_operands.copied(core, site, start, product.extent[1] * form.bias.element.size)
            elif is_near:
                given = getattr(product, name)._replace(start=start)
                setattr(product, name, near_operands.matrix(core, site, product, name.upper(), given, self.room))

    def _release_operands(self, core: Core, site: Site) -> None:
        """With the shared buffer, a `TSCM` that the UB fills is handed out again only after the cube has read it."""
        form = self.product.form(site)
        for name, kind in (("a", form.a), ("b", form.b)):
            if server.uses_ssbuf(core) and kind.is_in_l1 and kind.comes_from_ub and name in self.given:
                hold_back(self.given[name], MTE3, server.operands_read(core))

    @property
    def _is_fresh(self) -> bool:
        return "a" in self.unsent or "b" in self.unsent

    def _is_paired(self, core: Core, site: Site) -> bool:
        """With both operands shared, a block's two vector cores make one product, to the first one's settings."""
        form = self.product.form(site)
        return form.a.is_shared and form.b.is_shared and core.team.vectors == 2

    def _is_halved(self, core: Core, site: Site) -> bool:
        """Only through the shared buffer does each of a pair get its half of a tile."""
        form = self.product.form(site)
        takes_from_ub = any(each.comes_from_ub for each in (form.a, form.b, form.bias))
        return server.uses_ssbuf(core) and form.halves_rows and not takes_from_ub

    def _meet(self, core: Core, site: Site, work: Callable[[], Core]) -> Mark:
        """Of a pair, the first has the cube do `work` once the second is ready. Both get the answer."""
        if core.seat.sub_block:
            ready = core.clocks.signal(VECTOR if self.is_for_ub else MTE3)
            server.tell_partner(core, "ready", ready.seen_from_outside(core.block))
            return server.hear_partner(core, "done", site.place)
        server.pass_on(core, server.hear_partner(core, "ready", site.place))
        server.tell_partner(core, "done", answer := server.answer(work()))
        return answer

    def _target(self, core: Core, site: Site, tensor: Tensor) -> Pointer:
        start, kind = tensor.start(site.place), self.product.form(site).c
        self.is_for_ub = bool(start) and start.buffer.space != "gm"
        if not self.is_for_ub:
            return start
        is_odd = (kind.format == "ND_ALIGN" or self._is_paired(core, site)) and not self._is_halved(core, site)
        if start.buffer.space != "ub" or not kind.is_in_ub or is_odd:
            where = f"{start.buffer.space.upper()}, with C as {kind.format} at TPosition::{kind.position}"
            raise site.place.not_modelled(f"this Matmul's result in {where}")
        if server.uses_ssbuf(core) and (self.is_sync or "GetTensorC" not in site.name):
            server.announce(core, VECTOR)
            return on_partner(core, start, site.place)
        return Pointer(Staged.blank(start.buffer.name, _whole_blocks_of(tensor)), 0)

    def _finish(self, core: Core, site: Site, answer: Mark, *, is_awaited: bool) -> None:
        self._release_operands(core, site)
        self.is_sync = bool(site.value("sync"))
        if self.is_sync or is_awaited:
            self.answers.append(answer)
        if self.is_sync:
            self.wait(core, site)

    def start(self, core: Core, site: Site, form: Form) -> None:
        if form.config["enableMixDualMaster"]:
            raise site.place.not_modelled("enableMixDualMaster without ASCENDC_CUBE_ONLY")
        if form.called_back or form.policy == "N_BUFFER_33":
            raise site.place.not_modelled("a MatmulCallBackFunc or NBuffer33MatmulPolicy without ASCENDC_CUBE_ONLY")
        self._request(core, site)
        if not (self.product.has_started or server.uses_ssbuf(core)):
            core.state(MatmulClients).count += 1
        self.product.start(form)

    def set_shape(
        self, core: Core, site: Site, m: int, n: int, ka: int, kb: int | None = None, c_width: int = 0
    ) -> None:
        self.product.shape = Shape(m, n, ka, ka if kb is None else kb, c_width)
        if server.uses_ssbuf(core):  # there it travels with the other settings
            return
        lost = {name: value for name, value in self.unsent.items() if name in _SETTERS}
        if all(new in (-1, old) for new, old in zip(lost.get("tail", ()), self.product.extent, strict=False)):
            lost.pop("tail", None)
        for name in lost:
            site.place.report("matmul-misuse", f"SetOrgShape undoes the {_SETTERS[name]} before it; call it first")
        self._request(core, site)

    def set_tail(self, core: Core, site: Site, *sizes: int) -> None:
        self.unsent["tail"] = sizes

    def set_a(self, core: Core, site: Site, tensor: Tensor, is_transposed: int) -> None:
        self.given["a"] = tensor.clone()
        self.unsent["a"] = Operand(_source(core, site, tensor), bool(is_transposed))

    def set_b(self, core: Core, site: Site, tensor: Tensor, is_transposed: int) -> None:
        self.given["b"] = tensor.clone()
        self.unsent["b"] = Operand(_source(core, site, tensor), bool(is_transposed))

    def set_bias(self, core: Core, site: Site, tensor: Tensor) -> None:
        self.unsent["bias"] = _source(core, site, tensor)

    def disable_bias(self, core: Core, site: Site) -> None:
        self.unsent.pop("bias", None)

    def set_scales(self, core: Core, site: Site, scales: Tensor | int) -> None:
        self.unsent["scales"] = scales if isinstance(scales, int) else _source(core, site, scales)

    def set_hf32(self, core: Core, site: Site, is_on: int, rounding: int) -> None:
        mode = self._request(core, site).state(HalfFloat32)
        mode.is_on, mode.ties_to_zero = bool(is_on), rounding == 1

    def set_workspace(self, core: Core, site: Site, where: Tensor | Pointer, *size: int) -> None:
        self.workspace = where.start(site.place) if isinstance(where, Tensor) else where

    def set_local_workspace(self, core: Core, site: Site, room: Tensor) -> None:
        self.room = room.clone()

    def end(self, core: Core, site: Site) -> None:
        if self.is_sync:
            self._request(core, site)
        self.product.is_taken = True

    def wait(self, core: Core, site: Site) -> None:
        if not self.answers:
            detail = f"{site.name} waits for an answer, and no asynchronous call since the last wait asked for one"
            raise site.place.finding("deadlock", f"{detail}; pass true as its waitIterateAll or waitIterateBatch")
        reader = VECTOR if self.is_for_ub else MTE2
        server.heed(core, self.answers.popleft(), reader if server.uses_ssbuf(core) else SCALAR)

    def _parking(self, core: Core, site: Site) -> Pointer:
        self.is_for_ub = False
        if not self.workspace and server.uses_ssbuf(core) and site.name == "Iterate":
            raise site.place.not_modelled("an asynchronous Iterate with no SetWorkspace")
        if not self.workspace:
            raise site.place.finding("matmul-misuse", f"this {site.name} needs SetWorkspace before it")
        self.parked.clear()
        return self.workspace

    def _tile_by_tile(self, cube: Core, site: Site, target: Pointer, atomic: int, *, adds: bool) -> list[_Parked]:
        """Each tile gets the room of a whole one."""
        product, form, made = self.product, self.product.form(site), list[_Parked]()
        room = form.tiling["baseM"] * form.tiling["baseN"] * form.c.element.size
        while product.iterate(cube, site, adds=adds):
            tile = product.take(cube, site, there := advance(target, len(made) * room), atomic, is_dense=True)
            made.append(_Parked(there, product.dense_size(form, tile), server.answer(cube)))
        return made

    def iterate(self, core: Core, site: Site, adds: int) -> bool:
        if self._is_paired(core, site):
            if not (self._is_halved(core, site) and site.value("sync")):
                raise site.place.not_modelled("this Iterate with both operands shared", "; IterateAll is modelled")
            if core.seat.sub_block:  # it sends nothing, and only counts the tiles
                if self._is_fresh:
                    self.product.set_tail(*self.unsent.get("tail", (-1, -1, -1)))
                    self.product.remaining, self.unsent = None, {}
                return self.product.next_tile(site) is not None
        if not site.value("sync") and self._is_fresh:
            workspace, self.is_sync = self._parking(core, site), False
            self.parked += self._tile_by_tile(self._begin(core, site), site, workspace, 0, adds=bool(adds))
            self.tiles_to_count = len(self.parked)
            self._release_operands(core, site)
        if not site.value("sync"):
            self.tiles_to_count -= 1
            return self.tiles_to_count >= 0
        if not self._is_fresh and self.product.remaining == []:
            return False
        is_under_way, self.is_sync = self.product.remaining and not self._is_fresh, True
        cube = self._request(core, site) if is_under_way else self._begin(core, site)
        is_made = self.product.iterate(cube, site, adds=bool(adds))
        self._release_operands(core, site)
        return is_made

    def _next_parked(self, core: Core, site: Site) -> _Parked:
        if not self.parked:
            raise site.place.finding(
                "deadlock", f"{site.name} waits for a result, and the asynchronous call has none left"
            )
        server.heed(core, self.parked[0].answer, MTE2 if server.uses_ssbuf(core) else SCALAR)
        return self.parked.popleft()

    def take(self, core: Core, site: Site, tensor: Tensor, atomic: int = 0, is_dense: int = 0) -> None:
        target = self._target(core, site, tensor)
        if self._is_paired(core, site):
            if not (self.is_for_ub and self.is_sync):
                raise site.place.not_modelled(f"this {site.name} with both operands shared")

            def work() -> Core:
                self.product.take(cube := self._request(core, site), site, target, atomic, is_dense=bool(is_dense))
                return cube

            self.answers.append(self._meet(core, site, work))
            self.wait(core, site)
        elif self.is_for_ub and not self.is_sync:
            parked, staged = self._next_parked(core, site), target.buffer
            size = min(parked.size, staged.data.size)
            staged.data[:size], staged.defined[:size] = core.read(parked.start, size, "MTE2", site.place)
        elif self.parked:
            raise site.place.not_modelled("GetTensorC into global memory after an asynchronous Iterate")
        else:
            cube = self._request(core, site)
            self.product.take(cube, site, target, atomic, is_dense=bool(is_dense))
            if self.is_for_ub or site.value("sync"):
                self.answers.append(server.answer(cube))
                self.wait(core, site)
        _deliver(core, site, target, tensor, waits=site.name == "GetTensorC")

    def take_in_place(self, core: Core, site: Site, *unused: int) -> Tensor:
        parked = self._next_parked(core, site)
        return Tensor(parked.start, parked.size)

    def wait_for_copy(self, core: Core, site: Site) -> None:
        core.clocks.order(MTE2, VECTOR)

    def iterate_all(
        self,
        core: Core,
        site: Site,
        tensor: Tensor,
        atomic: int,
        is_dense: int = 0,
        is_awaited: int = 0,
        is_fake: int = 0,
    ) -> None:
        target = self._target(core, site, tensor)

        def work() -> Core:
            cube = self._request(core, site) if is_fake else self._begin(core, site)
            if is_dense and not is_fake:
                self._tile_by_tile(cube, site, target, atomic, adds=False)
            elif not is_fake:
                self.product.iterate_all(cube, site, target, atomic)
            return cube

        answer = self._meet(core, site, work) if self._is_paired(core, site) else server.answer(work())
        self.unsent = {}
        self._finish(core, site, answer, is_awaited=bool(is_awaited))
        if self.is_sync:
            _deliver(core, site, target, tensor)

    def iterate_batch(self, core: Core, site: Site, tensor: Tensor, *settings: int) -> None:
        target, cube = self._target(core, site, tensor), self._begin(core, site)
        batches.iterate(self.product, cube, site, target, _batch(*settings))
        self._finish(core, site, server.answer(cube), is_awaited=bool(site.value("awaited")))
        if self.is_sync:
            _deliver(core, site, target, tensor)

    def iterate_batches(self, core: Core, site: Site, turns: int, *settings: int) -> None:
        form, batch = self.product.form(site), _batch(*settings)
        if not form.config["isNBatch"]:
            raise site.place.finding("matmul-misuse", "IterateNBatch does nothing unless the config has isNBatch")
        workspace, cube = self._parking(core, site), self._begin(core, site)
        size = max(batch[:2]) * form.tiling["singleCoreM"] * form.tiling["singleCoreN"] * form.c.element.size
        for turn in range(turns):
            batches.iterate_nth(self.product, cube, site, workspace, batch, turn)
            if not (site.value("sync") or site.value("awaited")):
                self.parked.append(_Parked(advance(workspace, turn * size), size, server.answer(cube)))
        self._finish(core, site, server.answer(cube), is_awaited=bool(site.value("awaited")))


def _batch(*settings: int) -> batches.Batch:
    count_a, count_b, is_dense, stride_a, stride_b, _, adds, atomic = settings
    return batches.Batch(count_a, count_b, bool(is_dense), stride_a, stride_b, bool(adds), atomic)
