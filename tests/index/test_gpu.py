from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import pytest
import torch

import mmsearch
from mmsearch.index import gpu
from mmsearch.index.projection import extend_queries
from mmsearch.index.rows import Rows

FACTORIES = [None, "Flat", "IVF64,Flat", "IVF64,SQ8", "IVF64,PQ56"]


@pytest.fixture
def cuda():
    if not torch.cuda.is_available() or not faiss.get_num_gpus():
        pytest.skip("needs a CUDA device that torch and FAISS both see")


def on_gpu(searcher):
    return searcher._view().segments[0].first_pass.on_gpu is not None


def test_shards_number_their_rows_as_one_index(shelf, monkeypatch):
    monkeypatch.setattr(gpu, "SHARD_ROWS", 3000)
    vectors = np.array(list(shelf.put(range(20_000)).stored.values()))
    rows = Rows(shelf.ids(), vectors, shelf.scoring.bias(vectors))
    index = gpu.replicas([gpu.sharded(rows, [lambda: faiss.IndexFlatIP(56)] * n) for n in (1, 3)])
    found = gpu.search(index, extend_queries(shelf.queries, biased=True), 5)
    assert np.array_equal(found, np.argsort(-(shelf.queries @ vectors.T + rows.biases))[:, :5])


@pytest.mark.gpu
@pytest.mark.parametrize("factory", FACTORIES)
def test_the_gpu_gives_the_hits_of_the_cpu(cuda, large, factory, caplog):
    searcher = large.searcher(device="cuda", factory=factory)
    assert large.recall(searcher) >= 0.99
    assert on_gpu(searcher)
    large.reads = 0
    laptop = large.searcher(factory=factory)
    laptop.count()
    assert large.reads == 0

    def same_hits(k, allowed=None):
        assert large.recall(searcher, k=k, allowed=allowed) >= 0.99
        hits = [each.search(large.queries, k, allowed=allowed) for each in (searcher, laptop)]
        assert np.mean([np.isin(a.ids, b.ids) for a, b in zip(*hits, strict=True)]) >= 0.99

    same_hits(10)
    same_hits(3000)
    for step in (2, 5, 800):
        same_hits(10, large.ids()[::step])
    large.remove(np.concatenate([each.ids for each in searcher.search(large.queries, 5)]).tolist())
    same_hits(10)
    assert not caplog.text


@pytest.mark.gpu
def test_threads_share_the_gpu(cuda, large):
    searcher = large.searcher(device="cuda")
    with ThreadPoolExecutor(8) as pool:
        assert min(pool.map(large.recall, [searcher] * 16)) >= 0.99


@pytest.mark.gpu
def test_a_kind_that_gpus_lack_stays_on_the_cpu(cuda, large, caplog):
    searcher = large.searcher(device="cuda", factory="HNSW12")
    assert large.recall(searcher) >= 0.9
    assert "stays on the CPU" in caplog.text


@pytest.mark.gpu
def test_an_index_too_large_for_the_gpu_stays_on_the_cpu(cuda, large, caplog, monkeypatch):
    monkeypatch.setattr(gpu, "SPARE_BYTES", 10**15)
    assert large.recall(large.searcher(device="cuda")) >= 0.99
    assert "stays on the CPU" in caplog.text


@pytest.mark.gpu
def test_out_of_gpu_memory_builds_on_the_cpu(cuda, large, caplog):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.0)
    try:
        large.searcher(device="cuda").update()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "out of memory" in caplog.text
    assert large.recall(large.searcher()) >= 0.99


@pytest.mark.gpu
def test_a_collection_built_on_a_gpu_ranks_the_same_on_a_cpu(cuda, sample_photos, tmp_path):
    with mmsearch.Collection(tmp_path / "gpu", device="cuda") as photos:
        photos.add(list(sample_photos.values()))
        there = photos.search("a cat looks at the camera")
    here = mmsearch.Collection(tmp_path / "cpu", device="cpu")
    here.add(list(sample_photos.values()))
    for photos in (here, mmsearch.Collection(tmp_path / "gpu", device="cpu")):
        hits = photos.search("a cat looks at the camera")
        assert hits[0].path == there[0].path == sample_photos["cat"]
        expected = pytest.approx({hit.path: hit.score for hit in there}, abs=0.01)
        assert {hit.path: hit.score for hit in hits} == expected
