"""The README's reader is in a checkout."""

import shutil
from pathlib import Path

shutil.copytree(Path(__file__).parents[3] / "examples", "examples")
