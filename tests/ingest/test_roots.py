import os
import shutil
import tempfile
from pathlib import Path

import pytest

import mmsearch
from benchmarks.cheap_model import write_photo
from mmsearch.catalog import fingerprint, folders, roots
from mmsearch.ingest import locate
from tests.collection.looking import by_path, counts, ids_by_path


@pytest.fixture
def reads(monkeypatch):
    """The files that were hashed from end to end."""
    hashed, file_digest = [], fingerprint.hashlib.file_digest

    def noting(file, name):
        hashed.append(file.name)
        return file_digest(file, name)

    monkeypatch.setattr(fingerprint.hashlib, "file_digest", noting)
    return hashed


def rebased(held, old, new):
    return {new / path.relative_to(old): name for path, name in held.items()}


@pytest.mark.parametrize("order", [["", "2024"], ["2024", ""], ["2024/d.bmp", "2024/june", ""]])
def test_overlapping_folders_double_nothing(photos, library, encoder, order):
    for name in order:
        photos.add(library / name)
    assert counts(photos.add([library / name for name in order])) == {"unchanged": 6}
    assert len(by_path(photos)) == encoder.encoded == 6
    assert list(by_path(photos, folder="june")) == [library / "2024/june/e.bmp"]


def test_a_link_to_a_known_folder_doubles_nothing(photos, library, tmp_path):
    (tmp_path / "link").symlink_to(library)
    write_photo(tmp_path / "outside" / "f.png", 50)
    (library / "linked").symlink_to(tmp_path / "outside")
    photos.add(library)
    assert counts(photos.add([tmp_path / "link", library / "linked"])) == {"unchanged": 7}


@pytest.mark.parametrize("mount_point_stays", [True, False])
def test_an_unplugged_drive_is_only_offline(photos, library, encoder, reads, mount_point_stays):
    photos.add(library)
    (library / "a.bmp").unlink()
    photos.add(library)
    before, away = ids_by_path(photos), library.rename(library.with_name("away"))
    if mount_point_stays:
        library.mkdir()
    for name in ("", "2019"):
        report = photos.add(library / name)
        assert (counts(report), report.offline, report.skipped) == ({}, [library], [])
    assert photos.prune() == 0 and ids_by_path(photos) == before
    assert [folder.online for folder in photos.info().folders] == [False]
    away.replace(library)
    reads.clear()
    assert counts(photos.add(library)) == {"unchanged": 5, "missing": 1}
    assert (reads, encoder.encoded, photos.prune()) == ([], 6, 1)


def test_a_known_folder_is_offline_to_its_parent_too(photos, library):
    photos.add(library / "2019")
    photos.add(library)
    photos.add(library / "2024")  # only ever a part of the library
    shutil.rmtree(library / "2019"), shutil.rmtree(library / "2024")
    report = photos.add(library)
    assert (counts(report), report.offline) == ({"unchanged": 2, "missing": 2}, [library / "2019"])


@pytest.mark.parametrize("order", [["2019", ""], ["", "2019"]])
@pytest.mark.parametrize(("kept", "folder_stays"), [(1, True), (1, False), (0, True)])
def test_an_emptied_inbox_inside_the_library_is_not_offline(
    photos, library, order, kept, folder_stays
):
    inbox = library / "2019"
    for seed in range(50, 54):
        write_photo(inbox / f"{seed}.bmp", seed)
    for name in order:
        photos.add(library / name)
    photos.update({"from": "inbox"}, paths=inbox)
    kept and (inbox / "50.bmp").rename(library / "2024" / "kept.bmp")
    shutil.rmtree(inbox)
    folder_stays and inbox.mkdir()
    report = photos.add(library)
    assert (report.added, report.moved, report.missing, report.offline) == (0, kept, 6 - kept, [])
    assert len(by_path(photos, where={"from": "inbox"})) == kept
    assert all(folder.online for folder in photos.info().folders)
    assert (photos.prune(), len(photos)) == (6 - kept, 4 + kept)


def test_another_drive_inside_the_library_can_be_unplugged(photos, library):
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == library.stat().st_dev:
        pytest.skip("needs a second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as drive:
        write_photo(Path(drive) / "trip" / "f.png", 50)
        (library / "usb").symlink_to(drive)
        assert photos.add(library).added == 7
    (library / "usb").unlink()
    (library / "usb").mkdir()
    assert photos.add(library).offline == [library / "usb"]
    assert (photos.prune(), len(photos)) == (0, 7)


@pytest.mark.parametrize("copy", [shutil.copy2, shutil.copy], ids=["times kept", "times lost"])
@pytest.mark.parametrize("added", ["drive/Pictures", "drive"])
def test_a_library_moves_drive_without_being_read(photos, library, tmp_path, reads, copy, added):
    photos.add(library)
    before, new = ids_by_path(photos), tmp_path / "drive" / "Pictures"
    shutil.copytree(library, new, copy_function=copy)
    shutil.rmtree(library)
    reads.clear()
    assert counts(photos.add(tmp_path / added)) == {"moved": 6}
    assert ids_by_path(photos) == rebased(before, library, new) and reads == []
    assert counts(photos.add(new)) == {"unchanged": 6}
    assert all(folder.online for folder in photos.info().folders)


def test_a_library_that_moved_and_changed(photos, library, tmp_path):
    photos.add(library)
    new = library.rename(tmp_path / "new")
    (new / "a.bmp").unlink()
    write_photo(new / "b.bmp", 50), write_photo(new / "c.bmp", 51)
    assert counts(photos.add(new)) == {"moved": 4, "missing": 1, "updated": 1, "added": 1}


def test_another_library_with_the_same_names_is_not_mistaken_for_it(photos, library, tmp_path):
    photos.add(library)
    before = ids_by_path(photos)
    for seed, path in enumerate(before, 50):
        write_photo(tmp_path / "other" / path.relative_to(library), seed)
    shutil.rmtree(library)
    assert counts(photos.add(tmp_path / "other")) == {"added": 6}
    assert before.items() < ids_by_path(photos).items()


def test_a_copy_from_an_unplugged_drive_leaves_the_original_alone(photos, library, tmp_path):
    photos.add(library)
    before = ids_by_path(photos)
    (tmp_path / "laptop").mkdir()
    shutil.copy2(library / "a.bmp", tmp_path / "laptop")
    library.rename(tmp_path / "away")
    assert counts(photos.add(tmp_path / "laptop")) == {"added": 1}
    assert before.items() < ids_by_path(photos).items()


def test_photos_move_between_folders_and_out_of_an_emptied_inbox(photos, library, tmp_path):
    inbox = [write_photo(tmp_path / "inbox" / f"{seed}.png", seed) for seed in (50, 51, 52)]
    photos.add([library, tmp_path / "inbox"])
    before = ids_by_path(photos)
    inbox[0].rename(library / "50.png")
    assert counts(photos.add(library)) == {"moved": 1, "unchanged": 6}
    for path in inbox[1:]:
        path.rename(library / "2019" / path.name)
    report = photos.add([library, tmp_path / "inbox"])
    assert counts(report) == {"moved": 2, "unchanged": 7}
    assert set(ids_by_path(photos).values()) == set(before.values())


def test_each_machine_has_the_library_where_it_mounts_it(reopen, library, tmp_path, monkeypatch):
    monkeypatch.setattr(roots.platform, "node", lambda: "first")
    reopen().add(library)
    before, there = ids_by_path(reopen()), library.rename(tmp_path / "mounted")
    monkeypatch.setattr(roots.platform, "node", lambda: "second")
    assert counts(reopen().add(there)) == {"moved": 6}
    assert ids_by_path(reopen()) == rebased(before, library, there)
    monkeypatch.setattr(roots.platform, "node", lambda: "first")
    assert ids_by_path(reopen()) == before
    monkeypatch.setattr(roots.platform, "node", lambda: "a new container")
    assert counts(reopen().add(there)) == {"unchanged": 6}


def tag(path):
    with path.open("ab") as file:
        file.write(b"a tag")


@pytest.mark.parametrize(
    ("change", "outcome"),
    [(tag, "updated"), (lambda path: path.rename(path.with_stem(f"new {path.stem}")), "moved")],
)
def test_a_new_host_name_and_a_change_to_every_file(reopen, library, monkeypatch, change, outcome):
    reopen().add(library / "2019"), reopen().add(library)
    before = ids_by_path(reopen())
    for path in before:
        change(path)
    monkeypatch.setattr(roots.platform, "node", lambda: "a new container")
    assert counts(reopen().add(library)) == {outcome: 6}
    assert sorted(ids_by_path(reopen()).values()) == sorted(before.values())


def test_a_library_that_a_new_host_name_doubled_becomes_one(reopen, library, monkeypatch):
    reopen().add(library)
    reopen().update({"album": "Rome"}, paths=library)
    for path in by_path(reopen()):
        tag(path)
    monkeypatch.setattr(roots.platform, "node", lambda: "a new container")
    with monkeypatch.context() as released:
        released.setattr(locate, "_look_the_same", lambda *_: False)
        assert reopen().add(library).added == 6
    reopen().add(library)
    assert len(by_path(reopen(), where={"album": "Rome"})) == len(reopen()) == 6


def test_the_same_names_on_another_machine_may_be_other_photos(
    reopen, library, encoder, monkeypatch
):
    reopen().add(library)
    for seed, path in enumerate(by_path(reopen()), 50):
        write_photo(path, seed, side=24)
    monkeypatch.setattr(roots.platform, "node", lambda: "second")
    assert counts(reopen().add(library)) == {"added": 6}
    encoder.encoded = 0
    assert counts(reopen().add(library)) == {"unchanged": 6}
    assert (len(reopen()), encoder.encoded) == (12, 0)


def test_the_same_path_on_another_machine_may_be_another_library(reopen, library, monkeypatch):
    reopen().add(library)
    shutil.rmtree(library)
    write_photo(library / "mine.png", 50)
    monkeypatch.setattr(roots.platform, "node", lambda: "second")
    assert counts(reopen().add(library)) == {"added": 1}
    assert (reopen().prune(), len(reopen())) == (0, 7)


def test_a_collection_folder_can_be_copied_or_moved(folder, library, cheap, tmp_path):
    photos = mmsearch.Collection(folder, model=cheap)
    photos.add(library)
    before = photos.search("anything")
    copy = shutil.copytree(folder, tmp_path / "a copy? 100% ünï")
    photos.close()
    for place in (copy, folder.rename(tmp_path / "moved")):
        assert mmsearch.Collection(place, model=cheap).search("anything") == before
        assert counts(mmsearch.Collection(place, model=cheap).add(library)) == {"unchanged": 6}


def test_many_folders_are_found_as_a_few_are(photos, library, monkeypatch):
    photos.add(library / "2024/june"), photos.add(library / "2019"), photos.add(library)
    photos.add_images(library / "a.bmp")
    for names in (["june"], ["2024", "2019"], ["2024/june", "library/2019"], ["."]):
        with monkeypatch.context() as many:
            many.setattr(folders, "MOST_SEEKS", 0)
            read = set(by_path(photos, folder=names))
        assert read and read == set(by_path(photos, folder=names * 2))  # which is not remembered
