"""What a case needs of a chip and its backend."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from npurig.device.backend import BackendInfo
from npurig.device.chips import FAMILIES, FEATURES
from npurig.device.dtypes import DTYPES, resolve_dtype
from npurig.device.errors import InputError, unknown_name
from npurig.runtime.operator import Operator
from npurig.runtime.operators import BUILTIN_OPERATORS


def missing(info: BackendInfo, needs: Iterable[Any]) -> list[str]:
    """In words, the needs that are not met. Each is a feature, a dtype, an operator or a chip family."""
    by_cause: defaultdict[str, list[str]] = defaultdict(list)
    for met, words, cause in dict.fromkeys(_judge(info, need) for need in needs):
        if not met:
            by_cause[cause].append(words)
    of_chip = by_cause.pop("", [])
    return of_chip + [f"{' and '.join(words)} in this installation ({cause})" for cause, words in by_cause.items()]


def _judge(info: BackendInfo, need: Any) -> tuple[bool, str, str]:
    """Whether it is met, its name in words, and the cause if it is the installation that lacks it."""
    chip = info.chip
    if isinstance(need, str):
        if need in FEATURES:
            words = FEATURES[need]
            return _if_installed(info, need, words) if need in chip.features else (False, words, "")
        if need.upper() in FAMILIES:
            return need.upper() == chip.family, f"the hardware of the {need.upper()} family", ""
        need = BUILTIN_OPERATORS.get(need, need)
    if isinstance(need, Operator):
        words = f"the operator {need.name}"
        return _if_installed(info, need.name, words) if chip.family in need.chips else (False, words, "")
    if need is not None:  # which numpy would take for float64
        with suppress(InputError):
            return resolve_dtype(need).name in chip.dtypes, f"the dtype {resolve_dtype(need).name}", ""
    raise unknown_name("need", str(need), [*FEATURES, *BUILTIN_OPERATORS, *FAMILIES, *DTYPES])


def _if_installed(info: BackendInfo, name: str, words: str) -> tuple[bool, str, str]:
    return name not in info.lacks, words, info.lacks.get(name, "")
