import pytest

from npurig.profiling.writer import ChipRecord, write_capture


@pytest.fixture
def write(tmp_path):
    """Write kernels as a capture, by default of a 910B."""
    return lambda kernels, platform=5: write_capture(tmp_path, ChipRecord(platform, 20, 40), kernels)
