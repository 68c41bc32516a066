import pytest

from benchmarks.cheap_model import write_photo
from mmsearch.photos.exports import apple
from tests.collection.looking import by_path, counts, ids_by_path

ORIGINAL, LARGE = "originals/A/A1.png", "resources/derivatives/A/A1_1_105_c.png"
SMALL = "resources/derivatives/masters/A/A1_4_5005_c.png"
SIDES = {ORIGINAL: 128, LARGE: 64, SMALL: 8}


@pytest.fixture
def database():
    """Previews are told by their paths."""


@pytest.fixture
def bundle(library):
    for name, side in SIDES.items():
        write_photo(library / "Photos Library.photoslibrary" / name, 50, side=side)
    return library / "Photos Library.photoslibrary"


def test_a_photo_keeps_its_id_and_fields_as_its_files_come_and_go(photos, library, bundle):
    (bundle / ORIGINAL).unlink()
    assert photos.add(library).added == 7
    name = ids_by_path(photos)[bundle / LARGE]
    photos.update({"album": "Rome"}, ids=name)

    def is_now(file):
        assert counts(photos.add(library)) == {"updated": 1, "unchanged": 6}
        hit = by_path(photos, where={"album": "Rome"})[bundle / file]
        return hit.id == name and len(photos.to_pandas()) == 7

    write_photo(bundle / ORIGINAL, 50, side=128)
    assert is_now(ORIGINAL)
    (bundle / ORIGINAL).unlink(), (bundle / LARGE).unlink()
    assert is_now(SMALL)


@pytest.mark.parametrize("in_the_cloud", [False, True])
def test_previews_that_were_indexed_become_one_hit(
    photos, library, bundle, encoder, as_released, monkeypatch, in_the_cloud
):
    in_the_cloud and (bundle / ORIGINAL).unlink()
    write_photo(bundle / "resources/derivatives/B/B1_1_105_c.png", 51)
    (bundle / "originals/B").mkdir(parents=True)
    (bundle / "originals/B/B1.mov").write_bytes(b"film")
    write_photo(bundle / "resources/caches/face.png", 52)
    with monkeypatch.context() as released:
        released.setattr(apple, "library_photo", lambda path: None)
        released.setattr(apple, "is_working_folder", lambda path: False)
        assert photos.add(library).added == 11 - in_the_cloud
    photos.update({"album": "Rome"}, paths=bundle / SMALL)
    photos.update({"tags": ["best"]}, paths=bundle / LARGE)
    before, encoder.encoded = ids_by_path(photos), 0
    as_released()
    assert photos.add(library).passed_over == {"video": 1}
    [(path, hit)] = by_path(photos, folder=bundle).items()
    assert (path, hit.id) == (bundle / (LARGE if in_the_cloud else ORIGINAL), before[path])
    assert (hit.metadata["album"], hit.metadata["tags"]) == ("Rome", ["best"])
    assert (len(photos.to_pandas()), encoder.encoded) == (7, 0)
    assert counts(photos.add(library)) == {"unchanged": 7}
