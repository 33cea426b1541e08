"""Writing a raw profile of what ran. The kernels, their order and their tensors are real; the times are made up."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING

from npurig.device import commands
from npurig.device.backend import Handlers
from npurig.device.dtypes import DTYPES
from npurig.device.errors import InputError
from npurig_emulator.machine import Machine
from npurig_emulator.streams import Kernel, Task

if TYPE_CHECKING:
    from npurig.profiling.writer import KernelRecord

_PLATFORM_VERSIONS = {"310P": 4, "910B": 5, "910_93": 5, "310B": 7, "950": 15}
_STREAM_IDS = 2**11  # as many as a device record can tell apart
_BASE_NS, _BYTES_PER_NS = 2000, 1000


class Profiler:
    """Handles StartProfiling and StopProfiling."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._folder: Path | None = None
        self._ran: list[tuple[commands.Work, Kernel]] = []

    def handlers(self) -> Handlers:
        return {commands.StartProfiling: self._start, commands.StopProfiling: self._stop}

    def _start(self, command: commands.StartProfiling) -> None:
        if self._folder is not None:
            raise InputError(f"a profile into {self._folder} is already running, and profiles do not nest")
        self._folder = Path(command.folder)
        self._machine.streams.observers.append(self._observe)
        self._machine.labels.add("synthetic timings")

    def _observe(self, task: Task) -> None:
        work = task.work
        # aclnn returns early, and launches nothing, when there is no element to write.
        idle = isinstance(work, commands.CallOperator) and not any(_bytes(o) for o in work.operands if o.writes)
        if task.kernel is not None and not idle:
            self._ran.append((work, task.kernel))

    def _stop(self, command: commands.StopProfiling) -> str:
        from npurig.profiling.writer import ChipRecord, write_capture  # its package's table library is slow to import

        if self._folder is None:
            raise InputError("no profile is running, so there is none to stop")
        self._machine.streams.observers.remove(self._observe)
        folder, ran, self._folder, self._ran = self._folder, self._ran, None, []
        chip = self._machine.chip
        cores = ChipRecord(_PLATFORM_VERSIONS[chip.family], chip.ai_cores, chip.vector_cores)
        try:
            return str(write_capture(folder, cores, [self._record(*each) for each in ran]))
        except OSError as error:
            raise InputError(f"cannot write a profile into {folder}: {error.strerror}") from None

    def _record(self, work: commands.Work, kernel: Kernel) -> KernelRecord:
        from npurig.profiling.writer import KernelRecord

        chip = self._machine.chip
        # A 310P runs vector code on its AI cores.
        core, cores = ("AI_CORE", chip.ai_cores) if chip.family == "310P" else ("AI_VECTOR_CORE", chip.vector_cores)
        cubes, vectors = kernel.cores
        if cubes:
            core = "MIX_AIC" if vectors else "AI_CORE"
        return KernelRecord(
            name=kernel.name,
            op_type=kernel.op_type,
            duration_ns=_BASE_NS + sum(map(_bytes, work.operands)) // _BYTES_PER_NS,
            core=core,
            stream=work.stream % _STREAM_IDS,
            blocks=cores if kernel.blocks is None else kernel.blocks,
            mix_ratio=vectors if cubes else 0,
            inputs=[(o.tensor.dtype, o.tensor.shape) for o in work.operands if o.access != "out"],
            outputs=[(o.tensor.dtype, o.tensor.shape) for o in work.operands if o.writes],
            call=work.operator.symbol if isinstance(work, commands.CallOperator) else None,
        )


def _bytes(operand: commands.Operand) -> int:
    return math.prod(operand.tensor.shape) * DTYPES[operand.tensor.dtype].itemsize
