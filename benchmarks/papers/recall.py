"""Retrieval rows in the papers' column order, and whether two of them differ."""

from collections.abc import Mapping

import numpy as np

from benchmarks.papers.runs import print_table
from mmsearch.evaluation.ranks import Ranks

RankLists = Mapping[str, list[int]]  # a Ranks, as JSON
SIDES = {"image_to_text": "photo→sentence", "text_to_image": "sentence→photo"}


def print_recall(title: str, rows: Mapping[str, RankLists]) -> None:
    def cells(ranks: RankLists) -> dict[str, float]:
        table = Ranks(**{side: np.array(ranks[side]) for side in SIDES}).table()
        return {f"{SIDES[side]} {k}": v for side in SIDES for k, v in table.loc[side].items()}

    print_table(title, {name: cells(ranks) for name, ranks in rows.items()})


def print_gain(rows: Mapping[str, RankLists], better: str, worse: str, owner: np.ndarray) -> None:
    """The gain in R@1 with a 95% interval, from resampling photos along with their sentences."""
    if better not in rows or worse not in rows:
        return
    photos, parts = owner.max() + 1, []
    draws = np.random.default_rng(0).integers(photos, size=(2000, photos))
    for side, label in SIDES.items():
        gain = 100.0 * np.equal(rows[better][side], 1) - 100.0 * np.equal(rows[worse][side], 1)
        of_query = owner if len(gain) > photos else np.arange(photos)
        means = np.bincount(of_query, gain)[draws].sum(1) / np.bincount(of_query)[draws].sum(1)
        low, high = np.percentile(means, [2.5, 97.5])
        parts.append(f"{label} {gain.mean():+.1f} ({low:+.1f} to {high:+.1f})")
    print(f"- R@1 of [{better}] over [{worse}]: {'; '.join(parts)}")
