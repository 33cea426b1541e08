"""Dense lookups."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig.device.errors import Finding, InputError, NotModelledError
from npurig_emulator.machine import Machine


def check_ids(name: str, ids: Array, count: int) -> None:
    """What a card does with an id outside [0, count) varies by chip and by shape: zeros, a wrap, or a fault."""
    if ids.size == 0 or (ids.min() >= 0 and ids.max() < count):
        return
    bad = np.argwhere(np.atleast_1d((ids < 0) | (ids >= count)))
    first = tuple(map(int, bad[0]))
    culprit = f"{name}{list(first)} is {np.atleast_1d(ids)[first]}"
    raise Finding("out-of-bounds", f"{culprit}; {len(bad)} of {ids.size} ids are outside [0, {count})")


def unwritten(shape: int | tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """A result of which only the elements that a body assigns are stored."""
    return np.ma.masked_array(np.zeros(shape, dtype), True)


def _embedding(machine: Machine, weight: Array, indices: Array) -> Any:
    check_ids("indices", indices, len(weight))
    return np.take(weight, indices, axis=0)


def _gather(machine: Machine, data: Array, dim: int, index: Array) -> Any:
    count = data.shape[dim]
    if machine.options.silent and machine.chip.family == "950":
        wrapped = np.where(index < 0, index.astype(np.int64) + count, index)
        zeros = np.zeros_like(data, shape=[1 if axis == dim % data.ndim else n for axis, n in enumerate(data.shape)])
        return np.take(np.concatenate([data, zeros], dim), np.where(wrapped < 0, count, wrapped).clip(0, count), dim)
    check_ids("index", index, count)
    return np.take(data, index, axis=dim)


def check_distinct(name: str, keys: Array, among: Array | slice = slice(None)) -> None:
    ordered = np.sort(keys[among])
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        first, second = np.flatnonzero(keys == repeated[0])[:2]
        raise Finding(
            "duplicate-key",
            f"{name}[{first}] and {name}[{second}] are both {repeated[0]}, so a card's threads race for that row; "
            f"{len(repeated)} of {keys.size} repeat an earlier one. Merge them first",
        )


def _index_copy(machine: Machine, target: Array, dim: int, index: Array, source: Array) -> None:
    if not -target.ndim <= dim < target.ndim or index.ndim != 1:
        raise InputError(f"index_copy needs an index of 1 dimension, and a dim that selfRef {list(target.shape)} has")
    shape = [len(index) if axis == dim % target.ndim else size for axis, size in enumerate(target.shape)]
    if (list(source.shape), source.dtype) != (shape, target.dtype):
        raise InputError(f"index_copy: source must be {target.dtype}{shape}, not {source.dtype}{list(source.shape)}")
    check_ids("index", index, target.shape[dim])
    check_distinct("index", index)
    np.moveaxis(target, dim, 0)[index] = np.moveaxis(source, dim, 0)


def _dense_backward(machine: Machine, grad: Array, indices: Array, rows: int, padding: int, by_frequency: bool) -> Any:
    check_ids("indices", indices, rows)
    ids = indices.reshape(-1)
    sums = np.zeros((rows, grad.shape[-1]), np.float32)
    np.add.at(sums, ids, grad.reshape(len(ids), grad.shape[-1]).astype(np.float32))
    if by_frequency:
        sums /= np.maximum(np.bincount(ids, minlength=rows), 1).astype(np.float32)[:, None]
    if padding < rows:
        sums[padding] = 0
    return sums


def _bag(
    machine: Machine,
    weight: Array,
    indices: Array,
    offsets: Array,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    sample_weights: Array | None,
    include_last_offset: bool,
    padding: int,
) -> Any:
    """Side outputs are left unwritten wherever CANN's sources do not settle their values."""
    if by_frequency or sparse:
        raise InputError("embedding_bag: CANN needs scaleGradByFreq and sparse to be false")
    if indices.ndim != 1 or padding < -1 or (sample_weights is not None and mode != 0):
        raise NotModelledError(
            "embedding_bag is modelled for indices of 1 dimension, paddingIdx from -1, and perSampleWeights in mode 0"
        )
    if sample_weights is not None and (sample_weights.shape, sample_weights.dtype) != (indices.shape, weight.dtype):
        raise InputError(f"embedding_bag: perSampleWeights must be {weight.dtype}{list(indices.shape)}")
    check_ids("indices", indices, len(weight))
    bag_of = _bag_of_each_index(offsets, len(indices), include_last_offset)
    bags, kept = len(offsets) - include_last_offset, indices != padding
    ids, owners = indices[kept], bag_of[kept]
    rows = weight[ids].astype(np.float32)
    if sample_weights is not None:
        rows *= sample_weights[kept].astype(np.float32)[:, None]
    counts = np.bincount(owners, minlength=bags)
    output = np.zeros((bags, weight.shape[1]), np.float32)
    on_950, id_type = machine.chip.family == "950", np.promote_types(indices.dtype, offsets.dtype)
    winners = unwritten(output.shape if mode not in (0, 1) else 0 if on_950 else bags, id_type)
    sizes = unwritten(len(offsets) if on_950 else bags, id_type)
    if not len(indices):  # CANN returns before it launches anything
        return np.ma.masked_array(output, True), bag_of.astype(id_type), sizes, winners
    if mode in (0, 1):
        np.add.at(output, owners, rows)  # one by one, as the 950's kernels add, which `reduceat` does not
    elif len(ids):
        places = _first_greatest(rows, counts[counts > 0])
        output[counts > 0], winners[counts > 0] = np.take_along_axis(rows, places, 0), ids[places]
    if mode == 1:
        output /= np.maximum(counts, 1).astype(np.float32)[:, None]
    if mode != 0:
        sizes[:bags] = counts
    return output, np.ma.masked_array(bag_of.astype(id_type), ~kept), sizes, winners


def _first_greatest(rows: Array, counts: Array) -> Array:
    """The winning row of each bag and column. Only a greater value replaces the first, so a NaN wins only there."""
    starts = np.cumsum(counts) - counts
    ranks = np.where(np.isnan(rows), -np.inf, rows)
    ranks[starts] = np.where(np.isnan(rows[starts]), np.inf, rows[starts])
    greatest = np.repeat(np.maximum.reduceat(ranks, starts), counts, axis=0)
    return np.minimum.reduceat(np.where(ranks == greatest, np.arange(len(rows))[:, None], len(rows)), starts)


def _bag_of_each_index(offsets: Array, count: int, include_last_offset: bool) -> Array:
    bounds = offsets if include_last_offset else np.append(offsets, count)
    if bounds[0] != 0 or bounds[-1] != count or (np.diff(bounds) < 0).any():
        end = f"to exactly {count}" if include_last_offset else f"to at most {count}"
        raise Finding("out-of-bounds", f"offsets must rise from 0 {end}, the number of indices, and are {offsets}")
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


PICKERS: dict[str, Callable[..., Any]] = {"aclnnEmbedding": _embedding, "aclnnGatherV2": _gather}
"""These only copy parts of their first operand."""
BODIES: dict[str, Callable[..., Any]] = {
    **PICKERS,
    "aclnnInplaceIndexCopy": _index_copy,
    "aclnnEmbeddingBag": _bag,
    "aclnnEmbeddingDenseBackward": _dense_backward,
}
