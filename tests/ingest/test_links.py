import shutil

import pytest

from benchmarks.cheap_model import write_photo
from tests.collection.looking import by_path, counts, everything


@pytest.fixture
def database():
    """Paths are compared before a database is involved."""


@pytest.fixture
def outside(tmp_path):
    for seed in (50, 51):
        write_photo(tmp_path / "outside" / "trip" / f"{seed}.bmp", seed)
    return tmp_path / "outside"


def real_paths(photos):
    return sorted(hit.path.resolve() for hit in everything(photos))


def assert_held_once(photos, *folders):
    files = {path.resolve() for folder in folders for path in folder.rglob("*.bmp")}
    assert real_paths(photos) == sorted(path for path in files if path.is_file())


LINKS = {"folder": "", "subfolder": "trip", "file": "trip/50.bmp"}


@pytest.mark.parametrize("order", ["link first", "link last", "together"])
@pytest.mark.parametrize("linked", LINKS)
def test_a_linked_file_is_held_once(photos, library, outside, encoder, linked, order):
    (library / "link.bmp").symlink_to(outside / LINKS[linked])
    adds = {"link first": [library, outside], "link last": [outside, library]}
    first, second = adds.get(order, [[library, outside]] * 2)
    photos.add(first)
    before = {hit.path.resolve(): hit.id for hit in everything(photos)}
    photos.update({"kept": True}, ids=before.values())
    photos.add(second)
    assert_held_once(photos, library, outside)
    assert {h.path.resolve(): h.id for h in everything(photos, where={"kept": True})} == before
    for again in (library, outside, [outside, library]):
        assert list(counts(photos.add(again))) == ["unchanged"]
    assert encoder.encoded == 8 and photos.duplicates() == []
    assert photos.update({"best": True}, paths=library / "link.bmp") == 1 + (linked != "file")


def test_edits_and_deletions_are_seen_under_either_name(photos, library, outside):
    (library / "link").symlink_to(outside)
    photos.add(library)
    write_photo(outside / "trip/50.bmp", 99)
    assert counts(photos.add(outside)) == {"updated": 1, "moved": 1}
    write_photo(outside / "trip/50.bmp", 98)
    (outside / "trip/51.bmp").unlink()
    assert counts(photos.add(library)) == {"updated": 1, "missing": 1, "unchanged": 6}
    assert_held_once(photos, library, outside)


@pytest.mark.parametrize("linked", ["folder", "file"])
def test_two_links_to_what_was_never_added(photos, library, outside, tmp_path, linked):
    other = write_photo(tmp_path / "other" / "z.bmp", 60).parent
    for folder in (library, other):
        (folder / "link.bmp").symlink_to(outside / LINKS[linked])
        photos.add(folder)
    paths = list(by_path(photos))
    assert len(paths) == len(set(real_paths(photos))) == 8 + (linked == "folder")
    for again in (library, other, [other, library]):
        assert list(counts(photos.add(again))) == ["unchanged"]
    assert list(by_path(photos)) == paths


def test_an_album_of_links_inside_the_library(photos, library):
    (library / "0 best.bmp").symlink_to(library / "2019/c.bmp")
    assert counts(photos.add(library)) == {"added": 6}
    assert counts(photos.add(library / "0 best.bmp")) == {"unchanged": 1}
    assert not any(path.is_symlink() for path in by_path(photos))


def test_a_library_that_left_a_link_behind(photos, library, tmp_path):
    photos.add(library)
    library.symlink_to(new := library.rename(tmp_path / "larger drive"))
    write_photo(new / "a.bmp", 99)
    assert counts(photos.add(new)) == {"moved": 5, "updated": 1}
    assert counts(photos.add(library)) == {"unchanged": 6}
    assert_held_once(photos, new)


@pytest.mark.parametrize("refreshed", ["library", "outside"])
def test_a_file_that_is_held_twice_becomes_one_photo_with_all_its_fields(
    photos, library, outside, encoder, as_released, tmp_path, refreshed
):
    link = shutil.copytree(outside, library / "link")
    photos.add([library, outside])
    shutil.rmtree(link)
    photos.update({"album": "Rome"}, paths=link)
    photos.update({"stars": 1}, paths=link / "trip/51.bmp")
    photos.update({"stars": 5}, paths=outside)
    link.symlink_to(outside)
    as_released()
    photos.add(tmp_path / refreshed)
    assert_held_once(photos, library, outside)
    assert len(everything(photos, where={"album": "Rome", "stars": 5})) == 2
    # The value that lost is kept, outside of searches.
    assert photos.to_pandas().query("state == 'aside'")["stars"].tolist() == [1]
    assert counts(photos.add([library, outside])) == {"unchanged": 8} and encoder.encoded == 8
