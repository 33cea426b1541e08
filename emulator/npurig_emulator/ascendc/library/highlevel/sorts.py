"""`Sort`, of records on every chip and of plain elements on the 950, and `TopK`."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from npurig.device.dtypes import Array, is_float
from npurig_emulator.ascendc.hardware.arithmetic import ranks
from npurig_emulator.ascendc.hardware.conversion import bits_of
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.operands import Operand, Values, load, load_defined
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.highlevel.matrices import (
    Matrix,
    MatrixWork,
    dense,
    each_part,
    element,
    on_950,
    per_block,
    require_fit,
    round_up,
)
from npurig_emulator.ascendc.library.highlevel.tilings import by_name
from npurig_emulator.ascendc.library.highlevel.work import SCRATCH, TENSOR, Work, add_overloads, wide

LIBRARY = Library(
    "AscendC",
    """
    enum class SortType { RADIX_SORT, MERGE_SORT };
    struct SortConfig { SortType type = SortType::RADIX_SORT; bool isDescend = false; };
    constexpr SortConfig DEFAULT_SORT_CONFIG = {};
    enum class TopKMode { TOPK_NORMAL, TOPK_NSMALL };
    enum class TopKAlgo { RADIX_SELECT, MERGE_SORT };
    enum class TopKOrder { UNSET, LARGEST, SMALLEST };
    struct TopKConfig { TopKAlgo algo = TopKAlgo::MERGE_SORT; TopKOrder order = TopKOrder::UNSET; bool sorted = true; };
    constexpr TopKConfig defaultTopKConfig = {};
    struct TopKInfo { int32_t outter = 1, inner, n; };
    """,
)
_RUN, _RECORD_BYTES = 32, 8
_MOST_REPEATS, _LONGEST_ROW = 255, 4096
_WORD, _INDEX = np.dtype(np.uint32), np.dtype(np.int32)
_RADIX_TYPES = "i8 u8 i16 u16 bf16 i32 u32 i64 u64"


def _order(keys: Array, descends: bool, by_bits: bool) -> Array:
    """Equal keys keep their order. A merge puts NaN first either way, and a radix sort goes by its sign."""
    if by_bits:
        rank = ranks(keys) if is_float(keys.dtype) else keys
        return np.argsort(~rank if descends else rank, kind="stable")
    values = wide(keys)
    return np.asarray(np.lexsort((-values if descends else values, ~np.isnan(values))))


def _require_defined(site: Site, keys: Values) -> Array:
    if keys.known is not None:
        detail = f"element {int(keys.known.argmin())} of {site.name}'s source is undefined, and is used as a key"
        raise site.place.finding("uninitialized", detail)
    return keys.data


@LIBRARY.call(
    f"template <class T, bool whole> void Sort({TENSOR}, {TENSOR}, const LocalTensor<uint32_t>& indices, "
    "LocalTensor<T>& scratch, int32_t repeats)"
)
def _sort_records(site: Site) -> Run:
    dtype, place, is_whole = element(site, 0, "f16 f32"), site.place, site.value("whole")

    def run(core: Core, to: Tensor, source: Tensor, indices: Tensor, shared: Tensor, repeats: int) -> None:
        if not 0 <= repeats <= _MOST_REPEATS:
            raise place.finding("out-of-bounds", f"Sort takes 0 to {_MOST_REPEATS} repeats, not {repeats}")
        count = _RUN * repeats
        # They are read before any merge, so they may lie in the scratch space.
        keys = load_defined(core, Operand(source.start(place), dtype, count), "a key to sort", place)
        labels = load(core, Operand(indices.start(place), _WORD, count), place)
        positions = np.arange(count).reshape((1, -1) if is_whole else (-1, _RUN))
        order = np.take_along_axis(positions, _order(keys[positions], True, False), 1).ravel()
        records = np.stack([bits_of(keys).astype(_WORD), labels.data], axis=1)[order].ravel()
        known = None if labels.known is None else np.stack([np.ones(count, np.bool_), labels.known], 1)[order].ravel()
        size = _RECORD_BYTES * count if is_whole and repeats > 1 else 0
        with Work(core, site, shared, scratch=size, touches=size, resets_mask=False) as work:
            work.write(to, _WORD, 2 * count, Values(records, known))

    return run


def _radix_scratch(count: int, width: int, index_width: int, makes_indices: bool, reuses: bool) -> int:
    if width == 1:
        each = 5 if makes_indices else 7
    else:
        each = 7 + (4 if makes_indices else 0) + (0 if reuses else width + index_width)
    return 512 + each * round_up(count, _RUN)


def _sort(site: Site, tensors: int) -> Run:
    if not on_950(site):
        raise site.place.not_modelled(f"Sort with a SortConfig on {site.chip.name}", ", where it does nothing")
    config, reuses = site.value("config"), site.value("reuses")
    is_radix, descends = config["type"] == "RADIX_SORT", config["isDescend"]
    dtype = element(site, 0, "f16 f32", _RADIX_TYPES if is_radix else "")
    index = element(site, 1, "u32", "i32 i64 u64" if is_radix else "") if tensors > 2 else _WORD

    def run(core: Core, to: Tensor, *arguments: Any) -> None:
        *others, shared, count = arguments
        source, labels = others[min(1, tensors - 2)], others[2] if tensors == 4 else None
        require_fit(site, count)
        if not is_radix and count % _RUN:
            raise site.place.finding("misaligned", f"a merge sort takes a multiple of 32 elements, not {count}")
        size = _radix_scratch(count, dtype.itemsize, index.itemsize if labels else 0, tensors == 3, reuses)
        size = size if is_radix else _RECORD_BYTES * count
        with Work(core, site, shared, scratch=size, touches=size, in_place=False) as work:
            keys = _require_defined(site, work.read(source, dtype, count))
            order = _order(keys, descends, is_radix)
            work.write(to, dtype, count, Values(keys[order]))
            if tensors > 2:
                given = work.read(labels, index, count) if labels else Values(np.arange(count, dtype=index))
                work.write(others[0], index, count, each_part(lambda part: part[order], given))
            if not is_radix:
                work.spoil(to, _WORD, 2 * count)
            # An ascending merge negates its source.
            if (reuses and dtype.itemsize > 1) if is_radix else not descends:
                work.spoil(source, dtype, count)
            if is_radix and reuses and labels and dtype.itemsize > 1:
                work.spoil(labels, index, count)

    return run


_TAIL = "bool reuses = false, const SortConfig& config = DEFAULT_SORT_CONFIG> void Sort"
_OTHERS = "const LocalTensor<U>&"
for _types, _tensors in (
    ("class T", [TENSOR, TENSOR]),
    ("class T", [TENSOR, "const LocalTensor<uint32_t>&", TENSOR]),
    ("class T, class U", [TENSOR, _OTHERS, TENSOR, _OTHERS]),
):
    add_overloads(
        LIBRARY,
        f"template <{_types}, {_TAIL}",
        [*_tensors, f"?{SCRATCH}", "uint32_t count"],
        partial(_sort, tensors=len(_tensors)),
    )


def _top_scratch(site: Site, dtype: np.dtype[Any], rows: int, inner: int, k: int, largest: bool) -> int:
    is_small, width = site.value("mode") == "TOPK_NSMALL", dtype.itemsize
    indices = 0 if site.value("indexed") else 4 * inner * (rows if is_small else 1)
    if site.value("config")["algo"] == "RADIX_SELECT":
        copy = 0 if site.value("reuses") or (dtype.kind == "u" and largest) else width * inner
        selection = width * (max(inner, 256) if width == 8 else inner) + max(4 * inner, 512)
        return selection + copy + indices + _radix_scratch(k, width, 4, False, False)
    if not is_small:
        return 16 * inner + indices
    return 8 * inner * rows + indices + (0 if on_950(site) else 64 + (0 if largest else width * inner * rows))


def _top(site: Site) -> Run:
    config, is_small, tiling = site.value("config"), site.value("mode") == "TOPK_NSMALL", by_name(site, "Tiling")
    is_radix, place = config["algo"] == "RADIX_SELECT", site.place
    dtype = element(site, 0, "f16 f32", _RADIX_TYPES if is_radix else "")
    if is_radix and not (on_950(site) and config["sorted"]):
        raise place.not_modelled("TopK by RADIX_SELECT, unless it is sorted and on the 950")

    def run(core: Core, to: Tensor, positions: Tensor, source: Tensor, labels: Tensor, *rest: Any) -> None:
        finished, shared, k, given, (rows, inner, length), largest = rest
        if is_radix and config["order"] != "UNSET":
            largest = config["order"] == "LARGEST"
        if inner % _RUN or not 1 <= k <= length <= inner <= (_RUN if is_small else inner if is_radix else _LONGEST_ROW):
            rule = f"1 <= k <= n <= inner, and an inner of {'32' if is_small else '32, 64 and so on to 4096'}"
            raise place.finding("out-of-bounds", f"TopK needs {rule}; k is {k}, n is {length} and inner is {inner}")
        plan = tiling(given)
        planned = rows * (k if is_small else round_up(k, per_block(dtype)))
        if not is_radix and (plan.allDataSize, plan.maskOffset) != (rows * inner, planned):
            raise place.finding("out-of-bounds", f"TopK's tiling was not made for {k} of {rows} x {inner} elements")
        size = _top_scratch(site, dtype, rows, inner, k, largest)
        with MatrixWork(core, site, shared, scratch=size, touches=size, in_place=False) as work:
            keys = _require_defined(site, work.load(source, dtype, Matrix(rows, length if is_radix else inner, inner)))
            order = _order(keys, largest, is_radix)[:, :k]
            chosen = Values(order.astype(_INDEX))
            if site.value("indexed"):
                every = work.load(labels, _INDEX, dense(rows if is_small else 1, inner))
                chosen = each_part(lambda part: np.take_along_axis(part, order, 1), every)
            if site.value("finishes") and not is_small:
                done = load_defined(core, Operand(finished.start(place), np.dtype(np.uint8), rows), "a flag", place, 1)
                chosen = Values(np.where(done[:, None], _INDEX.type(length), chosen.data), chosen.known)
            for tensor, kind, values in (
                (to, dtype, Values(np.take_along_axis(keys, order, 1))),
                (positions, _INDEX, chosen),
            ):
                where = Matrix(
                    rows, k, k if is_small else round_up(k, per_block(kind))
                ).where  # the rest of each row stays
                work.write(tensor, kind, where, each_part(np.ravel, values))
            if rows and not (largest or is_small or is_radix):  # it negates the results with their padding
                padding = Matrix(rows, k, planned // rows).indices(k, planned // rows).ravel()
                data, known = load(core, Operand(to.start(place), dtype, padding), place)
                work.write(to, dtype, padding, Values(-data, known))
            if site.value("reuses") and on_950(site):
                work.spoil(source, dtype, rows * inner)

    return run


_INDICES = "const LocalTensor<int32_t>&"
add_overloads(
    LIBRARY,
    "template <class T, bool indexed = false, bool finishes = false, bool reuses = false, "
    "TopKMode mode = TopKMode::TOPK_NORMAL, const TopKConfig& config = defaultTopKConfig> void TopK",
    [
        *(TENSOR, _INDICES, TENSOR, _INDICES, "const LocalTensor<bool>&", f"?{SCRATCH}", "int32_t k"),
        *("const TopkTiling&", "const TopKInfo&", "bool largest = true"),
    ],
    _top,
)
