"""Which cards a piece of work gets, for whoever runs it again to learn whether the card was to blame."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass(eq=False)
class Placement:
    """Cards are named by their physical ids."""

    fresh: bool = False
    """Whether the work needs new processes. Only then do `only` and `avoid` apply."""
    only: frozenset[int] | None = None
    avoid: frozenset[int] = frozenset()
    patience: float | None = None
    """The seconds to wait for such cards, if that is less than the lease's own limit."""
    used: set[int] = field(default_factory=set)

    def allows(self, card: int) -> bool:
        return card not in self.avoid and (self.only is None or card in self.only)


_placements = [Placement()]


def current_placement() -> Placement:
    return _placements[-1]


@contextmanager
def placing(placement: Placement) -> Iterator[Placement]:
    """It applies to each test that begins on a card during the block, on any thread."""
    _placements.append(placement)
    try:
        yield placement
    finally:
        _placements.pop()
