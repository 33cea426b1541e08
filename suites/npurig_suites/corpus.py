"""Real captures and models. They cannot be shipped, so `NPURIG_CORPUS` names a folder that holds them."""

import os
from pathlib import Path

import pytest

_VARIABLE = "NPURIG_CORPUS"


def corpus_cases(pattern):
    """Parameters for each path of the corpus that matches `pattern`, or one that skips if there is no corpus."""
    folder = os.environ.get(_VARIABLE)
    if not folder:
        reason = f"needs real files: set {_VARIABLE} to a folder with {pattern}"
        return [pytest.param(None, id="no-corpus", marks=pytest.mark.skip(reason=reason))]
    paths = sorted(Path(folder).glob(pattern))
    if not paths:
        pytest.fail(f"{_VARIABLE} is {folder}, which has nothing that matches {pattern}", pytrace=False)
    return [pytest.param(path, id=path.name) for path in paths]
