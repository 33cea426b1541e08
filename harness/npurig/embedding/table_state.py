"""A table's whole state as named arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from npurig.device.dtypes import Array
from npurig.device.errors import InputError, unknown_name
from npurig.embedding.inputs import as_keys, as_rows
from npurig.embedding.policies import Tally
from npurig.embedding.shards import Entries

_VERSION = 1
_TOGETHER = (("keys", "rows"), ("m", "v", "optimizer"), ("use_keys", "use_counts"), ("time_keys", "time_secs"))
_NAMES = ("version", "counters", *(name for group in _TOGETHER for name in group))


class Training(NamedTuple):
    moment_start: float
    beta1_power: float
    beta2_power: float


def to_arrays(parts: Sequence[Entries], training: Training | None, uses: Tally, last_used: Tally) -> dict[str, Array]:
    order = np.argsort(np.concatenate([part.keys for part in parts]))
    arrays = {"version": np.array([_VERSION], np.int64)}
    for name, fields in zip(Entries._fields, zip(*parts, strict=True), strict=True):
        if fields[0] is not None:
            arrays[name] = np.concatenate(fields)[order]
    if training is not None:
        arrays["optimizer"] = np.array(training, np.float32)
    arrays["use_keys"], arrays["use_counts"] = uses.arrays()
    arrays["time_keys"], arrays["time_secs"] = last_used.arrays()
    return arrays


def from_arrays(state: Mapping[str, npt.ArrayLike], dim: int) -> tuple[Entries, Training | None, Tally, Tally]:
    if not isinstance(state, Mapping):
        raise InputError(f"a table's state is arrays by name, as `state()` gives them, not a {type(state).__name__}")
    version = " ".join(map(str, np.ravel(state.get("version", _VERSION))))
    if version != str(_VERSION):
        raise InputError(f"the table's state has version {version}, and this release of npurig reads {_VERSION}")
    for name in state:
        if name not in _NAMES:
            raise unknown_name("part of a table's state:", str(name), _NAMES)
    for group in _TOGETHER:
        lacking = [name for name in group if name not in state]
        if lacking and (len(lacking) < len(group) or "keys" in group):
            raise InputError(f"the table's state lacks {' and '.join(lacking)}")
    keys = as_keys(state["keys"])
    if keys.ndim != 1 or len(np.unique(keys)) != len(keys):
        raise InputError("the keys of a table's state must be distinct, in an array of 1 dimension")
    counters = _one_each(state, "counters", keys) if "counters" in state else np.zeros_like(keys)
    rows, *moments = (as_rows(name, state[name], keys, dim) for name in ("rows", "m", "v") if name in state)
    training = None
    if "optimizer" in state:
        scalars = np.asarray(state["optimizer"])
        if scalars.shape != (len(Training._fields),) or scalars.dtype.kind != "f":
            raise InputError(f"optimizer, in a table's state, must be the floats {', '.join(Training._fields)}")
        training = Training(*scalars.tolist())
    tallies = Tally(), Tally()
    for tally, (keys_name, values_name) in zip(tallies, _TOGETHER[2:], strict=True):
        if keys_name in state:
            tallied = as_keys(state[keys_name]).reshape(-1)
            tally.set(tallied, _one_each(state, values_name, tallied))
    return Entries(keys, rows, counters.view(np.uint64), *moments), training, *tallies


def _one_each(state: Mapping[str, npt.ArrayLike], name: str, keys: Array) -> Array:
    values = np.asarray(state[name])
    if values.shape != keys.shape or (values.size and values.dtype.kind not in "iu"):
        raise InputError(f"{name}, in a table's state, must be {len(keys)} integers, one for each key")
    return values.astype(np.int64)
