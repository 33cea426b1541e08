"""Ascend C source to a device binary: by aclrtc, or else by the installed compiler."""

from __future__ import annotations

import ctypes
import json
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from npurig.cann._acl import Acl, array
from npurig.cann._cleanup import Cleanup
from npurig.cann._install import Installation
from npurig.device.chips import Chip
from npurig.device.commands import Source
from npurig.device.errors import AclError, BackendUnavailableError, CompileError, UnsupportedError

_INCLUDE = re.compile(r'(#\s*include\s*")([^"\n]*)')
_REJECTED = (176002, 176003, 176004, 176007)  # an option, the source, the link, an entry

# What Huawei's CMake rules give a vector kernel. Each target has its arch name, then its options for LLVM.
_COMMON_OPTIONS = ("-c", "-O3", "-std=c++17", "-xcce", "--cce-aicore-only", "--cce-auto-sync", "-DTILING_KEY_VAR=0")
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

    def symbol(self, function: str) -> str:
        """A kernel that is not `extern "C"` has a mangled name, which starts with its plain one."""
        if function in self.lowered:
            return self.lowered[function]
        parts = "".join(f"{len(part.encode())}{part}" for part in function.split("::"))
        start = f"_ZN{parts}E" if "::" in function else f"_Z{parts}"
        found = set(re.findall(rb"(%b(?!I)\w+?)(?:_mix_ai[cv])?\0" % re.escape(start.encode()), self.data))
        return found.pop().decode() if len(found) == 1 else function


def compile_source(acl: Acl, source: Source, chip: Chip) -> Binary:
    if not acl.has("aclrtcAddNameExpr"):
        if template := next((entry for entry in source.entries if "<" in entry), None):
            raise UnsupportedError(
                f"instantiating {template} needs aclrtcAddNameExpr, which CANN has from 9.1, and this is "
                f"{acl.installation.version}. Call the template's body from a kernel that is not a template"
            )
        source = msgspec.structs.replace(source, entries=())  # any other kernel is compiled without being named
    if acl.has("aclrtcCreateProg"):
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


def _with_compiler(installation: Installation, source: Source, chip: Chip, folder: Path) -> Binary:
    compiler, linker = installation.tool("bisheng", "ccec"), installation.tool("ld.lld")
    if compiler is None or linker is None:
        raise BackendUnavailableError(
            f"{installation.root} has neither libacl_rtc.so nor bisheng or ccec with ld.lld. "
            "Compiling kernels needs the full CANN toolkit"
        )
    if chip.arch not in _TARGETS:
        raise UnsupportedError(f"npurig knows no compiler options for {chip.name}")
    sources, main = folder / "source", f"./{Path(source.name).name}"
    _write_inside(sources, {**source.includes, main: source.text})
    arch, tuning = _TARGETS[chip.arch]
    options = [*_COMMON_OPTIONS, f"--cce-aicore-arch={arch}", "-I."]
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
