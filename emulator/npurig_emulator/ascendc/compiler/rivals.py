"""What must go with a declaration that is left out.

Most uses of it then fail by themselves. But where it hid, overloaded or specialised something else, they would take
that rival in silence. Uses are found by their spelling, so this errs towards leaving out too much.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from npurig.toolchain.outline import Region
from npurig_emulator.ascendc.library.catalogue import catalogue

_THROUGH_AN_OBJECT = re.compile(r"(?:\.|->)\s*(?:template\s+)?$")
_THROUGH_A_PARAMETER = re.compile(r"(?:\w\s*::|\.|->)\s*(?:template\s+)?$")
_SPECIALISES_OR_IMPORTS = re.compile(r"\btemplate\s*<\s*>|^using\b")


def doubtful_uses(whole: Region, gone: Region) -> Iterator[int]:
    """The offsets of the text that might still compile without it, and mean something else."""
    others = [each for each in whole.walk() if each.kind not in ("block", "namespace") and gone not in each.around()]
    if gone.name == "operator" and not _is_host_function(gone):
        # Its uses do not spell its name, so the types that it works on go too.
        words = set(re.findall(r"\w+", gone.head))
        yield from (each.start for each in others if each.name in words and _is_type(each))
    for name in _names(gone):
        rivals = [each for each in others if name in each.text[each.start : each.end] and _is_rival(each, gone, name)]
        uses = [found.start() for found in re.finditer(rf"\b{re.escape(name)}\b", whole.text)]
        if gone.parent and gone.parent.kind == "class":
            yield from _of_a_member(whole, gone.parent, name, rivals, uses)
        elif "::" in gone.name and not gone.head.startswith("using"):
            yield from uses if rivals or name in _library_names() else ()
        elif any(not _is_member(each) for each in rivals) or (name in _library_names() and not _is_host_function(gone)):
            yield from (use for use in uses if not _follows(_THROUGH_AN_OBJECT, whole, use))


def _of_a_member(whole: Region, owner: Region, name: str, rivals: list[Region], uses: list[int]) -> Iterator[int]:
    bases = _bases(whole, owner)
    if any(each.parent is owner or each.parent in bases for each in rivals) or (
        whole in bases and (rivals or name in _library_names())
    ):
        yield from uses
        return
    hides = name in _library_names() or any(
        not _is_member(each) or each.parent in set(owner.around()) for each in rivals
    )
    for use in uses:
        user = whole.at(use)
        if hides and not _follows(_THROUGH_AN_OBJECT, whole, use) and _sees_members(whole, user, owner):
            yield use
        elif _follows(_THROUGH_A_PARAMETER, whole, use) and _is_one_of_several_templates(whole, user):
            yield use  # there a missing member is no error, and chooses another overload or specialisation


def _is_one_of_several_templates(whole: Region, region: Region) -> bool:
    return region.head.startswith("template") and sum(each.name == region.name for each in whole.walk()) > 1


def _sees_members(whole: Region, user: Region, owner: Region) -> bool:
    """Whether it lies in the class, in one derived from it, or in a method of either that is defined outside."""
    qualifiers = {word for each in user.around() if each.kind == "function" for word in each.name.split("::")[:-1]}
    scopes = [*user.around(), *(each for each in whole.walk() if each.name in qualifiers)]
    return any(each is owner or owner in _bases(whole, each) for each in scopes if each.kind == "class")


def _bases(whole: Region, derived: Region) -> set[Region]:
    """`whole` stands for one that the source does not define as a class, such as a template's parameter."""
    found: set[Region] = set()
    waiting = [derived]
    while waiting:
        listed = "".join(re.split(r"(?<!:):(?!:)", waiting.pop().bare_head, maxsplit=1)[1:])
        for name in re.findall(r"(\w+)[\s.]*(?:,|$)", listed):
            classes = {each for each in whole.walk() if each.kind == "class" and _last(each.name) == name}
            waiting += classes - found
            found |= classes or {whole}
    return found


def _names(region: Region) -> set[str]:
    """All that it brings into its scope. A constructor brings nothing, and nor does a method outside its class."""
    head, name = region.bare_head, region.name
    is_method = "::" in name and region.kind != "class" and not _SPECIALISES_OR_IMPORTS.search(region.head)
    is_constructor = region.declares_function and any(
        each.kind == "class" and each.name == name for each in region.around()
    )
    if is_method or is_constructor or re.match(r"\s*(?:using\s+namespace|static_assert)\b", head):
        return set()
    names = {_last(name)} - {"", "operator", "enum"}
    if region.kind == "declaration" and not region.declares_function:
        if re.search(r"\benum\b(?!\s+(?:class|struct)\b)", head):
            names.update(re.findall(r"[{,]\s*([A-Za-z_]\w*)", head))
        else:
            names.update(re.findall(r",[\s*&]*([A-Za-z_]\w*)\s*[=\[{]", head))
    return names


def _is_rival(other: Region, gone: Region, name: str) -> bool:
    """What only announces a function or a class leaves it undefined, and so its uses fail."""
    announces = other.kind == "declaration" and other.parent is gone.parent
    if announces and gone.kind == "function" and other.declares_function:
        return False
    if announces and gone.kind == "class" and re.match(r"\s*(?:class|struct|union)\b", other.bare_head):
        return False
    return name in _names(other)


@cache
def _library_names() -> frozenset[str]:
    """Without its parameters and fields, which are in lower case."""
    return frozenset(re.findall(r"\b(?:[A-Z]\w+|[a-z]\w*(?=[(<]))", catalogue().header))


def _last(name: str) -> str:
    return name.rpartition("::")[2]


def _follows(pattern: re.Pattern[str], whole: Region, offset: int) -> bool:
    return bool(pattern.search(whole.text, max(offset - 40, 0), offset))


def _is_member(region: Region) -> bool:
    return bool(region.parent and region.parent.kind == "class")


def _is_type(region: Region) -> bool:
    return region.kind == "class" or bool(re.match(r"\s*(?:enum|using|typedef)\b", region.bare_head))


def _is_host_function(region: Region) -> bool:
    return region.declares_function and not region.marks - {"host"} and "constexpr" not in region.head
