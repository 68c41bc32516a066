"""Each command, run in this process so that the model loads once."""

import inspect
import json
import os
import shutil
import sys

import numpy as np
import pytest

import mmsearch
from mmsearch.cli.main import commands, run


@pytest.fixture
def cli(album, capfdbinary, monkeypatch):
    """Runs a command on the album, checks its status, and returns what it printed."""
    monkeypatch.setenv("MMSEARCH_COLLECTION", str(album / "index"))

    def call(*arguments, status=0):
        returned = run([os.fspath(argument) for argument in arguments])
        out, err = (os.fsdecode(data) for data in capfdbinary.readouterr())
        assert returned == status, err
        return out, err

    return call


def names(out):
    return "".join(os.path.basename(line)[0] for line in out.splitlines())


def test_search_prints_what_the_api_returns(cli, album):
    hits = mmsearch.Collection(album / "index").search("a cup of coffee", k=3)
    out, err = cli("search", "a", "cup of", "coffee", "-k", "3")
    assert (out, err) == ("".join(f"{hit.score:.3f}\t{hit.path}\n" for hit in hits), "")
    assert names(out)[0] == "c"
    records = json.loads(cli("search", "a cup of coffee", "--json", "--offset", "1")[0])
    assert (records[0]["id"], records[0]["path"]) == (hits[1].id, str(hits[1].path))
    assert records[0]["metadata"] == hits[1].metadata
    assert records[0]["text_score"] == pytest.approx(hits[1].text_score, abs=1e-3)
    assert json.loads(cli("search", "tea", "--json", "--effort=fast")[0])[0]["text_score"] is None


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--folder 2019", "ab"),
        ("--taken 2024", "cde"),
        ("--taken 2019-02..2024-03", "bc"),
        ("--taken ..2019-01", "a"),
        ("--taken 2024-05..", "e"),
        ("--where rating=2 --where rating=5", "be"),
        ("--where rating>=2 --where rating<4", "bc"),
        ("--where rating!=1 --folder 2019 --rerank all --without dogs", "b"),
        ("--where camera=50%'", ""),
    ],
)
def test_filters(cli, options, expected):
    assert "".join(sorted(names(cli("search", "a photo", *options.split())[0]))) == expected


@pytest.mark.parametrize(
    "name",
    ["search", "add", "list", "tags", "duplicates", "update", "remove", "refine", "evaluate"],
)
def test_a_command_has_an_option_for_every_argument_of_the_api(name):
    call = getattr(mmsearch.Collection, {"list": "get"}.get(name, name), mmsearch.evaluate)
    arguments = set(inspect.signature(call).parameters) - {"self", "query", "data"}
    assert arguments <= {option.name for option in commands.commands[name].params}


def test_search_says_how_it_read_a_query_and_takes_things_out(cli, album, tmp_path):
    out, err = cli("search", "coffee in 2024", "-k", "2", "--vectors", tmp_path / "v.npy")
    hits = mmsearch.Collection(album / "index").search("coffee in 2024", k=2)
    assert "2024" in err and err == f"{hits.reading}\n"
    assert np.array_equal(np.load(tmp_path / "v.npy"), hits.vectors())
    linking = ["search", "a cat", "-k", "2", "--copy-to", tmp_path / "album", "--link"]
    assert cli(*linking)[1] == f"Linked 2 files to {tmp_path}/album\n"
    assert cli(*linking)[1] == f"Linked 0 files to {tmp_path}/album, which already had 2\n"


def test_tags(cli, album):
    table = mmsearch.Collection(album / "index").tags()
    assert json.loads(cli("tags", "--json")[0]) == table.tag.value_counts().to_dict()
    assert cli("tags", "cat", "a zebra", "--folder", "2019") == ("1\tcat\n", "")
    [cat] = table.query("tag == 'cat'").itertuples()
    assert cli("tags", "cat", "--each")[0] == f"{cat.id}\tcat\t{cat.confidence:.2f}\n"


def test_search_by_image_and_contact_sheet(cli, sample_photos, tmp_path):
    out, _ = cli("search", "--image", sample_photos["rocket"], "--html", tmp_path / "out.html")
    assert names(out)[0] == "d"
    page = (tmp_path / "out.html").read_text()
    assert page.count("<img") == 5
    paths = [sample_photos["rocket"], *(line.split("\t")[1] for line in out.splitlines())]
    assert not any(os.path.dirname(path) in page for path in paths)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_folders_life_with_awkward_names(cli, sample_photos, tmp_path):
    folder, where = tmp_path / "in", ["--collection", tmp_path / "index"]
    awkward = folder / os.fsdecode(b"\x1b[2J\n\xff.png")
    folder.mkdir()
    shutil.copy(sample_photos["cat"], awkward)
    shutil.copy(sample_photos["cat"], folder / "copy.png")
    shutil.copy(sample_photos["coffee"], folder / "left out.png")
    (folder / "\x1b[31m.jpg").write_text("not a photo")

    out, err = cli("add", folder, "--exclude", "left*", *where)
    assert out == "2 added, 0 updated, 0 moved, 0 unchanged, 0 missing, 1 skipped\n"
    assert err.startswith(rf"Skipped {folder}/\x1b[31m.jpg: ")
    assert sorted(cli(*where, "search", "a cat", "-0")[0].split("\0")) == sorted(
        [str(awkward), str(folder / "copy.png"), ""]
    )
    (group,) = json.loads(cli("duplicates", "--json", *where)[0])
    assert {hit["path"] for hit in group} == {str(awkward), str(folder / "copy.png")}
    for command in (["search", "a cat"], ["duplicates"], ["caption", awkward]):
        assert r"\x1b[2J\n\udcff.png" in cli(*where, *command)[0]

    shutil.copy(sample_photos["rocket"], folder / "copy.png")  # or it would stand in for the other
    cli("add", folder, *where)
    awkward.unlink()
    report = json.loads(cli("add", folder, "--exclude", "left*", "--json", *where)[0])
    assert (report["unchanged"], report["missing"], len(report["skipped"])) == (1, 1, 1)
    assert json.loads(cli("info", "--json", *where)[0])["missing"] == 1
    assert cli("prune", *where)[0] == "Forgot 1 missing photo\n"
    folder.rename(tmp_path / "unplugged")
    assert f"{folder} (1 photo, offline, excludes left*)" in cli("info", *where)[0]


def test_caption(cli, model, sample_photos):
    path = sample_photos["cat"]
    expected = [{"path": str(path), "caption": model.caption(path, beam_size=2)[0]}]
    assert json.loads(cli("caption", path, "--beam-size", "2", "--json")[0]) == expected


def test_train_then_evaluate(cli, sample_photos, tmp_path, monkeypatch):
    rows = [f"{path},a {name}\n{path},the {name} here\n" for name, path in sample_photos.items()]
    (tmp_path / "captions.csv").write_text("image,caption\n" + "".join(rows))
    monkeypatch.setenv("MMSEARCH_CACHE", str(tmp_path / "cache"))
    settings = ["epochs=1", "encoder=siglip2", "units=8", "halving=false"]
    out, _ = cli("train", "bi-lstm", tmp_path, "--out", tmp_path / "run", *settings)
    assert mmsearch.load_model(tmp_path / "run").id in out
    assert "R@10" in cli("evaluate", tmp_path, "--model", tmp_path / "run")[0]
    assert json.loads(cli("evaluate", tmp_path, "--json")[0])["text_to_image"]["R@1"] == 100
    np.save(tmp_path / "zeros.npy", np.zeros((len(sample_photos), 2 * len(sample_photos))))
    gains = json.loads(cli("evaluate", tmp_path, "--json", "--baseline", tmp_path / "zeros.npy")[0])
    assert gains["text_to_image"]["R@1 gain"] == 100
    lines = cli("evaluate", tmp_path, "--per-query", "--text-weight=0", "--baseline=default")[0]
    assert "baseline_rank" in lines and lines.count("\n") == 1 + 3 * len(sample_photos)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("serch dog", 2, "No such command"),
        ("search", 2, "Say what to look for"),
        ("search dog -k many", 2, "-k"),
        ("search dog -k 0", 1, "k must be"),
        ("search dog --taken someday", 1, "someday"),
        ("search dog --where rating", 2, "album=Rome"),
        ("search dog --where a=1 --where a>2", 2, "clashes"),
        ("search dog --json -0", 2, "not both"),
        ("search dog --html holiday.jpg", 2, "does not end in .html"),
        ("search dog --html absent/out.html", 2, "does not exist"),
        ("search dog --device tpu", 1, "tpu"),
        ("search dog -c absent", 1, "absent"),
        ("search --image absent.jpg", 1, "absent.jpg"),
        ("add absent -c new", 1, "absent"),
        ("info -c absent", 1, "absent"),
        ("prune -c absent", 1, "absent"),
        ("caption absent\x1b.jpg", 1, r"absent\x1b.jpg"),
        ("evaluate absent", 1, "no data set"),
        ("evaluate absent --captions --terms T", 2, "--terms"),
        ("train bi-lstm absent --out run", 1, "no data set"),
        ("train bi-lstm absent --out run epochs", 2, "epochs=5"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(
    cli, arguments, status, cause, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    out, err = cli(*arguments.split(), status=status)
    assert (out, err.count("\n"), list(tmp_path.iterdir())) == ("", 1, [])
    assert err.startswith("Error: ") and cause in err
