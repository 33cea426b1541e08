"""The plugin, in a user's own folder and a process of its own."""

import shlex
import subprocess
from xml.etree import ElementTree

import pytest

LOOKUP = """
import numpy as np
import npurig

def test_lookup(device, rng):
    weight = rng.standard_normal((100, 16), np.float32)
    ids = rng.integers(0, 100, 32)
    rows = device.ops.embedding(weight, ids)
    npurig.assert_close(rows, weight[ids], rule="exact")
"""


@pytest.fixture
def run(pytester):
    def run(source, *arguments):
        pytester.makepyfile(test_mine=source)
        return pytester.runpytest_subprocess("-p", "no:hypothesispytest", "-rs", *arguments)

    return run


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_short_test_needs_no_configuration_and_its_run_is_described(pytester, run, workers):
    result = run(LOOKUP, "-n", workers, "--junitxml=junit.xml")
    result.assert_outcomes(passed=1, warnings=0)
    result.stdout.fnmatch_lines(["backend emulator (emulated, no card involved), chip Ascend950PR_9599, seed 0"])
    found = ElementTree.parse(pytester.path / "junit.xml").findall("testsuite/properties/property")
    properties = {each.get("name"): each.get("value") for each in found}
    assert (properties["npu.backend"], properties["npu.chip"]) == ("emulator", "Ascend950PR_9599")
    assert "numpy" in properties["npu.versions"]


def test_a_project_that_does_not_use_it_sees_no_change(pytester, run):
    source = """
        import sys, pytest

        @pytest.fixture
        def device():
            return "cuda"

        def test_own_device(device):
            heavy = {"numpy", "tensorflow", "msgspec", "npurig.device"} & set(sys.modules)
            assert (device, heavy) == ("cuda", set())

        def test_skipped(device):
            pytest.skip()
    """
    result = run(source, "--junitxml=junit.xml")
    result.assert_outcomes(passed=1, skipped=1)
    assert [line for line in result.outlines if "npurig" in line and not line.startswith("plugins:")] == []
    assert "npu." not in (pytester.path / "junit.xml").read_text()
    assert run(source, "-k", "skipped").ret == pytest.ExitCode.OK


def test_skips_name_what_is_missing_and_a_mistyped_need_fails(run):
    source = """
        import numpy as np, pytest

        @pytest.mark.npu_needs("register-api", "bf16", np.float32)
        def test_registers(device): assert False

        @pytest.mark.npu_needs("gather")
        def test_gather(device): assert False

        @pytest.mark.npu_needs("embedding", "310B")
        def test_met(device): assert device.chip.name == "Ascend310B4"

        @pytest.mark.npu_needs("registers-api")
        def test_typo(device): pass
    """
    result = run(source, "--npu-soc=310B4")
    result.assert_outcomes(passed=1, skipped=2, failed=1)
    for line in (
        "npurig: backend emulator *, chip Ascend310B4, seed 0",
        "npurig: unknown need 'registers-api'; did you mean register-api?",
        "SKIPPED *test_mine.py:*: Ascend310B4 lacks the register-level vector API (MicroAPI) and the dtype bfloat16",
        "SKIPPED *: Ascend310B4 lacks the operator gather",
    ):
        result.stdout.fnmatch_lines([line])


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_run_in_which_nothing_executed_fails(run, workers):
    result = run("import pytest\n@pytest.mark.npu_needs('910B')\ndef test_it(device): pass", "-n", workers)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["nothing was executed, so this run fails"])


def test_rng_depends_on_the_seed_and_the_case_and_not_on_the_split(pytester, run):
    source = """
        import pathlib, pytest

        @pytest.mark.parametrize("case", "abcd")
        def test_draw(rng, case):
            pathlib.Path(case).write_text(str(rng.random()))
    """

    def draws(*arguments):
        assert run(source, *arguments).ret == 0
        return [(pytester.path / case).read_text() for case in "abcd"]

    plain = draws()
    assert len(set(plain + draws("--npu-seed=1"))) == 8
    assert draws("-n", "2", f"--rootdir={pytester.path.parent}") == plain


def test_the_printed_command_reproduces_the_failure(pytester, run):
    source = """
        import pytest

        @pytest.mark.parametrize("name", ["it's $HOME", "other"])
        def test_it(device, rng, name):
            assert name == "other", f"drew {rng.random()} on {device.chip.name}"
    """
    result = run(source, "--npu-seed=7", "--npu-soc=910B")
    (drew,) = [line for line in result.outlines if line.startswith("E") and "drew" in line]
    command = result.outlines[next(at for at, line in enumerate(result.outlines) if "to run it again" in line) + 1]
    again = subprocess.run(shlex.split(command), capture_output=True, text=True, cwd=pytester.path)
    assert drew in again.stdout
    assert "collected 1 item" in again.stdout


def test_each_error_is_blamed_once_on_the_test_that_caused_it(run):
    source = """
        import numpy as np

        def test_fault_that_nothing_waits_for(device):
            device.enqueue("embedding", np.ones((1, 1), np.float32), np.array([5]))

        def test_leak(device):
            device.allocate(64, label="forgotten")

        def test_failure_explains_its_leak(device):
            device.allocate(64)
            assert False

        def test_callback(device):
            lookup = device.callback(lambda: device.ops.embedding(np.ones((1, 1), np.float32), np.array([-3])))
            try:
                lookup()
            except Exception:
                pass
            raise RuntimeError("UnknownError")

        def test_next_is_clean(device):
            assert device.tensor([1]).buffer.id == 1
    """
    result = run(source, "-rfE", "-vv")
    result.assert_outcomes(failed=3, errors=1, passed=2)
    result.stdout.fnmatch_lines(
        [
            "FAILED *test_fault_that_nothing_waits_for - *Finding: out-of-bounds*is 5*",
            "FAILED *test_callback - *Finding: out-of-bounds*is -3*",
            "ERROR *test_leak - *leak: never freed: buffer 1 'forgotten'*",
        ]
    )


@pytest.mark.parametrize(
    ("option", "message"),
    [("--npu-device=gpu", "unknown backend 'gpu'"), ("--npu-soc=A100", "unknown chip"), ("--npu-seed=-1", "the seed")],
)
def test_a_bad_option_stops_the_run_once(run, option, message):
    result = run(LOOKUP, option, "-n", "2")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert (result.stdout.str() + result.stderr.str()).count(message) == 1
    assert "Traceback" not in result.stderr.str()


def test_several_cards_and_the_nightly_depth(run):
    source = """
        import pytest

        @pytest.mark.npu_cards(3)
        def test_it(device, devices, npu_depth):
            assert (len(set(devices)), devices[0], npu_depth) == (3, device, 10)
            assert [each.tensor([1]).buffer.id for each in devices] == [1, 1, 1]
    """
    run(source, "--npu-size=nightly").assert_outcomes(passed=1)
