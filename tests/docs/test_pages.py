"""The manual's links lead somewhere, and its lists agree with the code."""

import re
from pathlib import Path
from typing import get_args

import pytest

import npurig.kernels
from npurig.device import errors

ROOT = Path(__file__).parents[2]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
READMES = ROOT / "README.md", ROOT / "README.zh.md"
PAGES = [*READMES, ROOT / "CHANGELOG.md", *MANUAL]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def links(page):
    """The file and the anchor of each relative link."""
    found = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    return [
        (file, anchor) for file, anchor in links(page) if not file.exists() or (anchor and anchor not in anchors(file))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_resolves(page):
    assert broken_links(page) == []


@pytest.mark.parametrize("link", ["gone.md", "#gone", "page.md#comment"])
def test_a_broken_link_is_seen(link, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"# A `title`\n```sh\n# comment\n```\n[good](page.md#a-title) [bad]({link})\n")
    assert len(broken_links(page)) == 1


def test_the_two_readmes_have_the_same_links_code_and_figures():
    def facts(page):
        blocks = re.findall(r"^```\w+\n(.*?)^```", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)
        figures = set(re.findall(r"\d[\d,.]*\d", prose(page), flags=re.ASCII))
        return {*links(page)} - {(each, "") for each in READMES}, [re.sub("#.*", "", each) for each in blocks], figures

    assert facts(READMES[0]) == facts(READMES[1])


def test_the_readme_leads_to_every_page():
    assert {page.resolve() for page in MANUAL} - {file for file, _ in links(ROOT / "README.md")} == set()


def test_one_table_has_every_finding_and_error():
    public = [getattr(module, name) for module in (errors, npurig.kernels) for name in module.__all__]
    classes = [each for each in public if isinstance(each, type) and issubclass(each, errors.RigError)]
    expected = [(each.__name__, each.exit_code) for each in classes]
    expected += [(kind, errors.Finding.exit_code) for kind in get_args(errors.FindingKind)]
    rows = re.findall(r"^\| `([\w-]+)` \| (\d) \|", prose(ROOT / "docs/reference/errors.md"), re.MULTILINE)
    assert sorted((name, int(status)) for name, status in rows) == sorted(expected)


def test_the_architecture_page_names_paths_that_exist():
    paths = re.findall(r"`((?:npurig|npurig_emulator|tests)/[\w./]*)`", prose(ROOT / "docs/internals/architecture.md"))
    homes = [ROOT, ROOT / "harness", ROOT / "emulator"]
    assert paths
    assert [path for path in paths if not any((home / path).exists() for home in homes)] == []
