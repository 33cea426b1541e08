"""Paths: writing a file whole or not at all, and finding files and a package's folder."""

from __future__ import annotations

import importlib.util
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `target` if the block ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def files_under(folder: Path, *suffixes: str) -> list[Path]:
    """With the suffix in any case, and without the `._NAME` that macOS puts beside each file of an archive."""
    found = (each for each in folder.rglob("*") if each.suffix.lower() in suffixes and not each.name.startswith("._"))
    return sorted(each for each in found if not each.is_dir())


def package_folder(name: str) -> Path:
    """Found without importing it, so that pytest can still rewrite the suites' assertions."""
    package = importlib.util.find_spec(name)
    assert package is not None
    return Path(str(package.origin)).parent
