import pytest

import npurig
from npurig_suites.embedding.conftest import keras, npu, tf  # noqa: F401


@pytest.fixture
def emulator(npu):  # noqa: F811
    with npurig.open_device() as device, npu.use_device(device):
        yield device
