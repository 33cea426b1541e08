"""AdamW on sparse gradients."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import numpy.typing as npt

from npurig.device.dtypes import Array
from npurig.device.errors import InputError, unknown_name
from npurig.embedding.hash_table import HashTable, as_table
from npurig.embedding.inputs import as_keys, as_rows, real_in
from npurig.embedding.local import origin_of
from npurig.embedding.table_state import Training

_STARTS = {"textbook": Training(0, 1, 1), "recsdk": Training(1, 0.9, 0.9)}


@dataclass(frozen=True)
class AdamW:
    """Only the rows in a step's gradient move or decay. The moments and the beta powers belong to the table.

    :param start: how a table that has never been trained begins. `textbook` has moments 0 and beta powers 1.
        `recsdk` has moments 1 and beta powers 0.9, as RecSDK does.
    """

    learning_rate: float = 0.01
    weight_decay: float = 0.004
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-6
    start: Literal["textbook", "recsdk"] = "textbook"

    def __post_init__(self) -> None:
        for name in ("learning_rate", "weight_decay"):
            real_in(name, getattr(self, name), 0, 10)
        for name in ("beta_1", "beta_2", "epsilon"):
            if np.float32(real_in(name, getattr(self, name), 0, 1)) == 1:
                raise InputError(f"{name} must be below 1 in float32, and is {getattr(self, name)}")
        if self.start not in _STARTS:
            raise unknown_name("start", str(self.start), _STARTS)

    def apply(self, table: HashTable, keys: npt.ArrayLike, gradients: npt.ArrayLike) -> None:
        """One step. A repeated key's gradients are summed. Absent keys are skipped."""
        table, array = as_table(table), as_keys(keys)
        distinct, sums = _merged(array.reshape(-1), as_rows("gradients", gradients, array, table.dim))
        scalars = self.learning_rate, self.weight_decay, self.beta_1, self.beta_2, self.epsilon
        table._step(distinct, sums, _STARTS[self.start], scalars)

    def apply_gradients(self, pairs: Iterable[tuple[npt.ArrayLike, object]]) -> None:
        """One step for each table, from pairs of a gradient and the local embedding that it belongs to."""
        by_table: defaultdict[HashTable, list[tuple[Array, Array]]] = defaultdict(list)
        for gradient, local_embedding in pairs:
            table, keys = origin_of(local_embedding)
            by_table[table].append((keys.reshape(-1), as_rows("gradients", gradient, keys, table.dim)))
        for table, parts in by_table.items():
            self.apply(table, *map(np.concatenate, zip(*parts, strict=True)))


def _merged(keys: Array, gradients: Array) -> tuple[Array, Array]:
    if not len(keys):
        return keys, gradients
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    with np.errstate(all="ignore"):  # float64, so that how a batch was split over ranks hardly matters
        return ordered[starts], np.add.reduceat(gradients[order], starts, dtype=np.float64).astype(np.float32)
