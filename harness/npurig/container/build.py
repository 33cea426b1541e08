"""Building an image of the very npurig that is running, from a checkout or from an installed wheel."""

from __future__ import annotations

import importlib.metadata
import tarfile
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from npurig.container.engine import connect
from npurig.device.errors import InputError
from npurig.files.paths import package_folder

_PACKAGES = {"npurig": "harness", "npurig_emulator": "emulator", "npurig_suites": "suites"}
_PROJECT_FILES = ("ci", "LICENSE", "pyproject.toml", "README.md")


def build_image(
    kind: str, tag: str, arguments: Mapping[str, str], wheels: Path | None, network: str | None
) -> Iterator[str]:
    """Yields the engine's log. With `wheels`, pip takes everything from that folder."""
    offline = {"PIP_NO_INDEX": "1"} if wheels else {}
    with tempfile.TemporaryFile() as context:
        write_context(context, wheels)
        context.seek(0)
        with connect() as client:
            for event in client.api.build(
                fileobj=context,
                custom_context=True,
                dockerfile=f"ci/{kind}.Dockerfile",
                tag=tag,
                buildargs={**offline, **arguments},
                network_mode=network,
                rm=True,
                forcerm=True,
                decode=True,
            ):
                if "error" in event:
                    raise InputError(f"{tag} was not built: {event['error'].strip()}")
                if "stream" in event:
                    yield event["stream"]
                elif "status" in event and not event.get("progressDetail"):  # a pull, without its progress bars
                    yield f"{event.get('id', '')} {event['status']}\n".lstrip()


def write_context(target: IO[bytes], wheels: Path | None) -> None:
    """A tar file with the layout of a checkout."""
    project = _project_folder()
    with tarfile.open(fileobj=target, mode="w", dereference=True) as archive:
        for name in _PROJECT_FILES:
            archive.add(project / name, name, filter=_normalised)
        for package, parent in _PACKAGES.items():
            archive.add(package_folder(package), f"{parent}/{package}", filter=_normalised)
        archive.add(project, "wheels", recursive=False, filter=_normalised)  # pip warns of a missing folder
        for path in _distributions(wheels) if wheels else ():
            archive.add(path, f"wheels/{path.name}", filter=_normalised)


def _distributions(folder: Path) -> list[Path]:
    found = sorted([*folder.glob("*.whl"), *folder.glob("*.tar.gz")])
    if not found:
        raise InputError(f"{folder} holds no wheels. Fill it with `pip download -d {folder} hatchling PATH_TO_NPURIG`")
    return found


def _normalised(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """The caller's umask and ids must not reach the image, where any user has to read these files."""
    if "__pycache__" in member.name.split("/"):
        return None
    member.mode = 0o755 if member.isdir() else 0o644
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def _project_folder() -> Path:
    """A checkout, or the copy of its few other files that a wheel carries in its metadata."""
    package = package_folder("npurig")
    if package.parent.name == _PACKAGES["npurig"]:
        folder = package.parents[1]
    else:
        version = importlib.metadata.version("npurig")
        folder = package.with_name(f"npurig-{version}.dist-info") / "extra_metadata"
    if missing := [name for name in _PROJECT_FILES if not (folder / name).exists()]:
        raise InputError(
            f"this installation cannot build an image, because {folder} lacks {', '.join(missing)}. "
            "Install npurig again with pip, or build from a checkout. `npurig container run` needs only the image"
        )
    return folder
