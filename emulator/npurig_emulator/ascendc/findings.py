"""What becomes of the findings of one launch: each ends it, is listed, or has been accepted."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from npurig.device.commands import Acceptance
from npurig.device.errors import Finding, RigError
from npurig_emulator.ascendc.place import Place

_MOST_LISTED = 100


def extended(found: Finding, words: str) -> Finding:
    return Finding(found.kind, found.detail + words, file=found.file, line=found.line)


class Findings:
    """Two findings are the same if their kind and their places are, whichever block or iteration met them."""

    def __init__(self, acceptances: Sequence[Acceptance] = (), *, keep_going: bool = False) -> None:
        self._acceptances, self._keep_going = acceptances, keep_going
        self._listed: dict[Hashable, Finding] = {}
        self._seen: set[Hashable] = set()
        self._has_lost_a_block = False
        self._held_back: Finding | None = None
        self.accepted: list[tuple[Acceptance, Finding]] = []

    def goes_on_after(self, found: Finding, other: Place | None) -> bool:
        """For a finding that the kernel can run past. `other` is the second place, if it is about two."""
        places = _places(found, other)
        if (key := (found.kind, places)) in self._seen:
            return True
        if covering := self._covering(found, places):
            self.accepted += [(each, found) for each in covering]
        elif self._keep_going:
            self._listed[key] = found
        else:
            return False
        self._seen.add(key)
        return True

    def end_block(self, found: Finding) -> None:
        """For one that it cannot run past. The other blocks still run if all findings are wanted."""
        places = _places(found, None)
        if self._covering(found, places):
            found = extended(found, ". It cannot be accepted, since the kernel cannot run past it")
        elif self._keep_going:
            found = extended(found, ". The block could not go on")
        if not self._keep_going:
            raise found from None
        self._listed.setdefault((found.kind, places), found)
        self._has_lost_a_block = True

    def holds_back(self, found: Finding) -> bool:
        """A core may meet undefined bytes only since it did not wait for a partner, whose write then shows the race."""
        if found.kind != "uninitialized" or self._keep_going or self._held_back:
            return False
        try:
            self.end_block(found)
        except Finding as worded:
            self._held_back = worded
        return True

    def conclude(self, error: RigError | None) -> None:
        """Raise what the launch has come to. `error` is what stopped it, if anything did."""
        if self._held_back:
            if isinstance(error, Finding) and error.kind == "race":
                raise extended(error, f"\nBefore that: {self._held_back}") from None
            raise self._held_back
        if not self._listed:
            if error:
                raise error
            return
        first, *rest = self._listed.values()
        lines = [str(each) for each in rest[: _MOST_LISTED - 1]]
        if error and not (self._has_lost_a_block and isinstance(error, Finding) and error.kind == "deadlock"):
            lines.append(f"The launch then stopped: {error}")
        if rest:
            shown = f", of which these are the first {_MOST_LISTED}" if len(rest) >= _MOST_LISTED else ""
            lines.append(f"The launch has {len(self._listed)} distinct findings{shown}")
        raise extended(first, "".join(f"\n{line}" for line in lines)) from None

    def _covering(self, found: Finding, places: frozenset[Place]) -> list[Acceptance]:
        return [each for each in self._acceptances if any(each.covers(found.kind, *place) for place in places)]


def _places(found: Finding, other: Place | None) -> frozenset[Place]:
    """In no order, since the seed decides which of two racing blocks comes second."""
    own = Place(found.file or "", found.line or 0)
    return frozenset((own, other or own))
