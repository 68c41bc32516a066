import weakref
from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import pytest
import torch

import mmsearch
from mmsearch.index import faiss_pass, gpu, segment
from mmsearch.index.nearest import extend_queries
from mmsearch.index.rows import Rows

FACTORIES = [None, "Flat", "IVF64,Flat", "IVF64,SQ8", "IVF64,PQ56"]


@pytest.fixture
def cuda():
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture
def faiss_gpu(cuda):
    if not faiss.get_num_gpus():
        pytest.skip("needs faiss-gpu")


def on_gpu(searcher):
    return searcher.segments()[0].first_pass.on_gpu is not None


def test_shards_number_their_rows_as_one_index(shelf, monkeypatch):
    monkeypatch.setattr(gpu, "SHARD_ROWS", 3000)
    vectors = np.array(list(shelf.put(range(20_000)).stored.values()))
    rows = Rows(shelf.ids(), vectors, shelf.scoring.bias(vectors), None, None)
    index = gpu.replicas([gpu.sharded(rows, [lambda: faiss.IndexFlatIP(56)] * n) for n in (1, 3)])
    found = gpu.GpuCopy(index).search(extend_queries(shelf.queries, biased=True), 5)
    assert np.array_equal(found, np.argsort(-(shelf.queries @ vectors.T + rows.biases))[:, :5])


@pytest.fixture
def stand_in(monkeypatch):
    """A CPU index in the GPU's place. For each copy that is freed, whether the lock was held."""
    locked = []

    def copy(index, number):
        clone = faiss.clone_index(index)
        weakref.finalize(clone, lambda: locked.append(gpu.LOCK._is_owned()))
        return clone

    monkeypatch.setattr(gpu, "usable_gpus", lambda device: [0])
    monkeypatch.setattr(gpu, "to_gpu", copy)
    monkeypatch.setattr(gpu, "to_cpu", faiss.clone_index)
    return locked


def test_a_copy_probes_more_lists_for_a_filter_or_a_long_page(stand_in, large, monkeypatch):
    monkeypatch.setattr(faiss_pass, "scan_size", lambda total: total / 8)
    monkeypatch.setattr(segment, "NARROW", 100)
    searcher, cpu = (large.searcher(factory="IVF64,Flat") for _ in range(2))
    assert on_gpu(searcher)
    cpu.segments()[0].first_pass.on_gpu = None
    for options in ({"k": 1000}, {"k": 10, "allowed": large.ids()[::10]}):
        assert large.recall(searcher, **options) == large.recall(cpu, **options)
    assert large.recall(searcher, allowed=large.ids()[::10]) == 1


def test_copies_are_freed_under_the_lock(stand_in, large, monkeypatch, caplog):
    searcher = large.searcher(factory="IVF64,Flat")
    assert on_gpu(searcher)
    searcher.close()
    assert stand_in == [True, True]  # the one that was trained, and the one that was searched

    def out_of_memory(parts):
        raise MemoryError("no room")

    monkeypatch.setattr(gpu, "replicas", out_of_memory)
    assert not on_gpu(searcher)
    assert stand_in == [True] * 3
    assert "stays on the CPU" in caplog.text


def test_only_a_search_asks_for_the_gpus(large, monkeypatch):
    asked = []
    large.searcher().update()
    monkeypatch.setattr(gpu, "usable_gpus", lambda device: asked.append(device) or [])
    searcher = large.searcher(device="cuda")
    assert (searcher.count(), asked) == (24_000, [])
    searcher.search(large.queries, 1)
    assert asked == [torch.device("cuda")]


def test_cards_that_faiss_has_no_kernels_for_are_left_out(monkeypatch):
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 3)
    monkeypatch.setattr(torch.cuda, "get_device_capability", [(7, 0), (6, 1), (12, 0)].__getitem__)
    assert gpu.usable_gpus(torch.device("cuda")) == [0, 2]
    assert gpu.usable_gpus(torch.device("cuda:1")) == []


@pytest.mark.gpu
@pytest.mark.parametrize("factory", FACTORIES)
def test_the_gpu_gives_the_hits_of_the_cpu(faiss_gpu, large, factory, caplog):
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
def test_an_index_built_on_the_gpu_serves_the_cpu(cuda, large):
    large.searcher(device="cuda").update()
    large.reads = 0
    assert large.recall(large.searcher()) >= 0.99
    assert large.reads == 0


@pytest.mark.gpu
def test_threads_share_the_gpu(faiss_gpu, large):
    searcher = large.searcher(device="cuda")
    with ThreadPoolExecutor(8) as pool:
        assert min(pool.map(large.recall, [searcher] * 16)) >= 0.99


@pytest.mark.gpu
def test_a_kind_that_gpus_lack_stays_on_the_cpu(faiss_gpu, large, caplog):
    searcher = large.searcher(device="cuda", factory="HNSW12")
    assert large.recall(searcher) >= 0.9
    assert "stays on the CPU" in caplog.text


@pytest.mark.gpu
def test_an_index_too_large_for_the_gpu_stays_on_the_cpu(faiss_gpu, large, caplog, monkeypatch):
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
