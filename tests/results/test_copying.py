import pytest

from mmsearch import Hit, Hits, InputError


def hits_of(*paths):
    return Hits(Hit(str(number), path, {}, 1.0, None, 1.0) for number, path in enumerate(paths))


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_namesakes_are_all_kept_and_copying_again_adds_nothing(tmp_path):
    hits = hits_of(*(written(tmp_path / name / "IMG_0001.jpg", name) for name in "ab"))
    album = written(tmp_path / "album/IMG_0001.jpg", "mine").parent
    assert hits.copy_to(album) == hits.copy_to(album)
    assert contents(album) == {
        "IMG_0001.jpg": "mine",
        "IMG_0001 (2).jpg": "a",
        "IMG_0001 (3).jpg": "b",
    }
    assert (album / "IMG_0001 (2).jpg").stat().st_mtime_ns == hits[0].path.stat().st_mtime_ns


def test_a_file_is_not_copied_onto_itself_or_through_a_link(tmp_path):
    photo = written(tmp_path / "a/x.jpg", "x")
    assert hits_of(photo).copy_to(photo.parent) == [photo]
    (tmp_path / "x.jpg").symlink_to(tmp_path / "elsewhere")
    assert hits_of(photo).copy_to(tmp_path) == [tmp_path / "x (2).jpg"]
    assert photo.read_text() == "x" and not (tmp_path / "elsewhere").exists()


def test_hits_without_a_file_are_counted_in_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="2 of 3 hits were not copied"):
        hits_of(None, tmp_path / "gone.jpg", written(tmp_path / "a.jpg", "a")).copy_to(
            tmp_path / "b"
        )
    assert contents(tmp_path / "b") == {"a.jpg": "a"}


def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    photo = written(tmp_path / "a.jpg", "a")
    with pytest.raises(InputError, match="Name a folder"):
        hits_of(photo).copy_to(photo)


@pytest.mark.parametrize("link", [False, True])
def test_an_album_within_the_library_does_not_grow(tmp_path, link):
    written(tmp_path / "a/x.jpg", "1"), written(tmp_path / "b/x.jpg", "2")
    written(tmp_path / "b/renamed.jpg", "1")
    for new in (2, 0, 0):
        copies = hits_of(*sorted(tmp_path.rglob("*.jpg"))).copy_to(tmp_path / "album", link=link)
        assert (len(copies), copies.new) == (2, new)
        assert contents(tmp_path / "album") == {"x.jpg": "1", "x (2).jpg": "2"}
        assert all(path.is_symlink() == link for path in copies)


def test_a_link_is_no_copy(tmp_path):
    hits = hits_of(written(tmp_path / "a/x.jpg", "x"))
    hits.copy_to(tmp_path / "album", link=True)
    assert [path.is_symlink() for path in hits.copy_to(tmp_path / "album")] == [False]
