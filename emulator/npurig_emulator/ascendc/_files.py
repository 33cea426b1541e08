"""A kernel's file and the headers that it includes, as the `Source` that any device compiles."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from npurig.device.commands import Source
from npurig.device.errors import InputError
from npurig_emulator.ascendc._program import MAX_SOURCE_CHARACTERS

PathLike: TypeAlias = str | os.PathLike[str]

_INCLUDE = re.compile(r'^([ \t]*#[ \t]*include[ \t]*)(["<])([^">\n\0]+)[">]', re.MULTILINE)
_TILING_HEADER = "generated_tiling_data.h"
_TILING_STRUCT = re.compile(r"^\s*BEGIN_TILING_DATA_DEF\((\w+)\)(.*?)END_TILING_DATA_DEF", re.DOTALL | re.MULTILINE)
_TILING_FIELD = re.compile(r"^\s*TILING_DATA_FIELD_DEF(\w*)\(([^()]*)\)", re.MULTILINE)


def read_text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    if path.stat().st_size > MAX_SOURCE_CHARACTERS:
        raise InputError(f"{path}: larger than {MAX_SOURCE_CHARACTERS:,} bytes")
    text = _decoded(path)
    if "\0" in text:
        raise InputError(f"{path}: holds NUL bytes, so it is binary or UTF-16; save it as UTF-8")
    # The second byte of a GBK character may be a backslash, which must not join a comment to the next line.
    return re.sub(r"(?<=[^\0-\x7f])\\$", "", text, flags=re.MULTILINE) if "\ufffd" in text else text


def read_source(
    path: PathLike, defines: Mapping[str, object] | None = None, include_dirs: Sequence[PathLike] = ()
) -> Source:
    """Each `#include` that is found is rewritten to the header's name in the result. The rest are left to CANN."""
    main, folders = Path(path), [Path(folder) for folder in include_dirs]
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder}: no such include folder")
    names = {main.resolve(): str(main)}
    waiting, texts = [main], {}

    def rewritten(match: re.Match[str]) -> str:
        found = next((each for each in _candidates(match[3], current, main, folders) if os.path.isfile(each)), None)  # noqa: PTH113
        if found is None:
            return match[0]
        if found.resolve() not in names:
            plain = Path(os.path.normpath(found))
            waiting.append(plain if plain.resolve() == found.resolve() else found.resolve())
            names[found.resolve()] = str(waiting[-1])
        return f'{match[1]}"{names[found.resolve()]}"'

    while waiting:
        current = waiting.pop()
        texts[str(current)] = _INCLUDE.sub(rewritten, read_text(current))
    options = [_define(name, value) for name, value in (defines or {}).items()]
    if generated := _tiling_data(texts):
        texts[_TILING_HEADER] = generated
        options += ["-include", _TILING_HEADER]
    return Source(texts.pop(str(main)), str(main), texts, tuple(options))


def _define(name: str, value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", name) or re.search(r"[\r\n]", str(value)):
        raise InputError(f"-D {name!r}: a macro is NAME or NAME=VALUE, on one line")
    return f"-D{name}={int(value) if isinstance(value, bool) else value}"


def kernel_folder(path: Path) -> Path | None:
    """The `op_kernel` folder of the operator project that a file belongs to."""
    for folder in (*path.parents, *path.resolve().parents):
        if folder.name == "op_kernel":
            return folder
    return None


def _candidates(written: str, includer: Path, main: Path, folders: Sequence[Path]) -> Iterator[Path]:
    written = written.replace("\\", "/")
    yield from (folder / written for folder in (includer.parent, *folders))
    if home := kernel_folder(includer):
        yield from (folder / written for folder in (home, main.parent))
        # CANN's build installs every NAME/op_kernel as NAME, side by side, and kernels include them so.
        name, _, rest = re.sub(r"^(\.\.?/)+", "", written).partition("/")
        for above in home.resolve().parents[1:3] if rest and written.startswith("..") else ():
            groups = sorted(filter(os.path.isdir, above.glob("*")))
            yield from (group / name / "op_kernel" / rest for group in (above, *groups))


def _host_texts(folder: Path) -> Iterator[str]:
    """An operator's host code, and the headers that it takes from other operators."""
    own = {
        path: _decoded(path) for path in sorted(folder.rglob("*")) if path.suffix in (".h", ".cpp") and path.is_file()
    }
    yield from own.values()
    written = {
        (path, match[3]) for path, text in own.items() for match in _INCLUDE.finditer(text) if "op_host/" in match[3]
    }
    found = {(above / name).resolve() for path, name in written for above in (path.parent, *folder.parents[1:3])}
    yield from (_decoded(path) for path in sorted(found - own.keys()) if path.is_file())


def _decoded(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _tiling_data(texts: Mapping[str, str]) -> str:
    """The structs that CANN's build generates for a kernel from the tiling definitions in `op_host`."""
    homes, used = dict.fromkeys(filter(None, (kernel_folder(Path(name)) for name in texts))), "\n".join(texts.values())
    host = "\n".join(text for home in homes for text in _host_texts(home.resolve().parent / "op_host"))
    constants = dict(re.findall(r"\bconst(?:expr)?\s[\w\s]*?(\w+)\s*=\s*(\d\w*)\s*;", host))
    defined, structs = set(re.findall(r"\b(?:struct|class)\s+(\w+)\s*[{:]", used)), {}
    for name, body in _TILING_STRUCT.findall(host):
        fields = []
        for kind, written in _TILING_FIELD.findall(body):
            type_, *count, field = (word.strip() for word in f"{written}{',' * (',' not in written)}".split(","))
            sizes = "".join(f"[{constants.get(each, each)}]" for each in count)
            fields.append(f"{'alignas(8) ' * (kind == '_STRUCT')}{type_} {field}{sizes};")
        if name not in defined and name not in structs:
            structs[name] = f"struct {name} {{ {' '.join(fields)} }};\n"
    registered = _registered(host, next(iter(homes)).resolve().parent.name) if homes else None
    default = f"using RegisteredTilingData = {registered};\n" if registered in structs else ""
    return "#include <cstdint>\n" * bool(structs) + "".join(structs.values()) + default


def _registered(host: str, folder: str) -> str | None:
    """The tiling struct of the operator that a folder is named after, or else the only one that any operator has."""
    pairs = re.findall(r"REGISTER_TILING_DATA_CLASS\(\s*([A-Za-z0-9]+)\s*,\s*(\w+)", host)
    own = {name for operator, name in pairs if operator.lower() == folder.replace("_", "").lower()}
    # A struct that only serves as another's field is registered too, under its own name and "Op".
    found = own or {name for operator, name in pairs if operator != f"{name}Op"}
    return found.pop() if len(found) == 1 else None
