"""The verdicts of a replay."""

import base64
import re
from pathlib import Path

import pytest

TESTS = """
    import os
    import numpy as np, npurig, pytest

    DAY = "DAY" in os.environ
    BLIND = npurig.Operator("blind", "aclnnBlind(const aclTensor *x, aclTensor *y)", outputs={"y": "x"})

    def add(device, other):
        return device.ops.add(np.float32([1]), np.float32([other]))

    def test_same(device): assert add(device, 2) == 3
    def test_changed(device): assert add(device, 5 + DAY) == 6 + DAY
    def test_broken(device): assert add(device, 5 + DAY) == 6
    def test_mended(device): assert add(device, 5 + DAY) == 7, "not seven"
    def test_card_only(device): device.call(BLIND, np.float32([DAY]))

    def test_swallows(device):
        try:
            result = add(device, 5 + DAY)
        except npurig.RigError:
            return
        assert result == 6

    def test_fails_on_the_card_s_data(device):
        buffer = device.allocate(8)
        try:
            assert not (DAY and device.info.lockstep)
            add(device, 2)
        finally:
            buffer.free()
"""
READ = "def {}(device): assert device.tensor([3]).read() == 3\n"
SHIPPED = "embedding/test_dense.py::test_lookup_keeps_every_bit[bfloat16-int32]"


@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_stale_case_runs_on_the_emulator_alone(project, workers):
    project.write("test_a.py", TESTS)
    assert project.run("test_a.py", "--device=loopback", "--record=night", "-n", workers)[0] == 1
    status, output = project.run("--device=replay:night", "-n", workers, DAY="1")
    verdicts = project.verdicts()
    failed = {name for name, verdict in verdicts.items() if verdict.startswith("failure")}
    assert (status, failed) == (1, {"test_broken", "test_swallows", "test_fails_on_the_card_s_data"})
    assert verdicts["test_same"] == "passed"
    assert verdicts["test_changed"].endswith("Write.data differs. On the emulator alone it passes")
    assert "The emulator alone cannot run it" in verdicts["test_card_only"]
    assert "It had failed on the card (AssertionError: not seven)" in verdicts["test_mended"]
    assert "had failed on the card: test_a.py::test_mended" in output
    assert "test_a.py::test_mended: AssertionError: not seven" in project.page()


def test_with_no_path_the_recorded_cases_run(project):
    project.write("embedding/test_a.py", READ.format("test_kept") + "def test_gone(device): assert False")
    project.run("./embedding", f"suite:{SHIPPED}", "--record=night")
    project.write("embedding/test_a.py", READ.format("test_kept") + READ.format("test_new"))
    status, output = project.run("--device=replay:../night", folder="embedding")
    passed = {name for name, verdict in project.verdicts().items() if verdict == "passed"}
    assert (status, passed) == (1, {"test_kept", SHIPPED.partition("::")[2]}), output
    assert "test_new" not in project.verdicts()
    assert "embedding/test_a.py::test_gone had failed on the card, and is not here" in project.page()
    assert project.run("--device=replay:../night", "--", "-k", "not test_gone", folder="embedding")[0] == 0


def test_a_deleted_case_that_failed_on_the_card_is_missed_where_the_paths_cover_it(project):
    bad = "def test_bad(device): assert device.tensor([1]).read() == 3"
    for name in "one/test_a.py", "one/test_b.py":
        project.write(name, READ.format("test_kept") + bad)
    project.write("other/test_c.py", READ.format("test_other"))
    project.run("one", "other", "--record=night")
    project.write("one/test_a.py", READ.format("test_kept"))
    (project.path / "one/test_b.py").unlink()
    project.profile("{suites: [one]}")

    def missed(*arguments):
        status, output = project.run("--device=replay:night", *arguments)
        files = re.findall(r"one/(\w+).py::test_bad had failed on the card, and is not here", output)
        assert status == (1 if files else 0), output
        return files

    assert missed("one/test_a.py") == ["test_a"]
    assert missed("--config=rig.yaml") == missed(".") == ["test_a", "test_b"]
    assert missed("other", "one/test_a.py::test_kept") == []


def test_a_change_to_a_case_that_failed_on_the_card_does_not_make_the_replay_green(project):
    project.write("test_a.py", READ.format("test_read") + "def test_bad(device): assert device.tensor([1]).read() == 3")
    project.run("test_a.py", "--record=night")
    project.write("test_a.py", READ.format("test_read") + READ.format("test_bad"))
    assert project.run("test_a.py", "--device=replay:night")[0] == 1
    assert project.is_red("test_a.py::test_bad had failed on the card, and has changed")
    project.write(
        "test_a.py", READ.format("test_read") + "import pytest\n@pytest.mark.skip\n" + READ.format("test_bad")
    )
    assert project.run("test_a.py", "--device=replay:night")[0] == 1
    assert project.is_red("test_a.py::test_bad had failed on the card, and is now skipped")


def test_a_run_that_records_nothing_keeps_the_recording_and_one_cut_short_says_so(project):
    project.write("test_a.py", READ.format("test_read") + "def test_bad(device): assert False\ndef test_host(): pass")
    project.run("test_a.py", "--record=night", "--", "-x")
    before = (project.path / "night").read_bytes()
    for target in ("test_a.py::test_typo", "test_a.py::test_host", "test_a.py::test_bad"):
        assert "recorded nothing" in project.run(target, "--record=night")[1]
        assert (project.path / "night").read_bytes() == before
    project.run("--device=replay:night")
    assert project.is_red("the recorded run did not finish")
    (project.path / "test_a.py").unlink()
    assert project.run("--device=replay:night")[0] == 2
    assert project.is_red("none of the test files")


def test_a_night_of_release_0_1_0_replays_whole_under_its_rig_yaml(project):
    here = Path(__file__).parent
    project.write("test_night.py", (here / "version_1_night.py").read_text())
    project.write("rig.yaml", (here / "version_1.rig.yaml").read_text())
    (project.path / "night").write_bytes(base64.b64decode((here / "version_1.night.b64").read_bytes()))
    status, output = project.run("--device=replay:night", "--config=rig.yaml", "--profile=replay")
    assert (status, "2 passed, 1 xfailed" in output) == (0, True), output
    assert "chip Ascend910B1, in lockstep with the emulator, seed 7" in output
    assert "it is of version 1" in output


def test_a_replay_lacks_what_the_recorded_installation_lacked(project):
    project.write(
        "test_tables.py",
        """
        import pytest
        from npurig.embedding import HashTable

        def test_table(device):
            table = HashTable(device, capacity=4, dim=2)
            assert (table.route, table.lookup([1]).shape) == ("host index and dense operators", (1, 2))

        @pytest.mark.npu_needs("hash_table_init")
        def test_operator(device):
            raise AssertionError

        @pytest.mark.npu_needs("hash_table_init", "hash_table_evict")
        def test_two_operators(device):
            raise AssertionError
        """,
    )
    night = project.run("test_tables.py", "--device=loopback", "--record=night", NPURIG_LOOPBACK_CANN="9.0")
    assert night[0] == 0, night[1]
    recorded = project.verdicts()
    assert "lacks the operator hash_table_init in this installation" in recorded["test_operator"]
    assert recorded["test_two_operators"].count("in this installation") == 1
    status, output = project.run("test_tables.py", "--device=replay:night")
    assert (status, project.verdicts()) == (0, recorded), output
