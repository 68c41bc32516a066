import numpy as np
import pytest

import mmsearch
from benchmarks.cheap_model import cheap_model, picture, random_vectors
from mmsearch import MMSearchError
from mmsearch.errors import ModelError
from mmsearch.registry import loading
from tests.collection.looking import everything

TWO = random_vectors(2)
BAD_WRITES = [
    (lambda p: p.add("/no/such/folder"), "does not exist"),
    (lambda p: p.add(""), "named by a path"),
    (lambda p: p.add(".", exclude=3), "patterns"),
    (lambda p: p.add_vectors(TWO[:, :5]), "192"),
    (lambda p: p.add_vectors([[1, 2], [3]]), "array"),
    (lambda p: p.add_vectors(np.vstack([random_vectors(9000), TWO * np.nan])), "9000 has NaN"),
    (lambda p: p.add_vectors(TWO * 0), "zeros"),
    (lambda p: p.add_vectors(TWO, ids=["a"]), "1 items for 2"),
    (lambda p: p.add_vectors(TWO, ids=["1", 1]), "more than once"),
    (lambda p: p.add_vectors(TWO, ids=["a", "\0"]), "An id must"),
    (lambda p: p.add_vectors(TWO, metadata=[{}, {"a": object()}]), "cannot hold"),
    (lambda p: p.add_images([picture(0)], metadata=[{}, {}]), "2 items for 1"),
    (lambda p: p.add_sentences(["a dog", " "]), "empty"),
    (lambda p: p.update({"a": 1}, ids=["0", "unknown"]), "no photo for|no collection"),
    (lambda p: p.remove(), "paths= or ids=|no collection"),
]
BAD_SEARCHES = [
    ({"query": " "}, "empty"),
    ({"query": "a" * 10_001}, "limit"),
    ({"query": None}, "nothing to search"),
    ({"query": ["a", "b"]}, "search_many"),
    ({"k": 0}, "k must"),
    ({"k": 1_000_001}, "1,000,000"),
    ({"offset": -1}, "offset"),
    ({"effort": "best"}, "effort"),
    ({"like": "unknown"}, "No photo"),
    ({"image": b"junk"}, "Cannot read"),
    ({"taken": "2024-13"}, "taken="),
    ({"taken": ("2025", "2024")}, "before it starts"),
    ({"where": "rating > 3"}, "dict"),
    ({"where": {"rating": {"=>": 3}}}, ">="),
    ({"where": {"rating": {">": None}}}, "cannot test"),
    ({"min_confidence": 50}, "0 to 1"),
    ({"min_confidence": 0.5}, "no calibrated"),
]


@pytest.fixture
def database():
    """All of this is refused before a database is involved."""


@pytest.mark.parametrize(("write", "message"), BAD_WRITES)
def test_a_bad_write_writes_nothing(photos, folder, write, message):
    with pytest.raises(MMSearchError, match=message):
        write(photos)
    assert not folder.exists()
    photos.add_vectors(TWO, ids=[0, 1])
    before = (folder / "catalog.sqlite").read_bytes()
    with pytest.raises(MMSearchError, match=message):
        write(photos)
    assert (folder / "catalog.sqlite").read_bytes() == before


def test_bad_searches(photos):
    photos.add_vectors(TWO)
    for options, message in BAD_SEARCHES:
        with pytest.raises(MMSearchError, match=message):
            photos.search(**{"query": "a dog"} | options)


def test_a_collection_that_was_never_written(photos, folder):
    for read in (lambda: photos.search("a dog"), photos.prune, photos.info, photos.duplicates):
        with pytest.raises(MMSearchError, match="no collection at"):
            read()
    assert len(photos) == 0 and not folder.exists()


def test_a_model_on_another_encoder(reopen):
    early = reopen(model=cheap_model("other:1"))
    reopen().add_vectors(TWO)
    with pytest.raises(ModelError, match="pixels:8.*other:1"):
        reopen(model=cheap_model("other:1"))
    with pytest.raises(ModelError, match="pixels:8.*other:1"):
        early.add_vectors(TWO)
    assert len(reopen()) == 2


def test_without_a_model_the_recorded_encoder_is_used(reopen, tmp_path, monkeypatch):
    (checkpoint := tmp_path / "run").mkdir()
    models = {None: cheap_model("default:1"), str(checkpoint): cheap_model()}
    monkeypatch.setattr(loading, "load_model", lambda name, device: models[name and str(name)])
    reopen(model=checkpoint).add_vectors(TWO)
    assert len(reopen(model=None).search("a dog")) == 2
    checkpoint.rmdir()
    with pytest.raises(ModelError, match="Pass a model="):
        reopen(model=None).search("a dog")


def test_a_failed_download_leaves_no_collection(photos, folder, library, encoder):
    def offline(pixels):
        raise ModelError("Could not download")

    encoder.encode_pixels = offline
    for write in (lambda: photos.add(library), lambda: photos.add_images(picture(0))):
        with pytest.raises(ModelError):
            write()
    assert not folder.exists()


def test_a_files_id_cannot_be_replaced_nor_a_later_one_taken(photos, library):
    photos.add(library)
    held = everything(photos)[0].id
    for name in (held, "00-".join(held.rsplit("-", 1))):
        with pytest.raises(MMSearchError, match="keeps for a file"):
            photos.add_images(picture(9), ids=name)


def test_bad_options_of_the_collection(reopen, library, cheap):
    for options in ({"index": "Nonsense9"}, {"database": "mysql://host/db"}, {"device": "tpu"}):
        with pytest.raises(MMSearchError):
            reopen(**options)
    with pytest.raises(MMSearchError, match="is a file"):
        mmsearch.Collection(library / "a.bmp")
    with pytest.raises(MMSearchError, match="own folder"):
        mmsearch.Collection(library, model=cheap).add(library)
