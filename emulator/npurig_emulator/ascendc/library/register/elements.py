"""What the modules of the register API share."""

from __future__ import annotations

from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Library, Site


def register_library(source: str = "", *, helpers: str = "") -> Library:
    return Library("AscendC::Reg", source, helpers=helpers, needs="register-api")


def lane_type(site: Site, allowed: str = "", *, register: str = "E", spelled: str = "T") -> types.Scalar:
    """The element type of a call's registers. Callers may also spell it out, and then the two must agree."""
    element, written = site.element(register, allowed), site.template.get(spelled)
    if written not in (None, element) and str(written) != "DefaultType":
        raise site.place.compile_error(f"{site.name}<{written}> is given a register of {element}")
    return element


def is_pair(site: Site, trait: str = "trait") -> bool:
    """Whether a template argument is RegTraitNumTwo."""
    return trait in site.template and bool(site.value(trait)["REG_NUM"] == 2)


def pair_width(site: Site, register: str = "E", trait: str = "trait") -> int:
    """The size of an element that is split over two registers, or 0 for a single register."""
    element = site.element(register)
    return element.size if is_pair(site, trait) and (element.size == 8 or element.name == "complex32") else 0


def require_single(site: Site, trait: str = "trait") -> None:
    if is_pair(site, trait):
        raise site.place.compile_error(f"this form of {site.name} does not take RegTraitNumTwo")
