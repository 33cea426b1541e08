"""Plant each fault of the catalogue in a copy of the sources, and say which case catches it."""

import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, get_args
from xml.etree import ElementTree

import click
import msgspec

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ("harness", "emulator", "suites")
Suite = Literal["embedding", "kernel_loading", "microapi", "profiling"]
# Rules that need no device are tested outside the suites, and may catch a fault too.
UNIT_TESTS = (
    "tests/compare/test_comparison_rules.py",
    "tests/kernels/test_binding.py",
    "tests/profiling/test_assertion_rules.py",
    "tests/profiling/test_diff.py",
)
SECONDS_PER_RUN = 600
# An edit that a rename has left behind fails like this in any case at all.
BROKEN_EDIT = re.compile(r"^E .*?\b((Name|UnboundLocal|Attribute|Type|Import|ModuleNotFound)Error: .*)", re.MULTILINE)


class Edit(msgspec.Struct, forbid_unknown_fields=True):
    file: str
    old: str
    new: str


class Fault(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    suite: Suite
    what: str
    edits: list[Edit]
    device: Literal["emulator", "loopback"] = "emulator"
    soc: str = "950"
    first: str | None = None
    """A file of its suite, or one of `UNIT_TESTS`, to run before the rest. It only saves time."""

    @property
    def flags(self):
        return f"--device={self.device}", f"--soc={self.soc}"


class Verdict(msgspec.Struct):
    case: str | None
    detail: str


def read_faults(files):
    faults = []
    for file in files:
        try:
            faults += msgspec.yaml.decode(file.read_bytes(), type=list[Fault])
        except msgspec.MsgspecError as error:
            raise click.UsageError(f"{file}: {error}") from None
    return faults


def planted_files(fault, tree):
    """The text of each file that the fault changes."""
    if (
        fault.first not in (None, *UNIT_TESTS)
        and not (tree / "suites/npurig_suites" / fault.suite / fault.first).is_file()
    ):
        raise click.UsageError(f"{fault.name}: the suite {fault.suite} has no {fault.first}")
    texts = {}
    for edit in fault.edits:
        path = (tree / edit.file).resolve()
        if not (path.is_file() and any(path.is_relative_to(tree / part) for part in ("harness", "emulator"))):
            raise click.UsageError(f"{fault.name}: {edit.file} is not a file of harness/ or emulator/")
        text = texts.get(path) or path.read_text(encoding="utf-8")
        if (count := text.count(edit.old)) != 1:
            raise click.UsageError(f"{fault.name}: {edit.file} holds {edit.old!r} {count} times, not once")
        texts[path] = text.replace(edit.old, edit.new)
    for path, text in texts.items():
        try:
            compile(text, path, "exec")
        except SyntaxError as error:
            raise click.UsageError(f"{fault.name}: the edit is not Python: {error}") from None
    return texts


def python_in(tree, *arguments):
    # With no NPURIG_ variable the suites have no real files, so a fault is caught for every user or not at all.
    dropped = ("NPURIG_", "PYTEST_", "PYTHONPYCACHEPREFIX", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    environment["PYTHONPATH"] = os.pathsep.join(str(tree / part) for part in SOURCES)
    environment["CI"] = "true"  # where pytest works hardest to explain a failure
    environment["NPURIG_LOCK_DIR"] = str(tree / "locks")
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=tree, env=environment, capture_output=True, text=True, timeout=SECONDS_PER_RUN)


def first_failure(tree, targets, flags):
    """None if every case passes. A run that hangs or breaks down names no case, so it does not count as a catch."""
    report = tree / "junit.xml"
    report.unlink(missing_ok=True)
    try:
        done = python_in(tree, "-m", "npurig", "run", *targets, *flags, "--", "-x", f"--junitxml={report}")
    except subprocess.TimeoutExpired:
        return Verdict(None, f"the suites did not end in {SECONDS_PER_RUN} s")
    if done.returncode == 0 or "no case that needs a device was executed" in done.stdout:
        return None
    if done.returncode == 1 and report.exists():
        for case in ElementTree.parse(report).iter("testcase"):
            for problem in (*case.iter("failure"), *case.iter("error")):
                if broken := BROKEN_EDIT.search(problem.text):
                    return Verdict(None, f"the edit only crashes: {broken[1]}")
                if module := case.get("classname"):
                    message = problem.get("message").strip().partition("\n")[0]
                    return Verdict(f"{module.replace('.', '/')}.py::{case.get('name')}", message)
    if "nothing was executed" in done.stdout:
        return Verdict(None, "no case failed, and the last suites skip on this chip")
    last_line = (done.stdout + done.stderr).strip().rpartition("\n")[2]
    return Verdict(None, f"the run broke down: {last_line}")


def hunt(fault, clean):
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(shutil.copytree(clean, Path(folder).resolve() / "tree"))
        for path, text in planted_files(fault, tree).items():
            path.write_text(text, encoding="utf-8")
        others = [suite for suite in get_args(Suite) if suite != fault.suite]
        first = fault.first if fault.first in (None, *UNIT_TESTS) else f"{fault.suite}/{fault.first}"
        rounds = [*([[first]] if first else []), [fault.suite], others]
        rounds += [UNIT_TESTS] if fault.device == "emulator" else []
        verdicts = (first_failure(tree, targets, fault.flags) for targets in rounds)
        return next(filter(None, verdicts), Verdict(None, "every case passed"))


def check_catchers_pass(clean, caught):
    """A case that fails anyway has caught nothing."""
    for flags in sorted({fault.flags for fault, _ in caught}):
        cases = sorted({case for fault, case in caught if fault.flags == flags})
        if verdict := first_failure(clean, cases, flags):
            raise click.ClickException(f"with no fault planted, {verdict.case or 'the run'} fails: {verdict.detail}")


@click.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("-k", "parts", multiple=True, metavar="TEXT", help="Only faults whose name holds one of these.")
@click.option("-n", "jobs", type=click.IntRange(1), default=os.cpu_count(), help="How many faults at a time.")
@click.option("--check", is_flag=True, help="Only see that each edit still fits the sources.")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Plant only N of them. All must still fit.")
@click.option("--seed", default="0", help="Any text. It decides the sample.")
def main(files, parts, jobs, check, sample, seed):
    """Plant the faults of FILES, or of the whole catalogue. Exit with 1 unless a case catches each one."""
    faults = read_faults(files or sorted(Path(__file__).with_name("catalogue").glob("*.yaml")))
    faults = [fault for fault in faults if not parts or any(part in fault.name for part in parts)]
    if not faults:
        raise click.UsageError("no fault is selected")
    for fault in faults:
        planted_files(fault, ROOT)
    if check:
        click.echo(f"{len(faults)} faults fit the sources")
        return
    if sample and sample < len(faults):
        faults = random.Random(seed).sample(faults, sample)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(jobs) as pool:
        clean = Path(folder).resolve()
        for part in SOURCES:
            shutil.copytree(ROOT / part, clean / part)
        for file in UNIT_TESTS:
            (clean / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / file, clean / file)
        python_in(clean, "-m", "compileall", "-q", ".")  # once, for all the copies
        caught, missed = [], []
        for fault, verdict in zip(faults, pool.map(lambda fault: hunt(fault, clean), faults), strict=True):
            click.echo(f"{'caught' if verdict.case else 'MISSED'}  {fault.suite}: {fault.name}")
            click.echo(f"        {': '.join(filter(None, (verdict.case, verdict.detail[:120])))}")
            if verdict.case:
                caught.append((fault, verdict.case))
            else:
                missed.append(f"{fault.name}: {verdict.detail}")
        check_catchers_pass(clean, caught)
    click.echo("\n  missed ".join([f"{len(caught)} of {len(faults)} faults caught", *missed]))
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
