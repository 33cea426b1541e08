"""Telling apart the captures that lie in one folder."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from npurig.profiling.profile import Profile


def labelled(profiles: Sequence[Profile], top: Path) -> dict[str, Profile]:
    """By rank, else by device, else by their place below `top`: the first of these that differs for all."""
    if None not in (ranks := {each.rank for each in profiles}) and len(ranks) == len(profiles):
        return {f"rank {each.rank}": each for each in sorted(profiles, key=lambda each: each.rank or 0)}
    if len({each.devices for each in profiles if len(each.devices) == 1}) == len(profiles):
        return {f"device {each.devices[0]}": each for each in sorted(profiles, key=lambda each: each.devices)}
    places = [each.folder.relative_to(top) for each in profiles]
    names = [place.parts[0] if place.parts else "." for place in places]
    return dict(zip(names if len(set(names)) == len(names) else map(str, places), profiles, strict=True))
