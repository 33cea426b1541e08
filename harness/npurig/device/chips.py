"""The chips, as data. Core counts and sizes are those of CANN's platform configuration files."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import msgspec

from npurig.device.dtypes import DTYPES
from npurig.device.errors import InputError, unknown_name

__all__ = ["CHIPS", "Chip", "find_chip"]

DEFAULT_SOC = "Ascend950PR_9599"

FEATURES = {
    "register-api": "the register-level vector API (MicroAPI)",
    "hash-table-operators": "the embedding hash-table operators",
    "inf-nan": "IEEE infinities and NaN on overflow",
}


class Chip(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    family: str
    arch: int
    """The number in `--npu-arch=dav-N` and `__NPU_ARCH__`."""
    ai_cores: int
    vector_cores: int
    ub_bytes: int
    """Unified Buffer that a kernel may use, per core."""
    memory_bytes: int
    dtypes: frozenset[str]
    overflow: Literal["inf-nan", "saturate"]
    features: frozenset[str]

    @property
    def models_only(self) -> bool:
        """True for the first generation, on which npurig runs offline models and no operators or Ascend C."""
        return self.family not in FAMILIES


_KIB, _GIB = 1 << 10, 1 << 30
_FP8 = frozenset({"float8_e4m3fn", "float8_e5m2"})
_NEVER_ON = {2002: _FP8 | {"bfloat16"}, 3002: _FP8 | {"bfloat16"}, 2201: _FP8, 3510: frozenset[str]()}
_NEVER_ON |= dict.fromkeys((1001, 1002), _NEVER_ON[2002])
_FEATURES_OF = {2201: {"inf-nan"}, 3510: {"inf-nan", "register-api", "hash-table-operators"}}


def _family(family: str, arch: int, ub_kib: int, prefix: str, *variants: tuple[str, int, int, int]) -> Iterator[Chip]:
    """Each variant is (name suffixes, AI cores, vector cores, bytes of memory)."""
    features = frozenset(_FEATURES_OF.get(arch, ()))
    for suffixes, ai_cores, vector_cores, memory_bytes in variants:
        for suffix in suffixes.split():
            yield Chip(
                name=prefix + suffix,
                family=family,
                arch=arch,
                ai_cores=ai_cores,
                vector_cores=vector_cores,
                ub_bytes=ub_kib * _KIB,
                memory_bytes=memory_bytes,
                dtypes=frozenset(DTYPES) - _NEVER_ON[arch],
                overflow="inf-nan" if "inf-nan" in features else "saturate",
                features=features,
            )


def _ascend950(ai_cores: int, gib_by_suffixes: dict[str, int]) -> Iterator[Chip]:
    variants = [(suffixes, ai_cores, 2 * ai_cores, gib * _GIB) for suffixes, gib in gib_by_suffixes.items()]
    return _family("950", 3510, 248, "Ascend950", *variants)


# The first chip of each family stands for it when only the family is named.
_ALL = (
    *_ascend950(36, {"PR_9599": 128, "DT_9591 DT_95A1": 144, "DT_9592 DT_9595 DT_95A2": 96, "DT_9596": 64}),
    *_ascend950(32, {"PR_9589": 128, "PR_958b": 112, "DT_9581 DT_9581x": 144, "DT_9582 DT_9582x DT_9585": 96}),
    *_ascend950(32, {"DT_9583": 126, "DT_9584 DT_9587": 84, "DT_9586": 64, "DT_9588": 56}),
    *_ascend950(28, {"PR_9579": 128, "PR_957b PR_957bx": 112, "DT_9571": 144, "PR_957d DT_9572 DT_9575": 96}),
    *_ascend950(28, {"DT_9573": 126, "PR_957c DT_9574 DT_9577": 84, "DT_9576": 64, "DT_9578": 56}),
    *_ascend950(8, {"DT_950x": 24, "DT_950y": 16}),
    *_ascend950(4, {"PR_950z": 24}),
    *_family("910B", 2201, 192, "Ascend910B", ("1 2 2C", 24, 48, 64 * _GIB), ("3", 20, 40, 64 * _GIB)),
    *_family("910B", 2201, 192, "Ascend910B", ("4 4-1", 20, 40, 32 * _GIB)),
    *_family("910_93", 2201, 192, "Ascend910_93", ("91 92 81 82", 24, 48, 64 * _GIB), ("72 62", 20, 40, 64 * _GIB)),
    *_family("910_93", 2201, 192, "Ascend910_93", ("63", 20, 40, 32 * _GIB)),
    *_family("310P", 2002, 256, "Ascend310P", ("3 5 7", 8, 7, 24 * 10**9), ("1", 10, 8, 24 * 10**9)),
    *_family("310B", 3002, 248, "Ascend310B", ("1 2 3 4", 1, 1, 32 * _GIB)),
)
_FIRST_GENERATION = (
    *_family("910", 1001, 256, "Ascend", ("910 910A 910ProA 910PremiumA", 32, 0, 32 * _GIB)),
    *_family("910", 1001, 256, "Ascend", ("910ProB", 30, 0, 32 * _GIB)),
    *_family("310", 1002, 248, "Ascend", ("310", 2, 0, 8 * _GIB)),
)
CHIPS: dict[str, Chip] = {chip.name: chip for chip in (*_ALL, *_FIRST_GENERATION)}
FAMILIES: tuple[str, ...] = tuple(dict.fromkeys(chip.family for chip in _ALL))
"""The families that have operators and Ascend C. The first generation is not among them."""

_BY_SPELLING = {
    **{chip.family.lower(): chip for chip in reversed(_ALL)},
    **{chip.name.lower().removeprefix("ascend"): chip for chip in CHIPS.values()},
}


def instruction_set(soc_version: str) -> int | None:
    """The `arch` of the chip that a file names, by its exact name. CANN runs a model on any chip of the same `arch`."""
    chip = CHIPS.get("Ascend910" if soc_version == "Ascend910B" else soc_version)
    return chip.arch if chip else None


def find_chip(name: str) -> Chip:
    """The chip with this name, in any letter case and with or without `Ascend`. A family gives its usual member."""
    spelling = str(name).strip().lower()
    if spelling == "ascend910b":
        raise InputError(
            f"{name!r} is ambiguous: with no digit, CANN means the first-generation 910; write Ascend910 for that. "
            "For the Atlas A2 family write 910B, or a full name such as Ascend910B3"
        )
    try:
        return _BY_SPELLING[spelling.removeprefix("ascend")]
    except KeyError:
        if spelling.startswith("ascend"):
            raise unknown_name("chip", str(name), CHIPS) from None
        raise InputError(
            f"unknown chip {name!r}; give a family ({', '.join(FAMILIES)}), or CANN's name for a chip, such as "
            "Ascend910B3. Atlas A2 is 910B, and Atlas A3 is 910_93"
        ) from None
