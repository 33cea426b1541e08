"""What a case needs of a chip."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from npurig.device._builtins import BUILTIN_OPERATORS
from npurig.device._operator import Operator
from npurig.device.chips import FAMILIES, FEATURES, Chip
from npurig.device.dtypes import DTYPES, resolve_dtype
from npurig.device.errors import InputError, unknown_name


def missing(chip: Chip, needs: Iterable[Any]) -> list[str]:
    """In words, the needs that `chip` does not meet. Each is a feature, a dtype, an operator or a chip family."""
    return list(dict.fromkeys(words for met, words in (_judge(chip, need) for need in needs) if not met))


def _judge(chip: Chip, need: Any) -> tuple[bool, str]:
    if isinstance(need, str):
        if need in FEATURES:
            return need in chip.features, FEATURES[need]
        if need.upper() in FAMILIES:
            return need.upper() == chip.family, f"the hardware of the {need.upper()} family"
        need = BUILTIN_OPERATORS.get(need, need)
    if isinstance(need, Operator):
        return chip.family in need.chips, f"the operator {need.name}"
    if need is not None:  # which numpy would take for float64
        with suppress(InputError):
            return resolve_dtype(need).name in chip.dtypes, f"the dtype {resolve_dtype(need).name}"
    raise unknown_name("need", str(need), [*FEATURES, *BUILTIN_OPERATORS, *FAMILIES, *DTYPES])
