"""Reductions of a `LocalTensor`: by pair, by block, by repeat and as a whole, each in its chip's order of summation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware import arithmetic, conversion, reduction, tiles
from npurig_emulator.ascendc.hardware.clocks import SCALAR, VECTOR
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES
from npurig_emulator.ascendc.hardware.operands import REPEAT_BYTES, Extent, Operand, Values, load, store
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.memory import forms as api

LIBRARY = Library(
    "AscendC",
    "enum class ReduceOrder { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };",
    helpers="".join(
        f"template <class T> void {name}(T& value) {{ value = _last_extreme<T>(0); }}\n"
        f"template <class T> void {name}(T& value, T& index) {{ {name}(value); index = _last_extreme<T>(1); }}\n"
        for name in ("GetReduceRepeatMaxMinSpr", "GetReduceMaxMinCount")
    ),
)
_VALUE_INDEX, _INDEX_VALUE, _ONLY_VALUE, _ONLY_INDEX = range(4)
_ORDERS = {2002: (_VALUE_INDEX, _INDEX_VALUE), 3002: (_VALUE_INDEX, _ONLY_VALUE)}
_MAX_REPEATS = 255


class _Accumulator:
    """The result of the last ReduceSum, and the value and index of the last search of whole repeats for an extreme."""

    total: Values | None = None
    extreme: Callable[[], Values] | None = None


def _kind(site: Site) -> str:
    return str(site.value("kind")) if "kind" in site.template else site.name[-3:].upper()


def _groups(core: Core, site: Site, extent: Extent, source: Operand, size: int) -> tuple[Array, Any]:
    """The lanes in rows of `size`, and whether each row is defined."""
    data, known = load(core, source, site.place)
    whole = None if known is None else extent.grid(known, True).reshape(-1, size).all(axis=-1)
    return extent.grid(data).reshape(-1, size), whole


def _with_indices(values: Array, indices: Array, order: int) -> Array:
    """A row of results for each reduction. An index is an integer in the bits of an element."""
    bits = f"u{values.dtype.itemsize}"
    if order == _ONLY_INDEX:
        return indices.astype(np.uint32)[:, None]
    columns = [values.view(bits), indices.astype(bits)]
    return np.stack(columns[:1] if order == _ONLY_VALUE else columns[::-1] if order == _INDEX_VALUE else columns, -1)


def _overall(kind: str, rows: Array, enabled: Array, known: Any) -> Values:
    found = reduction.extreme(kind, rows.reshape(1, -1), enabled.reshape(1, -1))
    return Values(_with_indices(*found, _VALUE_INDEX).ravel().view(rows.dtype), known)


def _partial(site: Site) -> Run:
    """By pair, block or repeat."""
    by_pair, by_block, newer = "Pair" in site.name, "Block" in site.name, api.is_950(site)
    dtype = api.element_type(site, "f16 f32", "" if by_pair or by_block else "i16 u16 i32 u32")
    width, kind, place = dtype.itemsize, _kind(site), site.place
    if site.element("D").dtype != dtype or (kind == "SUM" and dtype.kind != "f" and width == 2):
        raise place.not_modelled(f"{site.name} from {site.element()} to {site.element('D')}")
    if by_pair and kind != "SUM":
        raise place.compile_error(f"{site.name} only sums")
    size = 2 if by_pair else (BLOCK_BYTES if by_block else REPEAT_BYTES) // width

    def run(core: Core, to: Tensor, source: Tensor, *arguments: Any) -> None:
        if site.name == "RepeatReduceSum":
            arguments = (*arguments[:2], arguments[4], arguments[3], arguments[5])
        mask, repeats, between_results, *strides, order = (*arguments, _VALUE_INDEX)[:6]
        if site.name.startswith(("Block", "Pair", "Repeat")):  # their older spellings put the repeats first
            mask, repeats = repeats, mask
        if order not in _ORDERS.get(site.chip.arch, range(4)) and kind != "SUM":
            raise site.unsupported(f"{site.name} on {site.chip.name} does not take this ReduceOrder")
        extent = api.masked(core, site, width, mask, repeats)
        if repeats > _MAX_REPEATS and not core.state(api.MaskMode).counts:
            raise place.finding("out-of-bounds", f"{site.name} takes {_MAX_REPEATS} repeats at most, not {repeats}")
        if not extent.count:
            api.require_addressable(site, extent, to, source)
            return
        operand = Operand(source.start(place), dtype, extent.where(width, (strides[0], strides[1])))
        rows, known = _groups(core, site, extent, operand, size)
        enabled = extent.enabled().reshape(rows.shape)
        if kind == "SUM":
            results = reduction.tree_sum(core.control, rows, enabled)[:, None]
        else:
            results = _with_indices(*reduction.extreme(kind, rows, enabled), _ONLY_VALUE if by_block else order)
            if not by_block:
                core.state(_Accumulator).extreme = partial(_overall, kind, rows, enabled, known)
        per_repeat = results.size // extent.repeats
        indices = np.arange(extent.repeats)[:, None] * between_results * per_repeat + np.arange(per_repeat)
        # Where no lane counts, the 910B leaves the destination alone and the 950 writes the neutral value.
        fills = newer and not core.state(api.MaskMode).counts
        written = np.ones(len(rows), np.bool_) if fills else enabled.any(axis=-1)
        known = None if known is None else known[written].repeat(results.shape[-1])
        target = Operand(to.start(place), results.dtype, indices.reshape(results.shape)[written].ravel())
        alignment = min(per_repeat * results.itemsize, BLOCK_BYTES)
        store(core, target, Values(results[written].ravel(), known), place, alignment)

    return run


def _in_sequence(core: Core, rows: Array) -> Array:
    if core.shortcuts and rows.dtype.type is np.float32:
        return conversion.settle_nans(np.add.accumulate(rows)[-1:])
    total = rows[:1]
    for index in range(1, len(rows)):
        total = arithmetic.OPERATIONS["add"](core.control, total, rows[index : index + 1])
    return total


def _total(core: Core, rows: Array, count: int | None) -> Array:
    """`count` is given in the count form. Disabled lanes hold zero."""
    if count and core.chip.arch == 2201:
        return _in_sequence(core, reduction.tree_sum(core.control, rows))
    if count and core.chip.arch != 3510:  # the whole repeats first, and then the rest
        sums, whole = reduction.tree_sum(core.control, rows), max(count // rows.shape[1], 1)
        return _in_sequence(core, np.append(reduction.tree_sum(core.control, sums[None, :whole]), sums[whole:]))
    if rows.dtype.kind != "f" or (count and REPEAT_BYTES < count * rows.itemsize <= 4 * REPEAT_BYTES):
        return reduction.tree_sum(core.control, _in_sequence(core, rows))
    return reduction.tree_sum(core.control, reduction.tree_sum(core.control, rows)[None])


def _sum_on_tiles(core: Core, site: Site, to: Tensor, source: Tensor, dtype: np.dtype[Any], count: int) -> bool:
    """The shortcut, for whole repeats in the count form. With False, it has done nothing."""
    key = site.place, dtype, count, to.pointer, source.pointer
    found = core.tiles.get(key) or tiles.reduced(core, key, to.pointer, source.pointer, dtype, count, site.place)
    if not found:
        return False
    (read,), target = found.sources, found.target
    if read.flag_bytes.find(False, read.start, read.stop) >= 0:
        return False
    api.start_counted(core, site, count)
    for report in found.reads:
        report()
    total = _total(core, found.inputs[0].reshape(-1, REPEAT_BYTES // dtype.itemsize), count)
    for report in target.reports:
        report()
    found.output[:], target.defined[:] = total, target.all_defined
    core.state(_Accumulator).total = Values(total)
    if site.chip.arch != 3510:
        core.clocks.order(VECTOR, SCALAR)
    return True


def _whole(site: Site) -> Run:
    kind, place, newer = _kind(site), site.place, api.is_950(site)
    dtype = api.element_type(site, "f16 f32", "i64 u64" if kind == "SUM" else "i16 u16 i32 u32 i64 u64")
    width = dtype.itemsize
    keeps_mask = "setsMask" in site.template and not site.value("setsMask") and site.chip.arch == 2201
    has_shortcut = kind == "SUM" and site.chip.arch in (2201, 3510) and not keeps_mask

    def run(core: Core, to: Tensor, source: Tensor, scratch: Tensor, *tail: Any) -> None:
        with_index, count = kind != "SUM" and tail[-1], tail[0] if len(tail) < 3 else None
        is_whole = has_shortcut and count and not count * width % REPEAT_BYTES
        if is_whole and _sum_on_tiles(core, site, to, source, dtype, tail[0]):
            return
        if count is None:
            extent, strides = api.masked(core, site, width, tail[0], tail[1]), (1, tail[2])
        elif keeps_mask:
            extent, strides = api.masked(core, site, width, None, 1), None
        else:
            extent, strides = api.counted(core, site, width, count), None
        if not extent.count:
            api.require_addressable(site, extent, source)
            return
        operand = Operand(source.start(place), dtype, extent.where(width, strides))
        rows, known = _groups(core, site, extent, operand, extent.per_repeat)
        if kind == "SUM":
            results = _total(core, rows, count)
        else:
            found = reduction.extreme(kind, rows.reshape(1, -1), extent.enabled().reshape(1, -1))
            results = _with_indices(*found, _VALUE_INDEX if with_index else _ONLY_VALUE).ravel().view(dtype)
            core.state(_Accumulator).extreme = partial(_overall, kind, rows, extent.enabled(), known)
        if not newer and (kind != "SUM" or count is None or site.chip.arch != 2201):
            used = extent.repeats * (1 if kind == "SUM" else 2)
            spoiled = Values(np.zeros(used, dtype), np.zeros(used, np.bool_))
            store(core, Operand(scratch.start(place), dtype, used), spoiled, place)
        values = Values(results, None if known is None else np.zeros(results.size, np.bool_))
        store(core, Operand(to.start(place), dtype, results.size), values, place, width)
        if kind == "SUM":
            core.state(_Accumulator).total = values
        if not newer and (
            kind != "SUM" or count or extent.repeats <= extent.per_repeat
        ):  # the scalar unit finishes these
            core.clocks.order(VECTOR, SCALAR)

    return run


@LIBRARY.call("template <class T> T GetReduceRepeatSumSpr()")
@LIBRARY.call("template <class T> T GetAccVal()")
def _accumulated(site: Site) -> Run:
    dtype = api.element_type(site, "f16 f32", "")

    def run(core: Core) -> Any:
        total = core.state(_Accumulator).total
        if total is None or total.data.dtype != dtype:
            raise site.place.not_modelled(f"{site.name} with no ReduceSum of {site.element()} before it")
        if total.known is not None:
            raise site.place.finding("uninitialized", "the last ReduceSum added undefined elements")
        return total.data[0].item()

    return run


@LIBRARY.call("int64_t GetReduceRepeatSumSpr()")
@LIBRARY.call("int64_t GetAccVal()")
def _accumulated_bits(site: Site) -> Run:
    def run(core: Core) -> int:
        total = core.state(_Accumulator).total
        element = types.HALF if total and total.data.itemsize == 2 else types.FLOAT
        value = _accumulated(replace(site, template={"T": element}))(core)
        return int.from_bytes(element.dtype.type(value).tobytes(), "little")

    return run


@LIBRARY.call("template <class T> T _last_extreme(int32_t part)")
def _last_extreme(site: Site) -> Run:
    if site.chip.arch not in (2002, 2201):
        raise site.unsupported(f"{site.chip.name} has no GetReduceRepeatMaxMinSpr")
    dtype = site.element(allowed="half float").dtype

    def run(core: Core, part: int) -> Any:
        search = core.state(_Accumulator).extreme
        if search is None or (found := search()).data.dtype != dtype:
            raise site.place.not_modelled(f"GetReduceRepeatMaxMinSpr with no reduction of {site.element()} before it")
        if found.known is not None:
            raise site.place.finding("uninitialized", "the last reduction compared undefined elements")
        return found.data[part]

    return run


_T, _D = "const LocalTensor<T>&", "const LocalTensor<D>&"
_STRIDES = "int32_t resultStride, int32_t blockStride, int32_t repeatStride"
_ORDER = "ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX"
_BY_KIND = "template <ReduceType kind, class D, class T, bool setsMask = true> void"
_BY_NAME = "template <class T, bool setsMask = true, class D> void"
for _mask in api.MASKS:
    _rest = f"{_D}, {_T}, {_mask}, int32_t repeats, {_STRIDES}"
    for _signature in (
        f"{_BY_KIND} ReducePairElem({_rest})",
        f"{_BY_KIND} ReduceDataBlock({_rest})",
        f"{_BY_KIND} ReduceRepeat({_rest}, {_ORDER})",
        f"{_BY_NAME} PairReduceSum({_D}, {_T}, int32_t repeats, {_mask}, {_STRIDES})",
        f"{_BY_NAME} WholeReduceSum({_rest})",
        f"{_BY_NAME} RepeatReduceSum({_D}, {_T}, int32_t repeats, {_mask}, int32_t, int32_t, int32_t, int32_t)",
        *(f"{_BY_NAME} WholeReduce{kind}({_rest}, {_ORDER})" for kind in ("Max", "Min")),
        *(
            f"{_BY_NAME} BlockReduce{kind}({_D}, {_T}, int32_t repeats, {_mask}, {_STRIDES})"
            for kind in ("Sum", "Max", "Min")
        ),
    ):
        LIBRARY.call(_signature)(_partial)
for _tail in ("int32_t count", *(f"{mask}, int32_t repeats, int32_t repeatStride" for mask in api.MASKS)):
    LIBRARY.call(f"template <class T, bool setsMask = true> void ReduceSum({_T}, {_T}, {_T}, {_tail})")(_whole)
    for _name in ("ReduceMax", "ReduceMin"):
        LIBRARY.call(f"template <class T> void {_name}({_T}, {_T}, {_T}, {_tail}, bool index = false)")(_whole)
