"""Compiling, loading and launching kernels."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import msgspec

from npurig.device import commands
from npurig.device.backend import Handlers
from npurig.device.chips import Chip, find_chip
from npurig.device.commands.control import AskLeeway, Leeway
from npurig.device.dtypes import DTYPES
from npurig.device.errors import (
    AclError,
    CompileError,
    DeviceFaultError,
    InputError,
    NotModelledError,
    StaleHandleError,
)
from npurig_emulator import streams
from npurig_emulator.launch_checks import check_some_blocks
from npurig_emulator.machine import Machine
from npurig_emulator.memory import Allocation, Flags, Region

if TYPE_CHECKING:
    from npurig_emulator.ascendc.hardware.leftovers import Leftovers
    from npurig_emulator.ascendc.kernel import Argument, Kernel
    from npurig_emulator.ascendc.program import Program
    from npurig_emulator.machine_code import MachineCode

_BINARY_MARK = b"npurig: source for the emulator, not machine code\n"
_ON_VECTOR_CORES = {507014: 507034, 507015: 507035}  # a timeout, and a fault


def has_separate_vector_cores(chip: Chip) -> bool:
    return chip.arch in (2201, 3510)


def fault_status(chip: Chip, on_ai_core: int = 507015) -> int:
    """The runtime reports the failure of a vector task by statuses of its own."""
    return _ON_VECTOR_CORES.get(on_ai_core, on_ai_core) if has_separate_vector_cores(chip) else on_ai_core


@lru_cache(maxsize=64)
def compiled_program(encoded_source: bytes, soc: str) -> Program:
    """A program holds no device state, so tests that compile the same source share one."""
    from npurig_emulator.ascendc.program import Program  # most users of the emulator never need the parser

    source = msgspec.json.decode(encoded_source, type=commands.Source)
    program = Program(source, find_chip(soc))
    program.check()
    return program


class Programs:
    """Handles the commands on programs and modules.

    Lockstep carries on with the subject alone when a program is not modelled, so its Load and Launch are refused too.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._programs: dict[int, commands.Compile] = {}
        self._modules: dict[int, commands.Compile | MachineCode] = {}
        self._leeway: Leeway | None = None

    @cached_property
    def _leftovers(self) -> Leftovers:
        from npurig_emulator.ascendc.hardware.leftovers import Leftovers

        return Leftovers()

    def handlers(self) -> Handlers:
        return {
            commands.Compile: self._compile,
            commands.ReadBinary: lambda command: _BINARY_MARK + msgspec.json.encode(self._source(command.program)),
            commands.Load: self._load,
            commands.LoadBinary: self._load_binary,
            commands.FindFunction: self._find_function,
            commands.Unload: self._unload,
            commands.Launch: self._launch,
            AskLeeway: lambda command: self._leeway,
        }

    @staticmethod
    def _program(command: commands.Compile) -> Program:
        return compiled_program(msgspec.json.encode(command.source), command.soc)

    def _compile(self, command: commands.Compile) -> None:
        try:
            self._program(command)
        except NotModelledError:
            self._programs[command.program] = command
            raise
        self._programs[command.program] = command

    def _source(self, program: int) -> commands.Compile:
        if program not in self._programs:
            raise InputError(f"program {program} was never compiled")
        return self._programs[program]

    def _load_binary(self, command: commands.LoadBinary) -> None:
        from npurig_emulator.machine_code import MachineCode  # its package is slow to import

        self._modules[command.module] = MachineCode(self._machine, command)

    def _load(self, command: commands.Load) -> None:
        compiled, chip = self._source(command.program), self._machine.chip
        if find_chip(compiled.soc).arch != chip.arch:
            raise InputError(f"{compiled.source.name} was compiled for {compiled.soc}, and this is {chip.name}")
        self._modules[command.module] = compiled
        self._program(compiled)

    def _loaded(self, module: int) -> commands.Compile | MachineCode:
        if module not in self._modules:
            raise StaleHandleError(f"module {module} has been unloaded, or was never loaded")
        return self._modules[module]

    def _unload(self, command: commands.Unload) -> None:
        self._loaded(command.module)
        del self._modules[command.module]

    def _find_function(self, command: commands.FindFunction) -> None:
        module = self._loaded(command.module)
        if isinstance(module, commands.Compile):
            self._kernel(module, command.function)
        else:
            module.find(command.function)

    def _kernel(self, compiled: commands.Compile, wanted: str | int) -> tuple[str, Kernel]:
        program = self._program(compiled)
        name = wanted if isinstance(wanted, str) else _with_key(wanted, program)
        if "<" in name and name not in compiled.source.entries:
            raise InputError(f"a compiler must know a template's instances: compile with entries=[{name!r}]")
        try:
            kernel = program.kernel(name)
        except CompileError:
            raise
        except InputError as error:
            raise AclError(107000, "aclrtBinaryGetFunction", str(error)) from None
        return name, kernel

    def _launch(self, command: commands.Launch) -> None:
        self._leeway = None
        module = self._loaded(command.module)
        if not isinstance(module, commands.Compile):
            module.launch(command)
            return
        name, kernel = self._kernel(module, command.function)
        check_some_blocks(command.blocks)

        from npurig_emulator.ascendc.findings import Findings
        from npurig_emulator.ascendc.hardware.footprint import Footprint
        from npurig_emulator.ascendc.hardware.memory import Buffer, FreedBuffer
        from npurig_emulator.ascendc.hardware.threads.launch import Geometry

        geometry = Geometry(command.grid, command.threads, command.dynamic_ub_bytes)
        kernel.check(self._arguments(command, None), command.blocks, geometry)
        footprint, memory = Footprint(), self._machine.memory
        # The operands do not say what a kernel does with the memory that their pointers lead to.
        traced = command.traced or any(memory.region(each.tensor, command).pointers() for each in command.operands)
        findings = Findings(command.accepted, keep_going=command.keep_going)

        def touched() -> list[tuple[Region, bool]]:
            region_at = self._machine.memory.region_at
            return [(region_at(address, size, command), writes) for address, size, writes in footprint.spans()]

        def run() -> None:
            used = [(memory.region(each.tensor, command), each) for each in command.operands]
            reached, freed = memory.reached_from(region for region, _ in used)
            structs = (each for each in command.arguments if isinstance(each, commands.RawValue))
            reached += [memory.region(each.tensor, command).allocation for one in structs for each in one.operands]
            written = {region.allocation for region, operand in used if operand.writes} | set(reached)
            allocations = {region.allocation for region, _ in used} | written
            flags = {each: _flags_of(each, written=each in written) for each in allocations}
            beyond = [Buffer(each.name, each.address, each.data, flags[each]) for each in reached]
            beyond += [FreedBuffer.at(*each) for each in freed]
            arguments = self._arguments(command, flags)
            try:
                self._leeway = kernel.launch(
                    arguments,
                    command.blocks,
                    beyond=beyond,
                    watch=[footprint] if traced else [],
                    seed=self._machine.seed,
                    findings=findings,
                    leftovers=self._leftovers,
                    geometry=geometry,
                )
            except DeviceFaultError as fault:
                status = fault.code if kernel.team.cubes else fault_status(self._machine.chip, fault.code)
                raise DeviceFaultError(status, fault.call, fault.detail) from None
            finally:
                self._machine.accepted.update({(str(why), str(found)): None for why, found in findings.accepted})
                for allocation in written:
                    allocation.define(0, allocation.nbytes, flags[allocation])
            if self._leeway and command.traced:
                elements = {
                    given.name: dtype
                    for given, buffer in zip(command.arguments, arguments, strict=True)
                    if isinstance(buffer, Buffer) and (dtype := footprint.float_stored_in(buffer))
                }
                self._leeway = Leeway(self._leeway.cause, self._leeway.scales, elements)

        self._machine.streams.submit(
            command,
            run,
            streams.Kernel(name, kernel.name, command.blocks, kernel.team[:2]),
            touched if traced else None,
        )

    def _arguments(self, command: commands.Launch, flags: dict[Allocation, Flags] | None) -> list[Argument]:
        """Arguments that overlap share `flags`, and so see each other's writes. With None, they are only to check."""
        from npurig_emulator.ascendc.hardware.memory import Buffer, Padding, all_true

        arguments: list[Argument] = []
        for argument in command.arguments:
            if isinstance(argument, commands.Operand):
                region = self._machine.memory.region(argument.tensor, command)
                defined = flags[region.allocation][region.start : region.stop] if flags else all_true(region.data.size)
                buffer = Buffer(
                    argument.name, region.address, region.data, defined, argument.writes, origin=argument.origin
                )
                if argument.kept is not None:
                    buffer.padding = Padding(argument.tensor.shape, argument.kept)
                arguments.append(buffer)
            elif isinstance(argument, commands.RawValue):
                arguments.append(
                    argument.with_addresses(lambda each: self._machine.memory.region(each, command).address)
                )
            else:
                arguments.append(DTYPES[argument.dtype].type(argument.value))
        return arguments


def _with_key(key: int, program: Program) -> str:
    from npurig.kernels.elf import tiling_key  # its package is slow to import
    from npurig_emulator.machine_code import no_such_function

    # The key ends the symbol, and a mangled symbol ends with the types of the parameters.
    keys = {name: tiling_key(symbol) for symbol, name in program.kernel_symbols.items() if not symbol.startswith("_Z")}
    for name in keys:
        if keys[name] == key:
            return name
    raise no_such_function(key, keys)


def _flags_of(allocation: Allocation, *, written: bool) -> Flags:
    from npurig_emulator.ascendc.hardware.memory import all_true

    return all_true(allocation.nbytes) if allocation.wholly_defined and not written else allocation.flags()
