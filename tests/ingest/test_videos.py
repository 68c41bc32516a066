import shutil

import pytest
from PIL import Image
from sqlalchemy import update

import mmsearch
from benchmarks.cheap_model import picture, touch, write_photo
from benchmarks.generated_videos import held, write_video
from mmsearch.catalog import tables
from mmsearch.photos.finding import pairing
from tests.collection.looking import by_path, counts, everything, ids


def film(path, *seeds, seconds=5, **options):
    return touch(write_video(path, held([picture(s, 64) for s in seeds], seconds), **options))


def moment_like(photos, seed, **options):
    hit = photos.search(image=picture(seed, 64), **options)[0]
    return hit.path.name, hit.seconds


def test_videos_wait_to_be_asked_for_and_a_folder_remembers(photos, reopen, library):
    film(library / "2019/a.mp4", 10, 11)
    assert photos.add(library).passed_over == {"video": 1}
    assert counts(photos.add(library, videos=True)) == {"added": 1, "unchanged": 6}
    film(library / "2024/b.mov", 12)
    assert reopen().add(library / "2024").added == 1
    film(library / "c.mkv", 13)
    for choice in (False, None):
        report = photos.add(library, videos=choice)
        assert (counts(report), report.passed_over) == ({"unchanged": 8}, {"video": 1})


def test_a_video_is_one_hit_at_its_best_moment(photos, reopen, library):
    film(library / "2024/trip.mp4", *range(10, 40))
    photos.add(library, videos=True)
    for collection in (photos, reopen()):
        assert len(collection) == len(by_path(collection)) == 7
        assert moment_like(collection, 12) == ("trip.mp4", 10)
        assert moment_like(collection, 39, folder="2024") == ("trip.mp4", 145)
        assert moment_like(collection, 39, where={"duration": {">": 100}}) == ("trip.mp4", 145)
        assert moment_like(collection, 39, folder="2019")[1] is None
    pages = [photos.search("anything", k=2, offset=offset) for offset in range(0, 8, 2)]
    assert [each for page in pages for each in ids(page)] == ids(photos.search("anything"))
    [hit] = photos.search(image=picture(20, 64), k=1)
    assert photos.search(image=hit.thumbnail)[0].seconds == hit.seconds == 50
    assert photos.search(like=hit)[0].seconds == 50
    assert hit.to_dict()["seconds"] == 50
    assert photos.get(hit)[0].thumbnail.startswith(b"\xff\xd8")


def test_moments_follow_moves_copies_edits_and_removals(photos, encoder, library):
    path = film(library / "a.mp4", 10, 11, 12)
    photos.add(library, videos=True)
    photos.update({"album": "Rome"}, paths=path)
    encoded, path = encoder.encoded, path.rename(library / "2019/moved.mp4")
    assert (photos.add(library).moved, encoder.encoded) == (1, encoded)
    assert moment_like(photos, 12, where={"album": "Rome"}) == ("moved.mp4", 10)
    encoded, copy = encoder.encoded, shutil.copy(path, library / "copy.mp4")
    assert (photos.add(library).added, encoder.encoded) == (1, encoded)
    [group] = photos.duplicates()
    assert (group.kind, {hit.path for hit in group}) == ("exact", {path, copy})
    film(path, 20, 21)
    assert photos.add(library).updated == 1
    assert (moment_like(photos, 21), moment_like(photos, 12)) == (
        ("moved.mp4", 5),
        ("copy.mp4", 10),
    )
    copy.unlink()
    assert photos.add(library).missing == 1
    assert photos.search(image=picture(12, 64))[0].score < 0.5
    photos.remove(paths=path)
    assert [hit.seconds for hit in everything(photos)] == [None] * 6


def test_a_video_is_no_copy_of_its_frame_or_of_a_video_that_shares_one(photos, tmp_path):
    film(tmp_path / "library/a.mp4", 10)
    film(tmp_path / "library/b.mp4", 10, seconds=9)
    write_photo(tmp_path / "library/c.png", 10, side=64)
    photos.add(tmp_path / "library", videos=True)
    assert photos.duplicates(similarity=0.9) == []


def test_a_live_photo_is_one_hit_and_a_long_namesake_is_another(photos, library):
    for name, seconds in {"IMG_1": 3, "IMG_2": 20}.items():
        (exif := Image.Exif()).get_ifd(0x8769)[0x9003] = "2021:07:04 14:00:00"  # taken
        write_photo(library / f"{name}.JPG", seconds, exif=exif)
        filmed = {"creation_time": "2021-07-04T12:00:00Z"}
        film(library / f"{name}.MOV", seconds, seconds=seconds, tags=filmed)
    photos.add(library, videos=True)
    names = {path.name for path in by_path(photos) if path.name.startswith("IMG")}
    assert names == {"IMG_1.JPG", "IMG_2.JPG", "IMG_2.MOV"}
    assert counts(photos.add(library)) == {"unchanged": 9}
    (library / "IMG_1.JPG").unlink()
    photos.add(library)
    assert library / "IMG_1.MOV" in by_path(photos)


def test_a_damaged_video_is_skipped_and_the_rest_are_added(photos, library):
    whole = film(library / "whole.mp4", 10, 11).read_bytes()
    (library / "cut.mp4").write_bytes(whole[: len(whole) // 2])
    for _ in range(2):
        [(path, reason)] = photos.add(library, videos=True).skipped
        assert path.name == "cut.mp4" and "cut off" in reason and len(photos) == 7


def test_a_library_that_moves_keeps_its_videos_and_its_choice(photos, library):
    film(library / "a.mp4", 10, 11)
    photos.add(library, videos=True)
    moved = library.rename(library.with_name("elsewhere"))
    film(moved / "b.mp4", 12)
    assert (photos.add(moved).added, len(photos)) == (1, 8)
    assert moment_like(photos, 11) == ("a.mp4", 5)


def test_with_the_real_model(sample_photos, tmp_path):
    slides = [Image.open(path).convert("RGB").resize((320, 240)) for path in sample_photos.values()]
    video = write_video(tmp_path / "library/VID_20230506_120000.mp4", held(slides[:4], 5))
    shutil.copy(sample_photos["motorcycle"], video.parent)
    with mmsearch.Collection(tmp_path / "index") as photos:
        photos.add(video.parent, videos=True)
        for query, seconds in {"a cat": 5, "rocket May 2023": 15, "a motorcycle": None}.items():
            hit = photos.search(query)[0]
            assert hit.seconds == photos.explain(query, hit).hit.seconds == seconds
        [hit] = photos.search("coffee", min_confidence=0.5)
        assert "coffee" in mmsearch.load_model().caption(hit)[0].lower()


def test_a_choice_that_is_not_true_or_false_is_refused(photos, library):
    with pytest.raises(mmsearch.InputError, match="videos"):
        photos.add(library, videos="yes")


def test_a_video_that_a_namesake_swallowed_comes_back(photos, library, as_released, monkeypatch):
    still, video = write_photo(library / "1.jpg", 50), film(library / "1.mp4", 10)
    with monkeypatch.context() as released:
        released.setattr(pairing, "is_same_shot", lambda *_: True)
        assert photos.add(library, videos=True).added == 7
    as_released()
    assert counts(photos.add(library)) == {"added": 1, "unchanged": 7}
    assert photos.remove(paths=video) == 1 and still in by_path(photos)


def test_a_known_video_is_read_again_though_its_folder_wants_no_more(
    photos, library, encoder, as_released
):
    film(library / "VID_20230506_120000.mp4", 10)
    photos.add(library, videos=True), photos.add(library, videos=False)
    as_released(update(tables.photos).values(file_metadata="{}", taken=None))
    encoder.encoded = 0
    assert (photos.add(library).updated, encoder.encoded) == (7, 0)
    assert len(photos.get(where={"taken": "2023-05"})) == 1
