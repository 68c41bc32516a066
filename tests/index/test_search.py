from dataclasses import replace

import faiss
import numpy as np
import pytest
import torch

from mmsearch import MMSearchError
from mmsearch.index import faiss_pass, view
from mmsearch.index.faiss_pass import product_codes
from mmsearch.index.first_pass import check_factory, principal_axes
from mmsearch.index.nearest import extend_queries
from mmsearch.index.searcher import FIRST_TIER
from mmsearch.index.segment import Tier

KINDS = {
    None: faiss.IndexIVFPQFastScan,
    "Flat": faiss.IndexFlat,
    "IVF64,SQ8": faiss.IndexIVFScalarQuantizer,
    "PCA48,IVF32,Flat": faiss.IndexPreTransform,
    "PQ32x4fs": faiss.IndexPQFastScan,
    "IVF32,PQ32x4fs,RFlat": faiss.IndexRefine,
    "HNSW12": faiss.IndexHNSW,
}


def stored_index(shelf, factory):
    assert len(shelf.snapshots()) == 1
    return shelf.searcher(factory=factory).segments()[0].first_pass.index


def test_an_empty_catalogue_gives_no_hits_and_writes_nothing(shelf):
    searcher = shelf.searcher()
    searcher.update()
    assert [len(each.ids) for each in searcher.search(shelf.queries[:2], 5)] == [0, 0]
    assert not shelf.folder.exists()


@pytest.mark.parametrize("biased", [True, False])
@pytest.mark.parametrize("k", [1, 10, 150, 5000])
def test_a_small_catalogue_is_searched_exactly(shelf, k, biased):
    assert shelf.put(range(700)).recall(shelf.searcher(), k=k, biased=biased) == 1


@pytest.mark.parametrize("factory", KINDS)
def test_every_kind_of_index_finds_filters_and_removes(large, factory, capfd):
    searcher = large.searcher(factory=factory)
    least = 0.9 if factory else 0.99
    assert large.recall(searcher) >= least
    assert isinstance(stored_index(large, factory), KINDS[factory])
    assert large.recall(searcher, biased=False) >= least
    assert large.recall(searcher, allowed=large.ids()[::3]) >= least
    assert large.recall(searcher, allowed=large.ids()[::800], k=50) == 1
    large.remove(np.concatenate([each.ids for each in searcher.search(large.queries, 5)]).tolist())
    assert large.recall(searcher) >= least
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("factory", [None, "IVF64,SQ8"])
def test_a_filter_that_allows_only_what_is_far_from_the_query(large, factory, monkeypatch):
    monkeypatch.setattr(faiss_pass, "scan_size", lambda total: total / 16)
    searcher = large.searcher(factory=factory)
    worst = searcher.search(-large.queries[:1], 6000, biased=False)[0].ids
    large.queries = large.queries[:1] + large.queries[1:] / 2
    assert large.recall(searcher, allowed=worst) >= 0.9


def test_pages_are_stable_even_where_the_index_misses(large, monkeypatch):
    monkeypatch.setattr(faiss_pass, "scan_size", lambda total: total / 50)
    monkeypatch.setattr(view, "TIERS", (Tier(FIRST_TIER, FIRST_TIER + 4, 1), *view.TIERS[1:]))
    searcher, query = large.searcher(), large.queries[:1]
    [whole] = searcher.search(query, 10**9)
    assert sorted(whole.ids) == sorted(large.ids())
    assert (np.diff(whole.scores[:FIRST_TIER]) <= 0).all()
    assert (np.diff(whole.scores) > 0).any()
    for k in (1, 10, FIRST_TIER, FIRST_TIER + 1, 201, 999, 1001, 3000, 10_001):
        [page] = searcher.search(query, k)
        assert np.array_equal(page.ids, whole.ids[:k])
        assert np.array_equal(page.scores, whole.scores[:k])


def test_equal_vectors_tie_by_id_across_layers(shelf):
    searcher = shelf.put(range(1000)).searcher()
    twin = shelf.queries[:1] * 3
    shelf.put(range(2001, 2230, 2), twin.repeat(115, axis=0))
    searcher.update()
    shelf.put(range(2000, 2014, 2), twin.repeat(7, axis=0))
    assert searcher.search(twin, 14, biased=False)[0].ids.tolist() == list(range(2000, 2014))


def test_a_large_catalogue_of_one_vector_repeated(shelf):
    shelf.put(range(21_000), shelf.queries[:1].repeat(21_000, axis=0))
    [answer] = shelf.searcher().search(shelf.queries[1:2], 10)
    assert len(set(answer.ids)) == 10
    assert len(set(answer.scores)) == 1


def test_long_queries_with_a_large_bias(large):
    unit = large.searcher().search(large.queries, 10)
    scoring = replace(
        large.scoring,
        id="scaled",
        bias=lambda vectors: 100 * large.scoring.bias(vectors) - 500,
        typical_queries=lambda: 100 * large.queries[:10],
    )
    scaled = large.searcher(scoring).search(100 * large.queries, 10)
    assert np.mean([np.isin(a.ids, b.ids) for a, b in zip(unit, scaled, strict=True)]) >= 0.99


def test_typical_queries_choose_the_axes_that_are_kept():
    random = np.random.default_rng(0)
    sample = random.normal(size=(2000, 33)).astype(np.float32) * np.float32([1] * 32 + [0])
    queries = random.normal(size=(200, 32)).astype(np.float32) * (np.arange(32) < 4)
    extended = extend_queries(queries, biased=True)

    def error(typical):
        projection = principal_axes(sample, typical, 8)
        points = projection.project(sample, torch.device("cpu")).numpy()
        return np.std(extended @ projection.queries.numpy() @ points.T - extended @ sample.T)

    assert error(queries) < error(None) / 5


def test_product_codes_in_torch_equal_those_of_faiss():
    residuals = np.random.default_rng(0).normal(size=(700, 16)).astype(np.float32)
    quantiser = faiss.ProductQuantizer(16, 8, 4)
    quantiser.train(residuals)
    codes = product_codes(torch.from_numpy(residuals), quantiser)
    assert np.array_equal(codes, quantiser.compute_codes(residuals))


def test_a_factory_that_needs_more_vectors_gives_way(large, caplog):
    assert large.recall(large.searcher(factory="IVF30000,Flat")) >= 0.99
    assert "IVF30000,Flat" in caplog.text


@pytest.mark.parametrize("factory", ["", "IVF", "nonsense", "IDMap,Flat", 7, b"Flat"])
def test_a_bad_factory_string_is_refused(factory):
    with pytest.raises(MMSearchError, match="IVF1024,SQ8"):
        check_factory(factory, 768)


@pytest.mark.parametrize("factory", ["IVF256,PQ96", "PQ48", "OPQ64,IVF256,PQ64", "IVF64,RaBitQ"])
def test_the_bias_is_padded_so_that_quantisers_can_split_it(factory):
    assert check_factory(factory, 768) is None
