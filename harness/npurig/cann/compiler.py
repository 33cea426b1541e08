"""Ascend C source to a device binary: by aclrtc, or else by the installed compiler."""

from __future__ import annotations

import ctypes
import json
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec

from npurig import kernels
from npurig.cann.acl import Acl, array
from npurig.cann.cleanup import Cleanup
from npurig.cann.install import Installation
from npurig.device.chips import Chip
from npurig.device.commands import SIMT_ALONE, Source
from npurig.device.errors import AclError, BackendUnavailableError, CompileError, UnsupportedError
from npurig.toolchain.text import COMMENT, LITERAL

_INCLUDE = re.compile(r'(#\s*include\s*")([^"\n]*)')
_STARTS_CUBE_CORES = re.compile(
    rf"{COMMENT}|{LITERAL}|"
    r"\b(?P<type>__cube__|__mix__\s*\(\s*1[^)]*\)|(?:KERNEL_TYPE|ASCENDC_TPL)_(?:MIX_)?AIC_\w+)"
)
_MANGLED = re.compile(rb"_Z(N?)(.+)")
_LENGTH = re.compile(rb"[0-9]+")
_REJECTED = (176002, 176003, 176004, 176007)  # an option, the source, the link, an entry

# What Huawei's CMake rules give a vector kernel. Each target has its arch name, then its options for LLVM.
_COMMON_OPTIONS = ("-c", "-O3", "-std=c++17", "-xcce", "--cce-aicore-only", "--cce-auto-sync", "-DTILING_KEY_VAR=0")
# Only the language that aclrtc compiles is known to have this mark. Here the arch option chooses the cores.
_VECTOR_MARK = "-D__vector__=__aicore__"
_SPLIT_CORES = "stack-size=0x8000 function-stack-size=0x8000 record-overflow=true addr-transform"
_SPLIT_CORES += " dcci-insert-for-scalar=false"
_TARGETS = {
    2002: ("dav-m200", "fp-ceiling=2 record-overflow=false mask-opt=false"),
    3002: ("dav-m300", "function-stack-size=16000 addr-transform or-combine=false jump-expand=false mask-opt=false"),
    2201: ("dav-c220-vec", _SPLIT_CORES),
    3510: ("dav-c310-vec", f"{_SPLIT_CORES} jump-expand=true"),
}
_INCLUDE_FOLDERS = [f"compiler/tikcpp/tikcfw{inner}" for inner in ("", "/interface", "/impl")]


@dataclass(frozen=True)
class Binary:
    data: bytes
    lowered: dict[str, str] = field(default_factory=dict)
    """The symbol of each template instance."""
    metadata: bytes | None = None
    """The `.json` that tells the runtime what kind of core it is for. A binary from aclrtc needs none."""

    @cached_property
    def contents(self) -> kernels.Binary | None:
        """None if npurig cannot read what the compiler wrote, which leaves the verdict to CANN."""
        try:
            return kernels.read_binary(self.data, self.metadata)
        except kernels.BinaryError:
            return None

    @property
    def functions(self) -> tuple[kernels.Function, ...]:
        return self.contents.functions if self.contents else ()

    @property
    def cores(self) -> str:
        """As the magic numbers name them. `AICORE` is for mixed kernels, and for a file of several kinds."""
        kinds = {each.core_type for each in self.functions} - {None}
        return "VECTOR_CORE" if kinds == {"vector"} else "CUBE_CORE" if kinds == {"cube"} else "AICORE"

    def symbol(self, function: str) -> str:
        """The name by which the runtime knows a kernel. One that is not `extern "C"` has a mangled name."""
        if function in self.lowered:
            return self.lowered[function]
        wanted = function.split("::")
        paths = {each.name: _unmangled(each.name) for each in self.functions}
        exact = [name for name, path in paths.items() if path == wanted]
        # A name that only one namespace has needs no qualifiers, and C linkage drops them.
        loose = [name for name, path in paths.items() if path[-1:] == wanted or name == wanted[-1]]
        found = exact or loose
        return found[0] if len(found) == 1 else function

    def takes_argument_array(self, symbol: str | int, chip: Chip) -> bool:
        """That launch needs the compiler's table of parameters, and adds no address for synchronisation."""
        if self.contents is None or (function := self.contents.find(symbol)) is None:
            return False
        return "parameters" in function.metadata and not self.contents.runtime_args_size(function, chip)


def _unmangled(symbol: str) -> list[str]:
    """A function's namespaces and name, by the Itanium ABI. Empty for the instance of a template."""
    mangled = _MANGLED.fullmatch(symbol.encode(errors="replace"))
    if mangled is None:
        return [symbol]
    nested, rest = mangled.groups()
    path: list[str] = []
    while (nested or not path) and (length := _LENGTH.match(rest)):
        end = length.end() + int(length[0])
        path.append(rest[length.end() : end].decode(errors="replace"))
        rest = rest[end:]
    return [] if rest.startswith(b"I") else path


def compile_source(acl: Acl, source: Source, chip: Chip) -> Binary:
    from_9_1 = acl.has("aclrtcAddNameExpr")
    # Huawei's manual gives aclrtc to the 910B and 910_93, and from 9.1 to the 950.
    by_aclrtc = acl.has("aclrtcCreateProg") and (chip.arch == 2201 or (chip.arch == 3510 and from_9_1))
    if SIMT_ALONE in source.options and not acl.has("aclrtLaunchSIMTKernelWithArgsArray"):
        raise UnsupportedError(
            f"launching a kernel that is SIMT alone needs CANN 9.2, and this is {acl.installation.version}. "
            "Start its threads from an ordinary kernel, with asc_vf_call"
        )
    if not (by_aclrtc and from_9_1):
        if template := next((entry for entry in source.entries if "<" in entry), None):
            raise UnsupportedError(
                f"instantiating {template} needs aclrtcAddNameExpr, which CANN has from 9.1 for the 910B, 910_93 and "
                f"950, and this is {acl.installation.version} on {chip.name}. "
                "Call the template's body from a kernel that is not a template"
            )
        source = msgspec.structs.replace(source, entries=())  # any other kernel is compiled without being named
    if by_aclrtc:
        return _with_aclrtc(acl, source, chip)
    with tempfile.TemporaryDirectory(prefix="npurig-compile-") as folder:
        return _with_compiler(acl.installation, source, chip, Path(folder))


def _texts(texts: list[str]) -> object:
    return array("char*", [text.encode() for text in texts]) if texts else None


def _with_aclrtc(acl: Acl, source: Source, chip: Chip) -> Binary:
    headers, names = list(source.includes.values()), list(source.includes)
    program = acl.aclrtcCreateProg(
        source.text.encode(), source.name.encode(), len(names), _texts(headers), _texts(names)
    )
    with Cleanup() as steps:
        steps.later(acl.release, "aclrtcDestroyProg", array("aclrtcProg", [program]))
        options = [f"--npu-arch=dav-{chip.arch}", *source.options]
        try:
            for entry in source.entries:
                acl.aclrtcAddNameExpr(program, entry.encode())
            acl.aclrtcCompileProg(program, len(options), _texts(options))
            lowered = {entry: acl.aclrtcGetLoweredName(program, entry.encode()).decode() for entry in source.entries}
        except AclError as error:
            if error.code not in _REJECTED:
                raise
            log = ctypes.create_string_buffer(acl.aclrtcGetCompileLogSize(program) + 1)
            acl.aclrtcGetCompileLog(program, log)
            raise CompileError(f"{source.name}: {error}\n{log.value.decode(errors='replace')}") from None
        data = ctypes.create_string_buffer(acl.aclrtcGetBinDataSize(program))
        acl.aclrtcGetBinData(program, data)
        return Binary(data.raw, lowered)


def _write_inside(folder: Path, files: dict[str, str]) -> None:
    """A file whose name leads out of the folder gets another, and so does each `#include` of it."""
    moved = {
        name: f"npurig-outside/{index}-{Path(name).name}"
        for index, name in enumerate(files)
        if Path(name).is_absolute() or ".." in Path(name).parts
    }
    for name, text in files.items():
        path = folder / moved.get(name, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_INCLUDE.sub(lambda found: found[1] + moved.get(found[2], found[2]), text), encoding="utf-8")


def _cube_type(source: Source) -> str | None:
    """A kernel type with cube cores, be it a default, a tiling key's or a selection's of template arguments."""
    texts = (source.text, *source.includes.values())
    return next((found["type"] for text in texts for found in _STARTS_CUBE_CORES.finditer(text) if found["type"]), None)


def _with_compiler(installation: Installation, source: Source, chip: Chip, folder: Path) -> Binary:
    compiler, linker = installation.tool("bisheng", "ccec"), installation.tool("ld.lld")
    if compiler is None or linker is None:
        raise BackendUnavailableError(
            f"{installation.root} has no aclrtc that supports {chip.name}, and no bisheng or ccec with ld.lld. "
            "Compiling kernels needs the full CANN toolkit"
        )
    if chip.arch not in _TARGETS:
        raise UnsupportedError(f"npurig knows no compiler options for {chip.name}")
    sources, main = folder / "source", f"./{Path(source.name).name}"
    _write_inside(sources, {**source.includes, main: source.text})
    arch, tuning = _TARGETS[chip.arch]
    if arch.endswith("-vec") and (stated := _cube_type(source)):
        raise UnsupportedError(
            f"{source.name} has {stated}, and npurig builds for cube cores only with aclrtc, which CANN has from "
            f"8.5 for the 910B and 910_93 and from 9.1 for the 950. This is {installation.version} on {chip.name}"
        )
    options = [*_COMMON_OPTIONS, _VECTOR_MARK, f"--cce-aicore-arch={arch}", "-I."]
    options += [] if chip.arch == 2201 else ["--cce-mask-opt"]
    options += [word for option in tuning.split() for word in ("-mllvm", f"-cce-aicore-{option}")]
    options += [f"-I{installation.root / each}" for each in _INCLUDE_FOLDERS]
    link = ["-m", "aicorelinux", "-Ttext=0", "../unlinked.o", "-static", "-o", "../kernel.o"]
    for tool, arguments in ((compiler, [*options, *source.options, main, "-o", "../unlinked.o"]), (linker, link)):
        done = subprocess.run([tool, *arguments], cwd=sources, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise CompileError(f"{source.name}: {tool} exited with {done.returncode}\n{done.stdout}{done.stderr}")
    magic = "RT_DEV_BINARY_MAGIC_ELF_AIVEC" if arch.endswith("-vec") else "RT_DEV_BINARY_MAGIC_ELF"
    return Binary((folder / "kernel.o").read_bytes(), metadata=json.dumps({"magic": magic}).encode())
