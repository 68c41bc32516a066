"""Copy a library, add the copy, and only then delete the original."""

import shutil

import pytest

from benchmarks.cheap_model import write_photo
from tests.collection.looking import by_path, counts, ids_by_path


@pytest.fixture
def copy(photos, library, tmp_path):
    photos.add(library)
    photos.update({"old": 1}, paths=library)
    photos.add(copy := shutil.copytree(library, tmp_path / "new disk" / "Pictures"))
    photos.update({"new": 2}, paths=copy)
    return copy


def held(photos):
    fields = ("old", "new", "later")
    return {p: (hit.id, *map(hit.metadata.get, fields)) for p, hit in by_path(photos).items()}


@pytest.mark.parametrize("refreshed", ["copy", "both"])
def test_they_become_one_with_the_old_id_and_all_fields(photos, library, copy, encoder, refreshed):
    old = {p: name for p, name in ids_by_path(photos).items() if library in p.parents}
    shutil.rmtree(library)
    report = photos.add(copy if refreshed == "copy" else [library, copy])
    assert (counts(report), report.offline) == ({"moved": 6}, [])
    wanted = {copy / path.relative_to(library): (name, 1, 2, None) for path, name in old.items()}
    assert held(photos) == wanted and encoder.encoded == 6
    assert (photos.prune(), photos.remove(paths=library), len(photos.to_pandas())) == (0, 0, 6)
    assert counts(photos.add(copy)) == {"unchanged": 6} and held(photos) == wanted


@pytest.mark.parametrize("refreshed", ["library", "copy"])
def test_one_deleted_original_joins_its_copy(photos, library, copy, refreshed):
    name = ids_by_path(photos)[library / "b.bmp"]
    (library / "b.bmp").unlink(), (copy / "a.bmp").unlink()
    write_photo(library / "other.bmp", 50)
    photos.add(library if refreshed == "library" else copy)
    assert held(photos)[copy / "b.bmp"] == (name, 1, 2, None)
    photos.add([library, copy])
    assert photos.prune() == 1 and held(photos)[library / "a.bmp"][1:] == (1, None, None)


def test_a_renamed_original_is_not_taken_for_a_deleted_one(photos, library, copy):
    before = held(photos)
    renamed = (library / "b.bmp").rename(library / "z.bmp")
    assert counts(photos.add([library, copy])) == {"moved": 1, "unchanged": 11}
    before[renamed] = before.pop(library / "b.bmp")
    assert held(photos) == before


def test_an_unplugged_drive_comes_back_as_it_was(photos, library, copy, encoder):
    write_photo(library / "only here.bmp", 50)
    photos.add(library)
    photos.update({"old": 3}, paths=copy / "a.bmp")
    before = held(photos)
    for _ in range(2):
        away = library.rename(library.with_name("away"))
        photos.add([library, copy])
        assert (photos.prune(), len(photos)) == (0, 7)
        assert photos.to_pandas().query("state == 'aside'")["old"].tolist() == [3]
        away.rename(library)
        assert counts(photos.add(library)) == {"moved": 6, "unchanged": 1}
        assert held(photos) == before
        assert counts(photos.add([library, copy])) == {"unchanged": 13}
    assert encoder.encoded == 7


def test_what_was_set_meanwhile_stays_on_both_and_what_was_removed_stays_away(
    photos, library, copy
):
    away = library.rename(library.with_name("away"))
    photos.add(copy)
    photos.update({"later": 3, "new": None}, paths=copy / "a.bmp")
    photos.remove(paths=copy / "b.bmp")
    photos.add(away.rename(library))
    now = {path: fields for path, (_, *fields) in held(photos).items()}
    assert (now[library / "a.bmp"], now[copy / "a.bmp"]) == ([1, None, 3], [None, None, 3])
    assert now[library / "b.bmp"] == [None] * 3 and copy / "b.bmp" not in now


def test_moving_back_keeps_the_fields_of_both(photos, library, copy):
    shutil.rmtree(library)
    photos.add(copy)
    assert counts(photos.add(copy.rename(library))) == {"moved": 6}
    assert {each[1:3] for each in held(photos).values()} == {(1, 2)}


def test_a_few_copies_leave_an_unplugged_drive_alone(photos, library, tmp_path):
    (laptop := tmp_path / "laptop").mkdir()
    shutil.copy2(library / "a.bmp", laptop)
    photos.add(library), photos.add(laptop)
    before = held(photos)
    library.rename(tmp_path / "away")
    assert photos.add([library, laptop]).offline == [library] and held(photos) == before


def test_the_folders_choices_carry_over(photos, library, copy):
    photos.add(library, exclude="/b.bmp", videos=True), photos.add(library / "2024", exclude="june")
    photos.add(copy, exclude="c.bmp")
    shutil.rmtree(library)
    photos.add(copy)
    assert set(by_path(photos)) == {copy / name for name in ("a.bmp", "2019/a.bmp", "2024/d.bmp")}
    assert [each.videos for each in photos.info().folders if each.path == copy] == [True]
    photos.add([copy, copy / "2024"], exclude=[])
    assert [each[1:3] for each in held(photos).values()] == [(1, 2)] * 6
