"""With the real model, which is the one that gives regions."""

import os
import shutil
from contextlib import closing

import numpy as np
import pytest
from PIL import Image
from sqlalchemy import delete, select

import mmsearch
from benchmarks.generated_videos import held, write_video
from mmsearch.catalog import tables
from mmsearch.catalog.catalog import Catalog
from mmsearch.collection.model_choice import ModelChoice
from mmsearch.index.regions import coordinates
from mmsearch.ingest import destination
from mmsearch.models.model import scorer_of
from tests.collection.looking import counts


def stored_regions(folder, *, forget=False):
    with closing(Catalog(folder)) as catalog:
        rows = catalog.database.rows(select(tables.regions))
        if forget:
            with catalog.database.transaction() as connection:
                connection.execute(delete(tables.regions))
    return {(content, place): np.frombuffer(row, np.uint8) for content, place, row in rows}


@pytest.fixture
def pictures(sample_photos, tmp_path):
    (library := tmp_path / "library").mkdir()
    for name in ("cat", "coffee"):
        shutil.copy(sample_photos[name], library / f"{name}.png")
    return library


def test_an_older_collection_gets_them_after_new_photos_and_can_be_stopped(
    pictures, sample_photos, model, tmp_path, monkeypatch, caplog
):
    slides = [Image.open(sample_photos[name]).resize((320, 240)) for name in ("rocket", "cat")]
    write_video(pictures / "film.mp4", held(slides, 5))
    photos = mmsearch.Collection(folder := tmp_path / "index", model=model)
    photos.add(pictures, videos=True)
    photos.update({"album": "Rome"}, paths=pictures)
    before, first = photos.to_pandas(), stored_regions(folder, forget=True)
    assert sorted(place for _, place in first) == [0, 0, 0, 1] and not caplog.text
    shutil.copy(sample_photos["rocket"], pictures / "z.jpg")
    encoder, calls = scorer_of(model).encoder, []
    encode = encoder.encode_with_regions

    def stopping(pixels):
        calls.append(len(pixels))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return encode(pixels)

    monkeypatch.setattr(type(encoder), "batch_size", 1)
    monkeypatch.setattr(encoder, "encode_with_regions", stopping)
    monkeypatch.setattr(destination, "COMMIT_SECONDS", 1000)
    with pytest.raises(mmsearch.Interrupted) as stopped:
        photos.add(pictures)
    assert counts(stopped.value.report) == {"added": 1, "unchanged": 3}
    assert "look at 3 photos again" in caplog.text and len(stored_regions(folder)) == 2
    assert counts(photos.add(pictures)) == {"unchanged": 4}
    assert "look at 2 photos again" in caplog.text and len(calls) == 6
    assert photos.to_pandas().head(3)[before.columns].equals(before)
    again = stored_regions(folder)
    for key, row in first.items():
        then, now = coordinates(np.stack([row, again[key]]))
        assert (then @ now.T).max(axis=1).mean() > 0.9 * (then * then).sum(axis=1).mean()


def test_a_file_that_no_longer_decodes_does_not_load_the_model(
    pictures, model, tmp_path, monkeypatch, caplog
):
    mmsearch.Collection(folder := tmp_path / "index", model=model).add(pictures)
    stored_regions(folder, forget=True)
    rotten, status = pictures / "coffee.png", (pictures / "coffee.png").stat()
    rotten.write_bytes(bytes(status.st_size))
    os.utime(rotten, ns=(status.st_atime_ns, status.st_mtime_ns))
    mmsearch.Collection(folder, model=model).add(pictures)
    monkeypatch.setattr(ModelChoice, "scorer", lambda _: pytest.fail("the model was loaded"))
    caplog.clear()
    assert counts(mmsearch.Collection(folder).add(pictures)) == {"unchanged": 2}
    assert len(stored_regions(folder)) == 1 and "coffee.png" in caplog.text
    assert "look at" not in caplog.text


def test_an_upload_has_them_and_gets_them_when_it_is_given_again(pictures, model, tmp_path):
    photos = mmsearch.Collection(folder := tmp_path / "index", model=model)
    photos.add_images((pictures / "cat.png").read_bytes(), ids="cat")
    [(key, row)] = stored_regions(folder, forget=True).items()
    assert photos.add_images((pictures / "cat.png").read_bytes(), ids="cat").unchanged == 1
    assert stored_regions(folder)[key].tobytes() == row.tobytes()
