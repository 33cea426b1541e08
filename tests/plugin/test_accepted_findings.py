"""Accepted findings in a run's summary, JUnit and page."""

TESTS = '''
SOURCE = """using namespace AscendC; extern "C" __global__ __vector__ void k() {
    LocalTensor<float> a(TPosition::VECCALC, 0, 8);
    a.GetValue(0);
    a.GetValue(1);
}"""

def launch(device, *lines):
    for line in lines:
        device.accept("uninitialized", f"kernel.asc:{line}", reason="<b>unused</b>")
    device.load(device.compile(SOURCE)).run("k")

def test_accepted(device): launch(device, 3, 4)
def test_stale(device): launch(device, 2, 3, 4)
def test_listed(device): launch(device)
'''


def test_a_run_shows_what_was_accepted_and_fails_on_what_was_not_needed(project):
    project.write("test_it.py", TESTS)
    status, output = project.run("test_it.py", "--keep-going")
    assert status == 1
    assert "accepted: test_it.py::test_accepted: kernel.asc:3: uninitialized: <b>unused</b>" in output
    verdicts = project.verdicts()
    assert verdicts["test_accepted"] == "passed"
    assert "stale-acceptance" in str(verdicts["test_stale"])
    assert "2 distinct findings" in output
    assert "Accepted findings" in project.page()
    assert "kernel.asc:4: uninitialized: &lt;b&gt;unused" in project.page()
