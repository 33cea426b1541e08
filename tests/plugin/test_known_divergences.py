"""What an entry of `known_divergences` covers."""

import json

TESTS = """
    import sys
    import numpy as np, npurig, pytest

    def off_by(x, steps):
        on_card = "npurig.runtime.worker.serve" in sys.modules
        return (x.view(np.int32) + np.int32(steps if on_card else 0)).view(x.dtype)

    def operator(name):
        signature = f"aclnn{name.title()}(const aclTensor *x, int64_t steps, aclTensor *y)"
        return npurig.Operator(name, signature, outputs={"y": "x"}, body=off_by)

    NEAR, FAR, ONES = operator("near"), operator("far"), np.float32([1, 1])

    def test_small(device): device.call(NEAR, ONES, 4)
    def test_too_large(device): device.call(NEAR, ONES, 5)
    def test_integers(device): device.call(NEAR, np.int32([7]), 1)
    def test_small_then_huge(device): device.call(FAR, device.call(NEAR, ONES, 1), 10**9)
    def test_own_assertion(device): npurig.assert_close(device.call(NEAR, ONES, 1), ONES)
    def test_wrong_assertion(device): npurig.assert_close(device.call(NEAR, ONES, 1), 2 * ONES)
    def test_plain_assertion(device): assert device.call(NEAR, ONES, 1)[0] == 2
    def test_mended(device): device.call(NEAR, ONES, 0)
    def test_bound_met(device): device.call(FAR, ONES, 1000)
    def test_bound_passed(device): device.call(FAR, ONES, 1001)
    def test_bound_of_another(device): device.call(NEAR, ONES, 1000)
    def test_bound_integers(device): device.call(FAR, np.int32([7]), 2)
    def test_bound_nan(device): device.call(FAR, np.float32([np.inf]), 1)
    def test_anything(device): assert device.call(FAR, np.float32([np.inf]), 1) == np.inf
"""
ENTRIES = [
    {"case": "test_a.py", "reason": "rounding"},
    {"case": "*::test_bound*", "reason": "a table", "command": "far", "max_ulp": 1000},
    {"case": "*::test_anything", "reason": "broken", "command": "far", "max_ulp": "any"},
]
KNOWN = {"test_small", "test_own_assertion", "test_bound_met", "test_bound_integers", "test_anything"}


def test_an_entry_covers_small_differences_or_its_bound_for_its_command(project):
    project.write("test_a.py", TESTS)
    project.profile(json.dumps({"suites": ["test_a.py"], "known_divergences": ENTRIES}))
    for arguments in (["--device=loopback", "--record=night", "-n1"], ["--device=replay:night"]):
        assert project.run("--config=rig.yaml", *arguments)[0] == 1
        verdicts = project.verdicts()
        assert {name for name, verdict in verdicts.items() if verdict.startswith("known")} == KNOWN
        assert sum(verdict.startswith("failure") for verdict in verdicts.values()) == 14 - len(KNOWN)
        assert "1,000,000,000 ULP" in verdicts["test_small_then_huge"]
        assert "no longer diverges" in verdicts["test_mended"]
        measured = "far(x=float32[2], steps=1000, y=float32[2]): 2 of 2 elements differ, by up to 1,000 ULP"
        assert measured in verdicts["test_bound_met"]
        assert measured in project.page().partition("Known divergences, as measured")[2].partition("</table>")[0]


def test_an_entry_that_was_added_after_the_night_applies_to_its_recording(project):
    project.write("test_a.py", TESTS)
    assert project.run("test_a.py::test_small", "--device=loopback", "--record=night")[0] == 1
    project.profile(json.dumps({"known_divergences": ENTRIES[:1]}))
    assert project.run("--config=rig.yaml", "--device=replay:night")[0] == 0
    assert project.verdicts()["test_small"].endswith("by up to 4 ULP; known divergence: rounding")
