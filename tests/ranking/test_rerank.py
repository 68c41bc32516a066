import numpy as np
import pytest
import torch
from PIL import Image

from mmsearch.models.captioner import REQUEST, Captioner, first_sentence
from mmsearch.models.model import scorer_of
from mmsearch.ranking import deep
from mmsearch.ranking.looks import Subject
from mmsearch.ranking.ranking import shortlist
from mmsearch.ranking.rerank import Plan, rerank_photos, rerank_sentences

CAT = "a close up of a cat with green eyes"


@pytest.fixture(scope="module")
def scorer(model):
    return scorer_of(model)


@pytest.fixture(scope="module")
def paths(sample_photos):
    return [sample_photos[name] for name in ("coffee", "motorcycle", "cat")]


@pytest.fixture(scope="module")
def vectors(model, paths):
    return model.encode_images(paths)


def rank(plan, vectors, images, scores=(0.0, 0.0, 0.0)):
    lists = [shortlist(np.arange(3), {"visual": scores})]
    return rerank_photos(
        plan, [CAT], lists, vectors.__getitem__, lambda ids: [Subject(images[n]) for n in ids]
    )[0]


def test_ties_break_by_id():
    assert shortlist(np.array([7, 3, 5]), {"visual": [1, 1, 2]}).ids.tolist() == [5, 3, 7]


def test_t_reorders_only_the_prefix(scorer, vectors, paths):
    fast = rank(Plan(scorer, "fast"), vectors, paths)
    assert fast.ids.tolist() == [0, 1, 2]
    assert np.isnan(fast.text_score).all()
    assert rank(Plan(scorer), vectors, paths).ids[0] == 2
    shallow = rank(Plan(scorer, rerank=2), vectors, paths)
    assert shallow.ids[2] == 2
    assert np.isnan(shallow.text_score).tolist() == [False, False, True]


def test_deep_looks_at_close_candidates_and_spares_a_missing_file(scorer, vectors, paths, tmp_path):
    standard = rank(Plan(scorer), vectors, paths)
    level = -standard.score[standard.ids.argsort()]  # makes the standard scores a tie
    standard = rank(Plan(scorer), vectors, paths, level)
    images = [paths[0], tmp_path / "gone.jpg", paths[2]]
    looked = rank(Plan(scorer, "deep", every_term=True), vectors, images, level)
    assert looked.ids.tolist() == [2, 1, 0]
    assert looked.terms["large"][0] > looked.terms["large"][2]
    assert looked.terms["deep"][0] > 0 > looked.terms["deep"][2]
    assert looked.score[1] == standard.score[standard.ids == 1]
    assert looked.text_score[1] == standard.text_score[standard.ids == 1]
    assert rank(Plan(scorer, "deep"), vectors, images, level).ids.tolist() == [2, 1, 0]


def test_the_captioner_judges_only_english_sentences():
    assert deep.english_trust(CAT) == deep.english_trust("A man is riding a wave in Biarritz.") == 1
    for other in (
        "Ein Mann in einem roten Hut",
        "un chat noir sur la table",
        "雪の中の猫",
        "a dog",
    ):
        assert deep.english_trust(other) == 0


def test_deep_looks_at_nothing_when_the_best_is_far_ahead():
    assert deep.close_candidates(np.float32([0.2, 0.1, 0.1]), 0.01) == 0
    assert deep.close_candidates(np.float32([0.2, 0.199, 0.1]), 0.01) == 2
    assert deep.close_candidates(np.zeros(50), 0.01) == deep.DEPTH
    assert deep.close_candidates(np.zeros(0), 0.01) == 0


def test_deep_ranks_sentences_too(scorer, vectors, paths):
    texts = ["a green cat with brown eyes", "a brown cat with green eyes"]
    lists = [shortlist(np.arange(2), {"visual": [0, 0]})]
    [ranking] = rerank_sentences(
        Plan(scorer, "deep"),
        vectors[2:],
        lambda: [Subject(paths[2])],
        lists,
        lambda ids: [texts[n] for n in ids],
    )
    assert ranking.ids[0] == 1


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 0.1), ("int8", 0.6)])
def test_the_captioner_scores_as_in_transformers(scorer, paths, precision, tolerance):
    from transformers import AutoModelForImageTextToText, AutoProcessor

    captioner, sentence = scorer.captioner(), "A cat with green eyes"
    if captioner.precision != precision:
        captioner = Captioner(captioner.name, torch.device("cpu"), precision)
    assert captioner.identity == scorer.captioner().identity
    [look] = captioner.look(captioner.prepare(paths[2])[None])
    shared = captioner.token_likelihoods(look, ["two dogs <image> at play", sentence])[1]
    processor = AutoProcessor.from_pretrained(captioner.name, do_image_splitting=False)
    network = AutoModelForImageTextToText.from_pretrained(captioner.name, dtype=torch.float32)
    content = [{"type": "image"}, {"type": "text", "text": REQUEST}]
    prompt = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )
    inputs = processor(
        text=f"{prompt} {sentence}", images=Image.open(paths[2]), return_tensors="pt"
    )
    with torch.inference_mode():
        scores = network(**inputs).logits[0, :-1].log_softmax(-1)
    expected = scores.gather(1, inputs["input_ids"][0, 1:, None])[-5:, 0]
    np.testing.assert_allclose(shared[~np.isnan(shared)], expected, atol=tolerance)


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        (
            " A person in the snow. The sky is clear. They hold poles, which",
            "A person in the snow.",
        ),
        ("A 2.5 m sign for St. Louis", "A 2.5 m sign for St. Louis"),
    ],
)
def test_a_caption_is_the_first_sentence_that_the_captioner_writes(written, kept):
    assert first_sentence(written) == kept


def test_deep_writes_captions(model, paths):
    assert "cat" in model.caption(paths[2], effort="deep")[0].lower()
