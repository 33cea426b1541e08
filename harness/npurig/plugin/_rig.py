"""The options of a run, and the backend that they select."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from npurig.device.backend import Backend, BackendInfo

MARKER = "npu_needs"
CARDS_MARKER = "npu_cards"
_FILE_OPTIONS = {"model": "an .om file", "kernels": "a folder of kernel binaries", "profile": "a capture"}
_DEPTHS = {"default": 1, "nightly": 10}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("npurig", "Ascend NPU tests")
    group.addoption("--npu-device", metavar="NAME", help="the backend behind the `device` fixture (default: emulator)")
    group.addoption("--npu-soc", metavar="NAME", help="the chip or family to emulate, or that the card must be")
    group.addoption("--npu-seed", metavar="N", type=int, help="the seed of the `rng` fixture (default: 0)")
    group.addoption("--npu-size", choices=list(_DEPTHS), help="nightly makes the random cases ten times deeper")
    for name, what in _FILE_OPTIONS.items():
        group.addoption(
            f"--npu-{name}",
            metavar="PATH",
            action="append",
            default=[],
            type=Path,
            help=f"{what} of your own, as cases",
        )


class Rig:
    def __init__(self, config: pytest.Config) -> None:
        device, soc, seed, size = (config.getoption(f"npu_{name}") for name in ("device", "soc", "seed", "size"))
        if seed is not None and not 0 <= seed < 2**63:
            raise pytest.UsageError(f"npurig: the seed must be from 0 to 2**63 - 1, and is {seed}")
        self.requested = any(option is not None for option in (device, soc, seed, size))
        """Whether the command line asked for npurig. If not, only tests that use it are affected."""
        self.device: str = "emulator" if device is None else device
        self.soc: str | None = soc
        self.seed: int = seed or 0
        self.size: str = size or "default"
        self.depth = _DEPTHS[self.size]
        self.own_files = [(name, path) for name in _FILE_OPTIONS for path in config.getoption(f"npu_{name}")]
        for name, path in self.own_files:
            if not path.exists():
                raise pytest.UsageError(f"npurig: the {name} path {path} does not exist")

    @cached_property
    def info(self) -> BackendInfo:
        from npurig.device._open import describe_backend
        from npurig.device.errors import RigError

        try:
            return describe_backend(self.device, soc=self.soc)
        except RigError as error:
            raise pytest.UsageError(f"npurig: {error}") from None

    def open(self, count: int) -> list[Backend]:
        from npurig.device._open import open_backends

        return open_backends(self.device, count, soc=self.soc)

    def properties(self) -> dict[str, str]:
        """What every report says of the run."""
        import platform
        from importlib.metadata import version

        info = self.info
        versions = {"npurig": version("npurig"), "numpy": version("numpy"), "python": platform.python_version()}
        return {
            "backend": info.name,
            "chip": info.chip.name,
            "lockstep": "yes" if info.lockstep else "no",
            "caveat": info.caveat,
            "seed": str(self.seed),
            "size": self.size,
            "versions": ", ".join(f"{name} {number}" for name, number in (versions | info.versions).items()),
        }


RIG = pytest.StashKey[Rig]()
