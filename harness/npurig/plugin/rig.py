"""The settings of a run, from flags and `rig.yaml`, and the backend that they select."""

from __future__ import annotations

import argparse
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from npurig.plugin.environment import set_unless_set

if TYPE_CHECKING:
    from npurig.config import Profile
    from npurig.device.backend import Backend, BackendInfo
    from npurig.plugin.usage import Usage
    from npurig.runtime.recording.archive import Archive, RecordedCase

MARKER = "npu_needs"
CARDS_MARKER = "npu_cards"
SELF_TEST_MARKER = "npu_self_test"
OWN_FILES_MARKER = "npu_own_files"
ASSUMPTION_MARKER = "npu_assumption"
SUITE_MARKERS = {
    SELF_TEST_MARKER: "takes a device, but tests only npurig",
    OWN_FILES_MARKER: "is made from a user's files",
    ASSUMPTION_MARKER: "settles an assumption about cards",
}
PROFILE_INPUT = "npurig_profile"
SEED_INPUT = "npurig_seed"
RANDOM = "random"
_FILE_OPTIONS = {"model": "an .om file", "kernels": "a folder of kernel binaries", "profile": "a capture"}
_NOT_A_CAPTURE = ". It should be a profiler's capture: choose a profile of rig.yaml with --npu-config-profile"
_FLAGS = ("device", "soc", "seed", "size", "record", "config", "config_profile")
_DEPTHS = {"default": 1, "nightly": 10}


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("npurig", "Ascend NPU tests").addoption
    add("--npu-device", metavar="NAME", help="emulator (the default), cann, simulator, loopback or replay:FILE")
    add("--npu-soc", metavar="NAME", help="the chip or family to emulate, or that the card must be")
    add(
        "--npu-seed",
        metavar="N",
        type=seed_from,
        help="the seed of `rng` and of the blocks' order, or random (default: 0)",
    )
    add("--npu-keep-going", action="store_true", help="list each distinct finding of a launch, and still fail")
    add("--npu-rerun-limit", metavar="N", type=int, default=20, help="how many failed cases to run again on a card")
    add("--npu-size", choices=list(_DEPTHS), help="nightly makes the random cases ten times deeper")
    add("--npu-record", metavar="FILE", type=_path, help="keep each test's commands and results, for replay")
    add("--npu-config", metavar="FILE", type=_path, help="a rig.yaml")
    add("--npu-config-profile", metavar="NAME", help="which of its profiles")
    add("--npu-cases", action="store_true", help="collect TTK kernel case files (.csv), and run their goldens")
    add("--npu-max-elements", metavar="N", type=int, help="skip rows of case files that have a larger tensor")
    add("--npu-compare", metavar="RULE", help="the rule for the float outputs of case files, in place of their own")
    add("--npu-opbase", metavar="DIR", type=_path, help="a checkout of opbase, for the operators of case files")
    add("--npu-include-dir", metavar="DIR", action="append", default=[], type=_path, help="more headers for those")
    # From `npurig run`: the targets for other hosts, and where the paths came from if the user gave none.
    add("--npu-target", action="append", default=[], help=argparse.SUPPRESS)
    add("--npu-whole-profile", action="store_true", help=argparse.SUPPRESS)
    add("--npu-recorded-only", action="store_true", help=argparse.SUPPRESS)
    for name, what in _FILE_OPTIONS.items():
        add(f"--npu-{name}", metavar="PATH", action="append", default=[], type=_path, help=f"{what} to make cases of")


def seed_from(text: str) -> int | str:
    if text.strip().lower() == RANDOM:
        return RANDOM
    try:
        return int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a whole number nor {RANDOM}") from None


def _path(text: str) -> Path:
    from npurig.files.paths import user_path

    return user_path(text)


def is_requested(options: argparse.Namespace) -> bool:
    """Whether the command line asked for npurig. If not, only tests that use it are affected."""
    given = any(getattr(options, f"npu_{name}", None) is not None for name in _FLAGS)
    return given or getattr(options, "npu_keep_going", False)


@contextmanager
def as_usage_error() -> Iterator[None]:
    from npurig.device.errors import RigError

    try:
        yield
    except RigError as error:
        raise pytest.UsageError(f"npurig: {error}") from None


class Rig:
    def __init__(self, config: pytest.Config) -> None:
        self._flags = {name: config.getoption(f"npu_{name}") for name in _FLAGS}
        self.requested = is_requested(config.option)
        self.keep_going: bool = config.getoption("npu_keep_going")
        self.own_files = [(name, path) for name in _FILE_OPTIONS for path in config.getoption(f"npu_{name}")]
        self._check()
        self.profile = self._load_profile(config)
        self.device: str = self._setting("device") or "emulator"
        self.replays = self.device.partition(":")[0].strip().lower() == "replay"
        self.stale = ""
        """While a case of a replay runs again on the emulator alone, why it does."""
        self.in_use: set[Backend] = set()
        """One for each device of the run that is open in this process."""
        self.problems: list[str] = []
        """What fails the run apart from its cases."""
        self.left_out = 0
        """How many selected cases test only npurig, and so do not run on this backend."""
        self.unfinished = ""
        """Once the run has ended, why it did so early."""
        self.record: Path | None = self._flags["record"]
        self.recorded_cases: list[RecordedCase] = []
        """What has been recorded since the last case ended."""
        self.sent_blobs: set[str] = set()
        self.rerunning = False
        """While a case that failed on a card runs again, which is not recorded."""
        self.random_seed: int = getattr(config, "workerinput", {}).get(SEED_INPUT, secrets.randbits(32))
        """The seed if a random one is asked for. All workers of a run have the same."""
        self.warnings: list[str] = []
        specs = [] if hasattr(config, "workerinput") else config.getoption("tx", None) or []
        distinct = dict.fromkeys(re.sub(r"^\d+\*", "", spec) for spec in specs)
        self.hosts = [spec for spec in distinct if not spec.startswith("popen")]
        """The xdist workers that run elsewhere."""

    @cached_property
    def usage(self) -> Usage:
        """Of the case that is running. Each begins with a new one."""
        from npurig.plugin.usage import Usage

        return Usage()

    @cached_property
    def soc(self) -> str | None:
        chips = [self._flags["soc"]] if self._flags["soc"] is not None else self.profile.chips if self.profile else []
        if len(chips) > 1:
            raise pytest.UsageError(
                "npurig: the profile has several chips; choose one with --npu-soc, or use npurig run"
            )
        return chips[0] if chips else None

    @cached_property
    def info(self) -> BackendInfo:
        from npurig.runtime.opening import describe_backend

        lockstep = True if self.record else None
        with as_usage_error():
            if self.hosts:
                from npurig.plugin.host_info import describe_hosts

                variables = self.profile.environment() if self.profile else {}
                info = describe_hosts(self.hosts, self.device, self.soc, lockstep, variables)
            else:
                info = describe_backend(self.device, soc=self.soc, lockstep=lockstep)
        for name in ("seed", "size"):
            if getattr(info, name) is not None and self._flags[name] not in (None, RANDOM, getattr(info, name)):
                raise pytest.UsageError(
                    f"npurig: the recording was made with {name} {getattr(info, name)}, not {self._flags[name]}"
                )
        return info

    @property
    def seed(self) -> int:
        seed = self._recorded("seed")
        return self.random_seed if seed == RANDOM else int(seed or 0)

    @property
    def size(self) -> str:
        return str(self._recorded("size") or "default")

    @property
    def depth(self) -> int:
        return _DEPTHS[self.size]

    def open(self, count: int, *, lockstep: bool | None = None) -> list[Backend]:
        from npurig.runtime.opening import EMULATOR, open_backends

        if self.stale:
            return open_backends(EMULATOR, count, soc=self.info.chip.name, lockstep=lockstep)
        sink = self._keep if self.record else None
        return open_backends(self.device, count, soc=self.soc, lockstep=lockstep, sink=sink)

    def archive(self) -> Archive:
        """The recording that a replay plays."""
        from npurig.runtime.recording.replay import open_archive

        return open_archive(self.device.partition(":")[2])

    def properties(self) -> dict[str, str]:
        """What every report says of the run."""
        from npurig.device.backend import host_versions

        info = self.info
        return {
            "backend": info.name,
            "chip": info.chip.name,
            "lockstep": "yes" if info.lockstep else "no",
            "caveat": info.caveat,
            "seed": str(self.seed),
            "size": self.size,
            "versions": ", ".join(f"{name} {number}" for name, number in (host_versions() | info.versions).items()),
        }

    def _setting(self, name: str) -> Any:
        return getattr(self.profile, name, None) if self._flags[name] is None else self._flags[name]

    def _recorded(self, name: str) -> Any:
        """A replay dictates it. With no flag there is no replay, and no need to load a backend."""
        dictated = getattr(self.info, name) if self.requested else None
        return self._setting(name) if dictated is None else dictated

    def _keep(self, recorded: RecordedCase) -> None:
        if not self.rerunning:
            self.recorded_cases.append(recorded)

    def _load_profile(self, config: pytest.Config) -> Profile | None:
        if self._flags["config"] is None:
            if self._flags["config_profile"] is not None:
                raise pytest.UsageError("npurig: --npu-config-profile needs the rig.yaml, in --npu-config")
            return None
        import msgspec

        from npurig.config import Profile, load_profile

        if hasattr(config, "workerinput"):  # a worker on another host does not have the file
            profile = msgspec.json.decode(config.workerinput[PROFILE_INPUT], type=Profile)
        else:
            with as_usage_error():
                profile = load_profile(self._flags["config"], self._flags["config_profile"])
        patch = pytest.MonkeyPatch()
        config.add_cleanup(patch.undo)
        set_unless_set(patch, profile.environment())
        return profile

    def _check(self) -> None:
        seed = self._flags["seed"]
        if seed not in (None, RANDOM) and not 0 <= seed < 2**63:
            raise pytest.UsageError(f"npurig: the seed must be from 0 to 2**63 - 1, and is {seed}")
        for name, path in self.own_files:
            if not path.exists():
                hint = _NOT_A_CAPTURE if name == "profile" else ""
                raise pytest.UsageError(f"npurig: the {name} path {path} does not exist{hint}")


RIG = pytest.StashKey[Rig]()
