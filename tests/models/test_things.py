import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import mmsearch
from mmsearch.encoders.regions import BASIS, cluster, region_packer, region_queries
from mmsearch.index.regions import GRID, ROW_BYTES, coordinates
from mmsearch.models.default.vocabulary import as_bare_phrase
from mmsearch.models.model import scorer_of
from mmsearch.models.things import shipped_things, tags


@pytest.fixture(scope="module")
def scenes(sample_photos):
    """Three scenes, each with and without a small cat near its lower left corner."""
    cat, made = Image.open(sample_photos["cat"]).convert("RGB").resize((130, 110)), {}
    for name in ("coffee", "rocket", "motorcycle"):
        made[name] = Image.open(sample_photos[name]).convert("RGB").resize((448, 448))
        made[f"{name} with cat"] = made[name].copy()
        made[f"{name} with cat"].paste(cat, (20, 320))
    return made


@pytest.fixture(scope="module")
def photos(scenes, model, tmp_path_factory):
    with mmsearch.Collection(tmp_path_factory.mktemp("things"), model=model) as photos:
        photos.add_images(list(scenes.values()), ids=list(scenes))
        yield photos


def test_a_small_thing_is_found_and_outlined(photos):
    hits = photos.search("cats", k=None, min_confidence=0.5)
    assert {hit.id for hit in hits} == {f"{n} with cat" for n in ("coffee", "rocket", "motorcycle")}
    for left, top, right, bottom in (hit.box for hit in hits):
        assert 20 < 448 * (left + right) / 2 < 150
        assert 320 < 448 * (top + bottom) / 2 < 430


def test_like_a_hit_finds_its_thing_and_not_its_scene(photos):
    hit = next(each for each in photos.search("cat") if each.id == "coffee with cat")
    found = [each.id for each in photos.search(like=hit)]
    assert found.index("coffee") > max(found.index(n) for n in found if n.endswith("cat"))


def test_search_score_and_explain_have_the_same_region_term(photos, scenes, model):
    for query in ("cat", "a small cat beside a cup of coffee"):
        hit = photos.search(query, pixels_only=True)[0]
        term = model.score(scenes[hit.id], query).terms["region"].item()
        explained = photos.explain(query, hit, pixels_only=True).hit.terms["region"]
        assert hit.terms["region"] == pytest.approx(term, abs=1e-4) == explained


def test_a_word_does_not_beat_a_photos_own_caption_by_its_regions(scenes, model):
    sentences = [
        "a cup",
        "coffee",
        "a cup of espresso with a spoon on a red saucer on a wooden table",
    ]
    scores = model.score(scenes["coffee"], sentences)
    assert sum(scores.terms.values()).argmax() == 2


def test_a_common_thing_needs_no_text_tower(model, monkeypatch):
    encoder, things = scorer_of(model).encoder, shipped_things()
    some = things.words[::400]
    assert (things.encode(some, None) * encoder.encode_sentences(some)).sum(1).min() > 0.998
    monkeypatch.setattr(encoder, "encode_sentences", None)
    assert model.reconstruct(["Dogs", "a fire hydrant", *tags()]).shape == (2 + len(tags()), 768)


def test_no_tag_is_another_in_the_plural():
    assert len({as_bare_phrase(tag) for tag in tags()}) == len(tags())


def test_regions_leave_the_vector_as_it_is_in_any_batch(model, scenes):
    encoder, images = scorer_of(model).encoder, list(scenes.values())[:2]
    images.append(Image.new("RGB", (8, 8)))
    vectors, rows = encoder.images_with_regions(images)
    assert rows.shape == (3, ROW_BYTES)
    assert np.isfinite(coordinates(rows)).all()
    np.testing.assert_allclose(vectors, encoder.encode_images(images), atol=1e-6)
    if encoder.precision == "int8":
        assert np.array_equal(rows[1:2], encoder.images_with_regions(images[1:2])[1])


def test_one_odd_patch_gets_a_region_of_its_own():
    patches = torch.randn(1, GRID**2, 64, generator=torch.Generator().manual_seed(0)) * 0.05
    patches[0, :, 0], patches[0, 77, :2] = 1, torch.tensor([0, 1.0])
    regions, region_of = cluster(torch.nn.functional.normalize(patches, dim=-1))
    assert (region_of[0] == region_of[0, 77]).sum() == 1
    assert regions[0, region_of[0, 77], 1] > 0.9


def test_two_bits_keep_the_products_with_queries(model, scenes):
    encoder, queries = scorer_of(model).encoder, model.reconstruct(tags())
    pixels = torch.tensor(encoder.prepare(scenes["coffee with cat"])[None], device=encoder.device)
    with torch.inference_mode():
        patches = encoder.patch_head()(encoder.image_tower().tokens(pixels)).cpu()
    exact = cluster(torch.nn.functional.normalize(patches - load_file(BASIS)["centre"], dim=-1))[0]
    stored = coordinates(region_packer(torch.device("cpu"))(patches).numpy())
    products = stored @ region_queries(queries).T, exact.numpy() @ queries.T
    assert np.corrcoef(*(each.ravel() for each in products))[0, 1] > 0.95
