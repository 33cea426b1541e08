"""A deeper run repeats each random case with fresh numbers, unless the case takes `npu_depth` and scales itself.

The repeats share the case's fixtures, so a case that takes `rng` builds whatever it changes itself.
"""

import inspect

import pytest

from npurig_suites.long_comparisons import pytest_explain_a_long_diff, pytest_stop_a_long_diff  # noqa: F401


@pytest.fixture(autouse=True)
def _knows_its_depth(npu_depth):
    """Puts `npu_depth` among the `funcargs` of every case."""


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    if "rng" not in arguments or "npu_depth" in arguments:
        return None
    for _ in range(pyfuncitem.funcargs["npu_depth"]):
        pyfuncitem.obj(**arguments)
        if "device" in arguments and arguments["device"].closed:  # to look at its outcome
            break
    return True
