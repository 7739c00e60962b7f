"""What the manual points to exists."""

import pkgutil
import re
from pathlib import Path

import pytest

from rfgrn.cli import rfgrn as group

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md"), ROOT / "datasets" / "README.md"]
SOURCES = [path for folder in ("rfgrn", "tests", "tools", "examples") for path in (ROOT / folder).rglob("*")]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def found(pattern, page):
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.MULTILINE)


def anchors(page):
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in found(r"^#+ (.*)", page)}


def resolves(name):
    try:
        pkgutil.resolve_name(name)
    except ImportError, AttributeError:
        return False
    return True


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    def leads(file, anchor):
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in found(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page) if not leads(*link)] == []


@each_page
def test_python_names_exist(page):
    pytest.importorskip("resource", reason="some of the tools that are named do not import on Windows")
    assert [name for name in found(r"(?<![\w/.])(?:rfgrn|tools)(?:\.\w+)+", page) if not resolves(name)] == []


@each_page
def test_source_files_exist(page):
    """A page may leave out the first folders of a path."""
    named = found(r"(?<![\w/.~$])((?:rfgrn|tests|tools)/[\w/.]*\w|\w[\w/]*\.py\b)", page)
    assert [name for name in named if not any(path.match(name) for path in SOURCES)] == []


@each_page
def test_commands_have_the_options_that_they_are_shown_with(page):
    unknown = []
    for name, rest in found(rf"\brfgrn ({'|'.join(group.commands)})\b([^`#|\n]*)", page):
        options = {"--help"}.union(*(parameter.opts for parameter in group.commands[name].params))
        unknown += [(name, option) for option in re.findall(r"--[\w-]+", rest) if option not in options]
    assert unknown == []


def test_the_readme_lists_every_page():
    listed = found(r"\]\((docs/\w+\.md)\)", ROOT / "README.md")
    assert {ROOT / name for name in listed} == set((ROOT / "docs").glob("*.md"))
