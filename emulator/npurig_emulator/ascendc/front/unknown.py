"""The error for a name that means nothing. It may be a slip, or a part of Ascend C that is not modelled."""

from __future__ import annotations

import difflib

from npurig.device.errors import NotModelledError
from npurig_emulator.ascendc.front.scope import Context, Scope
from npurig_emulator.ascendc.place import Place

UNDEFINED = "and the source does not define it"
MAX_HINTS = 3
_FROM_THE_BUILD = {
    "DTYPE_": "an operator's build defines it, so pass it, as in -D {}=float",
    "ORIG_DTYPE_": "an operator's build defines it, so pass it, as in -D {}=DT_FLOAT",
    "TILING_KEY_VAR": "an operator's build defines it, so pass it, as in -D {}=1",
    "RegisteredTilingData": "GET_TILING_DATA needs REGISTER_TILING_DEFAULT(YourStruct) before it",
}


def error(context: Context, name: str, place: Place, within: Scope | None) -> NotModelledError:
    """The likeliest cause comes first. An error that is placed at an `#include` has the one at `place` as its cause."""
    compilation = context.compilation
    advice = [hint.format(name) for start, hint in _FROM_THE_BUILD.items() if name.startswith(start)]
    headers = list(dict.fromkeys(compilation.missing_headers))
    hints = [*advice, *(f"{each} at {each.place}" for each in headers), *dict.fromkeys(compilation.hints)]
    plain = place.refuse(f"'{name}'", f", {UNDEFINED}" + "".join(f"; {hint}" for hint in hints[:MAX_HINTS]))
    if advice:
        return plain
    otherwise = str(plain).removeprefix(f"{place}: ")
    near = _nearest(context, name, within)
    guess = f"; did you mean {' or '.join(map(repr, near))}?" if near else "."
    misspelt = [each for each in headers if each.nearest]
    if not within and (suspects := misspelt or ([] if near else headers)):
        header = suspects[0]
        others = "".join(f"; {hint}" for hint in hints[:MAX_HINTS] if not hint.startswith(str(header)))
        found = NotModelledError(
            f"{header.place}: {header}, so '{name}' may be unknown at {place}{guess} "
            f"Otherwise the emulator does not model '{name}', {UNDEFINED}{others}"
        )
        found.__cause__ = plain
        return found
    if near or name[:1].islower():  # few of Ascend C's names start so
        return NotModelledError(f"{place}: unknown name '{name}'{guess} If it is spelt right, {otherwise}")
    return plain


def _nearest(context: Context, name: str, within: Scope | None) -> list[str]:
    library = context.compilation.root.names.get("AscendC")
    if not within and isinstance(library, Scope) and name in library.names:
        return [f"AscendC::{name}"]
    known = within.spellings() if within else set()
    scope = None if within else context.scope
    while scope:
        known, scope = known | scope.spellings(), scope.parent
    # Another letter case, or the same letters in another order, is a surer sign than any likeness.
    letters = sorted(name.lower())
    alike = sorted(each for each in known if len(each) == len(name) and sorted(each.lower()) == letters)
    same = [each for each in alike if each.lower() == name.lower()]
    swapped = [each for each in alike if sum(a != b for a, b in zip(each, name, strict=True)) == 2]
    return (same or swapped or difflib.get_close_matches(name, known, MAX_HINTS, 0.8))[:MAX_HINTS]
