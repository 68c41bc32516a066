import shutil

import numpy as np
import pytest
from PIL import Image

from benchmarks.cheap_model import random_vectors, unit
from benchmarks.ranking.duplicates import bill, burst, next_shot, scaled
from mmsearch.collection import clusters, duplicates
from tests.collection.looking import ids


@pytest.fixture
def database():
    """Nothing here depends on it."""


def groups(photos, **options):
    found = photos.duplicates(**options)
    names = [[hit.path.stem if hit.path else hit.id for hit in each] for each in found]
    return {" ".join(sorted(each)): group.kind for each, group in zip(names, found, strict=True)}


@pytest.fixture
def bills(tmp_path):
    """To the tiny model, they all look the same."""
    (folder := tmp_path / "bills").mkdir()
    for name, page in {"a": bill(0), "b": bill(1), "c": bill(2), "digit": bill(0, cents=8)}.items():
        page.save(folder / f"{name}.png")
    return folder


def test_only_copies_are_grouped_and_each_group_says_of_what_kind(photos, bills):
    scaled(bill(0), 0.6).save(bills / "small.jpg", quality=70)
    shutil.copy(bills / "b.png", bills / "b2.png")
    photos.add(bills)
    assert groups(photos) == {"a small": "copy", "b b2": "exact"}
    assert groups(photos, similarity=0.8, bursts=False) == groups(photos)
    everything = {"a b b2 c digit small": "similar"}
    assert groups(photos, bursts=True) == groups(photos, similarity=0.8) == everything
    assert "exact" in repr(photos.duplicates()[1])


def test_a_burst_and_another_colour_are_no_copies(photos, sample_photos, tmp_path):
    (folder := tmp_path / "shots").mkdir()
    cat = Image.open(sample_photos["cat"]).convert("RGB")
    recoloured = cat.copy()
    recoloured.paste(Image.merge("RGB", cat.crop((0, 0, 60, 60)).split()[::-1]))
    for name, image in {"a": cat, "b": next_shot(cat), "c": recoloured}.items():
        image.save(folder / f"{name}.png")
    cat.save(folder / "d.jpg", quality=40)
    photos.add(folder)
    assert groups(photos) == {"a d": "copy"}
    assert groups(photos, bursts=True) == {"a b c d": "similar"}


def test_a_photo_without_a_readable_file_is_unconfirmed_and_links_nothing(photos, bills):
    for name in ("b2", "c2"):
        shutil.copy(bills / f"{name[0]}.png", bills / f"{name}.png")
    photos.add(bills)
    (bills / "b2.png").unlink()
    assert groups(photos) == {"b b2": "unconfirmed", "c c2": "exact"}
    bill(5).save(bills / "b2.png")
    assert groups(photos) == {"c c2": "exact"}
    (bills / "b2.png").write_bytes(b"damaged")
    assert groups(photos) == {"b b2": "unconfirmed", "c c2": "exact"}
    photos.remove(paths=bills / "b2.png")
    photos.add_images(bill(1), ids="upload")
    assert groups(photos) == {"b upload": "unconfirmed", "c c2": "exact"}


def test_the_original_comes_first_and_filters_narrow_the_groups(photos, sample_photos, tmp_path):
    (folder := tmp_path / "shots/sent").mkdir(parents=True)
    cat, exif = Image.open(sample_photos["cat"]).convert("RGB"), Image.Exif()
    exif[0x0110] = "A camera"
    cat.save(folder.parent / "original.jpg", quality=85, exif=exif)
    shutil.copy(folder.parent / "original.jpg", folder.parent / "original (2).jpg")
    for name, (factor, quality) in {"a": (0.5, 95), "b": (1, 60), "c": (1, 100)}.items():
        scaled(cat, factor).save(folder / f"{name}.jpg", quality=quality)
    photos.add([folder, folder.parent])
    [group] = photos.duplicates()
    assert [hit.path.stem for hit in group] == ["original", "original (2)", "c", "b", "a"]
    assert groups(photos, folder="sent") == {"a b c": "copy"}
    assert groups(photos, where={"camera": "A camera"}) == {"original original (2)": "exact"}
    assert groups(photos, ids=group[:1]) == groups(photos, ids=[]) == {}


def test_the_sharpest_of_a_burst_comes_first(photos, sample_photos, tmp_path):
    (folder := tmp_path / "shots").mkdir()
    for name, shot in zip(
        "cadb", burst(Image.open(sample_photos["cat"]).convert("RGB"), 0), strict=True
    ):
        shot.save(folder / f"{name}.jpg", quality=90)
    photos.add(folder)
    [group] = photos.duplicates(similarity=0.8)
    assert (group.kind, len(group), group[0].path.stem) == ("similar", 4, "c")


def test_a_smaller_copy_may_be_less_similar(photos, sample_photos, tmp_path, monkeypatch):
    (folder := tmp_path / "shots").mkdir()
    cat = Image.open(sample_photos["cat"]).convert("RGB")
    cat.save(folder / "a.png")
    scaled(cat, 0.5).save(folder / "small.jpg", quality=50)
    scaled(cat.rotate(5), 0.7).save(folder / "other.png")
    photos.add(folder)
    vectors = photos.get().vectors()
    strict = float(np.triu(vectors @ vectors.T, 1).max() + 1) / 2  # which no pair reaches
    assert groups(photos, similarity=strict) == {}
    monkeypatch.setattr(duplicates, "DUPLICATE_SIMILARITY", strict)
    for bursts in (False, True):
        assert groups(photos, similarity=strict, bursts=bursts) == {"a small": "copy"}


def test_a_link_is_no_copy_of_its_file(photos, bills):
    shutil.copy(bills / "a.png", link := bills / "link.png")
    photos.add(bills)
    link.unlink()
    link.symlink_to(bills / "a.png")
    assert photos.duplicates() == []


def test_two_tight_sets_that_are_near_each_other_are_one(photos):
    first = random_vectors(1)
    second = unit(first + 0.2 * random_vectors(1, seed=1))
    sets = np.repeat(np.vstack([first, second]), 40, axis=0) + 0.01 * random_vectors(80, seed=2)
    photos.add_vectors(np.vstack([sets, random_vectors(50, seed=3)]), ids=range(130))
    [group] = photos.duplicates()
    assert (ids(group), group.kind) == (list(map(str, range(80))), "unconfirmed")
    assert list(map(len, photos.duplicates(similarity=0.99))) == [40, 40]


def test_pairs_that_may_stray_make_no_chains():
    angles = np.cumsum([0, 0.45, 0.5, 0.55, 0.42, 0.7])  # cosines from 0.76 to 0.91
    vectors = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)
    labels = clusters.cluster(6, vectors.__getitem__, 0.93, lambda a, b: a != b)
    assert labels.tolist() == [0, 0, 2, 3, 3, 5]


@pytest.mark.parametrize("seed", range(5))
def test_clusters_are_those_of_comparing_every_pair(monkeypatch, seed):
    for name, value in {"ROWS": 50, "COLUMNS": 16, "DIRECTIONS": 3}.items():
        monkeypatch.setattr(clusters, name, value)
    monkeypatch.setattr(clusters, "PRODUCTS_FOR_A_PAIR", seed * 20)
    vectors = unit(np.random.default_rng(seed).normal(size=(200, 5)))
    linked = vectors @ vectors.T >= 0.93 - clusters.ROUNDING
    for _ in range(8):
        linked = linked @ linked
    labels = clusters.cluster(200, vectors.__getitem__, 0.93)
    assert labels.tolist() == linked.argmax(axis=1).tolist() and 5 < len(set(labels)) < 150
