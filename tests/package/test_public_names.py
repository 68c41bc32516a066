"""public_names.txt lists the public names, so that none changes by accident."""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest

import mmsearch
from mmsearch.cli.main import commands

PROJECT = Path(__file__).parents[2]
PROMISED = Path(__file__).with_name("public_names.txt")


def public_names():
    names = {name: getattr(mmsearch, name) for name in mmsearch.__all__}
    for owner in filter(inspect.isclass, list(names.values())):
        for name, member in vars(owner).items():
            if name[0] != "_" and (inspect.isfunction(member) or isinstance(member, property)):
                names[f"{owner.__name__}.{name}"] = member
    return names


def described(name, member):
    """A call without its annotations, or a result with its fields."""
    if dataclasses.is_dataclass(member):
        fields = [field.name for field in dataclasses.fields(member) if field.name[0] != "_"]
        return f"{name}: {', '.join(fields)}"
    if not inspect.isfunction(member) and member is not mmsearch.Collection:
        return name
    parameters = inspect.signature(member).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def surface():
    lines = [described(name, member) for name, member in public_names().items()]
    for name, command in commands.commands.items():
        flags = [flag for option in command.params for flag in option.opts]
        lines.append(f"mmsearch {name} {' '.join(flags)}")
    return sorted(lines)


def test_names_signatures_and_flags_are_as_promised():
    assert surface() == PROMISED.read_text().splitlines()


def spans_of_row(page, name):
    """The words set as code in the paragraphs and table rows that start with this name."""
    blocks = re.split(r"\n\n|\n(?=\|)", (PROJECT / "docs" / page).read_text("utf-8"))
    own = [
        each for each in blocks if re.match(rf"(\| )?(`[^`]+`, )*`(mmsearch\.)?{name}[`( ]", each)
    ]
    return {
        word
        for span in re.findall("`([^`]+)`", "".join(own))
        for word in re.findall(r"[\w-]+", span)
    }


@pytest.mark.parametrize("name", public_names())
def test_a_public_name_has_an_example_and_its_own_entry_in_the_reference(name):
    member, (owner, _, last) = public_names()[name], name.rpartition(".")
    assert ">>> " in (member.__doc__ or "")
    entry = spans_of_row("api.md", last) | spans_of_row("api.md", owner or last)
    if last in ("search", "search_many"):
        entry |= set(re.findall(r"`(\w+)[`=]", section("api.md", "Options of search")))
    if "filters" in entry:
        entry |= {"folder", "taken", "where", "ids"}
    # Its own name, and then its arguments or its fields.
    wanted = re.findall(
        r"(?:^|[(,:] ?\**)(\w+)", re.sub(r"=\([^)]*\)", "", described(last, member))
    )
    assert set(wanted) - entry == set()


@pytest.mark.parametrize("name", commands.commands)
def test_a_command_and_its_options_are_in_the_reference(name):
    entry = spans_of_row("cli.md", name)
    for title in ("Shared options", "Filters", *["search"] * (name in ("search", "list"))):
        entry |= set(re.findall(r"(?<=[` ])--?[\w-]+", section("cli.md", title)))
    flags = [each.opts for each in commands.commands[name].params if each.opts[0][0] == "-"]
    assert name in entry and [each for each in flags if entry.isdisjoint(each)] == []


def section(page, title):
    return re.search(
        rf"# {title}\n(.*?)(\n#|$)", (PROJECT / "docs" / page).read_text("utf-8"), re.S
    )[1]


def test_the_package_is_typed():
    assert Path(mmsearch.__file__).with_name("py.typed").exists()


if __name__ == "__main__":  # after adding a name or an option
    PROMISED.write_text("\n".join(surface()) + "\n")
