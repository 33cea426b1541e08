import pytest

import npurig


@pytest.fixture
def emulator():
    """Whatever `--npu-device` says: these tests are about checks that only the emulator makes."""
    with npurig.open_device("emulator") as device:
        yield device
