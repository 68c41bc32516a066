"""The manual's code runs, and its reference pages leave nothing out."""

import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from mmsearch.cli.main import commands

PROJECT = Path(__file__).parents[2]
PATTERNS = ("*.md", "docs/*.md", "benchmarks/*.md", "indexes/*.md", "mmsearch/**/*.md")
PAGES = sorted(page for pattern in PATTERNS for page in PROJECT.glob(pattern))


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md"])
def test_the_python_on_a_page_runs(page, album, model, sample_photos, tmp_path, monkeypatch):
    model.caption(sample_photos["cat"])  # finds the downloaded encoder before home moves
    shutil.copytree(album / "Pictures", tmp_path / "Pictures")
    shutil.copy(sample_photos["rocket"], tmp_path / "query.jpg")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```python\n(.*?)^```", (PROJECT / page).read_text("utf-8"), re.M | re.S)
    names = {}
    for number, block in enumerate(blocks, 1):
        exec(compile(block, f"{page}, block {number}", "exec"), names)
    assert len(names["photos"]) == 5


def test_the_command_line_page_names_every_command_and_option():
    page = (PROJECT / "docs" / "cli.md").read_text("utf-8")
    names = set(commands.commands)
    for command in commands.commands.values():
        names |= {flag for option in command.params for flag in option.opts if flag[0] == "-"}
    assert {name for name in names if not re.search(rf"[` ]{name}\b", page)} == set()


def anchors(page):
    """As GitHub makes them: a heading that repeats gets a number."""
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)
    headings = re.findall(r"^#+ +(.*?) *$", prose, re.M)
    counts = Counter(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)
    return {f"{name}-{n}" if n else name for name, count in counts.items() for n in range(count)}


def broken_links(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
    for link in re.findall(r"\]\((?!https?:)([^)]+)", prose):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(PROJECT).as_posix())
def test_links_lead_somewhere(page):
    assert list(broken_links(page)) == []


def test_a_link_to_a_missing_heading_is_broken(tmp_path):
    links = "[a](#what-add-does) [b](a.md#what-add-does-1) [c](#gone) [d](a.md#gone) [e](b.md)"
    (tmp_path / "a.md").write_text("# What `add` does?\n" * 2 + links)
    assert list(broken_links(tmp_path / "a.md")) == ["#gone", "a.md#gone", "b.md"]
