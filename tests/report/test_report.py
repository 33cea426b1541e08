import html
import json
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

from npurig.cli import main
from npurig.plugin.evidence import heat_map
from npurig.report import write_report

HOSTILE = "</script><img src=x onerror=\"document.title='hacked'\">"
FAILURES = '''
import numpy as np, npurig

KERNEL = """#include "kernel_operator.h"
extern "C" __global__ __vector__ void fill(GM_ADDR y) {
    AscendC::GlobalTensor<float> global;
    global.SetGlobalBuffer((__gm__ float*)y);
    AscendC::LocalMemAllocator<AscendC::Hardware::UB> ub;
    AscendC::LocalTensor<float> local = ub.Alloc<float, 64>();
    AscendC::DataCopy(global, local, 64);
}"""

def test_finding(device):
    device.load(device.compile(KERNEL, name="fill.asc")).run("fill", npurig.Out(64, "float32"))

def test_rows(device):
    expected = np.ones((4, 3), np.float32)
    npurig.assert_close(expected * np.float32([[1], [1], [0], [1]]), expected)
'''


def write_junit(folder, chip, cases, exit_status=0):
    suite = ElementTree.Element("testsuite", hostname="npu1")
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in {"chip": chip, "backend": "emulator", "exit_status": str(exit_status)}.items():
        ElementTree.SubElement(properties, "property", name=f"npu.{name}", value=value)
    for name, failure in cases:
        case = ElementTree.SubElement(suite, "testcase", name=name)
        if failure:
            ElementTree.SubElement(case, "failure", message=failure).text = failure
    root = ElementTree.Element("testsuites")
    root.append(suite)
    folder.mkdir()
    ElementTree.ElementTree(root).write(folder / "junit.xml")
    return folder


def in_browser(page, script):
    """The value of a JavaScript function's body, run in the loaded page."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    probe = page.with_name("probe.html")
    hook = f"onload = () => {{ document.body.dataset.answer = JSON.stringify((() => {{ {script} }})()) }}"
    probe.write_text(f"{page.read_text('utf-8')}<script>{hook}</script>", "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-sync"
    flags += " disable-background-networking disable-component-update"
    command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={page.parent / 'browser'}"]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    dom = subprocess.run([*command, "--dump-dom", probe.as_uri()], capture_output=True, check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search(r'data-answer="([^"]*)"', dom.decode())[1]))


def test_twenty_thousand_cases_stay_a_small_page_that_filters_and_shows_html_as_text(tmp_path):
    cases = [
        (f"suite{index % 4}/test_a.py::test[{index}]", "wrong" if index % 8 == 1 else "") for index in range(20000)
    ]
    page = write_report(write_junit(tmp_path / "run", HOSTILE, [(HOSTILE, HOSTILE), *cases], exit_status=1))
    seen = in_browser(
        page,
        """
        const shown = () => document.getElementById("shown").textContent, steps = [shown()];
        const first = document.querySelector("#rows td:nth-child(2)").firstChild.textContent;
        document.querySelector('#matrix a[data-suite="suite1"][data-status="failed"]').click();
        steps.push(shown());
        document.getElementById("more").click();
        steps.push(shown());
        const search = document.querySelector("input");
        search.value = "TEST[19993]";
        search.dispatchEvent(new Event("input", {bubbles: true}));
        steps.push(shown());
        return {steps, first, title: document.title, images: document.images.length,
                elements: document.querySelectorAll("*").length};
        """,
    )
    assert seen["steps"] == ["100 of 20001", "100 of 2500", "200 of 2500", "1 of 1"]
    assert (seen["first"], seen["title"], seen["images"]) == (HOSTILE, "npurig: failed", 0)
    assert seen["elements"] < 3000


def test_a_failure_has_its_heat_map_its_source_line_and_its_command(tmp_path):
    (tmp_path / "test_red.py").write_text(FAILURES)
    subprocess.run(
        [sys.executable, "-m", "npurig", "run", "test_red.py", "--report=out"], cwd=tmp_path, capture_output=True
    )
    page = (tmp_path / "out/index.html").read_text("utf-8")
    assert '<path d="M0 2h3v1h-3z"' in page
    assert re.search(r'class="red"><td[^>]*>7</td><td> *AscendC::DataCopy\(global.*↑ uninitialized', page)
    assert "test_red.py::test_rows --npu-device=emulator" in page
    assert not re.search(r"\b(src|href)=\"(?!#)", page)  # self-contained


def test_one_wrong_element_in_millions_is_visible():
    wrong = np.zeros((4, 1200, 640), bool)
    wrong[3, 1199, 10] = wrong[0, :100] = True
    cells = heat_map(wrong)["cells"]
    assert (cells[0], cells[1], cells[-1]) == ("9" * 64, "0" * 64, "01" + "0" * 62)


def test_merging_gives_a_column_to_each_run_and_the_worst_verdict(tmp_path):
    case = "embedding/test_a.py::test_it"
    green = write_junit(tmp_path / "a", "Ascend910B1", [(case, "")])
    again = write_junit(tmp_path / "b", "Ascend910B1", [(case, "")])
    interrupted = write_junit(tmp_path / "c", "Ascend310P3", [(case, "")], exit_status=2)

    def merge(*arguments):
        return CliRunner().invoke(main, ["report", "merge", *map(str, arguments)])

    assert merge(green, again, "-o", tmp_path / "both").exit_code == 0
    assert merge(tmp_path / "both", interrupted, "-o", tmp_path / "all").exit_code == 1
    page = (tmp_path / "all/index.html").read_text("utf-8")
    assert "<th>Ascend910B1, 1</th><th>Ascend910B1, 2</th><th>Ascend310P3</th>" in page
    assert "The run failed" in page
    for arguments, message in (
        ((green, "-o", green), "being merged"),
        ((tmp_path / "no", "-o", tmp_path / "x"), "cannot read"),
    ):
        result = merge(*arguments)
        assert (result.exit_code, message in result.stderr) == (2, True)


def night(folder, *runs):
    """Each run is its properties, and for each case a status and optional properties."""
    root = ElementTree.Element("testsuites")
    for about, cases in runs:
        suite = ElementTree.SubElement(root, "testsuite", timestamp="2026-03-01T02:17:00")
        add_properties(suite, {"backend": "cann", "chip": "Ascend910B1", **about})
        for name, outcome in cases.items():
            status, properties = (outcome, {}) if isinstance(outcome, str) else outcome
            case = ElementTree.SubElement(suite, "testcase", classname="test_a", name=name)
            add_properties(case, {} if status == "error" else {"case": f"test_a.py::{name}", **properties})
            if status != "passed":
                tag = {"failed": "failure", "known": "skipped"}.get(status, status)
                ElementTree.SubElement(case, tag, message="why", type="pytest.xfail" if status == "known" else "")
    folder.mkdir()
    ElementTree.ElementTree(root).write(folder / "junit.xml")
    return folder


def add_properties(element, properties):
    parent = ElementTree.SubElement(element, "properties")
    for name, value in properties.items():
        ElementTree.SubElement(parent, "property", name=f"npu.{name}", value=value)


def diff(old, new):
    result = CliRunner().invoke(main, ["report", "diff", str(old), str(new), "--json"])
    return result.exit_code, [tuple(each.values())[:4] for each in json.loads(result.output)["changes"]]


@pytest.mark.parametrize(
    ("old", "new", "kind", "status"),
    [
        ("passed", "passed", None, 0),
        ("failed", "failed", None, 0),
        ("passed", "failed", "newly failing", 1),
        ("passed", "error", "newly failing", 1),  # its worker was lost, so it has only JUnit's name
        (None, "failed", "newly failing", 1),
        ("known", "failed", "newly failing", 1),
        ("passed", "skipped", "newly skipped", 1),
        ("failed", "skipped", "newly skipped", 1),
        ("passed", "known", "newly known to fail", 1),
        ("failed", None, "gone", 1),
        ("failed", "passed", "fixed", 0),
        ("error", "passed", "fixed", 0),
        ("failed", "known", "accepted", 0),
        ("skipped", "passed", "running again", 0),
        (None, "passed", "new", 0),
    ],
)
def test_diff_lists_only_what_changed(tmp_path, old, new, kind, status):
    before, after = ({"same": "passed", **({"it": each} if each else {})} for each in (old, new))
    code, changes = diff(night(tmp_path / "old", ({}, before)), night(tmp_path / "new", ({}, after)) / "junit.xml")
    assert (code, [change[1:3] for change in changes]) == (status, [(kind, "test_a.py::it")] if kind else [])


def test_diff_pairs_runs_by_chip_and_tells_of_versions_and_of_a_run_that_is_gone_or_cut_short(tmp_path):
    green, other = {"it": "passed"}, {"chip": "Ascend310P3"}
    old = night(
        tmp_path / "old",
        ({"versions": "CANN 9.0, driver 25.1", "seed": "1"}, {"it": ("failed", {"steadiness": "flaky: so"})}),
        (other, green),
        ({"chip": "Ascend310B4"}, green),
    )
    new = night(
        tmp_path / "new",
        (other | {"exit_status": "2"}, green),
        ({"versions": "CANN 9.1, driver 25.1", "seed": "2"}, green),
    )
    code, changes = diff(old, new)
    assert (code, changes[0][:2]) == (1, ("Ascend310P3", "new problem"))
    assert changes[1:] == [
        ("Ascend310B4", "gone", "", "the whole run, of 1 case(s)"),
        ("Ascend910B1", "fixed", "test_a.py::it", "but it was flaky, and the seed differs"),
        ("Ascend910B1", "setting", "CANN", "9.0 -> 9.1"),
        ("Ascend910B1", "setting", "seed", "1 -> 2"),
    ]
    result = CliRunner().invoke(main, ["report", "diff", str(tmp_path / "none"), str(new)])
    assert (result.exit_code, "cannot read" in result.stderr) == (2, True)


def test_the_page_shows_what_changed_and_how_steady_a_failure_is(tmp_path):
    old = night(tmp_path / "old", ({"versions": "CANN 9.0"}, {HOSTILE: "passed", "mended": "failed", "same": "passed"}))
    flaky = "failed", {"steadiness": "flaky: it failed 1 of 2 on card 0", "extract": "npurig recording extract"}
    new = night(tmp_path / "new", ({"versions": "CANN 9.1"}, {HOSTILE: flaky, "mended": "passed", "same": "passed"}))
    CliRunner().invoke(main, ["report", "merge", str(new), "-o", str(tmp_path / "out"), "--previous", str(old)])
    seen = in_browser(
        tmp_path / "out/index.html",
        """
        const texts = (query) => [...document.querySelectorAll(query)].map((each) => each.innerText.trim());
        document.querySelector('#matrix a[data-status="passed"]').click();
        document.querySelector("#changes a").click();
        return {changes: texts("#changes > p, #changes th, #changes td:not(:last-child)"), rows: texts("#rows div"),
                steadiness: texts("#steadiness, .badge, .steadiness"), commands: texts(".failure .command"),
                shown: texts("#shown"), images: document.images.length};
        """,
    )
    assert seen == {
        "changes": [
            "It got worse.",
            *("newly failing (1)", f"test_a.py::{HOSTILE} [flaky] why"),
            *("fixed (1)", "test_a.py::mended"),
            *("setting (1)", "CANN 9.0 -> 9.1"),
        ],
        "rows": ["[flaky] why"],
        "steadiness": ["Of the failures: 1 flaky", "flaky", "Flaky: it failed 1 of 2 on card 0."],
        "commands": ["npurig recording extract"],
        "shown": ["1 of 1"],
        "images": 0,
    }
    first_night = write_report(new, previous=tmp_path / "none").read_text("utf-8")
    assert "There is nothing to compare with: cannot read" in first_night
