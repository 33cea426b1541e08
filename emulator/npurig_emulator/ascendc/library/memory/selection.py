"""Comparing tensors into packed bits, and choosing elements by such bits."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware import arithmetic
from npurig_emulator.ascendc.hardware.clocks import VECTOR
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Pointer
from npurig_emulator.ascendc.hardware.operands import (
    REPEAT_BYTES,
    Extent,
    Operand,
    Values,
    all_known,
    load,
    require_whole_overlap,
    store,
)
from npurig_emulator.ascendc.library.binding import Library, Run, Site, Slot
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.memory import forms as api
from npurig_emulator.ascendc.library.memory.lanewise import FLEXIBLE, scalar_operand, scalar_position
from npurig_emulator.ascendc.library.memory.reserve import spoil_reserve

LIBRARY = Library(
    "AscendC",
    """
    enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
    CONSTRUCTED struct GatherMaskParams {
        uint8_t src0BlockStride = 1; uint16_t repeatTimes = 0, src0RepeatStride = 8; uint8_t src1RepeatStride = 8; };
    """,
)
_BYTE = np.dtype(np.uint8)
_COMPARISONS = ("LT", "GT", "EQ", "LE", "GE", "NE")
_REGISTER_BITS = 128
_SAME_BITS_EACH_REPEAT, _WITH_SCALAR = 0, 1


class _Register:
    """Where a Compare with no destination leaves its bits."""

    def __init__(self) -> None:
        self.bits = Values(np.zeros(_REGISTER_BITS, np.bool_), np.zeros(_REGISTER_BITS, np.bool_))


def _packed(bits: Values) -> Values:
    """A byte with a defined bit counts as defined, or a tail that ends inside a byte would spoil its neighbours."""
    known = None if bits.known is None else np.packbits(bits.known) != 0
    return Values(np.packbits(bits.data, bitorder="little"), known)


def _bits(core: Core, site: Site, tensor: Tensor, indices: Array) -> Values:
    data, known = load(core, Operand(tensor.start(site.place), _BYTE, indices // 8), site.place)
    return Values((data >> (indices % 8).astype(np.uint8) & 1).astype(np.bool_), known)


def _sources(
    core: Core, site: Site, extent: Extent, dtype: np.dtype[Any], pair: tuple[Any, Any], scalar: int | None, tail: Any
) -> list[Values]:
    """`scalar` is the position of the operand that is one number."""
    found = []
    for position, each in enumerate(pair):
        if position == scalar:
            found.append(Values(scalar_operand(core, site, each, dtype)))
        else:
            operand = api.operand(site, each, dtype, extent, tail, 1 + position if scalar is None else 1)
            found.append(load(core, operand, site.place))
    return found


def _comparer(site: Site) -> Run:
    """Gives one bit for each lane of each repeat."""
    if "A" in site.template:
        element = api.element_of(site, "A") or api.element_of(site, "B") or site.template["A"]
        site = replace(site, template={**site.template, "T": element})
    dtype, newer = api.element_type(site, "f16 f32 i32", api.EVERY_TYPE), api.is_950(site)
    scalar = scalar_position(site, dtype) if "A" in site.template else None

    def run(core: Core, a: Any, b: Any, number: int, *tail: Any) -> Values:
        mode, extent = _COMPARISONS[number], api.extent_of(core, site, dtype.itemsize, tail)
        if site.chip.arch == 2201 and dtype.kind == "i" and mode != "EQ":
            raise site.unsupported(f"{site.chip.name} compares int32_t only with EQ, not {mode}")
        if not newer and len(tail) == 1 and extent.count % extent.per_repeat:
            raise site.place.finding(
                "misaligned",
                f"{site.name} on {site.chip.name} takes whole repeats of {REPEAT_BYTES} bytes, and would leave out "
                f"the last {extent.count % extent.per_repeat} of these {extent.count} elements",
            )
        if site.chip.arch in (2201, 2002) and len(tail) > 1:  # it ignores the mask
            extent = Extent(extent.per_repeat, extent.per_repeat * tail[1])
        left, right = _sources(core, site, extent, dtype, (a, b), scalar, tail)
        size = extent.count if len(tail) == 1 else None
        bits, known = arithmetic.COMPARISONS[mode](left.data, right.data), all_known(left.known, right.known)
        known = None if known is None else extent.grid(known, True).ravel()[:size]
        return Values(extent.grid(bits).ravel()[:size], known)

    return run


def _store_bits(core: Core, site: Site, to: Tensor, bits: Values) -> None:
    packed = _packed(bits)
    store(core, Operand(to.start(site.place), _BYTE, packed.data.size), packed, site.place)


def _compare(site: Site) -> Run:
    compare = _comparer(site)
    return lambda core, to, *rest: _store_bits(core, site, to, compare(core, *rest))


def _require_register(site: Site) -> None:
    if site.chip.arch == 3002:
        raise site.unsupported(f"{site.chip.name} has no register for the bits of a comparison ({site.name})")


def _compare_to_register(site: Site) -> Run:
    _require_register(site)
    compare = _comparer(site)

    def run(core: Core, a: Tensor, b: Tensor, mode: int, mask: Any, strides: list[int]) -> None:
        bits, known = compare(core, a, b, mode, mask, 1, strides)
        if bits.size > _REGISTER_BITS:
            raise site.place.not_modelled(f"a Compare of {bits.size} lanes into the mask register, in counter mode")
        unused = 0, _REGISTER_BITS - bits.size
        known = None if known is None else np.pad(known, unused, constant_values=True)
        core.state(_Register).bits = Values(np.pad(bits, unused), known)

    return run


@LIBRARY.call("template <class T> void GetCmpMask(const LocalTensor<T>& to)")
def _get_register(site: Site) -> Run:
    _require_register(site)
    return lambda core, to: _store_bits(core, site, to, core.state(_Register).bits)


@LIBRARY.call("template <class T> void SetCmpMask(const LocalTensor<T>& source)")
def _set_register(site: Site) -> Run:
    _require_register(site)

    def run(core: Core, source: Tensor) -> None:
        size = _REGISTER_BITS // 8
        data, known = load(core, Operand(source.start(site.place), _BYTE, size), site.place, size)
        bits = np.unpackbits(data, bitorder="little").view(np.bool_)
        core.state(_Register).bits = Values(bits, None if known is None else known.repeat(8))

    return run


def _from_register(core: Core, site: Site, dtype: np.dtype[Any]) -> Any:
    """Its first bits, as one number."""
    (bits, known), count = core.state(_Register).bits, 8 * dtype.itemsize
    if known is not None and not known[:count].all():
        raise site.place.finding("uninitialized", "this Select needs SetCmpMask first, with defined bytes")
    return np.packbits(bits[:count], bitorder="little").view(dtype)[0]


def _select_by_register(site: Site) -> Run:
    """With no mask among its arguments. The register holds the bits, the scalar, or the address of the bits."""
    _require_register(site)
    dtype, place = api.element_type(site, "f16 f32", api.EVERY_TYPE), site.place
    mode = site.value("mode") if "mode" in site.template else ""

    def run(core: Core, to: Tensor, first: Tensor, second: Tensor, repeats: int, strides: list[int]) -> None:
        extent, tail = api.masked(core, site, dtype.itemsize, None, repeats), (None, repeats, strides)
        repeat, lane = extent.positions
        if mode == "VSEL_CMPMASK_SPR":
            data, known = core.state(_Register).bits
            bits = Values(data[lane], None if known is None else known[lane])
        elif mode:
            address = core.pointer("ub", int(_from_register(core, site, np.dtype(np.uint32))), place)
            assert isinstance(address, Pointer)
            bits = _bits(core, site, Tensor(address), repeat * extent.per_repeat + lane)
        else:
            bits = _bits(core, site, first, repeat * extent.per_repeat + lane)
        pair, scalar = ((first, second), None) if mode else ((second, _from_register(core, site, dtype)), 1)
        chosen = _chosen(bits, *_sources(core, site, extent, dtype, pair, scalar, tail))
        store(core, api.operand(site, to, dtype, extent, tail, 0), chosen, place)

    return run


def _chosen(bits: Values, first: Values, second: Values) -> Values:
    known = np.where(bits.data, *(True if each.known is None else each.known for each in (first, second)))
    return Values(np.where(bits.data, first.data, second.data), all_known(known, bits.known))


def _select(site: Site) -> Run:
    dtype = api.element_type(site, "f16 f32", api.EVERY_TYPE)
    both = api.is_tensor(site, "A", dtype) & api.is_tensor(site, "B", dtype)

    def run(core: Core, to: Tensor, chooser: Tensor, a: Any, b: Any, mode: int, *tail: Any) -> None:
        if not both and mode != _WITH_SCALAR:
            raise site.place.compile_error("Select with a scalar takes VSEL_TENSOR_SCALAR_MODE")
        scalar = scalar_position(site, dtype) if mode == _WITH_SCALAR else None
        extent = api.extent_of(core, site, dtype.itemsize, tail)
        has_barriers = core.chip.arch == 2201
        if mode != _SAME_BITS_EACH_REPEAT:
            spoil_reserve(core, site)
        if has_barriers:
            core.clocks.order(VECTOR, VECTOR)
        target = api.operand(site, to, dtype, extent, tail, 0)
        for position, each in enumerate((a, b)):
            if position != scalar:
                source = api.operand(site, each, dtype, extent, tail, 1 + position if scalar is None else 1)
                require_whole_overlap(extent, target, source, site.place)
        repeat, lane = extent.positions
        bits = _bits(core, site, chooser, lane if mode == _SAME_BITS_EACH_REPEAT else repeat * extent.per_repeat + lane)
        chosen = _chosen(bits, *_sources(core, site, extent, dtype, (a, b), scalar, tail))
        store(core, target, chosen, site.place)
        if has_barriers and len(tail) == 1 and scalar is None:
            core.clocks.order(VECTOR, VECTOR)

    return run


_PATTERNS = {1: (2, 0), 2: (2, 1), 3: (4, 0), 4: (4, 1), 5: (4, 2), 6: (4, 3), 7: (1, 0)}
"""One element in so many, and which."""
_EVERY_ELEMENT = 7


def _gather_mask(site: Site) -> Run:
    dtype, place = api.element_type(site, api.WIDE_TYPES, "i8 u8"), site.place
    per_block = BLOCK_BYTES // dtype.itemsize

    def run(
        core: Core, to: Tensor, source: Tensor, pattern: Any, counts: bool, mask: int, steps: list[int], kept: Slot
    ) -> None:
        between_blocks, repeats, between_repeats, between_patterns = steps
        length = mask if counts else REPEAT_BYTES // dtype.itemsize
        count = repeats * length
        if counts and site.chip.arch == 2002:  # there the mask counts the elements of all repeats
            count, length = mask, REPEAT_BYTES // dtype.itemsize
        if pattern == _EVERY_ELEMENT and site.chip.arch == 2002:
            raise site.unsupported(f"{site.chip.name} has the built-in patterns 1 to 6")
        repeat, lane = np.divmod(np.arange(api.counted(core, site, 1, count).count), max(length, 1))
        if isinstance(pattern, Tensor):
            wanted, known = _bits(core, site, pattern, repeat * between_patterns * 8 * BLOCK_BYTES + lane)
            if known is not None:
                raise place.finding("uninitialized", f"the pattern at {pattern.pointer} has undefined bits")
        elif pattern in _PATTERNS:
            wanted = lane % _PATTERNS[pattern][0] == _PATTERNS[pattern][1]
        else:
            raise place.finding("out-of-bounds", f"the built-in patterns are 1 to 7, not {pattern}")
        indices = (repeat * between_repeats + lane // per_block * between_blocks) * per_block + lane % per_block
        values = load(core, Operand(source.start(place), dtype, indices[wanted]), place)
        store(core, Operand(to.start(place), dtype, values.data.size), values, place)
        kept.set(values.data.size)

    return run


_T, _U = "const LocalTensor<T>&", "const LocalTensor<U>&"
_STRIDES = "const BinaryRepeatParams& strides"
_DEFAULTS = "class D = BinaryDefaultType, class E = BinaryDefaultType"
api.add_forms(
    LIBRARY,
    f"template <class T, class U, bool setsMask = true> void Compare({_U}, {_T}, {_T}, CMPMODE",
    _STRIDES,
    _compare,
)
for _name in ("Compares", "CompareScalar"):
    _head = f"template <{_DEFAULTS}, {FLEXIBLE}, class U, class A, class B> void {_name}({_U}, A, B, CMPMODE"
    api.add_forms(LIBRARY, _head, "const UnaryRepeatParams& strides", _compare)
_SELECT = f"class T, class U, class A, class B> void Select({_T}, {_U}, A, B, SELMODE"
api.add_forms(LIBRARY, f"template <{_DEFAULTS}, {FLEXIBLE}, {_SELECT}", _STRIDES, _select, count=False)
LIBRARY.call(f"template <{_DEFAULTS}, const BinaryConfig& config = DEFAULT_BINARY_CONFIG, {_SELECT}, int32_t count)")(
    _select
)
for _head in (f"SELMODE mode> void Select({_T}, {_T}", f"class U> void Select({_T}, {_U}"):
    LIBRARY.call(f"template <class T, {_head}, {_T}, uint8_t repeats, {_STRIDES})")(_select_by_register)
for _mask in api.MASKS:
    _head = f"template <class T, bool setsMask = true> void Compare({_T}, {_T}, CMPMODE"
    LIBRARY.call(f"{_head}, {_mask}, {_STRIDES})")(_compare_to_register)
_REST = "bool counts, uint32_t mask, const GatherMaskParams& strides, uint64_t& kept"
LIBRARY.call(f"template <class T, class U> void GatherMask({_T}, {_T}, {_U}, {_REST})")(_gather_mask)
LIBRARY.call(f"template <class T> void GatherMask({_T}, {_T}, uint8_t pattern, {_REST})")(_gather_mask)
