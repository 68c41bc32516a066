import os
import shutil
import signal
import socket
import time
from types import SimpleNamespace

import pytest
from PIL import Image

import mmsearch
from benchmarks.generated_pages import generated_page
from benchmarks.generated_videos import held, write_video
from mmsearch import MMSearchError
from mmsearch.errors import ModelError
from mmsearch.ingest.cluster import Actors, check_cluster, map_on_cluster, plan_actors
from mmsearch.ingest.encode import encode_files
from mmsearch.models.model import scorer_of


def test_adding_on_two_nodes_with_a_killed_worker_equals_adding_here(
    cluster, sample_photos, tmp_path, monkeypatch
):
    folder, notes = tmp_path / "photos", tmp_path / "notes"
    folder.mkdir()
    notes.mkdir()
    shutil.copy(sample_photos["rocket"], folder / "added before.jpg")
    here, there = mmsearch.Collection(tmp_path / "here"), mmsearch.Collection(tmp_path / "there")
    here.add(folder)
    there.add(folder)
    for name in ("astronaut", "cat", "coffee", "motorcycle"):
        for turn in (0, 90):
            Image.open(sample_photos[name]).rotate(turn).save(folder / f"{name}-{turn}.jpg")
    shutil.copy(folder / "cat-0.jpg", folder / "copy.jpg")
    (folder / "not a photo.jpg").write_text("words")

    def work(encoder, changes):
        import ray

        (notes / f"node-{ray.get_runtime_context().get_node_id()}").touch()
        for _ in range(1200):
            if len(list(notes.glob("node-*"))) < 2:
                time.sleep(0.1)
        results = list(encode_files(encoder, changes))
        names = [os.path.basename(os.fsdecode(change.file.path)) for change in changes]
        assert "added before.jpg" not in names
        if "coffee-0.jpg" in names and not (notes / "killed").exists():
            (notes / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return results

    expected = here.add(folder)
    monkeypatch.setattr("mmsearch.ingest.encode.encode_files", work)
    report = there.add(folder, cluster=cluster)
    assert (notes / "killed").exists()
    assert len(list(notes.glob("node-*"))) == 2
    assert (report.added, report.unchanged, report.skipped) == (9, 1, expected.skipped)
    assert len(report.skipped) == 1
    local, spread = (
        {hit.path: hit for hit in photos.search("a cat", k=20)} for photos in (here, there)
    )
    assert len(there) == len(spread) == len(local) == 10
    for path, hit in local.items():
        assert spread[path].metadata == hit.metadata
        assert spread[path].visual_score == pytest.approx(hit.visual_score, abs=0.005)


def test_videos_and_text_are_read_on_the_cluster(cluster, sample_photos, tmp_path, monkeypatch):
    slides = [Image.open(sample_photos[name]).resize((320, 240)) for name in ("coffee", "cat")]
    folder = write_video(tmp_path / "photos/a.mp4", held(slides, 5)).parent
    (page := generated_page(0, [])).image.save(folder / "b.png")
    for here in ("mmsearch.photos.ocr.TextReader", "mmsearch.ingest.encode.encode_moments"):
        monkeypatch.delattr(here)
    with mmsearch.Collection(tmp_path / "index") as photos:
        assert photos.add(folder, videos=True, ocr=True, cluster=cluster).added == 2
        assert photos.search("a cat")[0].seconds == 5
        assert page.query in photos.search(page.query)[0].matched["ocr_text"]


def test_refining_on_the_cluster(cluster, sample_photos, tmp_path, monkeypatch):
    monkeypatch.setattr("mmsearch.models.scorer.Scorer.large_encoder", lambda _: None)
    monkeypatch.setattr("mmsearch.models.captioner.Captioner.prepare", None)  # not here
    with mmsearch.Collection(tmp_path) as photos:
        photos.add(sample_photos["cat"])
        assert (photos.refine(cluster=cluster), photos.refine()) == (1, 0)
        why = photos.explain("a cat with green eyes", photos.get()[0], effort="deep")
        assert why.terms["deep"] > 0


def test_a_workers_error_keeps_its_message(cluster, model):
    def work(encoder, items):
        raise ModelError("No weights here. Download them.")

    same = scorer_of(model).encoder.identity
    for identity, message in ((same, "No weights here. Download them.$"), ("", "other weights")):
        encoder = SimpleNamespace(name="siglip2", identity=identity)
        with pytest.raises(MMSearchError, match=message):
            list(map_on_cluster(work, [1], encoder, cluster))


@pytest.mark.parametrize("address", ["", "local", "ray://127.0.0.1:10001", "127.0.0.1:x", True])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(MMSearchError, match="host:port"):
        check_cluster(address)


def test_an_address_where_nothing_listens():
    pytest.importorskip("ray")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(MMSearchError, match="ray start"):
            check_cluster(f"127.0.0.1:{unused.getsockname()[1]}")


def test_actors_fit_every_node():
    assert plan_actors([{}, {"CPU": 16}, {"CPU": 6}]) == Actors(5, cpus=4, gpus=0)
    assert plan_actors([{"CPU": 2}, {"CPU": 16}]) == Actors(9, cpus=2, gpus=0)
    assert plan_actors([{"CPU": 4}, {"CPU": 32, "GPU": 4}]) == Actors(4, cpus=8, gpus=1)
    with pytest.raises(MMSearchError, match="Start its workers"):
        plan_actors([{"memory": 1e9}])
