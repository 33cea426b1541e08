import os
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

import npurig
from npurig.config import load_profile, names_case
from npurig.plugin.environment import set_unless_set

RIG = """\
version: 1
default: dev
profiles:
  dev:
    suites: [./test_mine.py]
  ci: &ci
    chips: [950, 310P]  # 芯片
    suites: [./test_mine.py]
    seed: 4
  nightly:
    <<: *ci
    size: nightly
    cards: [3, 1]
    workers: auto
    timeouts: {command: 30}
    may_not_skip:
      - test_mine.py::test_registers
"""
TESTS = """
import os, pytest

def test_settings(device, npu_depth):
    print("\\nSAW", device.chip.family, device.seed, npu_depth, os.environ.get("NPURIG_TIMEOUT"), file=open("saw", "a"))

@pytest.mark.npu_needs("register-api")
def test_registers(device): pass
"""


def load(tmp_path, text, name="nightly", encoding="utf-8"):
    (tmp_path / "rig.yaml").write_bytes(text.encode(encoding))
    return load_profile(tmp_path / "rig.yaml", name)


def test_a_file_of_version_1(tmp_path):
    nightly = load(tmp_path, RIG)
    assert (nightly.chips, nightly.seed, nightly.size, nightly.workers) == (["950", "310P"], 4, "nightly", "auto")
    assert nightly.environment() == {"ASCEND_RT_VISIBLE_DEVICES": "1,3", "NPURIG_TIMEOUT": "30.0"}
    assert load(tmp_path, RIG, None).chips == []


def test_a_file_of_release_0_1_0_gives_what_it_gave_then():
    """Never remake these files. The JSON is what that release read in the YAML."""
    stored = Path(__file__).with_name("version_1.rig.yaml")
    for name, then in msgspec.json.decode(stored.with_suffix(".json").read_bytes()).items():
        for known in then["known_divergences"]:
            known |= {"command": None, "max_ulp": None}
        assert msgspec.to_builtins(load_profile(stored, name)) == then


@pytest.mark.parametrize(
    ("keys", "message"),
    [("max_ulp: 9", "max_ulp needs the `command`"), ("command: add, max_ulp: lots", "max_ulp: .*lots")],
)
def test_a_bound_is_a_number_for_a_named_command(tmp_path, keys, message):
    text = f"version: 2\nprofiles:\n  nightly:\n    known_divergences: [{{case: x, reason: y, {keys}}}]"
    with pytest.raises(npurig.InputError, match=f":4: {message}"):
        load(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(tmp_path, encoding):
    assert load(tmp_path, RIG.replace("\n", "\r\n"), encoding=encoding) == load(tmp_path, RIG)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("workers:", "worker:", ":14: unknown key 'worker'; did you mean workers?"),
        ("{command:", "{comand:", ":15: unknown key 'comand'; did you mean command?"),
        ("default:", "Default:", ":2: unknown key 'Default'; did you mean default?"),
        ("310P]", "310Q]", ":7: unknown chip '310Q'"),
        ("[950, 310P]", "950", ":7: chips: Expected a list, as in [a, b]"),
        ("size: nightly", "size: huge", ":12: size: Expected 'default' or 'nightly', got 'huge'"),
        ("command: 30", "command: 0", ":15: command: Expected a number above 0 up to 604800, got '0'"),
        ("cards: [3, 1]", "known_divergences: [{case: x}]", ":13: known_divergences: it lacks the key `reason`"),
        ("cards: [3, 1]", "size: default", ":13: the key 'size' is given twice"),
        ("    seed", "\tseed", ":9: YAML takes spaces here, not a tab"),
        ("version: 1", "version: 3", ":1: this npurig reads files that start with 'version: 2'"),
        ("default: dev", "default: deb", ":2: unknown profile 'deb'; did you mean dev?"),
        ("  nightly:", "  nightli:", ": unknown profile 'nightly'; did you mean nightli?"),
        ("seed: 4", "seed: " + "[" * 2000 + "]" * 2000, ": it nests too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_gets_its_file_and_line(tmp_path, right, wrong, message):
    with pytest.raises(npurig.InputError) as error:
        load(tmp_path, RIG.replace(right, wrong))
    assert str(error.value).startswith(f"{tmp_path / 'rig.yaml'}{message}")


def test_patterns_name_whole_parts():
    case = "embedding/test_dense.py::test_lookup[int8-7]"
    for pattern in ("embedding", "embedding/", "embedding/test_dense.py", "*::test_lookup", case, "*[int8-*]"):
        assert names_case(pattern, case)
    for pattern in ("embed", "test_dense.py", "*::test_look", "*[int8]"):
        assert not names_case(pattern, case)


def test_each_chip_gets_a_run_flags_override_and_a_forbidden_skip_fails(tmp_path):
    (tmp_path / "rig.yaml").write_text(RIG, "utf-8")
    (tmp_path / "test_mine.py").write_text(TESTS)
    environment = {name: value for name, value in os.environ.items() if name != "NPURIG_TIMEOUT"}

    def run(*arguments):
        (tmp_path / "saw").write_text("")
        command = [sys.executable, "-m", "npurig", "run", "--config=rig.yaml", "--profile=nightly", "-n0", *arguments]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return result, (tmp_path / "saw").read_text().split()

    result, saw = run("--report=out")
    assert " ".join(saw) == "SAW 950 4 10 30.0 SAW 310P 4 10 30.0"
    assert result.returncode == 1
    assert "may_not_skip. Skipped: Ascend310P3 lacks the register-level" in result.stdout
    assert "<th>Ascend950PR_9599</th><th>Ascend310P3</th>" in (tmp_path / "out/index.html").read_text("utf-8")
    result, saw = run("--soc=950", "--seed=0", "--size=default", "-k", "settings")
    assert "'test_mine.py::test_registers' names no case of this run" in result.stdout
    assert (result.returncode, " ".join(saw)) == (0, "SAW 950 0 1 30.0")


def test_several_merges_and_the_first_wins(tmp_path):
    text = "version: 1\nprofiles:\n  a: &a {seed: 1}\n  b: &b {seed: 2, workers: 3}\n  nightly: {<<: [*a, *b]}\n"
    profile = load(tmp_path, text)
    assert (profile.seed, profile.workers) == (1, 3)


def test_a_profile_that_overrides_a_merge_may_be_merged_in_turn(tmp_path):
    merges = "".join(f"  p{n + 1}: &p{n + 1} {{<<: [*p{n}, *p{n}], seed: {n}}}\n" for n in range(60))
    profile = load(tmp_path, f"version: 1\nprofiles:\n  p0: &p0 {{workers: 3}}\n{merges}", "p60")
    assert (profile.seed, profile.workers) == (59, 3)


def test_a_key_whose_entries_are_all_commented_out_has_its_default(tmp_path):
    assert load(tmp_path, RIG.replace("      - test_mine", "      # - test_mine")).may_not_skip == []
    assert load(tmp_path, RIG.replace("size: nightly", "device: ~")).device is None


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("cards: [3, 1]", "known_divergences: [{case: x, reason: ''}]", ":13: reason: it is empty"),
        ("cards: [3, 1]", "known_divergences:\n    - case: x\n      reason:", ":15: reason: .*got nothing"),
        ("    <<: *ci", "    seed: x\n    <<: *ci", ":11: seed: "),
        ("cards: [3, 1]", "hosts: [ssh=npu1]", ":13: workers and hosts exclude each other"),
        ("seed: 4", "device: can", ":9: unknown backend 'can'; did you mean cann?"),
        ("cards: [3, 1]", "known_divergences: [{case: x, reason: y, command: z}]", ":13: command needs 'version: 2'"),
        ("[3, 1]", "\n      - 3\n      - -1", ":15: cards: Expected a whole number from 0, got '-1'"),
        ("workers: auto", "workers: [2]", ":14: workers: Expected a whole number from 0 or 'auto', got a list"),
        ("{command: 30}", "30", ":15: timeouts: Expected a mapping, got '30'"),
        ("<<: *ci", "<<: ci", ":11: .*expected a mapping or list of mappings for merging"),
        ("<<: *ci", "<<: {seed: 1, seed: 2}", ":11: the key 'seed' is given twice"),
        ("    seed: 4", "    sed:", ":9: unknown key 'sed'"),
    ],
)
def test_more_mistakes(tmp_path, right, wrong, message):
    with pytest.raises(npurig.InputError, match=message):
        load(tmp_path, RIG.replace(right, wrong))


def test_an_empty_timeout_is_unset_and_an_empty_list_of_cards_is_not(monkeypatch):
    variables = {"NPURIG_TIMEOUT": "", "NPURIG_LEASE_TIMEOUT": "5", "ASCEND_RT_VISIBLE_DEVICES": ""}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    set_unless_set(monkeypatch, dict.fromkeys(variables, "1"))
    assert [os.environ[name] for name in variables] == ["1", "5", ""]


@pytest.mark.parametrize("options", [[], ["--npu-config=rig.yaml"]])
def test_a_profile_s_name_in_place_of_a_capture_gets_the_right_option(pytester, options):
    (pytester.path / "rig.yaml").write_text(RIG.replace("default: dev", ""), "utf-8")
    result = pytester.runpytest(*options, "--npu-profile", "nightly")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*nightly does not exist*--npu-config-profile"])
