"""Running a whole program on a device."""

from __future__ import annotations

import functools
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import IO, Any, NamedTuple

from npurig.compare.parse import rule_text
from npurig.device.errors import AclError, DeviceFaultError, Finding, InputError
from npurig.files.paths import user_path
from npurig.projects import platform
from npurig.projects.programs.building import BuiltProgram, build_program
from npurig.projects.programs.copies import Copies
from npurig.projects.programs.devices import Devices
from npurig.projects.programs.launches import Launches
from npurig.projects.programs.memory import Memory
from npurig.projects.programs.modules import Modules
from npurig.projects.programs.session import Session
from npurig.projects.programs.streams import Streams
from npurig.runtime.device import Device
from npurig.toolchain.host.process import HostProcess, started
from npurig.toolchain.sources import PathLike

DEFAULT_TIMEOUT = 60.0


class ProgramResult(NamedTuple):
    status: int
    output: str
    """What the program and its kernels printed, with its standard error."""
    warnings: tuple[str, ...]
    """What is no finding and may still matter, such as an ACL call that failed."""


def run_program(
    device: Device,
    *sources: PathLike,
    args: Sequence[object] = (),
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[PathLike] = (),
    cwd: PathLike | None = None,
    stdin: str | bytes = b"",
    timeout: float = DEFAULT_TIMEOUT,
    rule: str | None = None,
    auto_sync: bool | None = None,
) -> ProgramResult:
    """Build a program from its source files, and run its `main()` on the device.

    A finding, a crash or a hang is raised, after what the program printed has been passed to standard output.

    :param timeout: the seconds that the host code may take, without the time of its kernels.
    :param rule: how, in lockstep, memory behind a kernel's `float`, `half` or `bfloat16_t` pointer must agree.
    :param auto_sync: whether the compiler inserts synchronisation. By default, as the project's build files say.
    """
    if isinstance(args, str | bytes):
        raise InputError(f"args is a list, such as ['--size', 8], not {args!r}")
    program = build_program(sources, defines, include_dirs, announce, auto_sync)
    folder, warnings = None if cwd is None else user_path(cwd), list[str]()
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as output:
        given.write(stdin.encode() if isinstance(stdin, str) else stdin)
        given.seek(0)
        try:
            with redirect_stdout(output):
                status = run_built(
                    device, program, args, timeout, rule, warnings.append, cwd=folder, stdin=given, output=output
                )
        except Exception:
            output.seek(0)
            print(output.read(), end="")
            raise
        output.seek(0)
        return ProgramResult(status, output.read(), tuple(warnings))


def announce(line: str) -> None:
    print(f"npurig: {line}", file=sys.stderr, flush=True)


def run_built(
    device: Device,
    program: BuiltProgram,
    args: Sequence[object],
    timeout: float,
    rule: str | None,
    warn: Callable[[str], None],
    *,
    cwd: Path | None = None,
    stdin: IO[Any] | None = None,
    output: IO[Any] | None = None,
) -> int:
    """Returns its exit status. It leaves nothing on the device."""
    if not timeout > 0:
        raise InputError(f"a timeout is a number of seconds above 0, not {timeout}")
    if cwd is not None and not cwd.is_dir():
        raise InputError(f"{cwd}: no such folder")
    argv = [program.name, *(os.fsdecode(each) if isinstance(each, bytes) else str(each) for each in args)]
    rule, modules = rule_text(rule), Modules(device, program.device_sides)
    with started(program.library, argv, timeout, cwd=cwd, stdin=stdin, output=output) as process:
        acl = _Acl(device, process, modules, rule)
        try:
            return acl.serve()
        finally:
            sys.stdout.flush()
            for note in acl.session.notes:
                warn(note)


class _Acl:
    """The parts that answer a program. A method whose name starts with `acl` is that function."""

    def __init__(self, device: Device, process: HostProcess, modules: Modules, rule: str | None) -> None:
        self.session = session = Session(device, process)
        self._memory, self._streams = Memory(session), Streams(session)
        self._copies = Copies(session, self._memory, self._streams)
        self._launches = Launches(session, self._memory, self._streams, modules, rule)
        self._modules = modules
        self._devices = Devices(session, self._release)
        process.explain_fault = self._memory.explain_fault

    def serve(self) -> int:
        parts = (self._devices, self._streams, self._memory, self._copies)
        calls = {name: getattr(part, name) for part in parts for name in dir(part) if name.startswith("acl")}
        calls["launch"] = self._launches.launch
        handlers = {name: functools.partial(self._call, name, method) for name, method in calls.items()}
        process = self.session.process
        status = process.serve({**handlers, **platform.handlers(process, self.session.device.chip)})
        self._copies.abandon()
        self._release()  # work that the program never waited for is still checked
        self._modules.release()
        return status

    def _release(self) -> None:
        self._streams.release()
        self._memory.release()

    def _call(self, name: str, method: Callable[..., int | None], *words: int) -> int | None:
        try:
            return method(*words)
        except Finding as found:
            legend = self._memory.legend(found.detail)
            raise Finding(found.kind, found.detail + legend, file=found.file, line=found.line) from None
        except DeviceFaultError:
            raise
        except AclError as refused:
            error = AclError(refused.code, refused.call or name, refused.detail, own=refused.own)
            if name == "launch":  # `<<<>>>` has no status, so the program would go on as if the kernel had run
                raise error from None
            self._devices.failed(error)
            self.session.note(str(error))
            return error.code
        finally:
            sys.stdout.flush()  # what a kernel has printed comes before what the host prints next
