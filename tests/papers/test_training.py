import json

import numpy as np
import pytest
import torch
from PIL import Image

import mmsearch
from mmsearch import MMSearchError
from mmsearch.models.model import scorer_of
from mmsearch.papers.cnn import load_any_encoder
from mmsearch.papers.recipes import choose_settings
from mmsearch.papers.trainer import build_network
from mmsearch.papers.visual_input import VARIANTS, Variant
from mmsearch.training import epochs
from mmsearch.training.splits import training_splits

NOISY = {"epochs": 3, "dropout": 0.2, "image_dropout": 0.2, "device": "cpu"}


def history(folder):
    return json.loads((folder / "config.json").read_text())["training"]["history"]


def test_a_killed_run_resumes_to_the_same_weights(quick_train, tmp_path, monkeypatch):
    before = torch.get_rng_state()
    whole = quick_train("bi-lstm", tmp_path / "whole", **NOISY)
    assert torch.equal(before, torch.get_rng_state())
    train_epoch, started = epochs._Run.train, []

    def killed_in_the_second_epoch(run, *arguments):
        started.append(len(run.history))
        loss = train_epoch(run, *arguments)
        if len(started) == 2:
            raise KeyboardInterrupt
        return loss

    monkeypatch.setattr(epochs._Run, "train", killed_in_the_second_epoch)
    with pytest.raises(KeyboardInterrupt):
        quick_train("bi-lstm", tmp_path / "killed", **NOISY)
    assert quick_train("bi-lstm", tmp_path / "killed", **NOISY).id == whole.id
    assert started == [0, 1, 1, 2]


def test_another_run_or_model_is_never_overwritten(quick_train, tmp_path):
    first = quick_train("rnn", tmp_path, epochs=1)
    with pytest.raises(MMSearchError, match="holds a run with seed=0"):
        quick_train("rnn", tmp_path, epochs=1, seed=1)
    (tmp_path / "training" / "run.json").unlink()
    with pytest.raises(MMSearchError, match="already holds a model"):
        quick_train("rnn", tmp_path, epochs=1)
    assert mmsearch.load_model(tmp_path).id == first.id


def test_the_rate_halves_then_training_stops_at_the_best_epoch(tmp_path):
    weight, losses, seen = torch.zeros(1, requires_grad=True), iter([3, 4, 2, 5, 5, 1]), []

    def validate():
        seen.append(weight.item())
        return next(losses)

    schedule = epochs.Schedule(9, 1, patience=2, halving=True, averaging=False, seed=0)
    optimizer = torch.optim.SGD([weight], lr=1)
    done = epochs.run_epochs(
        optimizer, 1, lambda _: weight.sum(), validate, schedule, tmp_path / "s"
    )
    assert [epoch.learning_rate for epoch in done] == [1, 1, 0.5, 0.5, 0.25]
    assert weight.item() == seen[2] == -2.5


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("lstm", {}, "recipe must be one of"),
        ("bi-lstm", {"epoch": 3}, "no setting 'epoch'"),
        ("bi-lstm", {"epochs": 0}, "epochs must be a whole number"),
        ("bi-lstm", {"dropout": 1}, "dropout must be a number"),
        ("bi-lstm", {"learning_rate": "fast"}, "learning_rate must be a number"),
        ("bi-lstm", {"min_count": 1000}, "Lower min_count"),
        ("bi-lstm", {"encoder": "siglip2", "fine_tune": True}, "fine_tune=True needs"),
        ("rnn-if", {"direction": "backward"}, "no setting 'direction'"),
    ],
)
def test_bad_settings_are_refused_before_any_write(few_pairs, tmp_path, recipe, settings, message):
    with pytest.raises(MMSearchError, match=message):
        mmsearch.train(recipe, few_pairs, out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_the_paper_preset_is_section_4_2():
    settings = choose_settings("bi-s-lstm", {"preset": "paper"})
    assert (settings.units, settings.optimizer, settings.batch_size) == (1000, "sgd", 100)
    assert (settings.learning_rate, settings.weight_decay, settings.min_count) == (0.01, 0.0005, 5)
    network = build_network("bi-lstm", 50, 8, choose_settings("bi-lstm", {"preset": "paper"}))
    assert network.softmax.weight.abs().max().item() == pytest.approx(0.08, abs=1e-3)


@pytest.mark.parametrize("recipe", ["bi-lstm", "visual-memory"])
def test_the_paper_presets_learn(few_pairs, tmp_path, recipe):
    narrow = {"direction": "forward"} if recipe == "bi-lstm" else {"buckets": 512}
    mmsearch.train(recipe, few_pairs, out=tmp_path, preset="paper", units=16, epochs=2, **narrow)
    first, second = history(tmp_path)[recipe]
    assert second["validation_loss"] < first["validation_loss"]


def test_a_tenth_of_unsplit_data_is_held_out_by_photo(tmp_path):
    for number in range(60):
        (tmp_path / f"{number}.jpg").touch()
    rows = "".join(f"{number}.jpg,photo {number}\n" for number in range(60))
    (tmp_path / "captions.csv").write_text("image,caption\n" + rows * 2)
    training, validation = training_splits(tmp_path)
    assert (len(training.sentences), len(validation.sentences)) == (108, 12)
    assert not set(training.images) & set(validation.images)
    owner = validation.images[validation.image_index[0]]
    assert validation.sentences[0] == f"photo {owner.stem}"


def test_augmentation_crops_scales_and_mirrors():
    x, y = np.meshgrid(np.arange(256), np.arange(256))
    image = Image.fromarray(np.dstack([x, y, y]).astype(np.uint8))
    assert len(set(VARIANTS)) == 40
    bottom_right = Variant((1, 1), 0.875, False)(image, 224)
    assert bottom_right[0, 0, :2].tolist() == [32, 32]
    centre_mirrored = Variant((0.5, 0.5), 0.875, True)(image, 224)
    assert centre_mirrored[0, 0, :2].tolist() == [16, 239]


def test_fine_tuning_in_chens_order_saves_a_cnn_of_its_own(quick_train, images, tmp_path):
    tuning = {"fine_tune": True, "augment": True, "batch_size": 80, "epochs": 1}
    model = quick_train("visual-memory", tmp_path, **tuning)
    assert list(history(tmp_path)) == ["rnn", "rnn-if+ft", "visual-memory"]
    tuned = scorer_of(model).encoder
    original = load_any_encoder("resnet50", tuned.device)
    assert tuned.identity != original.identity
    first_layer = original.network().state_dict()["conv1.weight"].cpu()
    assert 0 < (tuned.tuned["conv1.weight"] - first_layer).abs().max() < 1e-3
    assert not np.array_equal(model.encode_images(images), original.encode_images(images))


def test_bi_f_lstm_starts_from_the_words_frequencies(quick_train, tmp_path):
    scorer = scorer_of(quick_train("bi-f-lstm", tmp_path, epochs=1, learning_rate=0))
    a, cat = scorer.network.softmax.bias.detach().exp()[scorer.vocabulary.encode("a cat")]
    assert a / cat == pytest.approx(4, rel=0.05)
