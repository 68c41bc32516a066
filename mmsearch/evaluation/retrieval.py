"""Recall and rank, from sentence to photo and from photo to sentence."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from mmsearch.arguments import Depth, Effort, as_list, check_choice, check_count
from mmsearch.datasets.dataset import Dataset, first_sentences, sentences_by_image
from mmsearch.datasets.loading import as_dataset
from mmsearch.encoders.base import DualEncoder
from mmsearch.errors import InputError
from mmsearch.evaluation.pair_terms import (
    combine,
    concatenate,
    score_every_pair,
    tie_twins,
    visual_terms,
)
from mmsearch.evaluation.ranks import (
    DIRECTIONS,
    Queries,
    Ranks,
    gains,
    matrix_ranks,
    reranked_ranks,
)
from mmsearch.method import total
from mmsearch.models.default.vocabulary import as_query
from mmsearch.models.model import Model, scorer_of
from mmsearch.models.scorer import Direction, Scorer
from mmsearch.ranking.look_store import LookStore
from mmsearch.ranking.rerank import Plan
from mmsearch.runtime.cache_folder import cache_folder
from mmsearch.runtime.devices import choose_precision

PROTOCOLS = ("single", "first", "concatenated")


def evaluate(
    model: Model | Any,
    data: Dataset | pd.DataFrame,
    *,
    ks: int | Iterable[int] = (1, 5, 10),
    effort: Effort = "standard",
    rerank: Depth = None,
    terms: str = "T+I",
    protocol: str = "single",
    direction: Direction = "both",
    prior: str = "fixed",
    text_weight: float | None = None,
    per_query: bool = False,
    baseline: Model | Any = None,
) -> pd.DataFrame:
    """R@1, R@5 and R@10 in per cent, Med r and Mean r, of a model or an [images, sentences] matrix.

    The rows are text_to_image and image_to_text. A tie counts against the right answer. `data` is
    from `load_dataset`, or a DataFrame with the columns image and caption.

    ks: the ranks to report recall at.
    effort, rerank: as in `Collection.search`.
    terms: "T+I", "I", "cosine" (the bare encoder), or "T", which scores every pair unless `rerank`
        limits it to a shortlist on I.
    protocol: "single" (each sentence by itself), "first" (one sentence a photo) or
        "concatenated" (a photo's sentences as one; scores every pair).
    direction: T reads "forward", "backward" or "both".
    prior: what T is divided by: the model's "fixed" prior, or the sentence's likelihood summed
        over the "retrieval_set" (scores every pair).
    text_weight: T's weight, in place of the fitted and gated one.
    per_query: a row for each query instead: its direction, query, rank and first hit.
    baseline: a model, ranked with its default options, or a matrix. Adds each figure's "gain",
        which is ours less the baseline's, with a paired 95% interval; or each "baseline_rank".

    >>> data = mmsearch.load_dataset("flickr8k", split="test")
    >>> mmsearch.evaluate(mmsearch.load_model(), data).loc["text_to_image", "R@1"]
    """
    data = as_dataset(data)
    check_choice("protocol", protocol, PROTOCOLS)
    cutoffs = [check_count("Each of ks", k) for k in as_list(_plain(ks)) or [ks]]
    check_choice("per_query", per_query, (False, True))
    options = (effort, rerank, direction, text_weight, terms, prior)
    if not isinstance(model, Model) and options != ("standard", None, "both", None, "T+I", "fixed"):
        raise InputError("A matrix is ranked as it is. Leave out the options of a model's ranking.")

    def ranks_of(ranker: Any, *plan: Any, terms: str = "T+I", prior: str = "fixed") -> Ranks:
        if not isinstance(ranker, Model):
            return protocol_ranks(_check_matrix(ranker, data), data, protocol)
        cached = cached_plan(scorer_of(ranker), *plan)
        return query_ranks(cached, data, terms=terms, protocol=protocol, prior=prior)

    theirs = None if baseline is None else ranks_of(baseline)
    ours, asked = ranks_of(model, *options[:4], terms=terms, prior=prior), _asked(data, protocol)
    if per_query:
        return _by_query(ours, theirs, asked)
    if theirs is None:
        return ours.table(cutoffs)
    photos = zip(DIRECTIONS, (asked.image_index, np.arange(len(asked.images))), strict=True)
    rows = {w: gains(getattr(ours, w), getattr(theirs, w), each, cutoffs) for w, each in photos}
    return ours.table(cutoffs).join(pd.DataFrame.from_dict(rows, orient="index"))


def cached_plan(
    scorer: Scorer,
    effort: Effort = "standard",
    rerank: Depth = None,
    direction: Direction = "both",
    text_weight: float | None = None,
) -> Plan:
    """It keeps what is costly in the cache folder, apart for each precision."""
    store = LookStore(cache_folder() / f"looks-{choose_precision(scorer.encoder.device)}.sqlite")
    return Plan(scorer, effort, rerank, direction, cache=True, store=store, text_weight=text_weight)


def _asked(data: Dataset, protocol: str) -> Dataset:
    """With the sentences that the protocol ranks."""
    if protocol == "single":
        return data
    texts = [own[0] if protocol == "first" else " ".join(own) for own in sentences_by_image(data)]
    return Dataset(data.images, texts, np.arange(len(texts)))


def _by_query(ours: Ranks, theirs: Ranks | None, data: Dataset) -> pd.DataFrame:
    """A photo is given by its path. "image" is the query's own, in either direction."""
    paths, texts = [*map(str, data.images)], data.sentences
    firsts = [paths[n] for n in ours.first_images] + [texts[n] for n in ours.first_sentences]
    columns = {
        "direction": np.repeat(DIRECTIONS, [len(texts), len(paths)]),
        "query": texts + paths,
        "rank": np.r_[ours.text_to_image, ours.image_to_text],
        "first_hit": firsts,
        "image": [paths[n] for n in data.image_index] + paths,
    }
    if theirs:
        columns["baseline_rank"] = np.r_[theirs.text_to_image, theirs.image_to_text]
    return pd.DataFrame(columns)


def query_ranks(
    plan: Plan,
    data: Dataset,
    *,
    terms: str = "T+I",
    protocol: str = "single",
    prior: str = "fixed",
    queries: Queries | None = None,
) -> Ranks:
    """What `evaluate` summarises, for all queries or for some."""
    every_pair = _needs_every_pair(plan, terms, protocol, prior)
    if protocol == "first":
        data, protocol = _asked(data, protocol), "single"
    scorer = plan.scorer
    if terms == "cosine":
        return protocol_ranks(_cosines(scorer, data), data, protocol, queries)
    vectors = scorer.encoder.cached_images(data.images)
    if terms == "I" or terms == "T+I" and not plan.stages:
        return protocol_ranks(total(visual_terms(scorer, data)), data, protocol, queries)
    # Both kinds of query share one matrix, where reranking would score each pair twice.
    if every_pair or (plan.rerank == "all" and plan.effort == "standard" and queries is None):
        pairs = score_every_pair(scorer, data, vectors, plan.direction)
        if plan.text_weight is not None:
            pairs.weight[:] = plan.text_weight
        joined = protocol == "concatenated"
        scores = combine(pairs, data.image_index, terms=terms, prior=prior, concatenated=joined)
        return matrix_ranks(scores, np.arange(len(scores)) if joined else data.image_index, queries)
    visual = visual_terms(scorer, data)
    return reranked_ranks(plan, data, vectors, visual, queries, text_alone=terms == "T")


def protocol_ranks(
    scores: np.ndarray, data: Dataset, protocol: str, queries: Queries | None = None
) -> Ranks:
    if protocol == "single":
        return matrix_ranks(scores, data.image_index, queries)
    if protocol == "first":
        return matrix_ranks(scores[:, first_sentences(data)], np.arange(len(scores)), queries)
    return matrix_ranks(concatenate(scores, data.image_index), np.arange(len(scores)), queries)


def _needs_every_pair(plan: Plan, terms: str, protocol: str, prior: str) -> bool:
    check_choice("terms", terms, ("T+I", "T", "I", "cosine"))
    check_choice("prior", prior, ("fixed", "retrieval_set"))
    if terms != "T+I" and plan.effort == "deep" or terms == "T" and plan.effort == "fast":
        raise InputError(f"terms={terms!r} has no effort={plan.effort!r}. Leave one of them out.")
    if "T" not in terms or plan.effort == "fast":
        return False
    if terms == "T" and not plan.scorer.has_text_score:
        return True  # which ends in the scorer's own explanation
    if protocol == "concatenated" or prior == "retrieval_set":
        if plan.effort == "deep" or plan.rerank not in (None, "all"):
            raise InputError(
                "protocol='concatenated' and prior='retrieval_set' score every pair. "
                "Leave out rerank= and effort='deep'."
            )
        return True
    return terms == "T" and plan.rerank is None


def _cosines(scorer: Scorer, data: Dataset) -> np.ndarray:
    if not isinstance(encoder := scorer.encoder, DualEncoder):
        raise InputError(
            f"terms='cosine' needs an encoder of text too: {encoder.name} is none. Use terms='I'."
        )
    vectors = encoder.cached_images(data.images)
    sentences = encoder.cached_sentences([*map(as_query, data.sentences)])  # as a model gets them
    return tie_twins(vectors @ sentences.T, data, vectors)


def _plain(numbers: Any) -> Any:
    """Without tensors, of any device or precision, and without pandas's own types."""
    if hasattr(numbers, "detach"):
        tensor = numbers.detach().cpu()
        return (tensor.double() if tensor.is_floating_point() else tensor).numpy()[()]
    if isinstance(numbers, pd.DataFrame):
        return numbers.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    if isinstance(numbers, list | tuple | pd.Series) and not all(map(np.isscalar, numbers)):
        return [_plain(each) for each in numbers]
    return numbers


def _check_matrix(matrix: Any, data: Dataset) -> np.ndarray:
    shape = (len(data.images), len(data.sentences))
    try:
        scores = np.asarray(_plain(matrix))
    except ValueError:  # rows of unequal lengths
        scores = np.asarray(None)
    if scores.dtype.kind not in "fiub":
        raise InputError(
            f"evaluate takes a model from mmsearch.load_model, or a matrix of numbers of shape "
            f"{shape}, not this {type(matrix).__name__}."
        )
    if scores.shape != shape:
        fix = "Transpose it." if scores.shape == shape[::-1] else "Score this split's pairs."
        raise InputError(f"The matrix is {scores.shape}, not [images, sentences] = {shape}. {fix}")
    if np.isnan(scores).any():
        image, sentence = np.argwhere(np.isnan(scores))[0]
        raise InputError(
            f"The matrix holds NaN, first at [{image}, {sentence}]. "
            "Use -inf for a pair that was not scored."
        )
    return scores
