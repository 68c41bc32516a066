"""Every docstring's example runs, with the real model, in a small home folder of its own.

An example may use the files that `template` writes and the names that `names` gives.
"""

import ast
import doctest
import os
import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

import mmsearch
from mmsearch.display import plots
from mmsearch.runtime.cache_folder import cache_folder

PACKAGE = Path(mmsearch.__file__).parent
DOCUMENTED = ast.Module | ast.ClassDef | ast.FunctionDef


def examples():
    for path in sorted(PACKAGE.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            text = isinstance(node, DOCUMENTED) and ast.get_docstring(node) or ""
            if steps := doctest.DocTestParser().get_examples(text):
                name = f"{path.relative_to(PACKAGE).as_posix()}:{getattr(node, 'name', '')}"
                yield pytest.param("".join(step.source for step in steps), id=name)


@pytest.fixture(scope="module")
def home(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("examples") / "home"
    folder.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMSEARCH_CACHE", str(cache_folder()))
        patch.setenv("HOME", str(folder))
        patch.setenv("USERPROFILE", str(folder))
        patch.setenv("PATH", "")  # without Java, whose METEOR takes seconds to start
        yield folder


@pytest.fixture(scope="module")
def template(home, album, model, sample_photos):
    shutil.copytree(album / "Pictures", home / "Pictures")
    files = {"dog.jpg": "cat", "a.jpg": "coffee", "b.jpg": "rocket", "query.jpg": "motorcycle"}
    for file, name in files.items():
        Image.open(sample_photos[name]).convert("RGB").resize((128, 128)).save(home / file)
    rows = [f"../{file},a photo of a {name}" for file, name in files.items()]
    split = [f"{row},{'train' if number < 2 else 'test'}" for number, row in enumerate(rows)]
    tables = {"shop": ["image,caption", *rows], "flickr8k": ["image,caption,split", *split]}
    for name, lines in tables.items():
        (home / name).mkdir()
        (home / name / "captions.csv").write_text("\n".join(lines))
    with mmsearch.Collection(home / "indexes" / "holiday", model=model) as photos:
        photos.add(home / "Pictures")
        photos.add_sentences(["A cat sleeps.", "A rocket at night."])
        fields = [{"brand": "acme", "price": price, "album": "shop"} for price in (5, 20)]
        photos.add_images([home / "a.jpg", home / "b.jpg"], ids=["sku-2", "sku-7"], metadata=fields)
    return shutil.copytree(home, home.with_name("template"))


@pytest.fixture(scope="module")
def runs(template):
    folder = template.with_name("runs")
    for recipe in ("bi-lstm", "visual-memory"):
        mmsearch.train(recipe, template / "flickr8k", out=folder / recipe, epochs=1)
    return folder


@pytest.fixture
def names(home, template, model, monkeypatch):
    shutil.rmtree(home)
    monkeypatch.chdir(shutil.copytree(template, home))
    with mmsearch.Collection("indexes/holiday", model=model) as photos:
        hits = photos.search(like="sku-2", effort="fast")
        uploads = [(home / name).read_bytes() for name in ("dog.jpg", "query.jpg")]
        yield {
            **{name: plot for name, plot in vars(plots).items() if name.startswith("plot_")},
            "mmsearch": mmsearch,
            "np": np,
            "model": model,
            "photos": photos,
            "hits": hits,
            "hit": hits[0],
            "upload": uploads[0],
            "uploads": uploads,
            "skus": ["sku-8", "sku-9"],
        }


@pytest.mark.filterwarnings("ignore:Java does not run")
@pytest.mark.parametrize("source", list(examples()))
def test_an_example_runs(source, names, request, monkeypatch, capsys):
    if "MissingExtraError" in source:
        monkeypatch.delitem(sys.modules, plots.__name__)
        monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    if "Interrupted" in source:
        monkeypatch.setattr(os, "scandir", Mock(side_effect=KeyboardInterrupt))
    if "runs/" in source:
        Path("runs").symlink_to(request.getfixturevalue("runs"))
    exec(source, names)
    if "except mmsearch." in source:
        assert capsys.readouterr().out.strip(), "the example raised nothing"
