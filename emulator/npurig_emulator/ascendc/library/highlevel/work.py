"""What every high-level call does beyond its formula: scratch space, overlaps, ranges, barriers and the mask.

    with Work(core, site, shared, scratch=768) as work:
        x = work.read(source, dtype, count)
        work.write(target, dtype, count, Values(rounded(core, np.sin(wide(x.data)), dtype), x.known))
        work.approximate(dtype)

Nothing is stored until the block ends, so the order of reads and writes inside it does not matter.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from npurig.device.dtypes import POISON_BYTE, Array
from npurig_emulator.ascendc.hardware import arithmetic, leeway, operands
from npurig_emulator.ascendc.hardware.clocks import VECTOR
from npurig_emulator.ascendc.hardware.conversion import round_to_float
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Flags, advance
from npurig_emulator.ascendc.hardware.operands import Operand, Values, Where, all_known
from npurig_emulator.ascendc.library.binding import Binder, Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.highlevel.stack import stack_space
from npurig_emulator.ascendc.library.memory.forms import FULL_MASK, MaskMode

TENSOR = "const LocalTensor<T>&"
SCRATCH = "const LocalTensor<uint8_t>&"
_BYTE = np.dtype(np.uint8)


def add_overloads(library: Library, head: str, parameters: Sequence[str], binder: Binder) -> None:
    """Declares `head(parameters)` with and without each parameter that starts with `?`. `run` then gets None for it."""
    for kept in product(*((True, False) if each.startswith("?") else (True,) for each in parameters)):
        listed = ", ".join(each.lstrip("?") for each, keep in zip(parameters, kept, strict=True) if keep)
        library.call(f"{head}({listed})")(binder if all(kept) else partial(_filling_gaps, binder, kept))


def _filling_gaps(binder: Binder, kept: Sequence[bool], site: Site) -> Run:
    whole = binder(site)

    def run(core: Core, *arguments: Any) -> Any:
        given = iter(arguments)
        return whole(core, *(next(given) if keep else None for keep in kept))

    return run


def wide(values: Array) -> Array:
    return values.astype(np.float64)


def rounded(core: Core, values: Array, dtype: np.dtype[Any]) -> Array:
    """A float64 result as it leaves the vector unit."""
    return arithmetic.finish(core.control, round_to_float(np.array(values, np.float64), dtype))


class Work:
    """One run of a high-level call.

    :param shared: the caller's `sharedTmpBuffer`, or None for the stack space.
    :param scratch: the least bytes that the call needs, as its host function says. With 0, it touches none.
    :param touches: how many bytes at the start of the scratch space it can change, if not all.
    :param in_place: whether a result may start exactly where a source does. No other overlap is ever allowed.
    :param resets_mask: whether it ends in normal mode with every lane on. The 950's code never uses that mask.
    :param barriers: whether Huawei's code has a `PipeBarrier<PIPE_V>` before its first read, and after its last write.
    """

    def __init__(
        self,
        core: Core,
        site: Site,
        shared: Tensor | None = None,
        *,
        scratch: int = 0,
        touches: int | None = None,
        in_place: bool = True,
        resets_mask: bool = True,
        barriers: tuple[bool, bool] = (False, True),
    ) -> None:
        self._core, self._site, self._in_place = core, site, in_place
        self._resets_mask, self._barriers = resets_mask, barriers
        self._scratch = self._claim(shared, scratch, touches) if scratch else None
        self._sources: list[Operand] = []
        self._results: list[tuple[Operand, Values, int]] = []
        self._spoiled: list[Operand] = []

    def __enter__(self) -> Work:
        self._barrier(self._barriers[0])
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None:
            return
        core = self._core
        self._check_overlaps()
        for each in [self._scratch, *self._spoiled] if self._scratch else self._spoiled:
            self._barrier(True)
            self._clobber(each)
        for operand, values, alignment in self._results:
            self._barrier(True)
            operands.store(core, operand, values, self._site.place, alignment)
        self._barrier(self._barriers[1])
        if self._resets_mask and core.chip.arch != 3510:
            core.state(MaskMode).counts, core.control.vector_mask = False, FULL_MASK

    def read(self, tensor: Tensor, dtype: np.dtype[Any], where: Where, alignment: int = BLOCK_BYTES) -> Values:
        """`where` is a count, or indices of any shape, which the values then have."""
        operand = self._operand(tensor, dtype, where)
        self._sources.append(operand)
        data, known = operands.load(self._core, operand, self._site.place, alignment)
        return Values(data.copy(), known)

    def write(
        self, tensor: Tensor, dtype: np.dtype[Any], where: Where, values: Values, alignment: int = BLOCK_BYTES
    ) -> None:
        self._results.append((self._operand(tensor, dtype, where), values, alignment))

    def spoil(self, tensor: Tensor, dtype: np.dtype[Any], where: Where) -> None:
        """Leave elements undefined, such as those of a source with `isReuseSource`. Results are stored after that."""
        self._spoiled.append(self._operand(tensor, dtype, where))

    def approximate(self, dtype: np.dtype[Any], scale: float = 1.0) -> None:
        """A card's result differs in the last places of `dtype`. See `leeway.approximate`."""
        leeway.approximate(self._core, self._site.name, self._site.place, dtype, scale)

    def within(self, values: Values, outside: Flags, documented: str) -> Values:
        """Elements outside the documented range give undefined results, which are a finding only if they are used."""
        if not (outside if values.known is None else outside & values.known).any():
            return values
        self._note(f"takes only {documented}, and was given others")
        return Values(values.data, all_known(values.known, ~outside))

    def _operand(self, tensor: Tensor, dtype: np.dtype[Any], where: Where) -> Operand:
        if isinstance(where, int) and where < 0:
            raise self._site.place.finding("out-of-bounds", f"{self._site.name} is asked for {where} elements")
        return Operand(tensor.start(self._site.place), dtype, where)

    def _note(self, cause: str) -> None:
        """For the finding that comes if what it leaves undefined is used."""
        self._core.notes["uninitialized"] = f". Note that {self._site.name} at {self._site.place} {cause}"

    def _barrier(self, present: bool) -> None:
        if present:
            self._core.clocks.order(VECTOR, VECTOR)

    def _claim(self, shared: Tensor | None, least: int, touches: int | None) -> Operand:
        name, place = self._site.name, self._site.place
        space = shared or stack_space(self._core, place)
        start = space.start(place)
        if space.size < least:
            has = "its sharedTmpBuffer has" if shared else "above the pipe's last buffer, the UB has"
            raise place.finding("ub-overflow", f"{name} needs {least} bytes of scratch space, and {has} {space.size}")
        return Operand(start, _BYTE, space.size if touches is None else min(touches, space.size))

    def _clobber(self, operand: Operand) -> None:
        core, place, (buffer, offset) = self._core, self._site.place, operand.pointer
        if buffer.defined[offset : offset + operand.size].any():
            self._note(f"took {operand.pointer}, which held data, as scratch")
        if isinstance(operand.where, int):
            poison = np.broadcast_to(np.uint8(POISON_BYTE), operand.size)
            core.write(operand.pointer, poison, "V", place, alignment=BLOCK_BYTES, defined=False)
        else:
            shape = operand.where.shape
            operands.store(core, operand, Values(np.zeros(shape, operand.dtype), np.zeros(shape, np.bool_)), place)

    def _check_overlaps(self) -> None:
        name, place = self._site.name, self._site.place
        results = [each[0] for each in self._results]
        for each in (*self._sources, *results) if self._scratch else ():
            if self._scratch and (spot := _first_shared(each, self._scratch)) is not None:
                detail = f"{name}'s scratch space, at {self._scratch.pointer}, covers its operand at "
                raise place.finding("overlap", detail + str(advance(each.pointer, spot)))
        for result, source in product(results, self._sources):
            together = result.pointer.address == source.pointer.address
            if together and self._in_place and result.dtype.itemsize <= source.dtype.itemsize:
                continue
            if (spot := _first_shared(result, source)) is not None:
                rule = "only exactly in place" if self._in_place else "not in place"
                detail = f"{name}'s result and source share {advance(result.pointer, spot)}, and it works {rule}"
                raise place.finding("overlap", detail)


def _first_shared(one: Operand, other: Operand) -> int | None:
    """How far into `one` the first byte lies that both cover."""
    shift = other.pointer.address - one.pointer.address
    if not (one.size and other.size and -other.size < shift < one.size):
        return None
    if isinstance(one.where, int) and isinstance(other.where, int):
        return max(shift, 0)
    shared = np.intersect1d(_byte_offsets(one), _byte_offsets(other) + shift)
    return int(shared[0]) if shared.size else None


def _byte_offsets(operand: Operand) -> Array:
    width = operand.dtype.itemsize
    return np.asarray(operand.indices.reshape(-1, 1) * width + np.arange(width)).ravel()
