"""Public names are promised for ever. public_names.txt may gain lines, but not lose them."""

import dataclasses
import inspect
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


@pytest.mark.parametrize("name", public_names())
def test_a_public_name_has_an_example_and_is_in_the_reference(name):
    assert ">>> " in (public_names()[name].__doc__ or "")
    assert name.rpartition(".")[2] in (PROJECT / "docs" / "api.md").read_text("utf-8")


def test_the_package_is_typed():
    assert Path(mmsearch.__file__).with_name("py.typed").exists()


if __name__ == "__main__":  # after adding a name or an option
    PROMISED.write_text("\n".join(surface()) + "\n")
