"""A collection's model, and a Collection that outlives its catalogue or its process."""

import json
import multiprocessing
import pickle
import shutil
from pathlib import Path

import pytest

import mmsearch
from benchmarks.cheap_model import cheap_model, picture, random_vectors
from mmsearch.errors import CollectionError, MissingExtraError, ModelError
from mmsearch.models.checkpoint import SHIPPED
from mmsearch.registry import loading
from tests.collection.conftest import PASSWORD
from tests.collection.looking import everything, ids

FORMAT_1 = Path(__file__).parent / "format_1" / "collection" / "catalog.sqlite"


class Colours:
    name = "colours"

    def encode_images(self, images):
        return [image.resize((1, 1)).getpixel((0, 0)) for image in images]

    def encode_sentences(self, texts):
        return [[len(text), 1, 0] for text in texts]


@pytest.fixture
def checkpoint(tmp_path):
    """Another model on the shipped model's encoder."""
    folder = shutil.copytree(SHIPPED, tmp_path / "run")
    config = json.loads((folder / "config.json").read_text()) | {"note": "tuned"}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def used(photos):
    return photos._model.scorer().id


@pytest.mark.parametrize("loaded", [False, True])
def test_a_collection_remembers_its_checkpoint(folder, checkpoint, model, loaded):
    tuned = mmsearch.load_model(checkpoint)
    first = mmsearch.Collection(folder, model=tuned if loaded else checkpoint)
    first.add_vectors([[1] * 768])
    assert used(mmsearch.Collection(folder, model=model)) == model.id != tuned.id
    again = mmsearch.Collection(folder)
    assert (again.info().model, used(again)) == (str(checkpoint), tuned.id)
    assert used(pickle.loads(pickle.dumps(first))) == tuned.id
    shutil.rmtree(checkpoint)
    with pytest.warns(UserWarning, match="run.*default model serves"):
        assert used(mmsearch.Collection(folder)) == model.id


def test_an_existing_collection_remembers_a_model_when_told_to(folder, checkpoint, model):
    mmsearch.Collection(folder, model=model).add_vectors([[1] * 768])
    tuned = mmsearch.Collection(folder, model=checkpoint)
    tuned.add_vectors([[2] * 768])
    assert mmsearch.Collection(folder).info().model == "default"
    tuned.remember_model()
    assert used(mmsearch.Collection(folder)) == used(tuned) != model.id
    mmsearch.Collection(folder, model="default").remember_model()
    assert mmsearch.Collection(folder).info().model == "default"


def test_the_shipped_model_is_recorded_as_the_default(folder, model):
    mmsearch.Collection(folder, model=model).add_vectors([[1] * 768])
    assert mmsearch.Collection(folder).info().model == "default"
    assert len(pickle.dumps(model)) < 1000 and pickle.loads(pickle.dumps(model)) is model


def test_an_encoder_that_cannot_be_found_again_is_asked_for(folder, model):
    photos = mmsearch.Collection(folder, model=mmsearch.load_model(encoder=Colours()))
    photos.add_images(picture(0), ids="a")
    assert ids(pickle.loads(pickle.dumps(photos)).search("a dog")) == ["a"]
    again = mmsearch.Collection(folder)
    assert again.info().model == "object:colours" and "a" in again
    with pytest.raises(ModelError, match=r"colours.*load_model\(encoder="):
        again.search("a dog")


def test_a_collection_and_its_errors_pickle(photos):
    photos.add_vectors(random_vectors(3))
    hits, copy = everything(photos), pickle.loads(pickle.dumps(photos))
    with copy:
        assert everything(copy) == pickle.loads(pickle.dumps(hits)) == hits
    error = MissingExtraError("This", "raw")
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_a_pickle_has_no_password_but_a_worker_gets_it(postgres, cheap, folder):
    mmsearch.Collection(folder, model=cheap, database=postgres).add_vectors(random_vectors(3))
    photos = mmsearch.Collection(folder, database=f"{postgres}?password={PASSWORD}")
    assert PASSWORD.encode() not in pickle.dumps(photos)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(len, [photos]) == [3]


def delete(photos, folder, database):
    if database is None:
        shutil.rmtree(folder)
        return
    with photos._catalog.database.connect() as connection:
        schema = connection.exec_driver_sql("SELECT current_schema()").scalar()
        connection.exec_driver_sql(f"DROP SCHEMA {schema} CASCADE")


def test_an_open_collection_follows_a_deleted_and_rebuilt_catalogue(reopen, folder, database):
    photos = reopen()
    photos.add_vectors(random_vectors(2), ids=["a", "b"])
    assert len(everything(photos)) == 2
    delete(photos, folder, database)
    reopen().add_vectors(random_vectors(1, seed=1), ids="c")
    assert ids(everything(photos)) == ["c"] and photos.search(like="c")[0].score > 0.999
    delete(photos, folder, database)
    assert len(photos) == 0 and "c" not in photos
    with pytest.raises(CollectionError, match="no collection"):
        everything(photos)
    photos.add_vectors(random_vectors(1), ids="d")
    assert ids(everything(photos)) == ids(everything(reopen())) == ["d"]


def test_a_rebuilt_catalogue_may_have_another_encoder(folder, monkeypatch):
    models = {None: cheap_model(), "object:colours": mmsearch.load_model(encoder=Colours())}
    monkeypatch.setattr(loading, "load_model", lambda _=None, encoder=None, **__: models[encoder])
    photos, fixed = mmsearch.Collection(folder), mmsearch.Collection(folder, model=models[None])
    photos.add_images(picture(0))
    assert len(everything(photos)) == len(everything(fixed)) == 1
    shutil.rmtree(folder)
    mmsearch.Collection(folder, model=models["object:colours"]).add_images(picture(1), ids="b")
    photos.add_images(picture(2), ids="c")
    assert sorted(ids(everything(photos))) == ["b", "c"]
    with pytest.raises(ModelError, match="holds vectors of"):
        everything(fixed)


@pytest.mark.parametrize("restore", [shutil.copy2, shutil.move])
@pytest.mark.parametrize("database", [None])
def test_an_open_collection_follows_a_restored_backup(photos, folder, cheap, tmp_path, restore):
    """The backup has had as many writes, so SQLite's own counter cannot tell the two apart."""
    photos.add_vectors(random_vectors(1), ids="a")
    with mmsearch.Collection(shutil.copytree(folder, tmp_path / "backup"), model=cheap) as backup:
        backup.add_vectors(random_vectors(1, seed=1), ids="b")
    photos.add_vectors(random_vectors(1, seed=2), ids="c")
    assert sorted(ids(everything(photos))) == ["a", "c"]
    restore(tmp_path / "backup" / "catalog.sqlite", folder / "catalog.sqlite")
    assert sorted(ids(everything(photos))) == ["a", "b"]
    shutil.copy(FORMAT_1, folder / "catalog.sqlite")
    assert len(photos) == 4 and "sku-1" in photos
