"""`open_device()` inside a run."""

TESTS = """
    import os
    import numpy as np, npurig, pytest

    def describe(device):
        assert device.ops.add(np.float32([1]), np.float32([2])) == 3
        return device.info.name, device.chip.family, device.seed

    RUN = (os.environ["BACKEND"], "910B", 3)

    def test_no_arguments():
        for _ in range(2):
            with npurig.open_device() as device:
                assert describe(device) == RUN

    def test_left_open():
        assert describe(npurig.open_device()) == RUN

    def test_named():
        with npurig.open_device("emulator") as device:
            assert describe(device) == ("emulator", "950", 0)

    def test_beside_the_fixture(device):
        with pytest.raises(npurig.UnsupportedError, match="open already"):
            npurig.open_device()

    @pytest.fixture(scope="module")
    def shared():
        with npurig.open_device() as device:
            yield device

    def test_shared(shared):
        assert describe(shared) == (RUN[0].replace("replay", "emulator"), "910B", 3)
"""


def test_it_is_the_run_s_device_and_is_compared_recorded_and_replayed(project):
    project.write("test_a.py", TESTS)
    night = ["test_a.py", "--device=loopback", "--soc=910B", "--seed=3", "--record=night"]
    status, output = project.run(*night, BACKEND="loopback", NPURIG_LOOPBACK_CARDS="1", NPURIG_LEASE_TIMEOUT="60")
    assert (status, "4 commands compared" in output) == (0, True), output
    status, output = project.run("--device=replay:night", BACKEND="replay")
    assert (status, "3 commands compared" in output, "4 passed, 1 skipped" in output) == (0, True, True), output
    assert "outlives its case" in project.verdicts()["test_shared"]
