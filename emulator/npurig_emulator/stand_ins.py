"""Finding and running the numpy function that a user gave for some machine code."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from npurig import code_refs
from npurig.device.commands import StandInRef
from npurig.device.dtypes import DTYPES, Array, is_float
from npurig.device.errors import InputError, RigError
from npurig.values import results_of


class Output(NamedTuple):
    dtype: str
    shape: tuple[int, ...]


class FoundStandIn(NamedTuple):
    target: str
    body: Callable[..., Any]

    @property
    def label(self) -> str:
        return f"numpy stand-in for {self.target}"

    def evaluate(self, inputs: Sequence[Any], outputs: Sequence[Output]) -> list[Array | None]:
        """The outputs. None is one that the body leaves unwritten, such as a workspace."""
        try:
            with np.errstate(all="ignore"):
                results = results_of(self.body(*inputs))
        except RigError:
            raise
        except Exception as error:
            raise InputError(f"the {self.label} raised {error!r}") from error
        if len(results) != len(outputs):
            raise InputError(f"the {self.label} returned {len(results)} array(s) for {len(outputs)} output(s)")
        return [None if got is None else self._fit(got, wanted) for got, wanted in zip(results, outputs, strict=True)]

    def _fit(self, result: Any, output: Output) -> Array:
        array, dtype = np.asarray(result), DTYPES[output.dtype]
        if array.shape != output.shape or not (array.dtype == dtype or (is_float(array.dtype) and is_float(dtype))):
            wanted = f"{output.dtype}{list(output.shape)}"
            raise InputError(f"the {self.label} returned {array.dtype}{list(array.shape)} for an output of {wanted}")
        with np.errstate(all="ignore"):
            return array.astype(dtype, copy=False)


def find_stand_in(given: Iterable[StandInRef], names: Iterable[str]) -> FoundStandIn | None:
    """The stand-in for the first of `names` that has one."""
    by_target = {each.target: each.body for each in given}
    return next((FoundStandIn(name, code_refs.resolve(by_target[name])) for name in names if name in by_target), None)
