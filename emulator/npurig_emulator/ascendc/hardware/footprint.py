"""Which global memory a launch really touches, for a caller that cannot say."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from npurig_emulator.ascendc.hardware.core import Access, Core, Observer
from npurig_emulator.ascendc.hardware.memory import Buffer, Pointer

_FLOATS = {"float": "float32", "half": "float16", "bfloat16_t": "bfloat16"}


class Footprint(Observer):
    def __init__(self) -> None:
        self._spans: dict[bool, set[tuple[int, int]]] = {False: set(), True: set()}
        self._writers: dict[Buffer, set[str]] = {}

    def access(self, core: Core, access: Access) -> None:
        if access.pointer.buffer.space != "gm" or not access.size:
            return
        if access.writes:
            self._writers.setdefault(access.pointer.buffer, set()).add(access.pipe)
        start = access.pointer.address
        if access.enabled is None:
            self._spans[access.writes].add((start, start + access.size))
        else:
            edges = (np.flatnonzero(np.diff(access.enabled.ravel(), prepend=False, append=False)) + start).tolist()
            self._spans[access.writes].update(zip(edges[::2], edges[1::2], strict=True))

    def threads_touched(self, pointer: Pointer, size: int, writes: bool) -> None:
        self._spans[writes].add((pointer.address, pointer.address + size))
        if writes:
            self._writers.setdefault(pointer.buffer, set()).add("V")

    def float_stored_in(self, buffer: Buffer) -> str | None:
        """If only copies wrote it, and all its tensors have one float type. Scalars and threads may store any type."""
        pipes = self._writers.get(buffer)
        if not pipes or not pipes <= {"MTE3", "FIX"} or len(buffer.seen_as) != 1:
            return None
        return _FLOATS.get(next(iter(buffer.seen_as)))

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
