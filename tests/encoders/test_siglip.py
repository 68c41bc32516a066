import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from mmsearch import MMSearchError
from mmsearch.encoders.cache import cached_vectors
from mmsearch.encoders.siglip import REPOSITORY, REVISION, SHA256, Siglip, model_file
from mmsearch.models.model import scorer_of

SENTENCES = ["A Dog jumping into a lake.", "雪の中の猫 🐱", "größe 42, naïve café!", "x"]


@pytest.fixture(scope="module")
def encoder(model):
    return scorer_of(model).encoder


@pytest.fixture(scope="module")
def reference(sample_photos):
    from transformers import AutoModel, AutoProcessor

    network = AutoModel.from_pretrained(REPOSITORY, revision=REVISION, dtype=torch.float32)
    inputs = AutoProcessor.from_pretrained(REPOSITORY, revision=REVISION)(
        images=[Image.open(path).convert("RGB") for path in sample_photos.values()],
        text=[sentence.lower() for sentence in SENTENCES],
        padding="max_length",
        max_length=64,
        return_tensors="pt",
    )
    with torch.inference_mode():
        output = network(input_ids=inputs["input_ids"], pixel_values=inputs["pixel_values"])
    return output.image_embeds.numpy(), output.text_embeds.numpy()


@pytest.mark.parametrize("precision", ["this machine's", "fp32"])
def test_both_towers_equal_transformers(encoder, reference, sample_photos, precision):
    if precision == "fp32":
        encoder = Siglip(torch.device("cpu"), "fp32")
    ours = encoder.encode_images([*sample_photos.values()]), encoder.encode_sentences(SENTENCES)
    for vectors, expected in zip(ours, reference, strict=True):
        assert (vectors * expected).sum(1).min() >= (
            0.997 if encoder.precision == "int8" else 0.999
        )


def test_a_vector_does_not_depend_on_its_batch(encoder):
    alone = encoder.encode_sentences(SENTENCES[:1])[0]
    assert alone @ encoder.encode_sentences(SENTENCES)[0] > 0.9999


def test_a_long_sentence_is_shortened_with_a_warning(encoder):
    with pytest.warns(UserWarning, match="shortened"):
        long, longer = encoder.encode_sentences(["red dog " * 40, "red dog " * 40 + "and a cat"])
    assert long @ longer > 0.9999


def test_a_local_folder_must_hold_the_pinned_files(tmp_path, monkeypatch):
    pinned = model_file("tokenizer.model").read_bytes()
    monkeypatch.setenv("MMSEARCH_ENCODER", str(tmp_path))
    monkeypatch.setenv("MMSEARCH_CACHE", str(tmp_path / "cache"))
    with pytest.raises(MMSearchError, match="Cannot read"):
        model_file("tokenizer.model")
    (tmp_path / "tokenizer.model").write_bytes(pinned)
    assert model_file("tokenizer.model") == tmp_path / "tokenizer.model"
    (tmp_path / "tokenizer.model").write_bytes(pinned[:-1])
    with pytest.raises(MMSearchError, match="is not the file of"):
        model_file("tokenizer.model")


def encode_offline(**environment):
    script = "import mmsearch; print(mmsearch.load_model().reconstruct('a wet dog').shape)"
    environment = os.environ | {"HF_HUB_OFFLINE": "1"} | environment
    return subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )


def test_offline_it_works_from_a_folder_and_otherwise_says_what_to_do(tmp_path):
    empty = str(tmp_path / "empty")
    failed = encode_offline(HF_HUB_CACHE=empty)
    assert "ModelError: Could not download" in failed.stderr
    assert "MMSEARCH_ENCODER" in failed.stderr
    for name in SHA256:
        (tmp_path / name).symlink_to(model_file(name))
    assert encode_offline(HF_HUB_CACHE=empty, MMSEARCH_ENCODER=str(tmp_path)).stdout == "(1, 768)\n"
    assert encode_offline().stdout == "(1, 768)\n"


def test_the_feature_cache_encodes_each_content_once(tmp_path, monkeypatch):
    monkeypatch.setenv("MMSEARCH_CACHE", str(tmp_path))
    file, asked = tmp_path / "photo", []

    def encode(paths):
        asked.extend(paths)
        return np.array([[len(path.read_bytes())] for path in paths])

    for content in (b"one", b"one", b"edited"):
        file.write_bytes(content)
        assert cached_vectors("size", [file, file], encode).tolist() == [[len(content)]] * 2
    assert len(asked) == 2


def test_precision_enters_the_cache_key_and_never_the_identity():
    int8, fp32 = (Siglip(torch.device("cpu"), precision) for precision in ("int8", "fp32"))
    assert int8.identity == fp32.identity and int8.cache_key != fp32.cache_key


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-9] + bytes(9)])
def test_a_damaged_file_in_the_hubs_cache_is_fetched_again(tmp_path, monkeypatch, damage):
    whole = model_file("tokenizer.model").read_bytes()
    file = (
        tmp_path / f"models--{REPOSITORY.replace('/', '--')}/snapshots/{REVISION}/tokenizer.model"
    )
    file.parent.mkdir(parents=True)
    file.write_bytes(damage(whole))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        with pytest.raises(MMSearchError, match="is damaged. Could not download"):
            Siglip(torch.device("cpu")).encode_sentences(["a dog"])

    def download(*_, force_download, **__):
        if force_download:
            file.write_bytes(whole)
        return file

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert model_file("tokenizer.model").read_bytes() == whole
