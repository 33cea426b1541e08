import pytest

import npurig


@pytest.fixture
def npu():
    return pytest.importorskip("npurig.tensorflow", exc_type=ModuleNotFoundError)


@pytest.fixture
def tf(npu):
    return pytest.importorskip("tensorflow")


@pytest.fixture
def keras(npu):
    return pytest.importorskip("keras")


@pytest.fixture
def emulator(npu):
    with npurig.open_device() as device, npu.use_device(device):
        yield device
