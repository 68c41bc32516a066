"""With the real captioner. Every candidate counts as close, so that each is looked at."""

import shutil

import pytest
from PIL import Image

import mmsearch
from benchmarks.generated_videos import held, write_video
from mmsearch.models import large_encoder
from mmsearch.models.captioner import Captioner
from mmsearch.ranking import deep

QUERY = "a cat with green eyes"
LOAD = large_encoder._load.__wrapped__  # the real one, without its cache


@pytest.fixture(autouse=True)
def looked(monkeypatch):
    """The size of each batch that the captioner has looked at."""
    for margin in ("MARGIN", "LARGE_MARGIN"):
        monkeypatch.setattr(deep, margin, 1)
    sizes, look = [], Captioner.look

    def counting(captioner, pixels):
        sizes.extend([len(pixels)] if pixels.std() else [])  # not the blank of the prior
        return look(captioner, pixels)

    monkeypatch.setattr(Captioner, "look", counting)
    return sizes


@pytest.fixture
def pair(sample_photos, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name in ("cat", "coffee"):
        shutil.copy(sample_photos[name], folder / f"{name[1]}.png")
    with mmsearch.Collection(tmp_path / "index") as photos:
        photos.add(folder)
        yield photos, folder


def terms(photos):
    return [hit.terms for hit in photos.search(QUERY, effort="deep")]


def test_a_photo_is_looked_at_once_and_then_needs_no_file(pair, looked, tmp_path):
    photos, folder = pair
    catalogue = (tmp_path / "index/catalog.sqlite").read_bytes()
    first = terms(photos)
    assert [set(each) for each in first] == [{"visual", "region", "text", "large", "deep"}] * 2
    assert (terms(photos), photos.refine(), sum(looked)) == (first, 0, 2)
    assert (tmp_path / "index/catalog.sqlite").read_bytes() == catalogue

    (tmp_path / "index/refined.sqlite").unlink()
    assert photos.refine(ids=photos.get(k=1)) == photos.refine() == 1
    folder.rename(tmp_path / "unplugged")
    assert terms(photos) == [pytest.approx(each, abs=0.001) for each in first]
    why = photos.explain(QUERY, photos.search(QUERY)[0], effort="deep")
    assert why.terms == pytest.approx(terms(photos)[0], abs=1e-5) and sum(looked) == 4
    gains = dict(zip(why.deep_gains.words, why.deep_gains.forward, strict=True))
    assert max(gains, key=gains.get) == "cat"
    assert "large captioner" in str(why) and "large captioner</div>" in why._repr_html_()


def test_deep_works_where_nothing_can_be_kept(pair, tmp_path):
    photos, folder = pair
    (tmp_path / "index/refined.sqlite").mkdir()
    Image.new("RGB", (50, 50)).save(folder / "o.png")  # edited since it was added
    assert ["deep" in each for each in terms(photos)] == [True, False]
    with pytest.raises(mmsearch.CollectionError, match="can be written"):
        photos.refine()


def test_uploads_are_refined_as_they_come(sample_photos, looked, tmp_path):
    cat, coffee = (Image.open(sample_photos[name]) for name in ("cat", "coffee"))
    with mmsearch.Collection(tmp_path) as shop:
        shop.add_images([cat, b"no image"], ids=["a", "bad"], refine=True)
        shop.add_images([sample_photos["coffee"].read_bytes()], ids="b")
        assert ["deep" in each for each in terms(shop)] == [True, False]
        with pytest.warns(UserWarning, match="1 photos were not refined"):
            assert shop.refine() == 0
        shop.add_sentences(["a cat with green eyes", "a dog with green eyes"])
        standard, found = (
            shop.search_sentences(shop.get("a")[0], effort=e) for e in ("standard", "deep")
        )
        assert found[0].text == QUERY and found[0].text_score != standard[0].text_score
        shop.add_images(coffee, ids="a")
        assert not any("deep" in each for each in terms(shop)) and sum(looked) == 1


def test_each_moment_of_a_video_has_its_own_look(pair, sample_photos):
    photos, folder = pair
    slides = [Image.open(sample_photos[name]).resize((320, 240)) for name in ("rocket", "cat")]
    write_video(folder / "videos/a.mp4", held(slides, 5))
    photos.add(folder, videos=True)
    assert photos.refine(folder="videos") == 2
    [hit] = photos.search(QUERY, folder="videos")
    (folder / "videos/a.mp4").unlink()
    assert photos.explain(QUERY, hit, effort="deep").terms["deep"] > 0


def test_without_the_large_encoder_deep_warns_and_goes_on(pair, monkeypatch, tmp_path):
    monkeypatch.setenv("MMSEARCH_LARGE_ENCODER", str(tmp_path / "empty"))
    monkeypatch.setattr(large_encoder, "_load", LOAD)
    with pytest.warns(UserWarning, match="without its large encoder.*MMSEARCH_LARGE_ENCODER"):
        assert set(terms(pair[0])[0]) == {"visual", "region", "text", "deep"}
