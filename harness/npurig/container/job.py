"""What one container is given: its command, and the host's files, devices and variables."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from npurig.device.errors import InputError
from npurig.files.paths import user_path
from npurig.runtime.worker import Card

_PATH_VARIABLES = ("NPURIG_CORPUS", "NPURIG_KERNEL_WHEELS")
_IMAGE_FOLDERS = (
    *("/dev", "/etc", "/home/npurig", "/opt/npurig", "/proc", "/sys"),
    *("/usr/bin", "/usr/lib", "/usr/local/Ascend", "/usr/local/bin", "/usr/local/lib"),
)


@dataclass(frozen=True)
class Share:
    source: Path
    writable: bool = False


@dataclass
class Job:
    """Files keep their paths in the container, so that messages and rerun commands hold on the host."""

    image: str
    network: str = "none"
    command: list[str] = field(default_factory=list)
    folder: Path = field(default_factory=Path.cwd)
    environment: dict[str, str] = field(default_factory=dict)
    shares: dict[Path, Share] = field(default_factory=dict)
    devices: dict[Path, Path] = field(default_factory=dict)
    """The host's file for each one in the container."""
    cards: list[Card] = field(default_factory=list)

    def share(self, path: Path, *, writable: bool = False) -> Path:
        """Make a file, folder or device visible. Returns a path that leads to it in the container."""
        real = path.resolve()
        if not real.exists():
            raise InputError(f"{path} does not exist")
        if real.is_char_device():
            self.devices[real] = real
            return real
        nodes = sorted(real.glob("*"))
        if nodes and all(node.is_char_device() for node in nodes):  # a mount would show them, and permit none
            self.devices |= {node: node.resolve() for node in nodes}
            return real
        if any(Path(folder).is_relative_to(real) for folder in _IMAGE_FOLDERS):
            raise InputError(f"the container cannot be given {real}, which would hide its own files: use a subfolder")
        covering = [share for place, share in self.shares.items() if real.is_relative_to(place)]
        if not any(share.writable or not writable for share in covering):
            self.shares[real] = Share(real, writable)
        return path if self.folder / path == real else real  # a link, or a step through `..`, may lead nowhere there

    def share_output(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)  # the engine would refuse, or make it as root
        return self.share(folder, writable=True)

    def inherit_variables(self) -> None:
        """npurig's own settings. Nothing else of the caller's environment enters unasked."""
        for name, value in os.environ.items():
            if name in _PATH_VARIABLES and value:
                try:
                    self.environment[name] = str(self.share(user_path(value)))
                except InputError as error:
                    raise InputError(f"{name}: {error}") from None
            elif name.startswith("NPURIG_"):
                self.environment[name] = value
