"""Finding and reading single files of source."""

from __future__ import annotations

import re
from pathlib import Path

from npurig.device.errors import InputError
from npurig.files.paths import files_under
from npurig_emulator.ascendc.front.preprocess import MAX_SOURCE_CHARACTERS, plain_text

INCLUDE = re.compile(r'^([^\S\n]*#[^\S\n]*include[^\S\n]*)(["<])([^">\n\0]+)[">]', re.MULTILINE)


def read_text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    if path.stat().st_size > MAX_SOURCE_CHARACTERS:
        raise InputError(f"{path}: larger than {MAX_SOURCE_CHARACTERS:,} bytes")
    return plain_text(str(path), path.read_text(encoding="utf-8", errors="replace"))


def sources_under(folder: Path, *suffixes: str) -> list[Path]:
    return [each for each in files_under(folder, *suffixes) if each.is_file()]
