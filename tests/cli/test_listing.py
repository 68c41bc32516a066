"""The commands that load no model, and paths with wildcards."""

import json

import pytest

import mmsearch
from benchmarks.cheap_model import cheap_model, random_vectors, write_photo
from mmsearch.cli.main import run


@pytest.fixture
def cli(tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("MMSEARCH_COLLECTION", str(tmp_path / "index"))
    monkeypatch.chdir(tmp_path)
    rows = [{"name": "Red shoe", "price": 30}, {"name": "Hat", "price": 5}, {"sku": "123"}]
    with mmsearch.Collection("index", model=cheap_model()) as photos:
        photos.add_vectors(random_vectors(3), ids=list("abc"), metadata=rows)
        photos.add([write_photo(tmp_path / "[x]" / f"{seed}.png", seed) for seed in range(2)])

    def call(line, status=0):
        returned, printed = run(line.split()), capfd.readouterr()
        assert returned == status, printed.err
        return printed

    return call


def test_list(cli, tmp_path):
    for options, expected in [
        ("--sort=-price -k 2", "ab"),
        ("--sort price --offset 1 -k 1", "a"),
        ("--id c --id never --id a", "ca"),
        ("--where name~=SHOE --where or --where sku=123", "ac"),
        ("--id a --id b --id c --where sku!=123 --where price!=5", "a"),
    ]:
        assert cli(f"list {options}") == ("".join(f"{name}\t\n" for name in expected), "")
    assert json.loads(cli("list --id b --json").out)[0]["metadata"]["price"] == 5
    assert cli("list -0 [x]/*.png").out == f"{tmp_path}/[x]/0.png\0{tmp_path}/[x]/1.png\0"
    assert "Did you mean 'price'" in cli("remove --where prise=5", status=1).err


def test_remove(cli, tmp_path):
    cli("remove", status=2)
    cli("remove --where or", status=2)
    assert cli("remove --where price<10").out == "Forgot 1 photo\n"
    assert cli("remove [x] --id a").out == "Forgot 3 photos\n"
    assert cli("list").out == "c\t\n" and (tmp_path / "[x]" / "0.png").exists()


def test_update(cli):
    cli("update --set album=Rome", status=2)
    cli("update --id a --set album", status=2)
    assert (
        cli("update --where price>=5 --set tag=x --set tag=7 --set name=null").out
        == "Updated 2 photos\n"
    )
    assert json.loads(cli("list --id b --json").out)[0]["metadata"] == {"price": 5, "tag": ["x", 7]}
    assert cli("update [x] --set taken=2019-06-30").out == "Updated 2 photos\n"
    assert "is no date" in cli("remove --where taken<Juni", status=1).err
    assert cli("list --where taken=null").out == "a\t\nb\t\nc\t\n"
    assert cli("remove --taken 2019 --folder [x]").out == "Forgot 2 photos\n"


def test_clone(cli):
    assert cli("clone backup").out == "Cloned 5 photos to backup\n"
    assert cli("list -c backup") == cli("list")
    assert "already a collection" in cli("clone backup", status=1).err
    assert "which model" in cli("remember-model", status=1).err


def test_a_folder_remembers_what_it_excludes_until_that_is_ended(cli):
    cli("add [x] --exclude 1.png"), cli("add [x]")
    assert "[x] (1 photo, excludes 1.png)" in cli("info").out
    assert json.loads(cli("info --json").out)["hidden"] == 1
    cli("add [x] --no-exclude")
    assert "[x] (2 photos)" in cli("info").out
    cli("add [x] --exclude 1.png")
    assert cli("prune").out == "Forgot 1 missing or hidden photo\n"


def test_add_expands_wildcards_in_paths_but_not_in_patterns(cli):
    report = json.loads(cli("add [x]/?.png --exclude *1.png --json").out)
    assert report["unchanged"] >= 1 and not report["added"]
    assert "does not exist" in cli("add *.gif", status=1).err


def test_info_names_the_model_and_the_precision(cli):
    facts = json.loads(cli("info --json").out)
    assert facts["model"] == "hash-1" and facts["precision"] in cli("info").out
