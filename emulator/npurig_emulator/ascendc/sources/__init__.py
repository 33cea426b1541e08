"""Kernel source on disk: a file, its headers, and what an operator's build would add."""

from npurig_emulator.ascendc.sources.headers import PathLike, read_source
from npurig_emulator.ascendc.sources.projects import kernel_folder
from npurig_emulator.ascendc.sources.text import read_text, sources_under

__all__ = ["PathLike", "kernel_folder", "read_source", "read_text", "sources_under"]
