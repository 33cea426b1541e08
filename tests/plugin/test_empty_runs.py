"""Runs in which no case fails, and that are not green."""

import pytest

UNMODELLED = """
    import numpy as np, npurig, pytest

    BLIND = npurig.Operator("blind", "aclnnBlind(const aclTensor *x, aclTensor *y)", outputs={"y": "x"})

    def test_blind(device):
        device.call(BLIND, np.float32([1]))
        npurig.assert_close([], [])

    def test_host():
        npurig.assert_close([1], [1])

    def test_asserted(device):
        x = device.tensor(np.float32([1]))
        device.enqueue(BLIND, x)
        npurig.assert_close(x.read(), [1])

    def test_read(device):
        assert device.tensor([1]).read() == 1
"""
PLAIN = "def test_plain(device): pass\n"
SKIPS = "import pytest\npytest.importorskip('not_installed')\ndef test_x(device): pass\n"


@pytest.mark.parametrize(
    "skip", ["@pytest.mark.npu_needs('310P')", "@pytest.mark.xfail(run=False)", "@pytest.mark.parametrize('x', [])"]
)
def test_a_case_with_no_device_does_not_vouch_for_those_that_have_one(project, skip):
    project.write("test_a.py", f"import pytest\ndef test_host(): pass\n{skip}\ndef test_it(device, x): pass")
    assert project.run("test_a.py")[0] == 1
    assert project.is_red("no case that needs a device was executed")


@pytest.mark.parametrize(("chosen", "status"), [("blind or host", 1), ("asserted", 0), ("read", 0)])
def test_on_another_backend_something_must_be_compared(project, chosen, status):
    project.write("test_a.py", UNMODELLED)
    assert project.run("test_a.py", "--device=loopback", "-k", chosen)[0] == status
    assert project.is_red("nothing on loopback was compared") == bool(status)


def test_a_run_that_a_test_ends_with_status_0_is_not_green(project):
    project.write("test_a.py", f"import pytest\n{PLAIN}def test_b(): pytest.exit('enough', 0)\ndef test_c(): 1 / 0")
    assert project.run("test_a.py")[0] == 1
    assert project.is_red("enough, with 1 of 3 cases done")


@pytest.mark.parametrize(
    ("file", "pattern", "workers"),
    [
        ("test_b.py", "sub/test_b.py", "0"),
        ("test_b.py", "'*::test_x'", "1"),
        ("conftest.py", "sub/test_b.py::test_x", "0"),
    ],
)
def test_may_not_skip_covers_what_is_skipped_at_import(project, file, pattern, workers):
    project.write("test_a.py", PLAIN)
    project.write("sub/test_b.py", "def test_x(device): pass")
    project.write(f"sub/{file}", SKIPS)
    project.profile(f"{{may_not_skip: [{pattern}]}}")
    assert project.run(".", "--config=rig.yaml", "-n", workers)[0] == 1
    assert project.is_red("sub/test_b.py under may_not_skip, and it was skipped at import")
    assert project.verdicts()["test_plain"] == "passed"


def test_may_not_skip_leaves_other_modules_alone_and_covers_an_xfail_that_does_not_run(project):
    project.write("test_a.py", f"import pytest\n{PLAIN}@pytest.mark.xfail(run=False)\ndef test_never(device): pass")
    project.write("test_b.py", SKIPS)
    project.profile("{suites: [.], may_not_skip: ['*::test_plain']}")
    assert project.run("--config=rig.yaml")[0] == 0
    project.profile("{suites: [.], may_not_skip: [test_a.py]}")
    assert project.run("--config=rig.yaml")[0] == 1
    assert "may_not_skip" in project.verdicts()["test_never"]


@pytest.mark.parametrize(
    "key", ["may_not_skip: [test_typo.py]", "known_divergences: [{case: test_typo.py, reason: x}]"]
)
def test_a_pattern_that_names_nothing_fails_the_run(project, key):
    project.write("test_a.py", PLAIN)
    project.profile(f"{{suites: [test_a.py], {key}}}")
    assert project.run("--config=rig.yaml")[0] == 1
    assert project.is_red("names no case of this run")


def test_unless_the_command_line_narrowed_it(project):
    project.write("test_a.py", PLAIN)
    project.profile("{suites: [test_a.py], may_not_skip: [test_other.py]}")
    assert project.run("--config=rig.yaml", "-k", "plain")[0] == 0
    assert project.run("--config=rig.yaml", "test_a.py")[0] == 0
    assert "names no case of this run" in project.page()
    assert project.finish("pytest", "--npu-config=rig.yaml")[0] == 1


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"NPURIG_LOOPBACK_FAULTS": "crash aclnnAd"}, "'aclnnAd'; did you mean aclnnAdd"),
        ({"NPURIG_LOOPBACK_FAULTS": "crash aclnnAdd card=8"}, "names a card that is not there"),
        ({"NPURIG_LOOPBACK_FAULTS": "crash aclnnBlind case=raed"}, "name the case 'raed', and this run has none"),
        ({"NPURIG_LOOPBACK_FAULT": "crash aclnnAdd"}, "did you mean NPURIG_LOOPBACK_FAULTS"),
    ],
)
def test_a_fault_of_loopback_that_cannot_strike_is_an_error(project, variables, message):
    project.write("test_a.py", UNMODELLED)
    status, output = project.run("test_a.py::test_read", "--device=loopback", **variables)
    assert status != 0
    assert message in output
