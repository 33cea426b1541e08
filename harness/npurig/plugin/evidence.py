"""What the report shows of a failure beyond its message, as JUnit properties."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from npurig.compare import Mismatch
from npurig.device.dtypes import Array
from npurig.device.errors import Divergence, Finding

_MAX_CELLS = (48, 64)
_CONTEXT_LINES = 3
_MAX_LINE = 240


def evidence(error: BaseException | None, sources: Mapping[str, str]) -> list[tuple[str, str]]:
    found = []
    if isinstance(error, Divergence):
        found.append(("npu.command", f"step {error.step}: {error.command}"))
    if isinstance(mismatch := getattr(error, "mismatch", None), Mismatch) and mismatch.kind in ("values", "unwritten"):
        found.append(("npu.heat_map", json.dumps(heat_map(mismatch.wrong))))
    if isinstance(error, Finding) and error.line and error.file in sources:
        first = max(error.line - _CONTEXT_LINES, 1)
        lines = sources[str(error.file)].split("\n")[first - 1 : error.line + _CONTEXT_LINES]
        excerpt = {
            "file": error.file,
            "line": error.line,
            "first": first,
            "lines": [line.rstrip()[:_MAX_LINE] for line in lines],
            "finding": f"{error.kind}: {error.detail}",
        }
        found.append(("npu.source", json.dumps(excerpt)))
    return found


def heat_map(wrong: Array) -> dict[str, Any]:
    """The last axis runs across, and the others down. A cell is 0 if none of its elements is wrong, else 1 to 9."""
    grid = wrong.reshape(-1, wrong.shape[-1] if wrong.ndim else 1)
    row_starts, column_starts = (
        np.arange(min(size, most)) * size // min(size, most) for size, most in zip(grid.shape, _MAX_CELLS, strict=True)
    )
    bands = np.add.reduceat(grid, column_starts, axis=1, dtype=np.int64)
    counts = np.add.reduceat(bands, row_starts, axis=0)
    sizes = np.outer(np.diff(row_starts, append=grid.shape[0]), np.diff(column_starts, append=grid.shape[1]))
    levels = -(-9 * counts // sizes)
    return {"rows": grid.shape[0], "columns": grid.shape[1], "cells": ["".join(map(str, row)) for row in levels]}
