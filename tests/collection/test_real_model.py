"""End to end on the shipped model, with real photos."""

import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image

import mmsearch
from mmsearch.models.model import scorer_of
from tests.collection.looking import by_path, counts

CAT, ROCKET = "b.jpg", "d.jpg"
WHAT_IS_LOADED = """
import json, sys, mmsearch
photos = mmsearch.Collection(sys.argv[1])
loaded = lambda: sorted({"torch", "faiss", "pandas", "alembic"} & set(sys.modules))
light = [photos.add(sys.argv[2]).unchanged, len(photos), photos.info().photos, loaded()]
print(json.dumps([light, photos.search("a cat")[0].path.name, loaded()]))
"""


@pytest.fixture
def photos(album, tmp_path):
    with mmsearch.Collection(shutil.copytree(album / "index", tmp_path / "index")) as collection:
        yield collection


def names(hits):
    return [hit.path.name for hit in hits]


def test_sentences_find_photos_with_the_models_scores(photos, model):
    queries = ["a cat", "eine Rakete auf der Startrampe", "🐈 zxqv"]
    found = photos.search_many(queries)
    assert [names(hits)[0] for hits in found[:2]] == [CAT, ROCKET] and len(found[2]) == 5
    [hit] = photos.search("a cat", k=1)
    assert hit.score == pytest.approx(model.score(hit.path, "a cat").total[0, 0], abs=2e-3)
    assert photos.explain("a cat", hit).score == pytest.approx(hit.score, abs=1e-4)
    assert hit.metadata["taken"].startswith("2019") and "<img" in photos.search("cat")._repr_html_()


def test_a_thing_is_outlined_and_more_like_it_looks_for_that_thing(sample_photos, tmp_path):
    def scene(name, inset=None):
        image = Image.open(sample_photos[name]).convert("RGB").resize((448, 448))
        if inset:
            image.paste(Image.open(sample_photos[inset]).resize((170, 150)), (260, 280))
        return image

    scenes = {"both": scene("rocket", "cat"), "rocket": scene("rocket"), "cat": scene("cat")}
    photos = mmsearch.Collection(tmp_path / "index")
    photos.add_images(scenes.values(), ids=scenes.keys())
    [hit] = photos.search("cat", ids="both")
    left, top, right, bottom = hit.box
    assert min(left + right, top + bottom) / 2 > 0.55 and "region" in hit.terms
    assert photos.search("a cat or a horse", ids="both")[0].box == hit.box
    assert photos.search("a cat sits in front of a rocket at dusk")[0].box is None
    assert photos.search(like=hit, ids=["rocket", "cat"])[0].id == "cat"
    [alike, _] = photos.search(like=hit.id, ids=["rocket", "cat"])
    assert (alike.id, alike.box, alike.score) == ("rocket", None, alike.visual_score)


def test_photos_find_sentences(photos, model, sample_photos):
    photos.add_sentences(["A rocket on its launch pad.", "A cat looks up.", "A cup of coffee."])
    assert photos.search_sentences(sample_photos["cat"])[0].text == "A cat looks up."
    [hit] = photos.search_sentences(sample_photos["cat"], k=1)
    assert hit.score == pytest.approx(model.score(sample_photos["cat"], hit.text).total, abs=2e-3)


def test_a_sentence_and_an_image_combine(photos, sample_photos):
    both = photos.search("a cat", image=sample_photos["rocket"], k=2)
    assert set(names(both)) == {CAT, ROCKET}


def test_without_steers_away(photos):
    query = "space travel"
    plain = names(photos.search(query, effort="fast"))
    assert set(plain[:2]) == {"a.jpg", ROCKET}
    assert names(photos.search(query, without="people"))[0] == ROCKET
    assert names(photos.search(query, without="a rocket"))[0] == "a.jpg"


def test_a_name_finds_its_photo_and_does_not_hurt_a_description(photos, album):
    rocket = album / "Pictures" / "2024" / ROCKET
    photos.update({"title": "IMG_5195 Zanzibar cat sitter"}, paths=rocket)
    found = photos.search_many(["IMG_5195", "Zanzibar", "a cat", "a cat looking up"])
    assert [names(hits)[0] for hits in found] == [ROCKET, ROCKET, CAT, CAT]


def test_confidence_tells_present_from_absent(photos):
    assert names(photos.search("a cat", min_confidence=0.5)) == [CAT]
    assert photos.search("a giraffe", min_confidence=0.5) == []
    assert all(0 <= hit.confidence <= 1 for hit in photos.search("a cat", without="people"))


def test_a_smaller_recompressed_copy_is_a_duplicate(photos, album, tmp_path):
    with Image.open(album / "Pictures" / "2019" / CAT) as image:
        image.resize((image.width * 3 // 4, image.height * 3 // 4)).save(tmp_path / "small.jpg")
    assert counts(photos.add(tmp_path / "small.jpg")) == {"added": 1}
    assert [names(group) for group in photos.duplicates()] == [[CAT, "small.jpg"]]


def test_collections_share_one_model(photos, album):
    other = mmsearch.Collection(album / "index")
    other.warm_up()
    assert other._model.scorer() is photos._model.scorer() is scorer_of(mmsearch.load_model())


def test_a_new_process_loads_only_what_it_needs(album):
    command = [sys.executable, "-c", WHAT_IS_LOADED, album / "index", album / "Pictures"]
    light, best, loaded = json.loads(subprocess.check_output(command))
    assert light == [5, 5, 5, []] and best == CAT
    assert "pandas" not in loaded and "alembic" not in loaded


def test_every_file_from_real_cameras_is_indexed(data_folder, tmp_path):
    photos = mmsearch.Collection(tmp_path / "index")
    report = photos.add(data_folder / "camera")
    assert (report.skipped, report.added) == ([], 49)
    assert len(by_path(photos, where={"latitude": {">": -90}})) > 0
