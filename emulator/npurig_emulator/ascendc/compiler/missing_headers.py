"""Whether a header that was not found can matter to a kernel. It is an error, unless only host code could need it."""

from __future__ import annotations

import re

from npurig.device.errors import CompileError
from npurig.toolchain.outline import Region
from npurig.toolchain.text import COMMENT, nearest_file
from npurig_emulator.ascendc.compiler.preprocessed import MissingHeader, Preprocessed

_CONDITION = re.compile(r"^[ \t]*#[ \t]*(?:el)?if\w*((?:.*\\\n)*.*)", re.MULTILINE)
_OF_ATVOSS = re.compile(r"(?:op_common/)?atvoss/")
_OF_A_FRAMEWORK = re.compile(r"(?:torch(?:_npu)?|ATen|c10|pybind11|tensorflow|graph|exe_graph|register)/|Python\.h$")
_NO_USERS_MACRO = re.compile(r"_|ASCENDC_|(?:ORIG_)?DTYPE_|DT_|TILING_KEY_|(?:defined|true|false)$")


def error(text: Preprocessed, header: MissingHeader, because: str = "") -> CompileError:
    place, written, unit = header.place, header.written, text.unit
    if other := unit.spelt_otherwise(written, place.file):
        return place.compile_error(
            f'"{written}" differs from the header {other} in letter case or slashes, which matter on Linux'
        )
    if _OF_ATVOSS.match(written):
        return place.compile_error(
            f"the header {written} was not found. It belongs to CANN's opbase repository: check that out beside "
            "this one, or name its folder pkg_inc/op_common with -I or include_dirs="
        )
    unreadable = ", whose name is not UTF-8 (save this file as UTF-8)," if "\ufffd" in written else ""
    near = nearest_file(written, unit.texts)
    guess = f" (did you mean {near}?)" if near else ""
    return place.compile_error(f"the header {written}{unreadable} was not found{guess}{because}")


def require_harmless(text: Preprocessed, whole: Region) -> None:
    """Device code that uses a name from such a header fails by itself. This finds what would change in silence."""
    functions = [each for each in whole.walk() if each.kind == "function"]
    files = {each: text.places[whole.text.count("\n", 0, each.start)] for each in functions}
    of_host = {place.file for each, place in files.items() if place and _is_host_code(each)}
    of_device = {place.file for each, place in files.items() if place and each.marks}
    last_device_line = whole.text.count("\n", 0, max((each.end for each in functions if each.marks), default=0))
    for header in text.missing:
        if _is_inside_a_definition(whole, header):
            raise error(text, header)
        if header.line > last_device_line:
            continue
        includer = header.place.file
        if _OF_ATVOSS.match(header.written):
            raise error(text, header)
        if not of_host or includer in of_device - of_host or text.unit.spelt_otherwise(header.written, includer):
            raise error(text, header)
        earlier = zip(text.lines[: header.line], text.places, strict=False)
        if any(place and place.file == includer and re.match(r"\s*template\b", line) for line, place in earlier):
            raise error(text, header, ", and it may specialise a template above it")
        if macro := _tested_and_not_defined(text):
            raise error(text, header, f", and it may define {macro}, which an #if tests")
        if (rival := next(filter(_can_be_overloaded, functions), None)) and not _OF_A_FRAMEWORK.match(header.written):
            raise error(text, header, f", and it may overload {rival.name}")


def _can_be_overloaded(function: Region) -> bool:
    """Whether device code may call it, and another file can add a function that suits the call better."""
    is_member = any(each.kind == "class" for each in function.around())
    return not (_is_host_code(function) or is_member or "global" in function.marks or "::" in function.name)


def _is_host_code(function: Region) -> bool:
    return not function.marks and "constexpr" not in function.head


def _is_inside_a_definition(whole: Region, header: MissingHeader) -> bool:
    """There it would hold statements, members or values. Those of a host's function do not matter."""
    offset = sum(len(line) + 1 for line in whole.text.split("\n")[: header.line])
    around = [each for each in whole.at(offset).around() if each.kind != "namespace" and each.start < offset]
    return bool(around) and not any(each.kind == "function" and _is_host_code(each) for each in around)


def _tested_and_not_defined(text: Preprocessed) -> str | None:
    """A macro that only the test itself defines, as a default, counts too. An include guard does not."""
    whole = re.sub(COMMENT, "", "\n".join(text.unit.texts.values()))
    if_absent = set(re.findall(r"(?:#\s*ifndef\s|!\s*defined\b)[\s(]*(\w+)", whole))
    defaults = if_absent & set(re.findall(r"#\s*define\s+([A-Za-z]\w*)(?:\(|[ \t]+\S)", whole))
    defined = set(re.findall(r"#\s*define\s+(\w+)", whole)) - defaults | set(text.unit.defines)
    for condition in _CONDITION.findall(whole):
        for name in re.findall(r"\b[A-Za-z_]\w*", condition):
            if name not in defined and (name in defaults or not _NO_USERS_MACRO.match(name)):
                return str(name)
    return None
