"""A deeper run repeats each random case with fresh numbers, unless the case takes `npu_depth` and scales itself."""

import inspect

import pytest


@pytest.fixture(autouse=True)
def _knows_its_depth(npu_depth):
    """Puts `npu_depth` among the `funcargs` of every case."""


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    names = inspect.signature(pyfuncitem.obj).parameters
    if "rng" in names and "npu_depth" not in names:
        for _ in range(pyfuncitem.funcargs["npu_depth"] - 1):  # pytest makes the last call
            pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names})
