import json
import shutil
import sys

import numpy as np
import pytest

import mmsearch
from mmsearch.training.default.fusion import best_weights

CAPTIONS = {
    "astronaut": ["a woman in a suit", "a smiling woman by a flag", "a woman in orange"],
    "cat": ["a cat with green eyes", "a close up of a cat", "a striped cat looks ahead"],
    "coffee": ["a cup of coffee", "coffee on a red plate", "a spoon next to a cup"],
}
QUICK = {"units": 32, "batch_size": 4, "min_count": 1}


@pytest.fixture
def folder(tmp_path, sample_photos, monkeypatch):
    monkeypatch.setenv("MMSEARCH_CACHE", str(tmp_path / "cache"))
    folder = tmp_path / "data"
    (folder / "images").mkdir(parents=True)
    rows = ["image,caption"]
    for name, captions in CAPTIONS.items():
        shutil.copy(sample_photos[name], folder / "images" / f"{name}.png")
        rows += [f"{name}.png,{caption}" for caption in captions]
    (folder / "captions.csv").write_text("\n".join(rows))
    return folder


def test_it_learns_and_a_resumed_run_equals_a_straight_one(folder, tmp_path):
    (folder / "annotations").mkdir()
    lines = [json.dumps({"captions": group}) for group in (CAPTIONS["cat"], ["a red dog"])]
    (folder / "annotations/captions_without_images.jsonl").write_text("\n\n".join(lines))
    options = QUICK | {"device": "cpu"}
    straight = mmsearch.train("default", folder, out=tmp_path / "straight", epochs=4, **options)
    mmsearch.train("default", folder, out=tmp_path / "resumed", epochs=2, **options)
    resumed = mmsearch.train("default", folder, out=tmp_path / "resumed", epochs=4, **options)
    assert resumed.id == straight.id
    table = mmsearch.evaluate(straight, mmsearch.load_dataset(folder), terms="T")
    assert table["R@1"].tolist() == [100, 100]


@pytest.mark.parametrize("settings", [{"unit": 3}, {"epochs": 0}, {"dropout": 2}, {"tune_on": 1}])
def test_a_bad_setting_writes_nothing(folder, tmp_path, settings):
    with pytest.raises(mmsearch.MMSearchError, match=next(iter(settings))):
        mmsearch.train("default", folder, out=tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


def test_a_missing_extra_is_found_before_training(folder, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocoevalcap", None)
    with pytest.raises(ImportError, match="'metrics' extra"):
        mmsearch.train("default", folder, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_fitting_recovers_the_weights_that_made_the_data():
    random = np.random.default_rng(0)
    terms = random.normal(size=(4000, 6, 3)) * [1, 10, 1]
    drawn = (terms @ [2, 0.1, 0] + random.gumbel(size=(4000, 6))).argmax(1)
    useful, useless = best_weights(terms, np.arange(6) == drawn[:, None])
    assert useful == pytest.approx(0.05, rel=0.1)
    assert useless < 0.03
