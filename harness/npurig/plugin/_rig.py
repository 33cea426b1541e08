"""The options of a run, and the backend that they select."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from npurig.device.backend import Backend, BackendInfo

MARKER = "npu_needs"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("npurig", "Ascend NPU tests")
    group.addoption("--npu-device", metavar="NAME", help="the backend behind the `device` fixture (default: emulator)")
    group.addoption("--npu-soc", metavar="NAME", help="the chip or family to emulate, or that the card must be")
    group.addoption("--npu-seed", metavar="N", type=int, help="the seed of the `rng` fixture (default: 0)")


class Rig:
    def __init__(self, config: pytest.Config) -> None:
        device, soc, seed = (config.getoption(f"npu_{name}") for name in ("device", "soc", "seed"))
        if seed is not None and not 0 <= seed < 2**63:
            raise pytest.UsageError(f"npurig: the seed must be from 0 to 2**63 - 1, and is {seed}")
        self.requested = any(option is not None for option in (device, soc, seed))
        """Whether the command line asked for npurig. If not, only tests that use it are affected."""
        self.device: str = "emulator" if device is None else device
        self.soc: str | None = soc
        self.seed: int = seed or 0

    @cached_property
    def info(self) -> BackendInfo:
        from npurig.device._open import describe_backend
        from npurig.device.errors import RigError

        try:
            return describe_backend(self.device, soc=self.soc)
        except RigError as error:
            raise pytest.UsageError(f"npurig: {error}") from None

    def open(self) -> Backend:
        from npurig.device._open import open_backend

        return open_backend(self.device, soc=self.soc)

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
            "versions": ", ".join(f"{name} {number}" for name, number in (versions | info.versions).items()),
        }


RIG = pytest.StashKey[Rig]()
