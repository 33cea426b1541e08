"""The commands that allocate, copy and inspect memory."""

from __future__ import annotations

import numpy as np

from npurig.device import commands
from npurig.device.backend import Handlers
from npurig.device.commands.control import Adopt, Unmodelled
from npurig.device.errors import Finding
from npurig_emulator.machine import Machine
from npurig_emulator.memory import POINTER_BYTES, Region


class Transfers:
    def __init__(self, machine: Machine) -> None:
        self._memory = machine.memory
        self._streams = machine.streams
        self._silent = machine.options.silent

    def handlers(self) -> Handlers:
        return {
            commands.Allocate: self._memory.allocate,
            commands.Free: self._free,
            commands.Write: self._write,
            commands.WritePointer: self._write_pointer,
            commands.Read: self._read,
            commands.Copy: self._copy,
            commands.Fill: self._fill,
            commands.Observe: self._observe,
            Adopt: self._adopt,
            Unmodelled: self._unmodelled,
        }

    def _for_host(self, tensor: commands.TensorRef, action: str, *, writes: bool) -> Region:
        region = self._memory.region(tensor, f"the host's {action}")
        self._streams.check_host_access(region, writes=writes, action=action)
        return region

    def _free(self, command: commands.Free) -> None:
        self._streams.check_host_access(self._memory.whole(command.buffer), writes=True, action="free")
        self._memory.free(command.buffer, keep_stale=self._silent)

    def _write(self, command: commands.Write) -> None:
        self._for_host(command.tensor, "write", writes=True).store(np.frombuffer(command.data, np.uint8))

    def _write_pointer(self, command: commands.WritePointer) -> None:
        target = self._memory.region(command.target, "a pointer")
        target.allocation.pointed_at = True
        field = self._for_host(command.field, "write", writes=True)
        field.store(np.array([target.address], "<u8").view(np.uint8))
        field.allocation.mark_pointer(field.start)

    def _read(self, command: commands.Read) -> commands.Contents:
        # Lockstep looks at a profile's results when it stops, even those that the caller has finished with.
        give_away = command.last and not self._streams.observers
        return _contents(self._for_host(command.tensor, "read", writes=False), copy=not give_away)

    def _copy(self, command: commands.Copy) -> None:
        source, target = (self._memory.region(tensor, command) for tensor in (command.source, command.target))
        if command.source.overlaps(command.target):
            raise Finding("overlap", f"{command} reads {source} while it writes {target}, in no defined order")

        def run() -> None:
            target.store(source.data, source.defined())
            for offset in source.pointers():
                if 0 <= offset <= source.data.size - POINTER_BYTES:
                    target.allocation.mark_pointer(target.start + offset)

        self._streams.submit(command, run)

    def _fill(self, command: commands.Fill) -> None:
        target = self._memory.region(command.target, command)
        self._streams.submit(
            command, lambda: target.store(np.broadcast_to(np.uint8(command.byte), command.target.nbytes))
        )

    def _observe(self, command: commands.Observe) -> tuple[commands.Contents, ...]:
        self._streams.finish_queued()
        return tuple(_contents(self._memory.region(tensor, "a command")) for tensor in command.tensors)

    def _adopt(self, command: Adopt) -> None:
        region = self._memory.region(command.tensor, "lockstep")
        region.allocation.derived = None
        comparable = region.comparable()
        np.copyto(region.data, np.frombuffer(command.data, np.uint8), where=True if comparable is None else comparable)
        if not command.written:
            region.define(np.zeros(command.tensor.nbytes, np.bool_))

    def _unmodelled(self, command: Unmodelled) -> None:
        outputs = [self._memory.region(operand.tensor, command) for operand in command.operands if operand.writes]

        def run() -> None:
            for output in outputs:
                output.define()

        self._streams.submit(command, run)


def _contents(region: Region, *, copy: bool = True) -> commands.Contents:
    data = region.data.copy() if copy else region.data
    flags = (None if each is None else each.view(np.uint8).data for each in (region.comparable(), region.defined()))
    return commands.Contents(data.data, *flags)
