"""Follows each page from top to bottom in an empty folder. docs/internals/developing.md has the conventions."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"(?:^<!-- ([^\n]*) -->\n+)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# A forgotten `not run` must not reach another host, a card, an engine or the system.
REACHES_OUT = re.compile(
    r"--host|ssh|\b(sudo|gh|git|pip|make|curl|docker|podman|container|npu-smi|cann|profile nightly)\b"
)


@dataclass
class Block:
    place: str
    note: str
    language: str
    text: str


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    for found in FENCE.finditer(text):
        line = text.count("\n", 0, found.start(3))
        yield Block(f"{page.name}:{line}", *found.groups(""))


def shell(script, folder):
    environment = {
        **os.environ,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(HERE / "plugins"),
        "PYTEST_PLUGINS": "few_cases",
        "COLUMNS": "200",
    }
    command = ["bash", "-e", "-o", "pipefail", "-c", script]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    return done.returncode, done.stdout + done.stderr


def assert_printed(block, lines, output):
    """Spacing is free, and `...` stands for anything."""
    rest = " ".join(output.split())
    for part in (part for line in lines for part in " ".join(line.split()).split("...") if part):
        assert part in rest, f"{block.place} shows {part!r}, but this was printed:\n{output}"
        rest = rest.partition(part)[2]


def run(block, folder):
    script, shown = block.text, []
    if block.language == "python":
        (folder / "test_example.py").write_text(block.text, encoding="utf-8")
        script = f"{'pytest' if 'def test_' in block.text else 'python'} test_example.py"
    elif block.language == "console":
        lines = block.text.splitlines()
        script = "\n".join(line[2:] for line in lines if line.startswith("$ "))
        shown = [line for line in lines if not line.startswith("$ ")]
    else:
        assert block.language == "sh", f"{block.place}: say what this block is with a comment above it"
    reach = REACHES_OUT.search(re.sub(r"#.*", "", block.text if block.language == "python" else script))
    assert not reach, f"{block.place}: {reach[0]} reaches beyond the test's folder, so mark the block `not run`"
    status, output = shell(script, folder)
    (folder / "test_example.py").unlink(missing_ok=True)
    assert (status != 0) == (block.note == "fails"), f"{block.place} exits with {status}:\n{output}"
    assert_printed(block, shown, output)
    return output


def follow(page, folder):
    if (setup := HERE / "setup" / f"{page.stem.replace('-', '_')}.py").exists():
        subprocess.run([sys.executable, setup], cwd=folder, check=True)
    output = ""
    for block in blocks_of(page):
        if block.note.startswith("file: "):
            path = folder / block.note.removeprefix("file: ")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block.text, encoding="utf-8")
        elif block.note == "printed":
            assert_printed(block, block.text.splitlines(), output)
        elif block.language != "text" and not block.note.startswith("not run: "):
            output = run(block, folder)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples(page, tmp_path):
    if any("import keras" in block.text or "import tensorflow" in block.text for block in blocks_of(page)):
        pytest.importorskip("tensorflow")
    follow(page, tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "```python\nassert 1 == 2\n```",
        "```python\ndef test_x():\n    assert 1 == 2\n```",
        "```sh\nfalse\ntrue\n```",
        "<!-- fails -->\n```sh\ntrue\n```",
        "```console\n$ echo a b\na c\n```",
        "```sh\necho a\n```\n<!-- printed -->\n```text\nb\n```",
        "```sh\necho sudo\n```",
        "```yaml\nunused: 1\n```",
    ],
)
def test_a_wrong_example_fails(text, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError, match=r"page\.md:\d"):
        follow(tmp_path / "page.md", tmp_path)
