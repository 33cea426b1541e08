"""Which global memory a launch really touches, for a caller that cannot say."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from npurig_emulator.ascendc.hardware.core import Access, Core, Observer
from npurig_emulator.ascendc.hardware.memory import Pointer


class Footprint(Observer):
    def __init__(self) -> None:
        self._spans: dict[bool, set[tuple[int, int]]] = {False: set(), True: set()}

    def access(self, core: Core, access: Access) -> None:
        if access.pointer.buffer.space != "gm" or not access.size:
            return
        start = access.pointer.address
        if access.enabled is None:
            self._spans[access.writes].add((start, start + access.size))
        else:
            edges = (np.flatnonzero(np.diff(access.enabled.ravel(), prepend=False, append=False)) + start).tolist()
            self._spans[access.writes].update(zip(edges[::2], edges[1::2], strict=True))

    def threads_touched(self, pointer: Pointer, size: int, writes: bool) -> None:
        self._spans[writes].add((pointer.address, pointer.address + size))

    def spans(self) -> Iterator[tuple[int, int, bool]]:
        """The address and size of each run of bytes, and whether it was written or read."""
        for writes, spans in self._spans.items():
            merged: list[list[int]] = []
            for start, stop in sorted(spans):
                if merged and start <= merged[-1][1]:
                    merged[-1][1] = max(merged[-1][1], stop)
                else:
                    merged.append([start, stop])
            yield from ((start, stop - start, writes) for start, stop in merged)
