"""Lookups for training, which remember the table and the keys that their rows came from."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from npurig.device.dtypes import Array
from npurig.device.errors import InputError
from npurig.embedding.hash_table import HashTable, as_table
from npurig.embedding.inputs import as_keys


class Origin(NamedTuple):
    table: HashTable
    keys: Array


# By identity, since neither arrays nor TensorFlow's tensors can be keys. An entry goes when its object does.
_origins: dict[int, Origin] = {}


class _StrangerError(InputError, KeyError):
    """Also the `KeyError` that RecSDK raises."""

    __str__ = InputError.__str__


def track_lookup(local_embedding: object, table: HashTable, keys: npt.ArrayLike = ()) -> None:
    """Remember where an array or a framework's tensor of rows came from, for as long as it lives."""
    origin = Origin(table, as_keys(keys).copy())
    weakref.finalize(local_embedding, _origins.pop, id(local_embedding), None)
    _origins[id(local_embedding)] = origin


def origin_of(local_embedding: object) -> Origin:
    if id(local_embedding) not in _origins:
        raise _StrangerError(
            f"this {type(local_embedding).__name__} did not come from embedding_lookup. Pass the very object that "
            "it returned: a copy, a slice or a reshaped view belongs to no table"
        )
    return _origins[id(local_embedding)]


def table_of(local_embedding: object) -> HashTable:
    return origin_of(local_embedding).table


def embedding_lookup(table: HashTable, ids: npt.ArrayLike) -> Array:
    """`table.lookup(ids)`, as a local embedding that `table_of` and `AdamW.apply_gradients` recognise."""
    rows = as_table(table).lookup(ids)
    track_lookup(rows, table, ids)
    return rows


def model_parallel_lookup(table: HashTable, ids_by_rank: Sequence[npt.ArrayLike]) -> list[Array]:
    """Each rank's local embedding for its own batch. A rank asks a key's owner only once for it."""
    batches = [as_keys(ids) for ids in ids_by_rank] if np.iterable(ids_by_rank) else []
    if len(batches) != as_table(table).ranks:
        raise InputError(
            f"{table._label} needs a list with one batch of ids for each of its {table.ranks} rank(s), "
            f"and got {len(batches)}"
        )
    requests = [np.unique(batch.reshape(-1), return_inverse=True) for batch in batches]
    with table._in_use():
        table._note_use(np.concatenate([batch.reshape(-1) for batch in batches]))
        answers = table._admitted_rows(np.concatenate([distinct for distinct, _ in requests]))
    local_embeddings, start = [], 0
    for batch, (distinct, inverse) in zip(batches, requests, strict=True):
        local_embeddings.append(answers[start + inverse].reshape(*batch.shape, table.dim))
        track_lookup(local_embeddings[-1], table, batch)
        start += len(distinct)
    return local_embeddings
