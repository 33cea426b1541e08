"""What a read gives in place of an array when some of its elements were never written."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt
from numpy.lib.mixins import NDArrayOperatorsMixin

from npurig.device.dtypes import Array
from npurig.device.errors import Finding


class PartlyWritten(NDArrayOperatorsMixin):
    """Elements of which some were never written. Any use of their values is an `uninitialized` finding.

    Indexing gives a plain array, or a number, where all that it selects was written.
    It is no subclass of `numpy.ndarray`, since `numpy.asarray` would strip that and let the bytes pass for values.
    """

    def __init__(self, values: Array, written: Array, name: str) -> None:
        self._values, self._name = values, name
        self.written = written
        """True at each element that was written."""
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim
        self.size, self.itemsize, self.nbytes = values.size, values.itemsize, values.nbytes

    def filled(self, value: Any) -> Array:
        """A plain array, with `value` in each element that was never written."""
        filled = self._values.copy()
        filled[~self.written] = value
        return filled

    def __getitem__(self, index: Any) -> Any:
        return checked(self._values[index], self.written[index], self._name)

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def reshape(self, *shape: Any) -> PartlyWritten:
        return PartlyWritten(self._values.reshape(*shape), self.written.reshape(*shape), self._name)

    def ravel(self) -> PartlyWritten:
        return self.reshape(-1)

    def view(self, dtype: npt.DTypeLike) -> PartlyWritten:
        values = self._values.view(dtype)
        return PartlyWritten(values, whole_elements(self.written.repeat(self.itemsize), values), self._name)

    def __repr__(self) -> str:
        return f"<PartlyWritten {self.dtype.name}{list(self.shape)}: {self._gaps()}>"

    def _gaps(self, name: str = "") -> str:
        first = ", ".join(map(str, np.unravel_index(self.written.argmin(), self.shape)))
        count = f"{self.size - np.count_nonzero(self.written):,} of the {self.size:,} elements of {name or self._name}"
        return f"{count} were never written, the first at index [{first}]"

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        __tracebackhide__ = True
        raise Finding("uninitialized", f"{self._gaps()}. If they are padding, slice them off or give Out a padding")

    __array__ = __array_ufunc__ = __bool__ = __int__ = __float__ = __complex__ = __index__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        self._refuse()


def checked(values: Any, written: Array, name: str) -> Any:
    """`values` themselves if all were written."""
    return values if written.all() else PartlyWritten(np.asarray(values), np.asarray(written), name)


def whole_elements(byte_flags: Array, values: Array) -> Array:
    """For each of `values`, whether all of its bytes are flagged."""
    return np.asarray(byte_flags.reshape(*values.shape, values.itemsize).all(axis=-1))
