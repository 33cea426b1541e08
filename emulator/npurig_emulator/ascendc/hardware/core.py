"""One core running its part of one block. Its observers hear of every access to memory."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal

import msgspec
import numpy as np

from npurig.device.chips import Chip
from npurig.device.dtypes import POISON_BYTE, Bytes
from npurig.device.errors import Finding, FindingKind, RigError
from npurig_emulator.ascendc.hardware.arithmetic import Control
from npurig_emulator.ascendc.hardware.clocks import PIPES, Clocks
from npurig_emulator.ascendc.hardware.memory import (
    Address,
    Buffer,
    Flags,
    FreedBuffer,
    LocalMemory,
    Pointer,
    Space,
    all_set,
    misaligned,
    require_reachable,
)
from npurig_emulator.ascendc.hardware.scheduler import Scheduler
from npurig_emulator.ascendc.hardware.states import HoldsStates
from npurig_emulator.ascendc.hardware.team import ONE_VECTOR_CORE, Team
from npurig_emulator.ascendc.place import AICORE_TIMEOUT, Place, go_past

LIBRARY_CALL_STEPS = 40
"""A library call takes about as long as this many iterations of an empty loop."""
Pipe = Literal["S", "V", "MTE2", "MTE3", "MTE1", "M", "FIX"]
Mode = Literal["", "atomic", "poll", "uncached", "uncached-poll"]
"""How global memory is reached: `poll` reads a flag that another core writes, and `uncached` skips the data cache."""
POLLS = ("poll", "uncached-poll")


class Access(msgspec.Struct, frozen=True, gc=False):
    pointer: Pointer
    size: int
    writes: bool
    pipe: Pipe
    place: Place
    enabled: Flags | None
    """For a masked or strided access, which of the bytes it touches."""
    mode: Mode = ""
    data: Bytes | memoryview | None = None
    """What a write is about to store, where the writer gives it."""
    operation: str = ""
    """What an atomic copy does, such as `Add float32`. Only copies that do the same commute."""

    @property
    def verb(self) -> str:
        return "write" if self.writes else "read"


class OverrunError(Finding):
    """An access leaves its buffer."""


class Observer:
    """A check that follows a whole launch. It overrides what it needs, and raises a `Finding`."""

    def access(self, core: Core, access: Access) -> None: ...
    def enter_vector_scope(self, core: Core, place: Place) -> None: ...
    def leave_vector_scope(self, core: Core, place: Place) -> None: ...

    def threads_touched(self, pointer: Pointer, size: int, writes: bool) -> None:
        """It hears of no single access by a thread, only of the stretch of global memory that holds them all."""

    def ignores(self, core: Core, buffer: Buffer) -> bool:
        """Whether shortcuts need not tell it of reads of one of the kernel's arguments."""
        return False

    def prepared(self, core: Core, access: Access) -> Callable[[], None]:
        """What to call in place of `access`, each time that a core repeats this one in its own memory."""
        return partial(self.access, core, access)


class Meter:
    """The work that code may still do. Loops and calls count it down."""

    def __init__(self, steps: int) -> None:
        self.steps = self._limit = steps

    def runaway(self, place: Place) -> RigError:
        detail = f"still running after {self._limit:,} steps; does this loop end? If it does, raise NPURIG_MAX_STEPS"
        return place.fault(detail, AICORE_TIMEOUT)


class Core(Meter, HoldsStates):
    def __init__(
        self,
        chip: Chip,
        block: int,
        blocks: int,
        tensors: Sequence[Buffer],
        observers: Sequence[Observer],
        steps: int,
        *,
        scheduler: Scheduler | None = None,
        auto_sync: bool = True,
        shortcuts: bool = True,
        team: Team = ONE_VECTOR_CORE,
    ) -> None:
        Meter.__init__(self, steps)
        HoldsStates.__init__(self)
        self.chip, self.block, self.blocks = chip, block, blocks
        """`block` numbers the launch's cores, so it is the block's index only where each block has one core."""
        self.team, self.seat = team, team.seat(block)
        self.partners: Sequence[Core] = ()
        """In a mixed kernel, the cores of its block, with the cube core first."""
        self.ub = LocalMemory(chip.ub_bytes)
        self.control = Control()
        self.clocks = Clocks(len(PIPES)) if team.knows_cube else Clocks()
        self.auto_sync = auto_sync and not self.seat.is_cube
        """Whether the compiler orders the scalar unit against the other pipes, and the vector unit against itself."""
        self.orders_vector_calls = auto_sync or chip.arch == 3510
        self.call_start = 0
        """Where vector calls are not ordered, the time at which the running library call began."""
        self.notes: dict[FindingKind, str] = {}
        """What may explain a later finding of each kind."""
        self.shortcuts = shortcuts
        """Whether common cases may go past the plain code that defines what they do."""
        self.scheduler = scheduler or Scheduler(blocks, chip.vector_cores)
        self.vector_scopes: list[Place] = []
        self.threads: Any = None
        """The `ThreadBlock` that is running, if any."""
        self.tape: Any = None
        """The `Tape` of the vector function that is running, if one is being made."""
        self.observers = observers
        self.watchers = [each for each in observers if type(each).access is not Observer.access]
        self.tensors = tensors
        self.tiles: dict[Hashable, Any] = {}
        self.constants = {each: each.data_view for each in tensors if shortcuts and self._is_constant(each)}
        """The bytes of the arguments that can be read with no check but that of their bounds."""

    def _is_constant(self, buffer: Buffer) -> bool:
        """Its flags are those of `all_true`, and nobody watches it."""
        return (
            buffer.defined.strides == (0,)
            and all_set(buffer.defined[:1])
            and all(each.ignores(self, buffer) for each in self.watchers)
        )

    @contextmanager
    def vector_scope(self, place: Place) -> Iterator[None]:
        self.enter_vector_scope(place)
        yield
        self.leave_vector_scope()

    def enter_vector_scope(self, place: Place) -> None:
        """One that is inside another is part of it."""
        self.vector_scopes.append(place)
        if len(self.vector_scopes) == 1:
            for observer in self.observers:
                observer.enter_vector_scope(self, place)

    def leave_vector_scope(self) -> None:
        if len(self.vector_scopes) == 1:
            for observer in self.observers:
                observer.leave_vector_scope(self, self.vector_scopes[0])
        self.vector_scopes.pop()

    def finish(self) -> None:
        """The block has ended. State that has an `at_end` method may now object."""
        self.partners = ()
        self.tiles.clear()  # they refer to the core, and would keep its memories until the next collection
        for state in list(self._states.values()):  # going past a finding may add one
            if hasattr(state, "at_end"):
                state.at_end()

    def pointer(self, space: Space, address: int, place: Place) -> Pointer | int:
        """An integer as a pointer."""
        if isinstance(address, Address) and address.pointer.buffer.space == space:
            origin: Pointer = address.pointer
            return origin
        if space not in ("gm", "ub"):
            if isinstance(address, Address) and address.pointer.buffer.space == space:
                return Pointer(*address.pointer)
            raise place.not_modelled(f"a pointer into {space.upper()}, except one from a tensor's GetPhyAddr")
        if found := self.find(space, address, place):
            return found
        if space == "gm" and address:
            raise place.not_modelled(
                f"a pointer to {address:#x}, which lies in none of the kernel's arguments",
                ", nor in what they point to. Store an address in device memory with Tensor.point_to",
            )
        return Pointer(self.ub.whole, address) if space == "ub" else 0

    def find(self, space: Space, address: int, place: Place) -> Pointer | None:
        for buffer in reversed(self.ub.buffers.values()) if space == "ub" else self.tensors:
            if 0 <= address - buffer.address < buffer.data.size:
                if isinstance(buffer, FreedBuffer):
                    raise place.finding("use-after-free", f"a pointer leads into {buffer.name}, which has been freed")
                return Pointer(buffer, address - buffer.address)
        return None

    def read(self, pointer: Pointer, size: int, pipe: Pipe, place: Place, *, alignment: int = 1) -> tuple[Bytes, Flags]:
        """Views of the bytes and of whether each is defined."""
        try:
            span = self.touch(Access(pointer, size, False, pipe, place, None), alignment)
        except OverrunError as overrun:
            start, inside = self.run_over(overrun, pointer, size)
            data, defined = self.read(start, inside, pipe, place)
            return np.pad(data, (0, size - inside), constant_values=POISON_BYTE), np.pad(defined, (0, size - inside))
        buffer = pointer.buffer
        return buffer.data[span], buffer.defined[span]

    def write(
        self,
        pointer: Pointer,
        data: Bytes,
        pipe: Pipe,
        place: Place,
        *,
        alignment: int = 1,
        defined: Flags | bool = True,
        mode: Mode = "",
    ) -> None:
        try:
            span = self.touch(Access(pointer, data.size, True, pipe, place, None, mode, data), alignment)
        except OverrunError as overrun:
            start, inside = self.run_over(overrun, pointer, data.size)
            known = np.broadcast_to(defined, data.size)[:inside]
            self.write(start, data[:inside], pipe, place, defined=known, mode=mode)
        else:
            buffer = pointer.buffer
            buffer.data[span], buffer.defined[span] = data, defined

    def run_over(self, overrun: OverrunError, pointer: Pointer, size: int) -> tuple[Pointer, int]:
        """Raise it, unless the launch goes on. The result is the part of the access that has memory behind it.

        In the UB that is all of it, since it reaches the buffer's neighbours. Far outside an argument, a card faults.
        """
        buffer, offset = pointer
        if buffer.space == "ub" and 0 <= pointer.address <= self.ub.whole.data.size - size:
            go_past(overrun)
            return Pointer(self.ub.whole, pointer.address), size
        if buffer.space == "gm" and 0 <= offset <= buffer.data.size + self.chip.ub_bytes - size:
            go_past(overrun)
            return pointer, max(buffer.data.size - offset, 0)
        raise overrun

    def touch(self, access: Access, alignment: int = 1) -> slice:
        """Check an access and tell the observers. The result is where it lies in its buffer."""
        pointer, size, writes, place = access.pointer, access.size, access.writes, access.place
        if self.vector_scopes and access.pipe in ("MTE2", "MTE3"):
            raise place.compile_error("global memory cannot be copied inside a vector function")
        require_reachable(pointer, writes and size > 0, place)
        buffer, offset = pointer.buffer, pointer.offset
        if (buffer.address + offset) % alignment:
            raise misaligned(pointer, access.verb, alignment, place)
        if size and not 0 <= offset <= buffer.data.size - size:
            detail = f"a {access.verb} of {size} bytes at {pointer}"
            raise OverrunError("out-of-bounds", detail, file=place.file, line=place.line)
        for observer in self.watchers:
            observer.access(self, access)
        return slice(offset, offset + size)
