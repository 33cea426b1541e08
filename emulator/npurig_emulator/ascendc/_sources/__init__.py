"""Kernel source on disk: a file, its headers, and what an operator's build would add."""

from npurig_emulator.ascendc._sources.headers import PathLike, read_source
from npurig_emulator.ascendc._sources.projects import kernel_folder
from npurig_emulator.ascendc._sources.text import files_under, read_text

__all__ = ["PathLike", "files_under", "kernel_folder", "read_source", "read_text"]
