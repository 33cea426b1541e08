"""A `Source` as the files and options of a native build, and what that build's errors mean for the user."""

from __future__ import annotations

import difflib
import posixpath
import re
from collections.abc import Sequence

from npurig.device.commands import Source
from npurig.device.errors import CompileError, NotModelledError, RigError
from npurig.projects import headers
from npurig.toolchain import respelling
from npurig.toolchain.host.lines import SOURCES, Line, path_of
from npurig.toolchain.messages import UNKNOWN_NAME, Message, ascend_c_names
from npurig.toolchain.text import COMMENT, INCLUDE, LITERAL

ACL_NAME = re.compile(r"acl(?:rt|nn|mdl|op|prof|[A-Z])|ACL(?:RT|NN)?_|rt[A-Z]|Hccl|HCCL_|ICPU_")
_CANN_NAMESPACES = ("AscendC", "platform_ascendc", "matmul_tiling", "optiling", "ge", "gert", "fe", "ops")
_DEVICE_CODE = re.compile(
    rf'{COMMENT}|(?P<device>\b__(?:global|aicore|simd_vf|simt_vf|gm)__\b|<<<|include\s*["<]kernel_operator\.h)|{LITERAL}'
)


class HostUnit:
    def __init__(self, source: Source) -> None:
        self.source, self.name, self.main = source, source.name, path_of(source.name)
        self.texts = {**source.includes, source.name: source.text}
        self.is_ascend_c = source.name.endswith(".asc") or any(
            found["device"] for text in self.texts.values() for found in _DEVICE_CODE.finditer(text)
        )
        """Any other is compiled by g++ in the user's build, and may have a `half` of its own."""
        self.included = {found[3] for text in self.texts.values() for found in INCLUDE.finditer(text)}
        stand_ins = {name: text for name in sorted(self.included) if (text := headers.stand_in(name))}
        self.files = {f"{headers.FOLDER}/{name}": text for name, text in (stand_ins | headers.own_headers()).items()}
        self.files |= {
            path_of(name): respelling.for_clang(text, keeps_launches=True) for name, text in self.texts.items()
        }
        self.files[f"{SOURCES}/.keep"] = ""  # clang drops an include folder with no file, and names climb from this one
        self.options = [f"-I{SOURCES}", "-isystem", headers.FOLDER, f"-fmacro-prefix-map={SOURCES}/="]
        self.options += [each for each in source.options if each.startswith("-D")]
        if self.is_ascend_c:
            self.options += ["-include", posixpath.join(headers.FOLDER, "npurig/language.h")]


def explained(errors: Sequence[tuple[Line, Message]]) -> RigError:
    """A refusal that names all that CANN has and our headers lack, or else the first error in clang's words."""
    lacking = {name: line for line, error in reversed(errors) if (name := _name_of_canns(error))}
    if not lacking:
        line, error = errors[0]
        hint = ""
        if error.text.endswith("file not found"):
            hint = "; pass its folder with -I"
        elif error.unknown_name and error.unknown_name.isupper():
            hint = f"; if your build defines it, pass -D {error.unknown_name}=VALUE"
        return CompileError(f"{line}: {error.text}{hint}")
    names = [name for name in dict.fromkeys(error.unknown_name for _, error in errors) if name and name in lacking]
    ours = set(re.findall(r"\w+", "".join(headers.own_headers().values()))) - {names[0]}
    near = "".join(f"; did you mean '{each}'?" for each in difflib.get_close_matches(names[0], ours, 1, 0.93))
    listed = ", ".join(f"'{name}'" for name in names)
    return NotModelledError(f"{lacking[names[0]]}: npurig does not model {listed} in host code{near}")


def _name_of_canns(error: Message) -> str | None:
    if not (found := UNKNOWN_NAME.match(error.text)):
        return None
    name, _, owner = found.groups()
    if ACL_NAME.match(name) or (owner or name).partition("::")[0] in _CANN_NAMESPACES:
        return name
    # Short and plain words are in Ascend C too, and are likelier to be slips.
    return name if not owner and name in ascend_c_names() and len(name) > 4 and name[0].isupper() else None
