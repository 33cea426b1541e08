"""What the loads and stores of registers share."""

from __future__ import annotations

import numpy as np

from npurig.device.dtypes import Bytes
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.iterations import Unbatchable
from npurig_emulator.ascendc.hardware.memory import Flags, Pointer, require_reachable
from npurig_emulator.ascendc.hardware.ordering import Event
from npurig_emulator.ascendc.hardware.registers import RACED, UNPRIMED, Mask, Register, Tracked, home_of
from npurig_emulator.ascendc.hardware.vector_unit import Loaded, UndefinedStores, vector_unit
from npurig_emulator.ascendc.library.register.distributions import Spread
from npurig_emulator.ascendc.place import Place

BLOCKS = 8
TYPES = "class E, const RegTrait& trait"
REGISTER = "RegTensor<E, trait>&"


def loading(place: Place, register: Tracked) -> Event:
    return Event("VEC_LOAD", place, home_of(register))


def storing(place: Place, register: Tracked) -> Event:
    return Event("VEC_STORE", place, home_of(register))


def fill(target: Register, loaded: Loaded, spread: Spread | None = None) -> None:
    data, flaws, origin, after = loaded
    if spread:
        data, flaws = spread(data), None if flaws is None else spread(flaws)
    target.set(data, flaws, origin, after)


def fill_whole(target: Register, loaded: Loaded, pair: int) -> None:
    """`pair` is what `_register_api.pair_width` gives."""
    whole = Register() if pair else target
    fill(whole, loaded)
    if pair:
        target.split(whole, pair)


def enabled_blocks(lanes: Flags | None) -> Flags | None:
    """One enabled lane fetches its whole block."""
    return None if lanes is None else np.logical_or.reduce(lanes.reshape(*lanes.shape[:-1], BLOCKS, -1), axis=-1)


def defined_in_store(
    core: Core, source: Tracked, flaws: Bytes | None, enabled: Flags | None, pointer: Pointer, place: Place
) -> Flags | None:
    """Which bytes of a store are not left undefined, or None if none is.

    A row's padding and what a tail has over-read may be stored, and stay undefined. Other flaws are findings.
    """
    if flaws is None or not (flaws := flaws if enabled is None else flaws * enabled).any():
        return None
    if (faults := flaws & np.uint8(RACED | UNPRIMED)).any():
        source.require_defined(faults, f"what is stored at {pointer}", place)
        return None
    if vector_unit(core).batch:  # it knows the origin of only its last iteration's lanes
        raise Unbatchable
    require_reachable(pointer, True, place)
    core.state(UndefinedStores).add(pointer, place, *source.cause_of(int(flaws[flaws != 0][0])))
    return np.logical_not(flaws)


def packed_mask(mask: Mask, every: int, place: Place) -> tuple[Bytes, Flags | None]:
    """Each `every`-th bit, and which bytes are defined.

    No mask can hold back a tail's undefined bits, so a byte counts as defined if its first bit is.
    """
    data = np.packbits(mask.all_bits(place)[..., ::every], axis=-1, bitorder="little")
    return data, None if mask.flaws is None else mask.flaws[..., :: 8 * every] == 0
