import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from mmsearch.index import first_pass, segment, snapshot_files
from mmsearch.index.part_ids import part_id
from mmsearch.index.snapshot_files import TAG


@pytest.fixture(autouse=True)
def indexed_early(monkeypatch):
    monkeypatch.setattr(segment, "EXACT_LIMIT", 1000)
    monkeypatch.setattr(segment, "NARROW", 200)
    monkeypatch.setattr(segment, "FEW_REGIONS", 200)
    monkeypatch.setattr("mmsearch.index.region_lists.PHOTOS_A_RUN", 150)


def erase(shelf, ids):
    snapshot_files.erase(shelf.folder, shelf, np.array(ids))


def all_bytes(folder):
    return b"".join(each.read_bytes() for each in folder.rglob("*") if each.is_file())


def traces(shelf, ids):
    """Each one's vector and regions, and its codes in the first snapshot."""
    first, stored = shelf.snapshots()[0], np.sort(shelf.ids())
    rows = np.searchsorted(stored, ids)
    found = [shelf.stored[id].tobytes() for id in ids]
    found += [shelf.packed[id][:64].tobytes() for id in ids if id in shelf.packed]
    if (first / "codes.u8").exists():
        found += map(
            bytes, np.fromfile(first / "codes.u8", np.uint8).reshape(len(stored), -1)[rows]
        )
    if (first / "list_tags.u8").exists():
        theirs = np.isin(np.fromfile(first / "list_tags.u8", TAG)["row"], rows + 1)
        found += map(bytes, np.fromfile(first / "list_codes.u8", np.uint8).reshape(-1, 64)[theirs])
    held = all_bytes(first)
    assert all(each in held for each in found)
    return found


def holds_any(folder, found):
    held = all_bytes(folder)
    return any(each in held for each in found)


@pytest.mark.parametrize("kind", [None, "torch", "Flat", "IVF16,SQ8", "PCA48,IVF8,Flat"])
def test_an_erased_photo_leaves_no_trace_and_causes_no_rebuild(shelf, kind, monkeypatch):
    if kind == "torch":
        monkeypatch.setattr(first_pass, "BACKEND", kind)
    moment = part_id(800, 1)
    shelf.put([*range(1500), moment]).add_regions([*range(400, 900), moment])
    reader = shelf.searcher(factory=kind)
    reader.count()
    snapshots, found = shelf.snapshots(), traces(shelf, [3, 400, 550, 800, 899, moment])
    shelf.remove([3, 400, 800, 899, moment])
    shelf.put([550])
    erase(shelf, [3, 400, 550, 800, 899, 10**6])
    assert not holds_any(shelf.folder, found)
    shelf.reads = 0
    for searcher in (reader, shelf.searcher(factory=kind)):
        assert shelf.recall(searcher) >= 0.9
        assert shelf.recall(searcher, k=2000, regions=shelf.things) == 1
    assert (shelf.snapshots(), shelf.reads) == (snapshots, 2)


def test_a_graph_index_goes_but_serves_those_who_have_loaded_it(shelf):
    reader = shelf.put(range(1500)).searcher(factory="HNSW12")
    reader.count()
    shelf.remove([7])
    erase(shelf, [7])
    assert not list(shelf.folder.rglob("*.faiss"))
    shelf.reads = 0
    assert shelf.recall(reader) >= 0.9
    assert shelf.reads == 0
    assert shelf.recall(shelf.searcher(factory="HNSW12")) >= 0.9


def test_every_model_the_cache_and_leftovers_are_erased(shelf, tmp_path):
    shelf.folder.touch()
    shelf.put(range(500)).searcher().update()  # into the cache
    shelf.folder = tmp_path / "moved" / shelf.folder.name
    for model in ("one", "two"):
        shelf.searcher(replace(shelf.scoring, id=model)).update()
    first, found = shelf.snapshots()[0], traces(shelf, [7])
    shutil.copytree(first, first.with_name("9-killed.partial"))
    other = type(shelf)(shelf.folder).put([99], shelf.stored[7][None])
    snapshot_files.write_snapshot(
        first.parent,
        replace(other.stamp(), token="forgotten"),
        [],
        other.ids(),
        [other.searcher().segments()[0].rows],
        lambda *_: {},
    )
    for old in (shelf.folder, tmp_path / "cache/snapshots/0f"):
        shutil.copytree(first, old / "0123456789abcdef" / "1-of-format-1")
    shelf.remove([7])
    erase(shelf, [7])
    assert not holds_any(tmp_path, found)
    assert len(shelf.snapshots()) == 2


def test_random_changes_and_needless_erasures_agree_with_brute_force(shelf):
    random, found = np.random.default_rng(0), []
    writer, reader = shelf.put(range(900)).searcher(), shelf.searcher()
    for _ in range(40):
        ids = random.choice(990, random.choice([1, 5, 150]), replace=False).tolist()
        if (choice := random.random()) < 0.7:
            found += [shelf.stored[id].tobytes() for id in ids[:5] if id in shelf.stored]
            (shelf.put if choice < 0.45 else shelf.remove)(ids)
        if random.random() < 0.5:
            writer.update()  # which may store the new vector that is then erased too
        erase(shelf, ids)
        assert shelf.recall(reader, k=1000) == 1
    assert not holds_any(shelf.folder, found)


@pytest.mark.parametrize("files_done", range(7))
def test_an_interrupted_erasure_is_finished_by_the_next(shelf, files_done, monkeypatch):
    shelf.put(range(1100)).add_regions(range(300)).searcher().update()
    snapshots, found = shelf.snapshots(), traces(shelf, [7, 200])
    shelf.remove([7, 200])
    zero, left = snapshot_files._zero, iter(range(files_done))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(snapshot_files, "_zero", lambda *given: (next(left), zero(*given)))
        erase(shelf, [7, 200])
    assert shelf.searcher().count() == 1098
    erase(shelf, [7, 200])
    assert not holds_any(shelf.folder, found)
    assert shelf.snapshots() == snapshots


def test_erasing_waits_for_a_snapshot_that_has_read_the_old_vector(shelf):
    has_read, may_finish = threading.Event(), threading.Event()

    def slow(vectors):
        has_read.set()
        may_finish.wait()
        return shelf.scoring.bias(vectors)

    old = shelf.put(range(500)).stored[7].tobytes()
    with ThreadPoolExecutor(2) as pool:
        pool.submit(shelf.searcher(replace(shelf.scoring, bias=slow)).update)
        has_read.wait()
        shelf.remove([7])
        erasing = pool.submit(erase, shelf, [7])
        threading.Timer(0.1, may_finish.set).start()
        erasing.result()
        assert len(shelf.snapshots()) == 1
        assert not holds_any(shelf.folder, [old])


def test_a_search_that_an_erasure_overtakes_is_asked_again(shelf, monkeypatch):
    searcher = shelf.put(range(1500)).searcher()
    [before] = searcher.search(shelf.queries[:1], 5)
    score = segment.Segment.score

    def overtaken(*given):
        erase(shelf, before.ids)
        return score(*given)

    monkeypatch.setattr(segment.Segment, "score", overtaken)
    assert np.array_equal(searcher.search(shelf.queries[:1], 5)[0].scores, before.scores)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
def test_snapshots_in_the_cache_are_for_their_owner_alone(shelf, tmp_path, monkeypatch):
    monkeypatch.setenv("MMSEARCH_CACHE", str(tmp_path))
    shelf.folder.parent.mkdir(parents=True, exist_ok=True)
    shelf.folder.touch()  # so that no snapshot can be written there
    shelf.put(range(1100)).searcher().update()
    [cached] = (tmp_path / "snapshots").iterdir()
    assert any(cached.rglob("stamp.json"))
    assert not cached.stat().st_mode & 0o077


def test_erasing_needs_neither_torch_nor_faiss():
    code = "import sys, mmsearch.ranking.sources; assert not {'torch', 'faiss'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)
