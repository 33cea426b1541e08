import os
import subprocess
import sys
import textwrap
from xml.etree import ElementTree

import pytest


class Project:
    """A user's folder, in which commands run as processes of their own."""

    def __init__(self, path):
        self.path = path
        self.environment = {**os.environ, "NPURIG_LOCK_DIR": str(path / "locks")}
        self.write(
            "pyproject.toml", "[tool.pytest.ini_options]\naddopts = '-p no:hypothesispytest --npu-rerun-limit=0'"
        )

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(textwrap.dedent(text), "utf-8")

    def profile(self, text):
        self.write("rig.yaml", f"version: 2\nprofiles:\n  only: {text}")

    def start(self, *words, folder=".", **variables):
        return subprocess.Popen(
            [sys.executable, "-m", *words],
            cwd=self.path / folder,
            env=self.environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def finish(self, *words, **settings):
        with self.start(*words, **settings) as process:
            output = process.stdout.read()
        return process.returncode, output

    def run(self, *arguments, **settings):
        return self.finish("npurig", "run", f"--report={self.path / 'out'}", *arguments, **settings)

    def page(self, folder="out"):
        return (self.path / folder / "index.html").read_text("utf-8")

    def junit(self, folder="out"):
        return ElementTree.parse(self.path / folder / "junit.xml")

    def is_red(self, why, folder="out"):
        errors = [error.get("message") for error in self.junit(folder).iter("error")]
        return "The run failed" in self.page(folder) and why in self.page(folder) and why in " ".join(errors)

    def verdicts(self):
        """By the test's own name: passed, or the kind of its first remark and the message."""
        found = {}
        for case in self.junit().iter("testcase"):
            remark = next((child for child in case if child.tag in ("failure", "error", "skipped")), None)
            kind = remark is not None and ("known" if remark.get("type") == "pytest.xfail" else remark.tag)
            found[case.get("name")] = f"{kind}: {remark.get('message')}" if kind else "passed"
        return found


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
