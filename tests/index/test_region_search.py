from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest

from mmsearch.index import first_pass, region_lists, segment, view
from mmsearch.index.nearest import joined
from mmsearch.index.part_ids import part_id, photo_of
from mmsearch.index.regions import GRID, PATCHES, WIDTH, boxes_of, coordinates
from mmsearch.index.segment import Tier


@pytest.fixture
def listed(shelf, monkeypatch):
    """Both kinds of index, and far fewer candidates than photos."""
    monkeypatch.setattr(segment, "EXACT_LIMIT", 1000)
    monkeypatch.setattr(segment, "NARROW", 200)
    monkeypatch.setattr(segment, "FEW_REGIONS", 200)
    monkeypatch.setattr(region_lists, "PHOTOS_A_RUN", 500)
    monkeypatch.setattr(region_lists, "scan_size", lambda entries: entries / 4)
    monkeypatch.setattr(view, "TIERS_OF_THINGS", (Tier(10, 30, 1, True), *view.TIERS_OF_THINGS))
    return shelf.put(range(5, 4505, 3)).add_regions(range(305, 4505, 3))


def test_the_term_is_the_best_regions_product_in_any_batch(shelf):
    rows = np.array(list(shelf.put(range(150)).add_regions(range(150)).packed.values()))
    things = shelf.things
    terms = things.terms(rows)
    expected = (coordinates(rows) @ things.vectors.T).max(axis=1) + things.offset
    np.testing.assert_allclose(terms, expected, atol=1e-3)
    assert np.array_equal(things.take([3]).terms(rows[70:71]), terms[70:71, 3:4])


def test_a_box_covers_the_connected_patches_of_the_best_region(shelf):
    [row] = shelf.put([1]).add_regions([1]).packed.values()
    rows, patches = np.stack([row, row]), np.zeros((2, GRID, GRID), np.uint8)
    patches[0, 7:, :7] = patches[0, 0, 13] = patches[1, :7, 7:] = 5
    rows[:, PATCHES] = patches.reshape(2, -1)
    query = coordinates(rows)[0, 5]
    assert boxes_of(rows, query) == [(0, 0.5, 0.5, 1), (0.5, 0, 1, 0.5)]
    assert boxes_of(rows[:0], query) == []


@pytest.mark.parametrize("k", [1, 150, 5000])
def test_a_small_catalogue_is_ranked_exactly_by_both_terms(shelf, k):
    searcher = shelf.put(range(700)).add_regions(range(0, 700, 2)).searcher()
    assert shelf.recall(searcher, k=k, regions=shelf.things) == 1
    shelf.add_regions(range(1, 100, 2)).remove(range(50))
    assert shelf.recall(searcher, k=k, regions=shelf.things) == 1


@pytest.mark.parametrize("backend", ["faiss", "torch"])
def test_regions_find_what_the_visual_score_would_not(listed, backend, monkeypatch):
    monkeypatch.setattr(first_pass, "BACKEND", backend)
    searcher, things = listed.searcher(), listed.things
    plain = searcher.search(listed.queries, 128)
    both = searcher.search(listed.queries, 10, regions=things)
    assert np.mean([np.isin(b.ids, a.ids) for a, b in zip(plain, both, strict=True)]) < 0.7
    assert listed.recall(searcher, regions=things) >= 0.95
    assert listed.recall(searcher, regions=things, allowed=listed.ids()[::3]) >= 0.95
    assert listed.recall(searcher, regions=things, allowed=listed.ids()[::20]) == 1
    listed.remove(np.concatenate([each.ids[:3] for each in both]).tolist())
    assert listed.recall(searcher, regions=things) >= 0.95


def test_pages_and_scores_depend_on_neither_k_nor_batch_nor_filter(listed):
    searcher, queries = listed.searcher(), listed.queries[:2]
    regions = replace(listed.things.take([0, 1]), weight=np.float32([1, 0.1]))
    wholes = searcher.search(queries, 10**9, regions=regions)
    for n, whole in enumerate(wholes):
        query, alone = queries[n : n + 1], regions.take([n])
        assert sorted(whole.ids) == sorted(listed.ids())
        for k in (1, 10, 11, 33, 129, 1001):
            [page] = searcher.search(query, k, regions=alone)
            assert np.array_equal(page.ids, whole.ids[:k])
            assert np.array_equal(page.scores, whole.scores[:k])
        [filtered] = searcher.search(query, 1, allowed=whole.ids[700:701], regions=alone)
        assert filtered.scores == whole.scores[700]
        scored = searcher.score(queries, [*whole.ids, 4], regions=regions)[n]
        assert np.array_equal(scored.scores, [*whole.scores, -np.inf])
        assert np.array_equal(scored.has_regions[:-1], whole.ids >= 305)


def test_a_scan_gives_each_allowed_vector_once_with_a_videos_together(shelf, monkeypatch):
    monkeypatch.setattr("mmsearch.index.searcher.SCANNED_AT_ONCE", 7)
    moments = [part_id(12, place) for place in range(1, 20)]
    searcher = shelf.put([*range(300), *moments]).add_regions(moments).searcher()
    searcher.update()
    shelf.add_regions(range(20)).remove([4])
    batches = list(searcher.scan(shelf.queries, allowed=np.arange(0, 90, 2), regions=shelf.things))
    assert sum(12 in photo_of(each.ids) for each in batches) == 1
    found = joined(batches)
    assert sorted(found.ids) == [0, 2, *range(6, 90, 2), *moments]
    expected = shelf.truth(found.ids, regions=shelf.things)
    np.testing.assert_allclose(found.scores, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["regions.u8", "list_tags.u8"])
def test_damaged_regions_are_read_from_the_catalogue_again(listed, name):
    listed.searcher().update()
    [first] = listed.snapshots()
    (first / name).write_bytes(np.random.default_rng(0).bytes((first / name).stat().st_size))
    assert listed.recall(listed.searcher(), regions=listed.things) >= 0.95
    assert not first.exists()


@pytest.mark.parametrize("backend", ["faiss", "torch"])
def test_products_with_signs(backend):
    random = np.random.default_rng(0)
    query, bits = random.normal(size=WIDTH).astype(np.float32), random.random((99, WIDTH)) < 0.5
    products = import_module(f"mmsearch.index.{backend}_pass").products_with_signs(query)
    exact = (2 * bits - 1) @ query
    assert np.std(products(np.packbits(bits, axis=1)) - exact) < 0.15 * exact.std()
