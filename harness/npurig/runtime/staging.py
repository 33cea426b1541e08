"""Putting a call's arguments on the device, and fetching its results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy.typing as npt

from npurig.device.commands import Access, Operand, Read, Work
from npurig.runtime.context import cleaning_up
from npurig.runtime.handles import Owner, ShapeLike, Tensor, owned_by
from npurig.values import array_read

_T = TypeVar("_T")


class _Result(NamedTuple):
    name: str
    tensor: Tensor
    kept: tuple[int, ...] | None = None
    """The shape without its padding."""


class Staging:
    """The tensors of one operator call or kernel launch."""

    def __init__(self, device: Owner) -> None:
        self.device = device
        self._temporaries: list[Tensor] = []
        self._results: list[_Result] = []

    def operand(
        self, name: str, value: Tensor | npt.ArrayLike, access: Access = "in", rule: str | None = "exact"
    ) -> Operand:
        """Use a tensor where it is, or upload an array."""
        if isinstance(value, Tensor):
            tensor = owned_by(self.device, value, Tensor)
        else:
            tensor = self.device.tensor(value, label=name)
            self._temporaries.append(tensor)
        if access != "in":
            self._results.append(_Result(name, tensor))
        return Operand(name, tensor.ref, access, rule)

    def padded(self, name: str, tensor: Tensor, kept: tuple[int, ...], rule: str | None) -> Operand:
        """An output of which only the first `kept` elements along each axis are fetched."""
        self._results.append(_Result(name, tensor, kept))
        return Operand(name, tensor.ref, "out", rule, kept=kept)

    def empty(self, name: str, shape: ShapeLike, dtype: npt.DTypeLike) -> Tensor:
        self._temporaries.append(self.device.empty(shape, dtype, label=name))
        return self._temporaries[-1]

    def enqueue(self, build: Callable[[Staging], Work]) -> Any:
        """Queue the work and return the tensors that it writes. What was staged lasts until the test ends."""
        with self.device.context.lock:
            self.device.execute(build(self))
        return _one_or_all([each.tensor for each in self._results])

    def run(self, build: Callable[[Staging], Work], *, fetch_resident: bool = True) -> Any:
        """Queue the work, wait for it, free what was staged and return what it wrote, as arrays.

        :param fetch_resident: whether to return tensors that the caller keeps on the device, too.
        """
        failure = None
        with self.device.context.lock:
            try:
                self.device.execute(build(self))
                self.device.default_stream.synchronize()
                wanted = [each for each in self._results if fetch_resident or each.tensor in self._temporaries]
                return _one_or_all([self._fetch(each) for each in wanted])
            except BaseException as error:
                failure = error
                raise
            finally:
                with cleaning_up(after=failure):
                    for tensor in self._temporaries:
                        tensor.free()

    def _fetch(self, result: _Result) -> Any:
        read = Read(result.tensor.ref, last=result.tensor in self._temporaries, kept=result.kept)
        return array_read(read, self.device.execute(read), result.name)


def _one_or_all(results: Sequence[_T]) -> _T | tuple[_T, ...] | None:
    return tuple(results) if len(results) > 1 else next(iter(results), None)
