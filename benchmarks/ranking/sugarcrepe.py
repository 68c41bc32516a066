"""True caption or near miss: python -m benchmarks.ranking.sugarcrepe DATA_FOLDER [--deep]"""

import argparse
import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import mmsearch
from mmsearch.evaluation.ranks import file_subject
from mmsearch.evaluation.retrieval import cached_plan
from mmsearch.models.default.vocabulary import as_query
from mmsearch.models.model import scorer_of
from mmsearch.ranking.ranking import shortlist
from mmsearch.ranking.rerank import rerank_sentences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--deep", action="store_true", help="add it, on the swap kinds")
    arguments = parser.parse_args()
    items = pd.DataFrame(json.loads((arguments.data / "sugarcrepe/items.json").read_bytes()))
    scorer = scorer_of(mmsearch.load_model())
    paths = np.array([arguments.data / "coco/val" / name for name in items.image])
    # The false caption has the lower id, so that it wins a tie.
    texts = [*items.negative_caption, *items.caption]
    ids = np.arange(len(texts)).reshape(2, -1).T
    vectors, regions = scorer.encoder.images_with_regions(list(paths), cache=True)
    rows = np.arange(len(items))[:, None]
    cosines = (vectors @ scorer.encoder.cached_sentences([*map(as_query, texts)]).T)[rows, ids]
    visual = scorer.visual_terms(vectors, regions, scorer.reconstruct(texts, cache=True))
    right = {"plain cosine": pd.Series(cosines[:, 1] > cosines[:, 0])}
    swaps = items.kind.str.startswith("swap")
    for effort in ("fast", "standard", "deep")[: 2 + arguments.deep]:
        asked = np.flatnonzero(swaps | (effort != "deep"))
        rankings = rerank_sentences(
            cached_plan(scorer, effort),
            vectors[asked],
            cache(lambda asked=asked: [*map(file_subject, paths[asked])]),
            [shortlist(ids[n], {k: term[n, ids[n]] for k, term in visual.items()}) for n in asked],
            lambda numbers: [texts[number] for number in numbers],
        )
        right[effort] = pd.Series([each.ids[0] >= len(items) for each in rankings], asked)
    table = 100 * pd.DataFrame(right).astype(float)
    groups = {**dict(list(table.groupby(items.kind.str.partition("_")[0]))), "all": table}
    print("| kind | pairs | " + " | ".join(table) + " |\n" + "|---" * (2 + len(right)) + "|")
    for kind, group in groups.items():
        means = [f"{mean:.1f}".replace("nan", "") for mean in group.mean(skipna=False)]
        print(f"| {kind} | {len(group)} | " + " | ".join(means) + " |")


if __name__ == "__main__":
    main()
