"""A user's own files, from `--npu-model` and `--npu-kernels`."""

from collections import Counter

import numpy as np
import pytest

import npurig
from npurig.files.paths import files_under
from npurig.kernels import find_binaries, read_binary, read_model
from npurig_suites.kernel_loading.checks import check_kernel_loads, skip_on_another_chip

pytestmark = pytest.mark.npu_own_files


def pytest_generate_tests(metafunc):
    for argument, flag, expand in (("model_path", "model", _models), ("kernel_path", "kernels", _kernels)):
        if argument in metafunc.fixturenames:
            given = metafunc.config.getoption(f"npu_{flag}", None) or []
            paths = list(dict.fromkeys(path for each in given for path in expand(each)))
            skip = pytest.mark.skip(reason=f"give your own files with --{flag} (in pytest, --npu-{flag})")
            metafunc.parametrize(argument, list(_cases(paths)) or [pytest.param(None, id="none", marks=skip)])


def _models(path):
    try:
        return files_under(path, ".om") or [path]
    except npurig.InputError as error:
        pytest.fail(str(error), pytrace=False)


def _kernels(path):
    try:
        return find_binaries(path)
    except npurig.InputError as error:
        pytest.fail(str(error), pytrace=False)


def _cases(paths):
    """A package has a kernel of the same name in the folder of each chip."""
    names = Counter(path.name for path in paths)
    return (pytest.param(path, id=path.name if names[path.name] == 1 else "/".join(path.parts[-3:])) for path in paths)


def test_model_has_no_problem(model_path):
    problems = read_model(model_path).problems
    assert not problems, "\n".join(map(str, problems))


def test_model_loads_and_runs_the_same_twice(device, rng, model_path):
    model = read_model(model_path)
    skip_on_another_chip(device, model)
    try:
        loaded = device.load_model(model)
        inputs = [_values(port, rng) for port in loaded.inputs if port.nbytes is not None]
        first, second = (loaded.run(*inputs) for _ in range(2))
    except npurig.NotModelledError as error:
        pytest.skip(str(error))
    loaded.unload()
    device.close()
    if device.outcome.not_compared and not device.info.runs_machine_code:
        pytest.skip(f"nothing computed the outputs: {device.outcome.not_compared[0]}")
    if not loaded.outputs:
        pytest.skip("the model has no output to compare")
    for one, other in zip(*(each if isinstance(each, tuple) else (each,) for each in (first, second)), strict=True):
        npurig.assert_close(one, other, rule="mixed" if "float" in one.dtype.name else "exact")


def _values(port, rng):
    """Integers are 0, since they may be indexes."""
    return (2 * rng.random(port.shape) - 1 if "float" in port.dtype else np.zeros(port.shape)).astype(port.dtype)


def test_kernel_loads(device, kernel_path):
    binary = read_binary(kernel_path)
    check_kernel_loads(device, binary)
    if not binary.runs_on(device.chip):
        pytest.skip(f"the kernel is for the {' or '.join(binary.families)}, and this is {device.chip.name}")
