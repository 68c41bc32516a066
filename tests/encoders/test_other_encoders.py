"""Other SigLIPs and CLIP against `transformers`, and a user's own encoder."""

import json
import os
import shutil
import string
from fnmatch import fnmatch

import numpy as np
import pandas as pd
import pytest
import sentencepiece
import torch
import torch.nn.functional as F
import transformers
from PIL import Image

import mmsearch
from benchmarks.gpu_check.stand_ins import random_captioner
from mmsearch import MMSearchError, ModelError
from mmsearch.encoders.siglip import REPOSITORY, Siglip
from mmsearch.models.captioner import Captioner
from mmsearch.models.model import scorer_of

SENTENCES = ["a cat", "a red rocket, at night!", "some coffee"]
TINY = {"hidden_size": 48, "intermediate_size": 80, "num_hidden_layers": 2}
TINY |= {"num_attention_heads": 3}
VISION = TINY | {"image_size": 45, "patch_size": 14}  # patches leave a margin, as in so400m


def save_siglip(folder, seed=0, **saving):
    folder.mkdir(exist_ok=True)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*SENTENCES, string.ascii_lowercase]),
        model_prefix=str(folder / "spiece"),
        vocab_size=34,
        hard_vocab_limit=False,
        minloglevel=2,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
    )
    transformers.SiglipTokenizer(str(folder / "spiece.model")).save_pretrained(folder)
    transformers.SiglipImageProcessor(size={"height": 45, "width": 45}).save_pretrained(folder)
    config = transformers.SiglipConfig(text_config=TINY | {"vocab_size": 40}, vision_config=VISION)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        transformers.SiglipModel(config).save_pretrained(folder, **saving)
    return folder


def save_clip(folder):
    letters = [*string.ascii_lowercase, *",!"]
    pieces = [*letters, *(f"{each}</w>" for each in letters), "<|startoftext|>", "<|endoftext|>"]
    tokenizer = transformers.CLIPTokenizer({piece: n for n, piece in enumerate(pieces)}, [])
    images = transformers.CLIPImageProcessor(size=45, crop_size=45)
    transformers.CLIPProcessor(images, tokenizer).save_pretrained(folder)
    marks = {"bos_token_id": len(pieces) - 2, "eos_token_id": len(pieces) - 1}
    text = TINY | marks | {"vocab_size": len(pieces)}
    config = transformers.CLIPConfig(text_config=text, vision_config=VISION, projection_dim=20)
    transformers.CLIPModel(config).save_pretrained(folder)
    return folder


@torch.no_grad()
def assert_agrees_with_transformers(source, photos, least=0.9999):
    model = mmsearch.load_model(encoder=source, device="cpu")
    network = transformers.AutoModel.from_pretrained(source).eval()
    inputs = transformers.AutoProcessor.from_pretrained(source)(
        text=SENTENCES,
        images=[Image.open(photo).convert("RGB") for photo in photos],
        padding="max_length",
        max_length=network.config.text_config.max_position_embeddings,
        return_tensors="pt",
    )
    if network.config.model_type == "siglip":
        inputs.pop("attention_mask", None)
    theirs = network(**inputs)
    ours = model.encode_images(photos), model.reconstruct(SENTENCES)
    for vectors, expected in zip(ours, (theirs.image_embeds, theirs.text_embeds), strict=True):
        assert (vectors * F.normalize(expected).numpy()).sum(1).min() > least
    return scorer_of(model).encoder


@pytest.fixture
def photos(sample_photos, tmp_path):
    """Small, so that decoding takes no shortcut."""
    for name in ("cat", "rocket", "coffee"):
        Image.open(sample_photos[name]).resize((90, 60)).save(tmp_path / f"{name}.png")
    return [tmp_path / f"{name}.png" for name in ("cat", "rocket", "coffee")]


class Hub:
    """A stand-in for the hub's client, which copies from folders into a cache of its layout."""

    def __init__(self, cache):
        self.cache, self.commits, self.requests = cache, {}, []

    def publish(self, folder):
        self.commits[commit := f"{len(self.commits):040}"] = folder
        return commit

    def download(self, repository, *, revision, allow_patterns, **_):
        self.requests.append(repository)
        commit = max(self.commits) if revision == "main" else revision
        own = self.cache / f"models--{repository.replace('/', '--')}"
        for folder in (snapshot := own / "snapshots" / commit, own / "refs"):
            folder.mkdir(parents=True, exist_ok=True)
        if revision == "main":
            (own / "refs/main").write_text(commit)
        for path in self.commits[commit].iterdir():
            if any(fnmatch(path.name, pattern) for pattern in allow_patterns):
                shutil.copy(path, snapshot)
        return str(snapshot)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path / "hub")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(hub.cache))
    monkeypatch.setattr("huggingface_hub.snapshot_download", hub.download)
    return hub


@pytest.mark.parametrize("saving", [{}, {"max_shard_size": "100KB"}])
def test_a_siglip_of_any_size_runs_on_our_towers(tmp_path, photos, saving):
    folder = save_siglip(tmp_path / "siglip", **saving)
    assert isinstance(assert_agrees_with_transformers(folder, photos), Siglip)


def test_clip_runs_through_transformers(tmp_path, photos):
    assert assert_agrees_with_transformers(save_clip(tmp_path / "clip"), photos).dimension == 20


@pytest.mark.skipif(not os.environ.get("MMSEARCH_TEST_LARGE"), reason="downloads 4 GB")
@pytest.mark.parametrize("name", ["siglip2-large-patch16-256", "siglip-base-patch16-224"])
def test_published_siglips_agree_with_transformers(name, photos):
    assert isinstance(assert_agrees_with_transformers(f"google/{name}", photos, 0.999), Siglip)


def test_the_default_encoder_is_itself_under_its_hub_name(model, monkeypatch):
    named = mmsearch.load_model(encoder=REPOSITORY)
    monkeypatch.setattr("huggingface_hub.snapshot_download", None)  # nothing is asked again
    assert mmsearch.load_model(encoder=REPOSITORY) is named
    assert scorer_of(named).encoder.identity == scorer_of(model).encoder.identity
    assert named.id != model.id


def test_an_encoder_is_known_by_its_weights_not_its_folder(tmp_path, photos):
    folder = save_siglip(tmp_path / "siglip")
    with mmsearch.Collection(tmp_path / "c", model=mmsearch.load_model(encoder=folder)) as made:
        made.add(photos)
    moved = mmsearch.load_model(encoder=shutil.copytree(folder, tmp_path / "moved"))
    with mmsearch.Collection(tmp_path / "c", model=moved) as again:
        assert len(again.search("a cat")) == 3
    retrained = mmsearch.load_model(encoder=save_siglip(folder, seed=1))
    with pytest.raises(MMSearchError, match="encoder"):
        mmsearch.Collection(tmp_path / "c", model=retrained).search("a cat")


def test_a_hub_encoder_is_downloaded_once_and_a_collection_keeps_its_revision(
    hub, tmp_path, photos
):
    first = hub.publish(save_siglip(tmp_path / "first"))
    with mmsearch.Collection(tmp_path / "c", model=mmsearch.load_model(encoder="some/siglip")) as c:
        c.add(photos)
        hits = c.search("a cat")
    hub.requests.clear()
    assert scorer_of(mmsearch.load_model(encoder="some/siglip")).encoder.name.endswith(first)
    assert not hub.requests

    hub.publish(save_siglip(tmp_path / "second", seed=1))
    shutil.rmtree(hub.cache)  # as on another machine
    newest = mmsearch.load_model(encoder="some/siglip")
    with mmsearch.Collection(tmp_path / "c") as again:
        assert again.search("a cat") == hits
    with pytest.raises(MMSearchError, match=f"some/siglip@{first}"):
        mmsearch.Collection(tmp_path / "c", model=newest).search("a cat")


def test_an_interrupted_download_of_the_captioner_is_finished(hub, tmp_path):
    folder, cpu = random_captioner(tmp_path / "captioner"), torch.device("cpu")
    hub.publish(folder)
    for lost in ("tokenizer.json", "tokenizer*", "*.safetensors"):
        assert Captioner("some/captioner", cpu).token_likelihoods(None, ["a dog"])[0, 0] < 0
        for path in list(hub.cache.rglob(lost)):
            path.unlink()
    (folder / "tokenizer.json").unlink()
    shutil.rmtree(hub.cache)
    for source in (str(folder), "some/captioner"):
        with pytest.raises(ModelError, match="not a whole model"):
            Captioner(source, cpu)


def test_what_is_no_dual_encoder_is_refused(tmp_path):
    for source, message in [(tmp_path / "absent", "no encoder folder"), (tmp_path, "not a whole")]:
        with pytest.raises(MMSearchError, match=message):
            mmsearch.load_model(encoder=source)
    with pytest.raises(MMSearchError, match="encode_sentences"):
        mmsearch.load_model(encoder=torch.nn.Linear(2, 2))
    transformers.ViTModel(transformers.ViTConfig(**VISION)).save_pretrained(tmp_path)
    transformers.ViTImageProcessor().save_pretrained(tmp_path)
    with pytest.raises(MMSearchError, match="both images and text"):
        mmsearch.load_model(encoder=tmp_path)


COLOURS = ("red", "green", "blue")


class Colours:
    """Its vectors are not of unit length, and those of sentences require gradients."""

    name = "colours"

    def encode_images(self, images):
        self.sizes = [image.size for image in images]
        return [np.asarray(image).mean((0, 1)) for image in images]

    def encode_sentences(self, texts):
        counts = [[text.count(colour) + 0.01 for colour in COLOURS] for text in texts]
        return torch.tensor(counts, requires_grad=True)


@pytest.fixture
def swatches(tmp_path):
    for width, colour in enumerate(COLOURS, 30):
        Image.new("RGB", (width, 20), colour).save(tmp_path / f"{width}.png")
    rows = [(tmp_path / f"{n}.png", f"it is all {each}") for n, each in enumerate(COLOURS, 30)]
    return pd.DataFrame(rows, columns=["image", "caption"])


def test_a_users_encoder_ranks_by_its_cosine_alone(swatches, tmp_path):
    model = mmsearch.load_model(encoder=(mine := Colours()))
    scores = model.score(swatches.image, swatches.caption)
    assert mine.sizes == [(30, 20), (31, 20), (32, 20)]
    assert scores.total == pytest.approx(np.eye(3), abs=0.02) and scores.text_score is None
    with mmsearch.Collection(tmp_path / "photos", model=model) as photos:
        photos.warm_up()
        photos.add(swatches.image)
        photos.add_vectors([[0.6, 0, 0.8]], ids=["purple"])
        blue, purple = photos.search("blue", k=2)
        assert (blue.path.name, purple.id) == ("32.png", "purple")
        assert (blue.text_score, blue.confidence, blue.score) == (None, None, blue.visual_score)
        assert "nan" not in repr(photos.explain("blue", blue))
    assert mmsearch.evaluate(model, swatches, rerank="all")["R@1"].tolist() == [100, 100]
    with pytest.raises(MMSearchError, match="writes no captions"):
        model.caption(swatches.image)
    with pytest.raises(MMSearchError, match="has no text score"):
        mmsearch.evaluate(model, swatches, terms="T")
    with pytest.raises(MMSearchError, match="colours"):
        mmsearch.Collection(tmp_path / "photos").search("blue")


def test_deep_works_without_a_caption_model(sample_photos, tmp_path):
    blind = Colours()
    blind.encode_images = lambda images: np.ones((len(images), 3))
    with mmsearch.Collection(tmp_path, model=mmsearch.load_model(encoder=blind)) as photos:
        photos.add([sample_photos["astronaut"], sample_photos["cat"]])
        assert photos.search("a tabby kitten", effort="deep")[0].path == sample_photos["cat"]


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (np.ones((1, 4)), r"\(1, 4\), not \(1, 3\)"),
        ([[1, np.nan, 1]], "NaN"),
        (None, "an array"),
        ([[0, 0, 0]], "zeros"),
    ],
)
def test_wrong_vectors_are_refused(swatches, vectors, message):
    mine = Colours()
    mine.encode_images = lambda _: vectors
    with pytest.raises(MMSearchError, match=message):
        mmsearch.load_model(encoder=mine).encode_images(swatches.image[0])


def test_a_sentence_without_a_direction_is_refused_and_a_tiny_one_is_not():
    mine = Colours()
    mine.encode_sentences = lambda texts: [[1e-30 * text.count("red"), 0, 0] for text in texts]
    model = mmsearch.load_model(encoder=mine)
    assert model.reconstruct("red").tolist() == [[1, 0, 0]]
    with pytest.raises(MMSearchError, match="encode_sentences.*zeros"):
        model.reconstruct(["red", "blue"])


@pytest.mark.filterwarnings("ignore:.*from nothing")
def test_the_default_recipe_fits_a_caption_model_to_it(swatches, tmp_path):
    quick = {"units": 16, "batch_size": 6, "epochs": 3, "learning_rate": 0.01}
    out, data = tmp_path / "run", pd.concat([swatches] * 12)
    model = mmsearch.train("default", data, out=out, encoder=Colours(), **quick)
    assert mmsearch.evaluate(model, swatches, terms="T")["R@1"].tolist() == [100, 100]
    assert json.loads((out / "config.json").read_text())["network"]["features"] == 3
    assert mmsearch.load_model(out, encoder=Colours()).id == model.id
    with pytest.raises(MMSearchError, match=r"load_model\(encoder="):
        mmsearch.load_model(out)
    with pytest.raises(MMSearchError, match="trained on the encoder"):
        mmsearch.load_model("default", encoder=Colours())
