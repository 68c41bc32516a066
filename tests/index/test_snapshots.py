import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from filelock import FileLock

FILES = ["stamp.json", "vectors.f32", "rows.safetensors", "index.faiss", "codes.u8", "biases.f32"]


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def scramble(path):
    path.write_bytes(np.random.default_rng(0).bytes(path.stat().st_size))


def test_reopening_reads_only_newer_vectors_from_the_catalogue(large):
    large.searcher().update()
    large.put(range(100_000, 100_020), large.queries)
    large.reads = 0
    assert large.recall(large.searcher()) >= 0.99
    assert large.reads == 20


def test_a_search_sees_changes_and_reads_each_once(shelf):
    searcher = shelf.put(range(3000)).searcher()
    searcher.update()
    shelf.reads = 0
    for step in range(5):
        shelf.put([5000 + step, step], shelf.queries[step : step + 2])
        shelf.remove([100 + step, 4999 + step])
        assert shelf.recall(searcher) == 1
    assert shelf.reads == 10
    assert searcher.count() == len(shelf.stored)
    assert np.array_equal(searcher.vectors([5004, 4]), shelf.queries[4:6])


def test_small_additions_never_rewrite_a_large_snapshot(large):
    searcher = large.searcher()
    searcher.update()
    [first] = large.snapshots()
    for start in range(100_000, 102_000, 100):
        large.put(range(start, start + 100))
        searcher.update()
    assert first in large.snapshots()
    assert 2 <= len(large.snapshots()) <= 3
    large.put(range(200_000, 203_000))
    large.searcher().update()
    assert len(large.snapshots()) == 1
    assert not first.exists()
    assert large.recall(searcher) >= 0.99


def test_a_bulk_load_builds_little_that_it_replaces(shelf, monkeypatch):
    searcher = shelf.searcher()
    for start in range(0, 15_000, 300):
        shelf.put(range(start, start + 300))
        searcher.update()
    assert shelf.recall(searcher) == 1
    assert shelf.reads < 1.3 * 15_000

    monkeypatch.setattr("mmsearch.index.searcher.BULK_PAUSE_SECONDS", -1)
    for start in (20_000, 21_000):
        shelf.put(range(start, start + 300))
        searcher.update()
    shelf.reads = 0
    assert (shelf.searcher().count(), shelf.reads) == (15_600, 0)


def test_compaction_computes_only_the_biases_of_what_changed(shelf):
    computed = []

    def counted(vectors):
        computed.append(len(vectors))
        return shelf.scoring.bias(vectors)

    scoring = replace(shelf.scoring, bias=counted)
    for ids in (range(4000), range(3700, 4100), range(3000, 3800), range(5000, 7000)):
        shelf.put(ids).remove([ids[0] + 5])
        shelf.searcher(scoring).update()
    assert len(shelf.snapshots()) == 1
    assert shelf.recall(shelf.searcher(scoring), k=7000) == 1
    assert sum(computed) == 3999 + 399 + 799 + 1999


def test_random_changes_agree_with_brute_force(shelf):
    random = np.random.default_rng(0)
    writer, reader = shelf.put(range(6000)).searcher(), shelf.searcher()
    for _ in range(40):
        ids = random.choice(8000, random.choice([1, 30, 300]), replace=False).tolist()
        (shelf.put if random.random() < 0.6 else shelf.remove)(ids)
        if random.random() < 0.6:
            writer.update()
        if random.random() < 0.5:
            assert shelf.recall(reader) == 1
            assert reader.count() == len(shelf.stored)


def test_removing_everything(shelf):
    searcher = shelf.put(range(50)).searcher()
    searcher.update()
    shelf.remove(range(50))
    searcher.update()
    assert len(searcher.search(shelf.queries, 5)[0].ids) == 0
    assert shelf.put([7]).recall(searcher) == 1


@pytest.mark.parametrize("damage", [os.remove, truncate, scramble])
@pytest.mark.parametrize("name", FILES)
def test_a_damaged_snapshot_is_rebuilt(large, name, damage):
    large.searcher().update()
    [first] = large.snapshots()
    damage(first / name)
    assert large.recall(large.searcher()) >= 0.99
    assert len(large.snapshots()) == 1
    assert not first.exists()


@pytest.mark.parametrize("damage", [truncate, lambda path: shutil.rmtree(path.parents[2])])
def test_damage_under_an_open_searcher(large, damage):
    searcher = large.searcher()
    searcher.count()
    damage(large.snapshots()[0] / "vectors.f32")
    assert large.recall(searcher) >= 0.99
    assert large.put([1]).recall(searcher) >= 0.99


def test_vectors_are_read_without_preadv_as_on_windows(large, monkeypatch):
    monkeypatch.delattr(os, "preadv", raising=False)
    assert large.recall(large.searcher()) >= 0.99


def test_a_catalogue_restored_from_a_backup_and_written_to(shelf):
    backup = shelf.put(range(500)).stored, shelf.history
    searcher = shelf.put(range(500, 900)).searcher()
    searcher.count()
    shelf.stored, shelf.history = backup
    shelf.put(range(1000, 1010)).put([2000])
    assert shelf.recall(searcher, k=1000) == shelf.recall(shelf.searcher(), k=1000) == 1


def test_another_catalogue_in_the_same_folder(shelf):
    shelf.put(range(500)).searcher().update()
    other = type(shelf)(shelf.folder).put(range(400, 600))
    assert other.recall(other.searcher()) == 1


def test_each_model_has_its_own_biases_and_old_ones_go(shelf):
    shelf.put(range(500))
    for number in range(5):
        scoring = replace(shelf.scoring, id=str(number), bias=lambda v, n=number: 0 * v[:, 0] + n)
        assert shelf.searcher(scoring).search(0 * shelf.queries, 1)[0].scores[0] == number
    assert len(shelf.snapshots()) == 3


def test_an_interrupted_build_leaves_the_old_snapshot(shelf):
    def interrupt(vectors):
        raise KeyboardInterrupt

    shelf.put(range(500)).searcher().update()
    [first] = shelf.snapshots()
    killed = shutil.copytree(first, first.with_name("9-killed.partial"))
    with pytest.raises(KeyboardInterrupt):
        shelf.put(range(500, 900)).searcher(replace(shelf.scoring, bias=interrupt)).update()
    assert shelf.snapshots() == [first]
    assert not killed.exists()
    assert shelf.recall(shelf.searcher()) == 1


def test_a_folder_that_cannot_be_written_gives_way_to_the_cache(shelf):
    shelf.folder.touch()
    shelf.put(range(500)).searcher().update()
    shelf.reads = 0
    assert shelf.recall(shelf.searcher()) == 1
    assert shelf.reads == 0


@pytest.mark.parametrize("dimension_bytes", [1, 200])  # full during the vectors, and the index
def test_with_no_room_anywhere_searches_are_exact(large, caplog, dimension_bytes):
    resource = pytest.importorskip("resource")
    searcher = large.searcher(factory="Flat")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (24_000 * dimension_bytes, limits[1]))
    try:
        assert large.recall(searcher) == 1
        assert large.put([1]).recall(searcher) == 1
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caplog.text.count("cannot be saved") == 1
    assert not list(large.folder.glob("*/*/*"))
    searcher.update()
    assert len(large.snapshots()) == 1


def test_a_search_does_not_wait_for_another_builder(shelf):
    shelf.put(range(500)).searcher().update()
    with FileLock(shelf.snapshots()[0].parent / "lock"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(shelf.put(range(500, 4000)).recall, shelf.searcher()).result() == 1


def test_threads_search_while_snapshots_are_replaced(shelf):
    shelf.put([0], shelf.queries[:1] * 9)
    shared, writer = shelf.searcher(), shelf.searcher()

    def write():
        for start in range(1, 6000, 300):
            shelf.put(range(start, start + 300))
            writer.update()

    def read(searcher):
        while not writing.done():
            committed = len(shelf.stored)
            [answer] = searcher.search(shelf.queries[:1], 10_000, biased=False)
            assert answer.ids[0] == 0
            assert len(set(answer.ids)) == len(answer.ids) >= committed

    with ThreadPoolExecutor(4) as pool:
        writing = pool.submit(write)
        list(pool.map(read, [shared, shared, shelf.searcher()]))
        writing.result()
    assert shelf.recall(shared) == 1
