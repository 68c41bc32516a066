import io
import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageSequence

from benchmarks.cheap_model import picture, random_vectors, write_photo
from mmsearch.errors import InputError, PhotoError
from tests.collection.looking import by_path, counts
from tests.ingest.sidecars import UPSIDE_DOWN, write_xmp

SEEDS = range(20)  # more than are read ahead


def png(seed, side=16):
    picture(seed, side).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def frames(folder):
    first, *rest = map(picture, SEEDS)
    first.save(folder / "pages.tif", save_all=True, append_images=rest)
    with Image.open(folder / "pages.tif") as pages:
        yield from ImageSequence.Iterator(pages)


def closed_streams(folder):
    for seed in SEEDS:
        with write_photo(folder / f"{seed}.png", seed).open("rb") as file:
            yield file


def closed_images(folder):
    for seed in SEEDS:
        with Image.open(write_photo(folder / f"{seed}.png", seed)) as image:
            yield image


def one_path(folder):
    return (write_photo(folder / "frame.png", seed) for seed in SEEDS)


def one_buffer(folder):
    buffer = bytearray()
    for seed in SEEDS:
        buffer[:] = png(seed)
        yield buffer


class OneArray:
    """Iterable, but no iterator."""

    def __init__(self, folder):
        self.array = np.zeros((16, 16, 3), np.uint8)

    def __iter__(self):
        for seed in SEEDS:
            self.array[:] = picture(seed)
            yield self.array


def one_batch(folder):
    return np.stack([picture(seed) for seed in SEEDS])


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    "make", [frames, closed_streams, closed_images, one_path, one_buffer, OneArray, one_batch]
)
def test_each_image_of_a_generator_is_stored_as_it_was_given(photos, cheap, tmp_path, make):
    assert counts(photos.add_images(make(tmp_path), ids=SEEDS)) == {"added": 20}
    assert [int(photos.search(image=picture(seed), k=1)[0].id) for seed in SEEDS] == list(SEEDS)
    wanted = cheap.encode_images(list(map(picture, SEEDS)))
    assert np.array_equal(cheap.encode_images(make(tmp_path)), wanted)


@pytest.mark.parametrize(("images", "word"), [(2, "fewer"), (4, "more")])
@pytest.mark.parametrize("labels", [{"ids": "abc"}, {"metadata": [{}] * 3}])
@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_generator_of_another_length_is_an_error(photos, images, word, labels):
    saved = min(images, 3)
    with pytest.raises(InputError, match=f"{word} images than the 3 .* first {saved} images"):
        photos.add_images(map(picture, range(images)), **{k: list(v) for k, v in labels.items()})
    assert len(photos) == saved


def test_the_same_bytes_under_the_same_id_are_not_encoded_again(photos, encoder, tmp_path):
    photos.add_images([png(0), png(1), png(2)], ids=list("abc"), metadata={"price": 1})
    (tmp_path / "b.png").write_bytes(png(1))
    again = [io.BytesIO(png(0)), tmp_path / "b.png", png(3)]
    report = photos.add_images(again, ids=list("abc"), metadata=[None, {"price": 2}, None])
    assert (counts(report), encoder.encoded) == ({"unchanged": 1, "updated": 2}, 4)
    found = [photos.search(image=picture(seed), k=1)[0] for seed in (0, 1, 3)]
    assert [(hit.id, hit.metadata["price"]) for hit in found] == [("a", 1), ("b", 2), ("c", 1)]


def test_a_thumbnail_is_shown_and_goes_with_its_image(photos, encoder):
    photos.add_images([png(0, side=1000), png(1)], ids=["a", "b"])
    assert "<img" not in photos.search("anything")._repr_html_()
    photos.add_images(png(0, side=1000), ids="a", thumbnails=True)
    assert encoder.encoded == 2
    for hits in (photos.search("anything"), photos.get()):
        assert hits._repr_html_().count("<img") == 1
    hit, bare = photos.get(["a", "b"])
    assert Image.open(io.BytesIO(hit.thumbnail)).size == (270, 270) and bare.thumbnail is None
    assert "thumbnail" not in json.dumps(asdict(hit))
    photos.add_images(png(2), ids="a")
    assert photos.get("a")[0].thumbnail is None


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_hit_is_an_image(photos, cheap, library):
    write_xmp(library / "b.bmp", orientation=UPSIDE_DOWN)
    photos.add(library)
    turned = by_path(photos)[library / "b.bmp"]
    photos.add_images([turned], ids="shown", thumbnails=True)
    photos.add_images(np.array(picture(50)), ids="bare")
    shown, bare = photos.get(["shown", "bare"])
    vectors = cheap.encode_images([picture(1).rotate(180), turned, shown])
    assert vectors[1] @ vectors[0] == pytest.approx(1) and vectors[2] @ vectors[0] > 0.5
    assert len(cheap.caption(photos.search("anything", folder=library))) == 6
    assert cheap.score(turned, "a dog").total.shape == (1, 1)
    with pytest.raises(PhotoError, match="'bare'.*thumbnails=True"):
        cheap.caption(bare)


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_vectors_come_in_many_containers(photos):
    vectors = random_vectors(2)
    learning = torch.tensor(vectors, requires_grad=True)
    for given in (learning, list(learning), pd.Series(list(vectors)), iter(vectors)):
        photos.add_vectors(given, ids=torch.arange(2))
        assert photos.search(like=1, k=2)[1].score == pytest.approx(
            vectors[0] @ vectors[1], abs=1e-3
        )
    with pytest.raises(InputError, match="zeros"):
        photos.add_vectors(vectors * 1e-22)


def test_a_url_says_to_fetch_it(photos):
    with pytest.raises(InputError, match="Fetch it first"):
        photos.add("https://photos.example/a.jpg")
