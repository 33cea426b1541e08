"""Vector, mask, address and carry registers.

A register's arrays have the shape (..., 256). The leading axis is for the executor that runs many iterations at
once. Arrays are replaced and never changed in place, so registers may share them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from npurig.device.dtypes import POISON_BYTE, Array, Bytes
from npurig.device.errors import FindingKind
from npurig_emulator.ascendc.hardware.memory import Flags, Pointer
from npurig_emulator.ascendc.hardware.native import Native
from npurig_emulator.ascendc.hardware.progress import NOTHING, Progress
from npurig_emulator.ascendc.place import Place

VECTOR_BYTES = 256
UNWRITTEN, OUTSIDE, RACED, UNPRIMED = 1, 2, 4, 8
"""The bits of `flaws`."""
_CAUSES: dict[int, tuple[FindingKind, str]] = {
    OUTSIDE: ("out-of-bounds", "passes the end of the buffer"),
    RACED: ("missing-barrier", "may overtake an earlier store"),
    UNPRIMED: ("uninitialized", "needs LoadUnAlignPre at that address first"),
    UNWRITTEN: ("uninitialized", "reads bytes that were never written"),
}


_UNSIGNED = {width: np.dtype(f"u{width}") for width in (1, 2, 4, 8)}
_BYTE = _UNSIGNED[1]
_Tracked = TypeVar("_Tracked", bound="Tracked")


class Origin(NamedTuple):
    """The load that brought undefined bytes in."""

    pointer: Pointer
    place: Place
    race: str = ""
    """The store that it may have overtaken, and the barrier that they need."""


class Tracked(Native):
    """What a register holds besides its value, for the checks."""

    __slots__ = ("__dict__", "home")  # `home` is a slot, so that assigning one register to another does not copy it
    home: object
    """Its declaration. One that is declared in a loop is the same register on every iteration."""
    flaws: Bytes | None = None
    """Why each byte is undefined, or None if all are defined."""
    origin: Origin | None = None
    after: Progress = NOTHING
    """The loads that its value waits for."""

    def clone(self: _Tracked) -> _Tracked:
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        twin.home = home_of(self)  # one that is passed by value stays where it is once the call is inlined
        return twin

    def declared_at(self, home: object) -> None:
        self.home = home

    def lane_flaws(self, width: int) -> Bytes | None:
        raise NotImplementedError

    def inherit(self, flaws: Bytes | None, sources: Sequence[Tracked]) -> None:
        """Take flaws that the caller has worked out, and all else that follows from the sources."""
        after = NOTHING
        for source in sources:
            after |= source.after
        if flaws is not None and not np.count_nonzero(flaws):
            flaws = None
        origin = None if flaws is None else _explain([(each, each.flaws) for each in sources])
        self.flaws, self.origin, self.after = flaws, origin, after

    def require_defined(self, flaws: Bytes, use: str, place: Place) -> None:
        """`flaws` are those of the bytes that are about to matter."""
        if not flaws.any():
            return
        first = int(np.flatnonzero(flaws)[0])
        kind, cause = self.cause_of(int(flaws.flat[first]))
        place.report(kind, f"byte {first % flaws.shape[-1]} of {use} is undefined. It comes from {cause}")

    def cause_of(self, flaw: int) -> tuple[FindingKind, str]:
        origin = self.origin
        kind, what = next(cause for bit, cause in _CAUSES.items() if flaw & bit)
        cause = "a register that was never set"
        if origin:
            what = origin.race if kind == "missing-barrier" and origin.race else what
            cause = f"the load at {origin.place}, from {origin.pointer}, which {what}"
        return kind, cause


def _explain(suspects: Sequence[tuple[Tracked, Bytes | None]]) -> Origin | None:
    """The origin of the lowest undefined lane, which is the one that a finding names.

    Of many iterations only the last counts, because only its registers outlive the loop.
    """
    origin, lowest = None, 1.0
    for source, flaws in suspects:
        if flaws is not None:
            last = flaws if flaws.ndim == 1 else flaws[-1]
            first = int(last.astype(np.bool_).argmax())
            if last[first] and first / last.size < lowest:
                origin, lowest = source.origin, first / last.size
    return origin


def _passed_on(suspects: Sequence[tuple[Tracked, Flags | None]], width: int) -> tuple[Bytes | None, Origin | None]:
    """The flaws of a lane-by-lane result, from each source and the lanes of it that are used."""
    flaws, guilty = None, []
    for source, used in suspects:
        # A tail usually masks all that it over-read, and this is the quick way to see so.
        if source.flaws is None or (
            used is not None and not np.count_nonzero(source.flaws.view(_UNSIGNED[width]) * used)
        ):
            continue
        found = source.lane_flaws(width)
        if found is not None and np.count_nonzero(found := found if used is None else found * used):
            flaws = found if flaws is None else flaws | found
            guilty.append((source, found))
    return (None, None) if flaws is None else (flaws.repeat(width, axis=-1), _explain(guilty))


def interleave(even: Array, odd: Array, width: int) -> Array:
    """Runs of `width` bytes from each in turn."""
    unit = f"u{width}"
    pair = np.stack(np.broadcast_arrays(even.view(unit), odd.view(unit)), axis=-1)
    return pair.reshape(*pair.shape[:-2], -1).view(even.dtype)


def deinterleave(both: Array, width: int, half: int) -> Array:
    return np.ascontiguousarray(both.view(f"u{width}")[..., half::2]).view(both.dtype)


_POISON = np.full(VECTOR_BYTES, POISON_BYTE, np.uint8)
_NEVER_SET = np.full(VECTOR_BYTES, UNWRITTEN, np.uint8)
_FLAWLESS = np.zeros(VECTOR_BYTES, np.uint8)


class Register(Tracked):
    """Raw bytes, whatever the element type. With RegTraitNumTwo, this is `reg[0]` and `upper` is `reg[1]`."""

    def __init__(self) -> None:
        self.data: Bytes = _POISON
        self.flaws, self.origin, self.after = _NEVER_SET, None, NOTHING
        self.second: dict[str, Any] | None = None
        """The attributes of `upper`. They are replaced whole, so a copy of the register does not share changes."""

    def set(self, data: Bytes, flaws: Bytes | None, origin: Origin | None, after: Progress) -> None:
        self.data, self.flaws, self.origin, self.after = data, flaws, origin, after

    def derive(self, data: Bytes, flaws: Bytes | None, sources: Sequence[Tracked]) -> None:
        """Take a result whose lanes have moved, with the flaws moved likewise."""
        self.inherit(flaws, sources)
        self.data = data

    def lanes(self, dtype: np.dtype[Any]) -> Array:
        return self.data.view(dtype)

    def lane_flaws(self, width: int) -> Bytes | None:
        if self.flaws is None or width == 1:
            return self.flaws
        merged, shift = self.flaws.view(_UNSIGNED[width]), 4 * width
        while shift >= 8:
            merged, shift = merged | merged >> merged.dtype.type(shift), shift // 2
        return merged.astype(np.uint8)

    def set_lanes(self, lanes: Array, sources: Sequence[Tracked], enabled: Flags | None, merging: bool) -> None:
        """Take a lane-by-lane result. A lane is undefined if it is so in any source, among which is the mask."""
        width, after, suspects = lanes.itemsize, NOTHING, []
        unit = _UNSIGNED[width]
        for source in sources:
            if (waits := source.after) is not after and waits is not NOTHING:
                after = waits if after is NOTHING else after | waits
            if source.flaws is not None:
                suspects.append((source, None if isinstance(source, Mask) else enabled))
        if enabled is not None and merging:
            lanes = np.where(enabled, lanes.view(unit), self.data.view(unit))
            suspects.append((self, ~enabled))
        elif enabled is not None:
            lanes = lanes.view(unit) * enabled
        if merging:
            after |= self.after
        flaws, origin = _passed_on(suspects, width) if suspects else (None, None)
        self.data, self.flaws, self.origin, self.after = lanes.view(_BYTE), flaws, origin, after

    @property
    def upper(self) -> Register:
        return UpperRegister(self)

    def joined(self, width: int = 8) -> Register:
        """A pair as one register of 512 bytes, with whole elements of this width in order."""
        low, high, whole = self, self.upper, Register()
        flaws = None
        if low.flaws is not None or high.flaws is not None:
            even, odd = (_FLAWLESS if each.flaws is None else each.flaws for each in (low, high))
            flaws = interleave(even, odd, width // 2)
        whole.derive(interleave(low.data, high.data, width // 2), flaws, (low, high))
        return whole

    def split(self, whole: Register, width: int = 8) -> None:
        """The reverse of `joined`."""
        for half, target in enumerate((self, self.upper)):
            flaws = None if whole.flaws is None else deinterleave(whole.flaws, width // 2, half)
            target.derive(deinterleave(whole.data, width // 2, half), flaws, (whole,))


class UpperRegister(Register):
    """A view of the second register of a pair."""

    __slots__ = ("pair",)
    pair: Register

    def __init__(self, pair: Register) -> None:
        object.__setattr__(self, "pair", pair)
        object.__setattr__(self, "home", (home_of(pair), 1))

    def __getattribute__(self, name: str) -> Any:
        if name in _UNSET:
            return (self.pair.second or _UNSET)[name]
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self.pair.second = {**(self.pair.second or _UNSET), name: value}

    def clone(self) -> Any:
        twin = Register()
        twin.set(self.data, self.flaws, self.origin, self.after)
        return twin

    def assign(self, other: Any) -> None:
        self.set(other.data, other.flaws, other.origin, other.after)


_UNSET = vars(Register())


def home_of(register: Tracked) -> object:
    return getattr(register, "home", None)


class Mask(Tracked):
    """One bit for each byte of a register. `flaws` has an entry for each bit."""

    def __init__(self, bits: Flags | None = None) -> None:
        self.bits = bits
        self.flaws, self.origin, self.after = None, None, NOTHING
        self._lanes: dict[int, Flags | None] = {}

    def derive(self, bits: Flags, flaws: Bytes | None, sources: Sequence[Tracked]) -> None:
        self.inherit(flaws, sources)
        self.bits, self._lanes = bits, {}

    def assign(self, other: Any) -> None:
        self.__dict__.update(other.__dict__)

    def all_bits(self, place: Place) -> Flags:
        if self.bits is None:
            raise place.finding("uninitialized", "the mask is used before it is set")
        return self.bits

    def lanes(self, width: int, place: Place) -> Flags | None:
        """Which lanes of this width are enabled, or None if all are."""
        if width not in self._lanes:
            enabled = self.all_bits(place)[..., ::width]
            self._lanes[width] = None if enabled.all() else np.ascontiguousarray(enabled)
        return self._lanes[width]

    def lane_flaws(self, width: int) -> Bytes | None:
        return None if self.flaws is None else self.flaws[..., ::width]

    def defined_lanes(self, width: int, use: str, place: Place) -> Flags | None:
        """`lanes`, for a use that no undefined bit may steer."""
        if (flaws := self.lane_flaws(width)) is not None:
            self.require_defined(flaws.repeat(width, axis=-1), use, place)
        return self.lanes(width, place)

    def doubled(self, place: Place) -> Mask:
        """The mask of a pair, for its `joined` form."""
        wide = Mask()
        flaws = None if self.flaws is None else self.flaws.repeat(2, axis=-1)
        wide.derive(self.all_bits(place).repeat(2, axis=-1), flaws, (self,))
        return wide

    @classmethod
    def of(cls, enabled: Flags, width: int) -> Mask:
        bits = np.zeros((*enabled.shape[:-1], VECTOR_BYTES), np.bool_)
        bits[..., ::width] = enabled
        return cls(bits)


class AddressRegister(Native):
    def __init__(self, distance: int | None = None) -> None:
        self.distance = distance
        """In bytes."""

    def offset(self, place: Place) -> int:
        if self.distance is None:
            raise place.finding("uninitialized", "the AddrReg is used before CreateAddrReg sets it")
        return self.distance


class Carry(Native):
    """An unaligned register: the part of a 32-byte block that a stream of loads or stores keeps between calls."""

    def __init__(self) -> None:
        self.loaded: Pointer | None = None
        """An address in the block that it has read ahead."""
        self.stored: Pointer | None = None
        """The end of a stream of stores that is still open."""
        self.place: Place | None = None
        """The last of those stores."""
