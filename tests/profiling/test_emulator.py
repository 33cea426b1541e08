import numpy as np
import pytest

import npurig
from npurig.device.chips import FAMILIES
from npurig.device.errors import InputError
from npurig.profiling import read_profile

ONES = np.ones((2, 3), np.float16)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_chip_writes_its_own_format(family, tmp_path):
    with npurig.open_device("emulator", soc=family) as device, device.profile(tmp_path) as capture:
        device.ops.embedding(ONES, np.zeros(5, np.int64))
    profile = read_profile(capture.path)
    assert profile.family == family.replace("910_93", "910B")
    assert (profile.synthetic, device.outcome.labels) == (True, ("synthetic timings",))
    assert profile.ops.select("name", "op_type").rows() == [("aclnnEmbedding", "Embedding")]
    assert profile.tensors.select("role", "shape", "dtype", "format").rows() == [
        ("input", [2, 3], "FLOAT16", "ND"),
        ("input", [5], "INT64", "ND"),
        ("output", [5, 3], "FLOAT16", "ND"),
    ]


def test_a_call_with_nothing_to_write_runs_no_kernel(tmp_path):
    with npurig.open_device("emulator") as device, device.profile(tmp_path) as capture:
        device.ops.add(ONES[:0], ONES[:0])
    assert read_profile(capture.path).ops.is_empty()


def test_profiles_follow_each_other_and_do_not_nest(tmp_path):
    with npurig.open_device("emulator") as device:
        for _ in range(2):
            with device.profile(tmp_path) as capture:
                with pytest.raises(InputError, match="do not nest"), device.profile(tmp_path):
                    pass
                device.ops.add(ONES, ONES)
            assert read_profile(capture.path).ops.height == 1
