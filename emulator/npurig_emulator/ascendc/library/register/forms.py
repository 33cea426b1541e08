"""How the register operations that touch no memory are declared and checked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from npurig.device.dtypes import Array, Bytes
from npurig_emulator.ascendc.hardware import arithmetic, complex_numbers
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.registers import Mask, Register, Tracked, interleave
from npurig_emulator.ascendc.hardware.vector_unit import Running
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Binder, Library, Run, Site
from npurig_emulator.ascendc.library.register.elements import is_pair, lane_type, pair_width

FLOATS = "half float"
WORDS = "int32_t uint32_t"
LONGS = "int64_t uint64_t"
WIDE_INTEGERS = f"int16_t uint16_t {WORDS} {LONGS}"
INTEGERS = f"int8_t uint8_t {WIDE_INTEGERS}"
REALS = f"{INTEGERS} {FLOATS} bfloat16_t"
COMPLEX = "complex32 complex64"
ZEROING = "MaskMergeMode mode = MaskMergeMode::ZEROING"


def declare(
    library: Library, names: str, template: str, parameters: str, *, batchable: bool = True, replayable: bool = True
) -> Callable[[Binder], Binder]:
    """Declares a call under each of its names, with the template parameters in Huawei's order.

    In `template`, a lone name is a type that may be left out. In `parameters`, `A` and `B` are registers of two types,
    `M` is a mask, and `S` is a scalar. A register or mask in lower case is passed by value.
    """
    given = [part if " " in part else f"class {part} = DefaultType" for part in template.split(", ") if part]
    spelled, seen = [], Counter[str]()
    for letter in parameters.split():
        const, name = "const " if letter.islower() else "", f"{letter.upper()}{seen[letter.upper()]}"
        seen[letter.upper()] += 1
        if letter.upper() in "AB":
            given += [f"class {name}", f"const RegTrait& {name}trait"]
            spelled.append(f"{const}RegTensor<{name}, {name}trait>&")
        else:
            spelled.append("S" if letter == "S" else f"{const}MaskReg&")
    makes_mask_of_lanes = parameters.startswith("M") and "A" in parameters
    call = partial(library.call, batchable=batchable, replayable=replayable and not makes_mask_of_lanes)
    head = f"template <{', '.join(given)}> " if given else ""

    def add(binder: Binder) -> Binder:
        for name in names.split():
            call(f"{head}void {name}({', '.join(spelled)})")(partial(_traceable, binder))
        return binder

    return add


def _traceable(binder: Binder, site: Site) -> Run:
    run = binder(site)

    def traceable(core: Core, *arguments: Any) -> None:
        unit = core.state(Running).unit
        if unit and (batch := unit.ordering.batch) and batch.trace:
            batch.trace(run, core, arguments)
        elif core.tape:
            core.tape.call(run, core, arguments)
        else:
            run(core, *arguments)

    return traceable


def element_of(site: Site, allowed: str = "", group: str = "A", spelled: str = "T") -> types.Scalar:
    """The one type of a group of registers."""
    names = [name for name in (f"{group}{index}" for index in range(4)) if name in site.template]
    if len({(site.template[name], is_pair(site, f"{name}trait")) for name in names}) > 1:
        kinds = [
            f"{site.template[name]} (RegTraitNumTwo)" if is_pair(site, f"{name}trait") else str(site.template[name])
            for name in names
        ]
        raise site.place.compile_error(f"{site.name} takes registers of one type, and is given {', '.join(kinds)}")
    return lane_type(site, allowed, register=names[0], spelled=spelled)


def paired(site: Site, group: str = "A") -> bool:
    return bool(pair_width(site, f"{group}0", f"{group}0trait"))


def is_complex(element: object) -> bool:
    return str(element) in COMPLEX.split()


def scalar_as(site: Site, element: types.Scalar) -> Callable[[Any], Array]:
    """What turns the scalar argument into an element."""
    given = site.element("S")
    if given.kind == "raw" and given is not element:
        raise site.place.compile_error(f"{site.name} cannot convert {given} to {element}")
    convert = complex_numbers.from_real if is_complex(element) and given is not element else arithmetic.scalar
    return lambda value: convert(value, element.dtype)


def merges(site: Site, *, may: bool = False) -> bool:
    """Whether disabled lanes keep their values."""
    mode = site.value("mode") if "mode" in site.template else "ZEROING"
    mode = mode.get("mrgMode") if isinstance(mode, dict) else mode
    if mode != "ZEROING" and not (may and mode == "MERGING"):
        raise site.place.compile_error(f"{site.name} does not take MaskMergeMode::{mode}")
    return bool(mode == "MERGING")


def with_pairs(site: Site, run: Run, results: int = 1) -> Run:
    """Lets code for single registers serve RegTraitNumTwo too. The first arguments take the results."""
    if not paired(site):
        return run
    width, place = site.element("A0").size, site.place

    def widened(value: Any, is_result: bool) -> Any:
        if isinstance(value, Mask):
            return Mask() if is_result else value.doubled(place)
        return value.joined(width) if isinstance(value, Register) else value

    def run_joined(core: Core, *arguments: Any) -> None:
        wide = [widened(value, position < results) for position, value in enumerate(arguments)]
        run(core, *wide)
        for target, whole in zip(arguments[:results], wide, strict=False):
            if isinstance(target, Mask):
                target.derive(whole.bits[..., ::2], None if whole.flaws is None else whole.flaws[..., ::2], (whole,))
            else:
                target.split(whole, width)

    return run_joined


def either(*flaws: Bytes | None) -> Bytes | None:
    found = [each for each in flaws if each is not None]
    return reduce(np.bitwise_or, found) if found else None


def used_flaws(sources: Sequence[Register], mask: Mask, enabled: Array | None, width: int) -> Bytes | None:
    """For each lane, why an operation under this mask would give it no defined result."""
    flaws = either(*(source.lane_flaws(width) for source in sources))
    return either(flaws if flaws is None or enabled is None else flaws * enabled, mask.lane_flaws(width))


def as_register(lanes: Array) -> Bytes:
    return np.ascontiguousarray(lanes).view(np.uint8)


def spread(lanes: Array, count: int, where: slice) -> Array:
    """The lanes at these places among zeros."""
    whole = np.zeros((*lanes.shape[:-1], count), lanes.dtype)
    whole[..., where] = lanes
    return whole


def shuffled(left: Array, right: Array, half: int, *, apart: bool) -> Array:
    """One of the two results of Interleave or, if `apart`, of DeInterleave."""
    if apart:
        return np.concatenate(np.broadcast_arrays(left[..., half::2], right[..., half::2]), axis=-1)
    count = left.shape[-1] // 2
    part = np.s_[..., half * count : (half + 1) * count]
    return interleave(left[part], right[part], left.itemsize)


def half_of(site: Site, count: int) -> slice:
    """The low or high half of so many lanes."""
    return np.s_[: count // 2] if site.value("part") == "LOWEST" else np.s_[count // 2 :]


def rearranged(
    move: Callable[..., Array], sources: Sequence[Register], width: int, deciders: Sequence[Tracked] = ()
) -> Register:
    """What `move` makes of the sources' lanes. It may only move bytes and add zeros, for it moves their flaws too.

    `deciders` are the masks or indices that steer it.
    """
    unit, result, flaws = f"u{width}", Register(), None
    if any(source.flaws is not None for source in sources):
        found = [np.zeros_like(source.data) if source.flaws is None else source.flaws for source in sources]
        flaws = as_register(move(*(each.view(unit) for each in found)))
    for decider in deciders:
        if (doubt := decider.lane_flaws(width)) is not None:
            flaws = either(flaws, doubt.repeat(width, axis=-1))
    result.derive(as_register(move(*(source.data.view(unit) for source in sources))), flaws, (*sources, *deciders))
    return result


def take(target: Register, result: Register) -> None:
    target.derive(result.data, result.flaws, (result,))
