"""Retrieval rows in the papers' column order, and whether two of them differ."""

from collections.abc import Mapping

import numpy as np

from benchmarks.papers.runs import print_table
from benchmarks.ranking.gain import gain
from mmsearch.evaluation.ranks import Ranks

RankLists = Mapping[str, list[int]]  # a Ranks, as JSON
SIDES = {"image_to_text": "photo→sentence", "text_to_image": "sentence→photo"}


def as_lists(ranks: Ranks) -> RankLists:
    return {side: getattr(ranks, side).tolist() for side in SIDES}


def print_recall(title: str, rows: Mapping[str, RankLists]) -> None:
    def cells(ranks: RankLists) -> dict[str, float]:
        table = Ranks(**{side: np.array(ranks[side]) for side in SIDES}).table()
        return {f"{SIDES[side]} {k}": v for side in SIDES for k, v in table.loc[side].items()}

    print_table(title, {name: cells(ranks) for name, ranks in rows.items()})


def print_gain(rows: Mapping[str, RankLists], better: str, worse: str, owner: np.ndarray) -> None:
    if better not in rows or worse not in rows:
        return
    photos, parts = np.arange(owner.max() + 1), []
    for side, label in SIDES.items():
        ours, theirs = np.array(rows[better][side]), np.array(rows[worse][side])
        parts.append(f"{label} {gain(ours, theirs, owner if len(ours) > len(photos) else photos)}")
    print(f"- R@1 of [{better}] over [{worse}]: {'; '.join(parts)}")
