"""What the papers' tables share: the models, trained once, and results kept beside them."""

import argparse
import csv
import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import mmsearch
from mmsearch.datasets.dataset import Dataset, sentences_by_image
from mmsearch.datasets.loading import find_splits
from mmsearch.datasets.tables import UNSPLIT
from mmsearch.models.model import scorer_of
from mmsearch.papers.scorer import PaperScorer
from mmsearch.training.splits import training_splits

LONG = {"epochs": 12}
SHORT = {"epochs": 3}  # the variants are compared with bi-lstm-short, at equal training
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "bi-lstm": ("bi-lstm", LONG),
    "bi-lstm-short": ("bi-lstm", SHORT),
    "bi-lstm-siglip2": ("bi-lstm", {"encoder": "siglip2"}),
    "bi-s-lstm": ("bi-s-lstm", SHORT),
    "bi-f-lstm": ("bi-f-lstm", SHORT),
    "one-direction": ("bi-lstm", SHORT | {"direction": "forward"}),
    "rnn": ("rnn", LONG),
    "rnn-if": ("rnn-if", LONG),
    "visual-memory": ("visual-memory", LONG),
    "rnn-if+ft": ("rnn-if", LONG | {"fine_tune": True}),
    "visual-memory+ft": ("visual-memory", LONG | {"fine_tune": True}),
}
WANG = ["bi-lstm", "bi-lstm-short", "bi-lstm-siglip2", "bi-s-lstm", "bi-f-lstm", "one-direction"]
CHEN = ["rnn", "rnn-if", "visual-memory"]


@dataclass(frozen=True)
class Runs:
    dataset: Path
    folder: Path
    names: list[str]
    split: str
    test_on: Path | None
    settings: dict[str, Any]

    @classmethod
    def from_command_line(cls, description: str | None, names: list[str]) -> "Runs":
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("dataset", type=Path, help="any folder that load_dataset reads")
        parser.add_argument("--runs", type=Path, help="for models; default: runs/DATASET")
        parser.add_argument("--models", nargs="+", choices=MODELS, default=names)
        parser.add_argument("--split", default="test", help="the split to measure on")
        parser.add_argument("--test-on", type=Path, help="measure on all of another data set")
        parser.add_argument("--settings", type=json.loads, default={}, help="JSON, for training")
        given = parser.parse_args()
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("mmsearch").setLevel(logging.INFO)
        folder = given.runs or Path("runs") / given.dataset.absolute().name
        dataset = _with_splits(given.dataset, folder)
        return cls(dataset, folder, given.models, given.split, given.test_on, given.settings)

    @cached_property
    def test(self) -> Dataset:
        if self.test_on is not None:
            return mmsearch.load_dataset(self.test_on)
        return mmsearch.load_dataset(self.dataset, split=self.split)

    @cached_property
    def training(self) -> Dataset:
        return training_splits(self.dataset)[0]

    def model(self, name: str) -> mmsearch.Model:
        """Trains it, unless its folder already holds a checkpoint."""
        if (self.folder / name / "config.json").exists():
            return mmsearch.load_model(self.folder / name)
        recipe, settings = MODELS[name]
        return mmsearch.train(
            recipe, self.dataset, out=self.folder / name, **settings | self.settings
        )

    def scorer(self, name: str) -> PaperScorer:
        scorer = scorer_of(self.model(name))
        assert isinstance(scorer, PaperScorer)
        return scorer

    def result_file(self, name: str, what: str, suffix: str) -> Path:
        tested = self.test_on.name if self.test_on else f"{self.dataset.stem}-{self.split}"
        return self.folder / name / f"{what}-{tested}-{self.model(name).id}{suffix}"

    def kept(self, name: str, what: str, measure: Callable[[PaperScorer], Any]) -> Any:
        """`measure`'s JSON for a model, computed once, so that a stopped table carries on."""
        scorer, path = self.scorer(name), self.result_file(name, what, ".json")
        if not path.exists():
            path.write_text(json.dumps(measure(scorer), default=np.ndarray.tolist))
        return json.loads(path.read_text())

    def kept_rows(self, what: str, measure: Callable[[PaperScorer], Any]) -> dict[str, Any]:
        """One table of the rows that `measure` gives for each model."""
        return {
            f"{name}, {how}": row
            for name in self.names
            for how, row in self.kept(name, what, measure).items()
        }


def _with_splits(dataset: Path, folder: Path) -> Path:
    """A data set without splits, such as PASCAL's, is divided 8:1:1 at random."""
    if UNSPLIT not in find_splits(dataset):
        return dataset
    data = mmsearch.load_dataset(dataset)
    tenths = np.random.default_rng(0).permutation(len(data.images)) % 10
    rows = [
        (image, sentence, {0: "test", 1: "val"}.get(tenth, "train"))
        for image, group, tenth in zip(data.images, sentences_by_image(data), tenths, strict=True)
        for sentence in group
    ]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "splits.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("image", "caption", "split"), *rows])
    return folder / "splits.csv"


def print_table(title: str, rows: Mapping[str, Mapping[str, float]], decimals: int = 1) -> None:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
    for name, row in rows.items():
        cells = (f"{row[column]:,.{decimals}f}" if column in row else "" for column in columns)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
