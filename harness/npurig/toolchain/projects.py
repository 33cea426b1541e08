"""Operator projects, with `op_kernel` and `op_host` folders, as CANN's build lays them out."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from npurig.toolchain.text import INCLUDE, read_text, sources_under

_TILING_STRUCT = re.compile(r"^\s*BEGIN_TILING_DATA_DEF\((\w+)\)(.*?)END_TILING_DATA_DEF", re.DOTALL | re.MULTILINE)
_TILING_FIELD = re.compile(r"^\s*TILING_DATA_FIELD_DEF(\w*)\(([^()]*)\)", re.MULTILINE)


def kernel_folder(path: Path) -> Path | None:
    """The `op_kernel` folder of the operator project that a file belongs to."""
    for folder in (*path.parents, *path.resolve().parents):
        if folder.name == "op_kernel":
            return folder
    return None


def candidates(written: str, includer: Path, main: Path) -> Iterator[Path]:
    """Where else the build would find a header."""
    if home := kernel_folder(includer):
        yield from (folder / written for folder in (home, main.parent))
        # CANN's build installs every NAME/op_kernel as NAME, side by side, and kernels include them so.
        name, _, rest = re.sub(r"^(\.\.?/)+", "", written).partition("/")
        for above in home.resolve().parents[1:3] if rest and written.startswith("..") else ():
            groups = sorted(filter(os.path.isdir, above.glob("*")))
            yield from (group / name / "op_kernel" / rest for group in (above, *groups))


def _host_texts(folder: Path) -> Iterator[str]:
    """An operator's host code, and the headers that it takes from other operators."""
    own = {path: read_text(path) for path in sources_under(folder, ".h", ".cpp")}
    yield from own.values()
    written = {
        (path, match[3]) for path, text in own.items() for match in INCLUDE.finditer(text) if "op_host/" in match[3]
    }
    found = {(above / name).resolve() for path, name in written for above in (path.parent, *folder.parents[1:3])}
    yield from (read_text(path) for path in sorted(found - own.keys()) if path.is_file())


def tiling_data(texts: Mapping[str, str]) -> str:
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
