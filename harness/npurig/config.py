"""`rig.yaml`: named profiles of how to run the suites."""

from __future__ import annotations

import re
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from npurig.device.chips import find_chip
from npurig.device.errors import InputError, unknown_name
from npurig.files.yaml_file import YamlFile

VERSION = 2
_Seconds = Annotated[float, msgspec.Meta(gt=0, le=7 * 24 * 3600)]
_Text = Annotated[str, msgspec.Meta(pattern=r"\S")]


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Timeouts(_Section, frozen=True):
    command: _Seconds | None = None
    lease: _Seconds | None = None


class KnownDivergence(_Section, frozen=True):
    case: _Text
    reason: _Text
    chips: list[_Text] = []
    command: _Text | None = None
    max_ulp: Annotated[int, msgspec.Meta(ge=0)] | Literal["any"] | None = None


class Profile(_Section, frozen=True):
    device: _Text | None = None
    chips: list[_Text] = []
    cards: list[Annotated[int, msgspec.Meta(ge=0)]] = []
    suites: list[_Text] = []
    size: Literal["default", "nightly"] | None = None
    seed: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] | Literal["random"] | None = None
    workers: Annotated[int, msgspec.Meta(ge=0)] | Literal["auto"] | None = None
    hosts: list[_Text] = []
    timeouts: Timeouts = Timeouts()
    may_not_skip: list[_Text] = []
    known_divergences: list[KnownDivergence] = []

    def environment(self) -> dict[str, str]:
        """What the backends read from variables."""
        settings = {
            "ASCEND_RT_VISIBLE_DEVICES": ",".join(map(str, sorted(set(self.cards)))),
            "NPURIG_TIMEOUT": self.timeouts.command,
            "NPURIG_LEASE_TIMEOUT": self.timeouts.lease,
        }
        return {name: str(value) for name, value in settings.items() if value}


class _File(_Section, frozen=True):
    version: int
    profiles: Annotated[dict[str, Any], msgspec.Meta(min_length=1)]
    default: str | None = None


def load_profile(path: Path, name: str | None) -> Profile:
    """Every profile is checked, so that a mistake in the nightly one shows before the night."""
    document = YamlFile(path, VERSION)
    file = document.convert(_File)
    profiles = {key: document.convert(Profile, "profiles", key) for key in file.profiles}
    for key, profile in profiles.items():
        _check_device(document, profile.device, "profiles", key)
        _check_chips(document, profile.chips, "profiles", key)
        if file.version < 2 and profile.seed == "random":
            raise document.error("a random seed needs 'version: 2' at the top of the file", "profiles", key, "seed")
        if profile.hosts and profile.workers is not None:
            advice = "give a host its number of workers, as in 4*ssh=npu1"
            raise document.error(f"workers and hosts exclude each other: {advice}", "profiles", key, "hosts")
        for index, divergence in enumerate(profile.known_divergences):
            _check_divergence(document, file.version, divergence, "profiles", key, "known_divergences", index)
    if file.default is not None and file.default not in profiles:
        raise document.error(str(unknown_name("profile", file.default, profiles)), "default")
    name = name or file.default or (next(iter(profiles)) if len(profiles) == 1 else None)
    if name is None:
        how = "with --profile (in pytest, --npu-config-profile), or name a `default`"
        raise document.error(f"choose one of {', '.join(profiles)} {how}", "profiles")
    if name not in profiles:
        raise InputError(f"{path}: {unknown_name('profile', name, profiles)}")
    return profiles[name]


def _check_device(document: YamlFile, device: str | None, *place: str) -> None:
    if device is not None:
        name, installed = device.partition(":")[0], metadata.entry_points(group="npurig.backends").names
        if name.strip().lower() not in installed:
            raise document.error(str(unknown_name("backend", name, sorted(installed))), *place, "device")


def _check_divergence(document: YamlFile, version: int, known: KnownDivergence, *place: str | int) -> None:
    _check_chips(document, known.chips, *place)
    for key in ("command", "max_ulp"):
        if version < 2 and getattr(known, key) is not None:
            raise document.error(f"{key} needs 'version: 2' at the top of the file", *place, key)
    if known.max_ulp is not None and known.command is None:
        raise document.error("max_ulp needs the `command` that may differ by so much", *place, "max_ulp")


def _check_chips(document: YamlFile, chips: list[str], *place: str | int) -> None:
    for index, chip in enumerate(chips):
        try:
            find_chip(chip)
        except InputError as error:
            raise document.error(str(error), *place, "chips", index) from None


def names_case(pattern: str, case: str) -> bool:
    """A pattern names a case, or a suite, file or function that holds it. `*` stands for any text."""
    expression = ".*".join(map(re.escape, pattern.removesuffix("/").split("*")))
    return re.match(rf"{expression}($|/|::|\[)", case) is not None
