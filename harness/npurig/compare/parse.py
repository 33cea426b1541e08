"""Rules as users type them."""

from __future__ import annotations

import math
import re

from npurig.compare.rules import Exact, MereMare, Mixed, Rule, Thousandth, Tolerance, Ulp
from npurig.device.errors import InputError, unknown_name

_NAMED: dict[str, Rule] = {str(rule): rule for rule in (Exact(), Mixed(), MereMare(), Thousandth())}


def parse_rule(text: str) -> Rule:
    """The rule for `exact`, `ulp:N`, `mixed`, `mere-mare`, `thousandth` or `rtol=R,atol=A`, in any letter case."""
    if not isinstance(text, str):
        raise InputError(f"a rule is text such as 'exact' or 'ulp:1', not {text!r}; tolerances go in rtol= and atol=")
    name = text.strip().lower()
    if name.startswith("ulp"):
        if steps := re.fullmatch(r"ulp\s*:\s*([0-9]{1,18})", name):
            return Ulp(int(steps[1]))
        raise InputError(f"rule {text!r}: write ulp:N, where N is a whole number, such as ulp:1")
    if "=" in name:
        return _parse_tolerances(name)
    if rule := _NAMED.get(re.sub("[_/]", "-", name)):
        return rule
    raise unknown_name("rule", text, [*_NAMED, "ulp:N", "rtol=R,atol=A"])


def rule_text(text: str | None) -> str | None:
    """As a command holds it. None leaves the choice to lockstep."""
    return None if text is None else str(parse_rule(text))


def choose_rule(rule: str | Rule | None, rtol: float | None = None, atol: float | None = None) -> Rule:
    """The rule that a caller means by a name or by tolerances. With neither, it is `exact`."""
    if rtol is None and atol is None:
        return rule if isinstance(rule, Rule) else parse_rule("exact" if rule is None else rule)
    if rule is not None:
        raise InputError(f"give either a rule ({rule}) or rtol and atol, not both")
    return Tolerance(_tolerance("rtol", rtol or 0), _tolerance("atol", atol or 0))


def _parse_tolerances(text: str) -> Rule:
    values: dict[str, float] = {}
    for setting in re.findall(r"[^\s,]+", re.sub(r"\s*=\s*", "=", text)):
        name, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"rule {text!r}: {setting!r} is not a tolerance; write them as rtol=1e-3,atol=1e-5")
        if name not in ("rtol", "atol"):
            raise unknown_name("tolerance", name, ("rtol", "atol"))
        if name in values:
            raise InputError(f"rule {text!r} gives {name} twice")
        values[name] = _tolerance(name, value)
    return Tolerance(**values)


def _tolerance(name: str, value: str | float) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise InputError(f"{name} must be a finite number, zero or more, not {value!r}")
    return number
