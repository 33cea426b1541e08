"""docs/api.md is the whole public surface: each module that it lists exports just those names."""

import ast
import importlib
import pkgutil
import re
from pathlib import Path

import click
import pytest

from npurig.cli import main

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/api.md").read_text(encoding="utf-8")


def rows(heading):
    """For each row of a section's table: its first cell, and the code spans of its second."""
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    section = section.partition("|---|---|")[2]
    found = re.findall(r"^\| (?:\[`)?([\w .]*\w)[^|]*\|(.*?)\|", section, re.MULTILINE)
    return {first: set(second.split("`")[1::2]) for first, second in found}


def commands(command, name):
    if isinstance(command, click.Group):
        for each in command.list_commands(None):
            yield from commands(command.get_command(None, each), f"{name} {each}")
    else:
        yield name, {flag for option in command.params if isinstance(option, click.Option) for flag in option.opts}


@pytest.mark.parametrize("name", sorted(rows("Python")))
def test_names(name):
    if name == "npurig.tensorflow":
        pytest.importorskip("tensorflow")
    module = importlib.import_module(name)
    assert set(module.__all__) == rows("Python")[name]
    files = {each.name for each in pkgutil.iter_modules(getattr(module, "__path__", []))}
    assert not files & set(module.__all__), "importing such a file would hide the name"


def test_the_suites_import_only_public_names():
    """Users copy them. The exceptions find a user's files, or test the writer of captures itself."""
    public, private = rows("Python"), {}
    for path in (ROOT / "suites").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and re.match(r"npurig(_emulator)?\b", node.module or ""):
                for name in {each.name for each in node.names} - public.get(node.module, set()):
                    if f"{node.module}.{name}" not in public:
                        private.setdefault(path.name, set()).add(name)
    assert private == {
        "test_own_files.py": {"files_under"},
        "test_own_captures.py": {"find_captures", "newest_export", "on_disk"},
        "test_launches.py": {"ChipRecord", "KernelRecord", "write_capture"},
    }


def test_commands():
    assert dict(commands(main, "npurig")) == rows("Commands")


def test_pytest_options(pytester):
    listed = rows("pytest")["Options"]
    assert set(re.findall(r"(?m)(?<=^  )--npu-[a-z-]+", pytester.runpytest_subprocess("--help").stdout.str())) == listed


def test_variables():
    sources = [path for folder in ("harness", "emulator", "suites") for path in (ROOT / folder).rglob("*.py")]
    read = {name for path in sources for name in re.findall(r'"(NPURIG_[A-Z_]+)"', path.read_text(encoding="utf-8"))}
    assert read == set(rows("Environment"))
