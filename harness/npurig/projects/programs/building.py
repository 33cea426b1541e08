"""From a program's source files to its host side, linked, and the sources of its kernels."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from npurig.device.errors import InputError, NotModelledError
from npurig.files.paths import user_path
from npurig.projects.host_unit import ACL_NAME, HostUnit
from npurig.projects.programs.device_side import DeviceSide
from npurig.projects.programs.host_side import HostSide
from npurig.toolchain.host import compiling, linking, runtime
from npurig.toolchain.sources import PathLike, macro_options, read_portable_source

_START = f"""
extern "C" char** environ;
extern "C" int users_main(int, char**, char**) asm("main");
extern "C" void {linking.ENTRY}(int argc, char** argv) {{ exit(users_main(argc, argv, environ)); }}
"""


class BuiltProgram(NamedTuple):
    name: str
    library: bytes
    device_sides: list[DeviceSide]
    """One for each source, by the number that its stubs give."""


def build_program(
    sources: Sequence[PathLike],
    defines: Mapping[str, object] | None,
    include_dirs: Sequence[PathLike],
    announce: runtime.Announce,
    auto_sync: bool | None = None,
) -> BuiltProgram:
    paths = list({path.resolve(): path for path in map(user_path, sources)}.values())
    if not paths:
        raise InputError("a program needs at least one source file")
    given = [include_dirs] if isinstance(include_dirs, str | Path) else include_dirs
    folders = [*given, *dict.fromkeys(path.parent for path in paths if path.parent.is_dir())]
    read = [read_portable_source(path, folders, paths[0].parent) for path in paths]
    units = [HostUnit(msgspec.structs.replace(each, options=(*each.options, *macro_options(defines)))) for each in read]
    runtime.prepare(announce)
    sides = [HostSide(number, unit) for number, unit in enumerate(units)]
    by_name = {name for side in sides for name in re.findall(r"\baclrtlaunch_(\w+)", side.expanded.own_text)}
    plain = {kernel.name: kernel for side in sides for kernel in side.kernels if not kernel.is_template}
    objects = [compiling.compile_object("the program's start", "/start.cpp", {"/start.cpp": _START}).output]
    for side in sides:
        headers = [
            found[1] for each in sorted(side.unit.included) if (found := re.fullmatch(r"aclrtlaunch_(\w+)\.h", each))
        ]
        if unknown := [name for name in headers if name in by_name and name not in plain]:
            raise InputError(
                f"{side.unit.name}: ACLRT_LAUNCH_KERNEL({unknown[0]}) needs a plain kernel of that name, "
                "and no source defines one. Name every source file of the program"
            )
        objects.append(side.compile(by_name, [plain[name] for name in headers if name in plain]))
    try:
        library = linking.link(units[0].name, objects, announce)
    except linking.UndefinedSymbolsError as error:
        if lacking := [each for each in error.symbols if ACL_NAME.match(each) and not each.startswith("aclrtlaunch_")]:
            raise NotModelledError(f"{units[0].name}: npurig does not model {', '.join(map(repr, lacking))}") from None
        raise
    return BuiltProgram(
        paths[0].stem, library, [DeviceSide(*each, auto_sync) for each in zip(sides, paths, strict=True)]
    )
