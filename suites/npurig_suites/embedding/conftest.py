"""The optional frameworks. A case that asks for one skips without it."""

import pytest


@pytest.fixture
def npu():
    return pytest.importorskip("npurig.tensorflow", exc_type=ModuleNotFoundError)


@pytest.fixture
def tf(npu):
    return pytest.importorskip("tensorflow")


@pytest.fixture
def keras(npu):
    return pytest.importorskip("keras")
