"""The manual's code runs, and its reference pages leave nothing out."""

import re
import shutil
from pathlib import Path

import pytest

from mmsearch.cli.main import commands

PROJECT = Path(__file__).parents[2]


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


@pytest.mark.parametrize(
    "page", [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
