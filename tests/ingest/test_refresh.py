import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import mmsearch
from benchmarks.cheap_model import picture, random_vectors, touch, write_photo
from mmsearch.catalog import database as databases
from mmsearch.errors import CollectionError, PhotoError
from mmsearch.ingest import destination, encode
from mmsearch.photos.decoding import decode
from tests.collection.looking import by_path, counts, ids_by_path
from tests.ingest.sidecars import write_xmp


@pytest.fixture
def before(photos, library, encoder):
    """The library is added, each photo is labelled with its first path, and these are its ids."""
    assert counts(photos.add(library)) == {"added": 6}
    held = ids_by_path(photos)
    for path in held:
        photos.update({"was": path.relative_to(library).as_posix()}, paths=path)
    encoder.encoded = 0
    return held


def test_an_edit_is_encoded_again_and_keeps_its_identity(photos, library, before, encoder):
    write_photo(library / "a.bmp", 99)
    assert counts(photos.add(library)) == {"updated": 1, "unchanged": 5}
    [hit] = photos.search(image=picture(99), k=1)
    assert (hit.id, hit.metadata["was"]) == (before[library / "a.bmp"], "a.bmp")
    assert hit.score == pytest.approx(1)


def test_an_edit_between_the_sampled_places_is_noticed(photos, tmp_path):
    path = write_photo(tmp_path / "large" / "a.bmp", 0, side=256)
    photos.add(path.parent)
    with path.open("r+b") as file:
        file.seek(20_000)
        file.write(bytes(20_000))
    touch(path)
    assert counts(photos.add(path.parent)) == {"updated": 1}


def test_a_new_time_alone_costs_no_encoding(photos, library, before, encoder):
    touch(library / "a.bmp")
    assert counts(photos.add(library)) == {"unchanged": 6}
    assert encoder.encoded == 0


@pytest.mark.parametrize("keeps_time", [True, False])
def test_a_move_keeps_id_and_metadata(photos, library, before, encoder, keeps_time):
    moved = (library / "a.bmp").rename(library / "2024" / "renamed.bmp")
    keeps_time or touch(moved)
    assert counts(photos.add(library)) == {"moved": 1, "unchanged": 5}
    hit = by_path(photos)[moved]
    assert (hit.id, hit.metadata["was"], encoder.encoded) == (before[library / "a.bmp"], "a.bmp", 0)


def test_a_copy_is_a_new_photo_that_is_not_encoded(photos, library, before, encoder):
    shutil.copy2(library / "b.bmp", library / "0.bmp")
    assert counts(photos.add(library)) == {"added": 1, "unchanged": 6}
    assert before.items() < ids_by_path(photos).items()
    assert encoder.encoded == 0


def test_copies_within_one_add_are_encoded_once(photos, tmp_path, encoder):
    for number in range(20):
        write_photo(tmp_path / "copies" / f"{number}.png", number % 2)
    assert (photos.add(tmp_path / "copies").added, encoder.encoded) == (20, 2)


@pytest.mark.parametrize("keeps_time", [True, False])
def test_photos_follow_their_contents_through_a_swap(photos, library, before, encoder, keeps_time):
    a, b = library / "a.bmp", library / "b.bmp"
    spare = a.rename(library / "spare")
    b.rename(a), spare.rename(b)
    keeps_time or (touch(a), touch(b))
    assert counts(photos.add(library)) == {"moved": 2, "unchanged": 4}
    assert ids_by_path(photos) == before | {a: before[b], b: before[a]}
    assert encoder.encoded == 0


def test_a_newcomer_on_a_vacated_path_is_a_new_photo(photos, library, before):
    moved = (library / "a.bmp").rename(library / "z.bmp")
    write_photo(library / "a.bmp", 99)
    assert counts(photos.add(library)) == {"added": 1, "moved": 1, "unchanged": 5}
    now = by_path(photos)
    assert now[moved].metadata["was"] == "a.bmp" and "was" not in now[library / "a.bmp"].metadata


def test_an_edit_beside_its_backup_stays_the_same_photo(photos, library, before):
    shutil.copy(library / "a.bmp", library / "backup.bmp")
    write_photo(library / "a.bmp", 99)
    assert counts(photos.add(library)) == {"added": 1, "updated": 1, "unchanged": 5}
    assert before.items() < ids_by_path(photos).items()


def test_a_photo_that_is_moved_over_goes_missing(photos, library, before):
    (library / "a.bmp").replace(library / "b.bmp")
    assert counts(photos.add(library)) == {"moved": 1, "missing": 1, "unchanged": 4}
    assert by_path(photos)[library / "b.bmp"].metadata["was"] == "a.bmp"
    assert photos.prune() == 1 and len(photos) == 5


@pytest.mark.parametrize("returns_as", ["a.bmp", "2024/other.bmp"])
def test_a_missing_photo_is_kept_for_its_return(photos, library, before, encoder, returns_as):
    away = (library / "a.bmp").rename(library.parent / "away.bmp")
    assert counts(photos.add(library)) == {"missing": 1, "unchanged": 5}
    assert len(photos) == len(by_path(photos)) == 5
    assert photos.to_pandas().query("state == 'missing'")["was"].tolist() == ["a.bmp"]
    away.rename(library / returns_as)
    assert photos.prune() == 0 if returns_as == "a.bmp" else photos.info().missing == 1
    photos.add(library)
    assert ids_by_path(photos)[library / returns_as] == before[library / "a.bmp"]
    assert encoder.encoded == 0


def test_a_missing_photo_is_not_inherited_by_another_of_its_name(photos, library, before):
    away = (library / "a.bmp").rename(library.parent / "away.bmp")
    photos.add(library)
    write_photo(library / "a.bmp", 99)
    assert counts(photos.add(library)) == {"added": 1, "missing": 1, "unchanged": 5}
    away.rename(library / "back.bmp")
    assert counts(photos.add(library)) == {"moved": 1, "unchanged": 6}
    assert by_path(photos)[library / "back.bmp"].metadata["was"] == "a.bmp"


def test_prune_forgets_for_good_and_no_id_comes_back(photos, library, before, encoder):
    last = library / "2024/june/e.bmp"
    last.unlink()
    photos.add(library)
    assert (photos.prune(), photos.prune()) == (1, 0)
    write_photo(last, 5)
    assert counts(photos.add(library)) == {"added": 1, "unchanged": 5}
    assert ids_by_path(photos)[last] not in before.values() and encoder.encoded == 1


def test_only_what_was_walked_goes_missing(photos, library, before):
    (library / "a.bmp").unlink()
    assert counts(photos.add(library / "2019")) == {"unchanged": 2}
    assert counts(photos.add(library / "b.bmp")) == {"unchanged": 1}
    assert counts(photos.add(library, exclude="2024")) == {"unchanged": 3, "missing": 1}
    assert (len(photos), photos.info().missing) == (3, 1)


def test_remove_touches_no_file(photos, library, before):
    assert photos.remove(paths=[library / "2024", library / "a.bmp", library / "none.bmp"]) == 3
    assert len(photos) == len(by_path(photos)) == 3
    assert all(path.exists() for path in before)


def test_an_edited_sidecar_is_noticed(photos, library, before, encoder):
    for stars in (3, 5):
        write_xmp(library / "a.bmp", stars=stars)
        assert counts(photos.add(library)) == {"updated": 1, "unchanged": 5}
        [hit] = by_path(photos, where={"rating": stars}).values()
        assert hit.metadata["was"] == "a.bmp"
    assert encoder.encoded == 0


def test_a_raw_file_and_its_jpeg_are_one_photo_whichever_comes_first(photos, library):
    raw, jpeg = write_photo(library / "shot.dng", 50, format="PNG"), library / "shot.jpg"
    photos.add(library)
    name = ids_by_path(photos)[raw]
    write_photo(jpeg, 50)
    assert counts(photos.add(library)) == {"updated": 1, "unchanged": 6}
    assert ids_by_path(photos)[jpeg] == name and len(photos) == 7
    assert counts(photos.add([raw, jpeg])) == {"unchanged": 1}
    assert photos.update({"best": True}, paths=raw) == 1
    jpeg.unlink()
    assert counts(photos.add(library)) == {"updated": 1, "unchanged": 6}
    assert by_path(photos, where={"best": True})[raw].id == name


def test_bad_files_are_reported_each_time_and_shift_nothing(photos, library, monkeypatch):
    (library / "aa.jpg").write_bytes(b"not a photo")
    (library / "empty.png").touch()
    first = photos.add(library)
    assert [path.name for path, reason in first.skipped if reason] == ["aa.jpg", "empty.png"]
    for path in by_path(photos):
        assert photos.search(image=path, k=1)[0].path == path
    with monkeypatch.context() as patch:
        patch.delattr(encode, "_read")
        assert photos.add(library).skipped == first.skipped
    write_photo(library / "aa.jpg", 99)
    (library / "empty.png").unlink()
    assert counts(photos.add(library)) == {"added": 1, "unchanged": 6}
    assert photos.info().skipped == 0


def test_a_passing_error_is_tried_again(photos, library, encoder, monkeypatch):
    def denied(path):
        raise PhotoError("permission denied") from PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(encoder, "prepare", denied)
        assert len(photos.add(library).skipped) == 6
    assert counts(photos.add(library)) == {"added": 6}


def test_a_photo_that_breaks_keeps_its_metadata_until_it_is_restored(photos, library, before):
    (library / "a.bmp").write_bytes(b"half a download")
    assert len(photos.add(library).skipped) == 1
    assert (len(photos), photos.prune()) == (5, 0)
    write_photo(library / "a.bmp", 0)
    assert photos.add(library).skipped == []
    assert ids_by_path(photos) == before


def test_a_file_that_changes_while_it_is_read_is_left_for_next_time(photos, library, encoder):
    prepare = encoder.prepare

    def racing(path):
        pixels = prepare(path)
        if path == library / "b.bmp":
            write_photo(path, 99)
        return pixels

    encoder.prepare = racing
    assert [path for path, _ in photos.add(library).skipped] == [library / "b.bmp"]
    encoder.prepare = prepare
    photos.add(library)
    assert photos.search(image=picture(99), k=1)[0].score == pytest.approx(1)


def test_odd_names_pipes_and_loops(photos, library):
    odd = write_photo(library / os.fsdecode(b"caf\xe9 100%_'\"") / os.fsdecode(b"\xff\n.png"), 50)
    os.mkfifo(library / "pipe.jpg")
    (library / "loop").symlink_to(library)
    assert counts(photos.add(library)) == {"added": 7}
    assert counts(photos.add(library)) == {"unchanged": 7}
    assert list(by_path(photos, folder=odd.parent)) == [odd]
    assert str(odd) in photos.to_pandas()["path"].tolist()
    assert len(photos.add(library / "pipe.jpg").skipped) == 1


def test_the_collection_may_lie_inside_the_library(library, cheap):
    photos = mmsearch.Collection(library / "index", model=cheap)
    write_photo(library / "index" / "stray.png", 50)
    assert photos.add(library).added == 6


def test_a_hidden_folder_that_was_named_stays(photos, library):
    write_photo(library / ".private" / "a.png", 50)
    assert counts(photos.add([library, library / ".private"])) == {"added": 7}
    assert counts(photos.add(library)) == {"unchanged": 6}
    assert len(photos) == 7


def test_what_is_not_read_is_counted_once(photos, library):
    for name in ("film.mov", "2019/film.MP4", "2019/logo.svg", "notes.txt"):
        (library / name).write_bytes(b"x")
    for given in (library, [library, library / "2019", library / "film.mov"]):
        report = photos.add(given)
        assert (report.passed_over, report.skipped) == ({"video": 2, "SVG": 1}, [])
    assert "3 passed over" in repr(report)


def test_other_writers_get_in_while_an_add_encodes(
    photos, reopen, library, before, encoder, monkeypatch
):
    for seed, name in enumerate(["a.bmp", "b.bmp", *(f"{n}.bmp" for n in range(10))], 50):
        write_photo(library / name, seed)
    other, encode_pixels = reopen(), encoder.encode_pixels

    def meanwhile():
        other.add_vectors(random_vectors(1), ids="upload")
        photos.update({"late": True}, paths=library / "a.bmp")
        other.remove(ids=before[library / "b.bmp"]), other.prune()
        with pytest.raises(CollectionError, match="Another"):
            other.add(library)

    def slow(pixels):
        if encoder.encoded:  # after the first commit
            with ThreadPoolExecutor() as pool:
                pool.submit(meanwhile).result()
        return encode_pixels(pixels)

    monkeypatch.setattr(destination, "COMMIT_SECONDS", 0)
    monkeypatch.setattr(databases, "WAIT_SECONDS", 0.3)
    monkeypatch.setattr(encoder, "encode_pixels", slow)
    assert counts(photos.add(library)) == {"added": 11, "updated": 1, "unchanged": 4}
    now = by_path(photos)
    assert len(now) == 17 and now[None].id == "upload"
    assert now[library / "a.bmp"].metadata["late"] and "was" not in now[library / "b.bmp"].metadata


@pytest.mark.parametrize("bug", [TypeError, AttributeError])
def test_a_bug_is_not_taken_for_damage(photos, library, encoder, monkeypatch, bug):
    def broken(*_, **__):
        raise bug("an unexpected keyword")

    photos.add(library / "2019")
    with monkeypatch.context() as patch:
        patch.setattr(decode, "open_image", broken)
        patch.setattr(encoder, "prepare", lambda _: pytest.fail("the model was needed"))
        reasons = [reason for _, reason in photos.add(library).skipped]
    assert len(reasons) == 4 and all(bug.__name__ in r and "is damaged" not in r for r in reasons)
    assert (photos.info().skipped, photos.add(library).added) == (0, 4)


def test_other_languages_are_remembered_and_read_again(photos, library, monkeypatch):
    class Reader:
        """Says which languages it was made for. test_read_texts.py has the real one."""

        def __init__(self, languages):
            self.read = lambda _: "read in " + " ".join(languages)

    monkeypatch.setattr("mmsearch.photos.ocr.TextReader", Reader)
    for given, wanted in ((True, ""), (["fr", "de"], "de fr"), (None, "de fr"), ("it", "it")):
        write_photo(library / f"{given}.bmp", 50 + len(photos))
        photos.add(library, ocr=given)
        assert {hit.metadata["ocr_text"] for hit in photos.get()} == {f"read in {wanted}"}
    with pytest.raises(mmsearch.InputError, match="language"):
        photos.add(library, ocr=["Klingon"])
