"""Likely arguments for a template parameter, as C++ text, from how the source uses it."""

from __future__ import annotations

import re

from npurig.toolchain.outline import Region
from npurig_emulator.ascendc.check.subjects import Parameter, Subject

_USUAL = (
    "float half int32_t uint32_t uint16_t int8_t uint8_t bfloat16_t int64_t int16_t uint64_t fp8_e4m3fn_t fp4x2_e2m1_t"
)
_REGISTERS = "float uint32_t int32_t uint16_t"
_INDEX = re.compile(r"idx|ind|ids|offset|label|key|shift", re.IGNORECASE)
_INTEGER = re.compile(r"\b(?:u?int\d*(?:_t)?|size_t|unsigned|long|short|char|auto)\b")
_MAX_NAMED = 6


def mentioned(subject: Subject, parameter: Parameter) -> list[str]:
    """The values that the code compares a parameter with. These choose its `if constexpr` branches."""
    name, code = parameter.name, subject.code
    if parameter.type.endswith("bool"):
        return ["false", "true"]
    if parameter.type:
        written = re.findall(rf"\b{name}\s*[=!]=\s*(-?[\w:]+)", code)
    else:
        same = r"(?:[Ss]ame\w*|SupportType)\s*<\s*"
        lists = re.findall(rf"{same}{name}\s*,([\w:,\s]+)>", code)
        written = ",".join(lists).split(",") + re.findall(rf"{same}([\w:]+)\s*,\s*{name}\s*>", code)
        if re.search(rf"sizeof\s*\({name}\)\s*[=!<>]", code):
            written += ["float", "half", "int8_t", "int64_t"]
    others = {"", *(each.name for each in subject.parameters)}
    return [each for each in dict.fromkeys(map(str.strip, written)) if each not in others]


def likely(subject: Subject, parameter: Parameter) -> list[str]:
    """Every value worth trying, the likeliest first."""
    if parameter.type:
        values = [*mentioned(subject, parameter), *_constants(subject, parameter.type)]
    else:
        values = [*_types(subject, parameter.name), *mentioned(subject, parameter)]
    return list(dict.fromkeys(filter(None, [parameter.default, *values])))


def _types(subject: Subject, name: str) -> list[str]:
    found = []
    if "til" in name.lower():
        classes = [each for each in subject.whole.walk() if each.kind == "class"]
        found += [_qualified(each) for each in classes if "til" in each.name.lower()][:_MAX_NAMED]
    if _INDEX.search(name):
        found.append("int32_t")
    if "reg" in name.lower():
        found += [f"AscendC::Reg::RegTensor<{each}>" for each in _REGISTERS.split()]
    return found + _USUAL.split()


def _qualified(region: Region) -> str:
    return "::".join(each.name for each in [*region.around()][::-1] if each.name)


def _constants(subject: Subject, type_: str) -> list[str]:
    if type_.endswith("bool"):
        return []
    if _INTEGER.search(type_):
        return ["1", "0", "2", "4", "32"]
    plain = re.sub(r"\bconst\b|&", "", type_).strip()
    last, text = re.escape(plain.rpartition(":")[2]), subject.region.text
    if enum := re.search(rf"enum\s+(?:class\s+)?{last}\b[^{{;]*\{{([^}}]*)", text):
        return [f"{plain}::{each}" for each in re.findall(r"(?:^|,)\s*(\w+)", enum[1])[:_MAX_NAMED]]
    if last == "RegTrait":
        return ["AscendC::Reg::RegTraitNumOne", "AscendC::Reg::RegTraitNumTwo"]
    named = re.findall(rf"constexpr\s[\w\s:]*\b{last}\s+(\w+)\s*[={{]", text)[:_MAX_NAMED]
    return named + [f"{plain}({value})" for value in (1, 0, 2)]
