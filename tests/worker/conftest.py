import importlib
from pathlib import Path

import pytest


@pytest.fixture
def planted(monkeypatch, tmp_path):
    """The module of the planted card, importable by workers and by scripts, with locks in the test's own folder."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    monkeypatch.setenv("NPURIG_LOCK_DIR", str(tmp_path / "locks"))
    return importlib.import_module("planted_card")
