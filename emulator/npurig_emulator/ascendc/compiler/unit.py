"""A `Source` as the files and options that clang is given. Nothing is read from the disk."""

from __future__ import annotations

import ntpath
import posixpath
import re
from collections.abc import Iterable, Iterator

from npurig.device.chips import Chip
from npurig.device.commands import SIMT_ALONE, Source
from npurig.device.errors import CompileError, InputError
from npurig.toolchain import clang, respelling
from npurig.toolchain.text import CANN_HEADER, INCLUDE, MAX_SOURCE_CHARACTERS, plain_text
from npurig_emulator.ascendc.compiler import build_macros, headers
from npurig_emulator.ascendc.library.matmul.headers import stand_in
from npurig_emulator.ascendc.place import Place

_HERE = "/source" + "/_" * 24
"""What the sources' relative names start from. It is deep, so that a name may climb."""
_ABSENT = "/absent" + "/_" * 24
"""A folder with an empty file for each header that would not be found."""
_OVERRIDES = "/npurig/first"
_THREADS = re.compile(r"__simt_|simt_api/|Simt\b|threadIdx|blockIdx\.x|\bvector_bool\b|\basc_copy_\w+_align")
_OWN_LIMIT = re.compile(r"\bconst(?:expr)? +\w+ +((?:U?INT|U?LONG|SHRT|FLT|DBL)_(?:MAX|MIN|EPSILON)) *=")
"""Our header includes <climits> and <cfloat>. Huawei's does not, so a kernel may use their names for constants."""
_L1_RESERVE = "KFC_L1_RESERVER_SIZE"
"""It changes a constant of Huawei's, and our header is compiled before any option is known."""
_HAS_INCLUDE = re.compile(r'__has_include\s*\(\s*["<]([^">\n]+)')


def _path(name: str, folder: str = _HERE) -> str:
    return posixpath.normpath(posixpath.join(folder, _encodable(name)))


def _holds_any(path: str, folders: Iterable[str]) -> bool:
    """clang crashes if it is shown a file at such a path."""
    return any(f"{each}/".startswith(f"{path.rstrip('/')}/") for each in folders)


def _encodable(name: str) -> str:
    """Each byte of a name that is not UTF-8 becomes a private character of its own."""
    return name.translate({0xDC00 + byte: 0xE000 + byte for byte in range(128, 256)}) if not name.isascii() else name


def _for_clang(text: str) -> str:
    text = INCLUDE.sub(lambda found: _encodable(found[0]), text)
    text = respelling.with_library_vectors(respelling.with_plain_strings(respelling.for_clang(text)))
    return respelling.with_static_ub_variables(respelling.with_integer_null(text))


class Unit:
    def __init__(self, source: Source, chip: Chip, side: headers.Side = "VEC") -> None:
        if len(source.text) + sum(map(len, source.includes.values())) > MAX_SOURCE_CHARACTERS:
            raise InputError(f"{source.name} and its headers have more than {MAX_SOURCE_CHARACTERS:,} characters")
        self.name, self.chip, self.side, self.main = source.name, chip, side, _path(source.name)
        given = {**source.includes, source.name: source.text}
        self.texts = {name: plain_text(name, text) for name, text in given.items()}
        """By the user's own names for them."""
        self.is_simt_alone = SIMT_ALONE in source.options
        if self.is_simt_alone and chip.arch != 3510:
            raise CompileError(f"{chip.name} has no SIMT threads ({SIMT_ALONE})")
        self.has_threads = self.is_simt_alone or (chip.arch == 3510 and any(map(_THREADS.search, self.texts.values())))
        self._names = {_path(name): name for name in self.texts}
        defines, include_dirs, first = _options(source.options)
        self.defines = build_macros.completed(defines, self.texts.values())
        if chip.arch == 2201 and _L1_RESERVE in defines and "TOTAL_L1_SIZE" in "".join(self.texts.values()):
            raise Place(self.name, 1).not_modelled(f"TOTAL_L1_SIZE under -D {_L1_RESERVE}")
        self._folders = [*map(_path, include_dirs), posixpath.dirname(self.main), _HERE]
        absent = {_path(written, _ABSENT): written for written in sorted(self._headers_not_found())}
        folders = {_HERE, _OVERRIDES, _ABSENT, *map(posixpath.dirname, (*self._names, *absent))}
        absent = {path: written for path, written in absent.items() if not _holds_any(path, folders)}
        for name in (name for path, name in self._names.items() if _holds_any(path, folders)):
            raise InputError(f"{name!r} names a folder, so it cannot be the name of a source or a header")
        self.missing = {path: written for path, written in absent.items() if not CANN_HEADER.match(written)}
        """How each was written, by the path of its empty file. Our header stands for CANN's own."""
        self.files = {_path(name): _for_clang(text) for name, text in self.texts.items()}
        self.files |= {path: "" if path in self.missing else stand_in(written) for path, written in absent.items()}
        self.files[f"{_HERE}/.keep"] = ""  # clang drops an include folder with no file, and names climb from this one
        self.files |= {f"{_OVERRIDES}/{name}": "" for name in ("assert.h", "cassert")}  # a kernel's takes a message
        if own := {name for text in self.texts.values() for name in _OWN_LIMIT.findall(text)}:
            self.files[f"{_OVERRIDES}/own_limits.h"] = "".join(f"#undef {name}\n" for name in sorted(own))
        self.arguments = [
            *headers.arguments(chip.arch, side),
            *(f"-I{each}" for each in (*self._folders, _OVERRIDES, _ABSENT)),
            f"-fmacro-prefix-map={_HERE}/=",
            *(f"-D{name}={value}" for name, value in self.defines.items()),
            *(("-include", f"{_OVERRIDES}/own_limits.h") if own else ()),
            *(word for name in first for word in ("-include", self._found(name))),
        ]

    def place(self, path: str, line: int) -> Place | None:
        """None for a file that is not the user's."""
        name = self._names.get(_path(path, "/"))
        return None if name is None else Place(name, line)

    def _found(self, name: str) -> str:
        """clang crashes if it must preprocess alone and `-include` has a relative path."""
        return next((path for folder in self._folders if (path := _path(name, folder)) in self._names), _path(name))

    def _headers_not_found(self) -> Iterator[str]:
        """Without those that `__has_include` asks about, which must stay absent."""
        asked = {name for text in self.texts.values() for name in _HAS_INCLUDE.findall(text)}
        for name, text in self.texts.items():
            folders = [posixpath.dirname(_path(name)), *self._folders]
            for written in {found[3] for found in INCLUDE.finditer(text)} - asked:
                is_given = any(_path(written, each) in self._names for each in folders)
                if not is_given and not any(clang.has(f"{each}/{written}") for each in headers.SYSTEM_FOLDERS):
                    yield written

    def spelt_otherwise(self, written: str, includer: str) -> str | None:
        """The header that Windows would take a name to mean."""
        on_windows = {ntpath.normcase(path): name for path, name in self._names.items()}
        folders = [posixpath.dirname(_path(includer)), *self._folders]
        paths = (ntpath.normcase(_path(written.replace("\\", "/"), folder)) for folder in folders)
        return next((on_windows[path] for path in paths if path in on_windows), None)


def _options(options: tuple[str, ...]) -> tuple[dict[str, str], list[str], list[str]]:
    """The macros, the include folders and the headers to include first. No other option reaches clang."""
    defines: dict[str, str] = {}
    folders, first = [], []
    words = iter(options)
    for word in words:
        if word == "-include":
            first.append(next(words, ""))
        elif word.startswith(("-D", "-I", "-U")):
            value = word[2:] or next(words, "")
            if not value:
                raise CompileError(f"the option {word} needs a value")
            name, equals, text = value.partition("=")
            if word.startswith("-I"):
                folders.append(value)
            elif word.startswith("-U"):
                defines.pop(name, None)
            else:
                defines[name] = text if equals else "1"
    return defines, folders, first
