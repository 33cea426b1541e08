"""What a run on a card leaves out, and what it says of the assumptions."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ON_A_CARD = "--device=loopback"
WITH_A_DEVICE = "contract/test_contract.py::test_host_arrays_and_device_memory_are_separate"
WITH_NONE = "profiling/test_launches.py::test_more_launches_than_a_stream_has_ids"
MARKED = "embedding/test_misuse.py::test_an_output_over_an_input"


@pytest.mark.parametrize("workers", ["0", "1"])
def test_cases_that_test_only_npurig_are_left_out_and_counted(project, workers):
    project.write("test_mine.py", "def test_mine(): pass")
    project.write("broken.om", "no model")
    of_own_file = "kernel_loading/test_own_files.py::test_model_has_no_problem"
    targets = "test_mine.py", WITH_A_DEVICE, WITH_NONE, MARKED, of_own_file
    _, output = project.run(*targets, ON_A_CARD, "--model=broken.om", "-n", workers)
    ran = {"test_mine", WITH_A_DEVICE.partition("::")[2], "test_model_has_no_problem[broken.om]"}
    assert set(project.verdicts()) == ran
    assert "left out 2 case(s)" in output
    assert "left out 2 case(s)" in project.page()


def test_a_case_that_the_profile_names_is_not_left_out(project):
    project.profile(f"{{may_not_skip: ['{MARKED}']}}")
    status, output = project.run(WITH_A_DEVICE, MARKED, ON_A_CARD, "--config=rig.yaml")
    assert (status, len(project.verdicts()), "left out" in output) == (0, 2, False)


def test_each_assumption_gets_a_verdict(project):
    project.write(
        "test_mine.py",
        """
        import pytest
        pytestmark = pytest.mark.npu_assumption

        @pytest.fixture
        def unopened(): raise OSError("no card")

        @pytest.fixture
        def late():
            yield
            raise OSError("at the end")

        def test_true(device): pass
        def test_false(device): raise ValueError("<wrong>")
        def test_late(late): pass
        def test_skipped(): pytest.skip("no compiler")
        def test_unopened(unopened): pass
        """,
    )
    _, output = project.run("test_mine.py")
    expected = [
        ("did not hold", "test_false", "<wrong>"),
        ("did not hold", "test_late", "at the end"),
        ("could not be tried", "test_skipped", "no compiler"),
        ("could not be tried", "test_unopened", "no card"),
        ("held", "test_true", ""),
    ]
    assert "assumptions: 1 held, 2 did not hold, 2 could not be tried (emulated, no card involved)" in output
    assert all(f"  {': '.join(filter(None, row))}\n" in output for row in expected)
    rows = re.findall(r'<td class="whole \w+">(.*?)</td><td>(.*?)</td><td>(.*?)</td>', project.page())
    assert rows == [(*row[:2], row[2].replace("<", "&lt;").replace(">", "&gt;")) for row in expected]


def test_the_first_night_page_lists_the_contract_s_assumptions(project):
    page = (ROOT / "docs/guides/first-night.md").read_text("utf-8")
    tables = re.findall(r"^\| Assumption \| Settled by .*\n.*\n((?:\|.*\n)+)", page, re.MULTILINE)
    cells = [row.split(" | ")[1] for table in tables for row in table.splitlines()]
    assert [cell for cell in cells if "`test_" not in cell] == [], "each assumption needs a case"
    _, output = project.finish("npurig", "run", "contract", "--", "--collect-only", "-q", "-m", "npu_assumption")
    assert set(re.findall(r"`(test_\w+)`", " ".join(cells))) == set(re.findall(r"::(test_\w+)", output))
