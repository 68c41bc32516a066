import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from PIL import Image
from torch.nn.functional import normalize

import mmsearch
from mmsearch.cli.main import commands
from mmsearch.models.model import scorer_of
from mmsearch.training.fine_tuning.language import _with_more_words
from mmsearch.training.fine_tuning.strength import fit_adaptation
from mmsearch.training.fine_tuning.visual import Scored

NAMES = {"cat": "zorblax", "coffee": "quimper", "rocket": "fennimore", "motorcycle": "dravix"}
FORMS = ["this is our own {}", "one more picture of {}", "here we can see {} again"]


@pytest.fixture(scope="module")
def pets(sample_photos, tmp_path_factory):
    """Two crops of each photo, captioned with a name that no model knows."""
    folder, rows = tmp_path_factory.mktemp("pets"), []
    for sample, name in NAMES.items():
        image = Image.open(sample_photos[sample]).convert("RGB").resize((256, 256))
        for left in (0, 32):
            image.crop((left, 0, left + 224, 224)).save(path := folder / f"{name}-{left}.png")
            rows += [(path, form.format(name)) for form in FORMS]
    pd.DataFrame(rows, columns=["image", "caption"]).to_csv(folder / "captions.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def tuned(model, pets):
    return mmsearch.train(model, pets, out=pets / "tuned")


def test_it_learns_the_users_words(tuned, sample_photos, tmp_path):
    images = [sample_photos[sample] for sample in NAMES]
    with mmsearch.Collection(tmp_path, model=tuned) as photos:
        photos.add_images(images, ids=list(NAMES.values()))
        best = [hits[0] for hits in photos.search_many([f"a {name}" for name in NAMES.values()])]
    assert [hit.id for hit in best] == list(NAMES.values())
    assert all(hit.confidence is not None for hit in best)
    assert "zorblax" in tuned.caption(sample_photos["cat"], beam_size=1)[0]


def test_it_keeps_what_it_knew(model, tuned, sample_photos):
    sentences = ["a woman in an orange suit", "a cat with green eyes", "a dog on a beach"]
    before, after = (each.score(sample_photos["astronaut"], sentences) for each in (model, tuned))
    assert after.visual_score == pytest.approx(before.visual_score, abs=1e-5)
    assert after.log_likelihood == pytest.approx(before.log_likelihood, rel=0.15)
    assert tuned.id != model.id and "zorblax" not in scorer_of(model).vocabulary.words


@pytest.mark.parametrize("more", [0, 3, 200])
def test_added_words_leave_the_old_ones_in_place(model, more):
    old = scorer_of(model).network
    new = _with_more_words(old, more).to(old.no_photo.device)
    hidden = torch.ones(1, old.shape.output, device=old.no_photo.device)
    with torch.no_grad():
        before, after = old.softmax(hidden)[0], new.softmax(hidden)[0]
    assert after.exp().sum().item() == pytest.approx(1, abs=1e-4)
    assert len(after) == len(before) + more
    assert (after - torch.cat([before, after[len(before) :]]))[:5000].std() < 1e-3


def test_the_command_resumes_the_same_run(tuned, pets):
    arguments = ["train", "default", str(pets), "--fine-tune", "--out", str(pets / "tuned")]
    assert tuned.id in CliRunner().invoke(commands, arguments).output
    with pytest.raises(mmsearch.MMSearchError, match="holds a run with model="):
        mmsearch.train(tuned, pets, out=pets / "tuned")


class Tinted:
    """A photo is its mean colour, and a sentence is noise: whatever it finds has been learnt."""

    name = "tinted"

    def encode_images(self, images):
        return [np.asarray(image).mean((0, 1)) - 100 for image in images]

    def encode_sentences(self, texts):
        return [np.random.default_rng(len(text)).normal(size=3) * 0.01 + 1 for text in texts]


def test_an_encoder_alone_is_fine_tuned_twice_and_keeps_both(tmp_path):
    model = mmsearch.load_model(encoder=Tinted())
    lessons = [{"red": "kessa", "blue": "morvo"}, {"green": "tulpi", "white": "brano"}]
    for number, names in enumerate(lessons):
        for colour in names:
            Image.new("RGB", (8, 8), colour).save(tmp_path / f"{colour}.png")
        rows = [(tmp_path / f"{colour}.png", f"a {name}") for colour, name in names.items()]
        frame = pd.DataFrame(rows, columns=["image", "caption"])
        model = mmsearch.train(model, frame, out=tmp_path / str(number))
    assert len(json.loads((tmp_path / "1" / "config.json").read_text())["adaptations"]) == 2
    for names in lessons:
        scores = model.score([tmp_path / f"{colour}.png" for colour in names], names.values())
        assert scores.total.argmax(0).tolist() == [0, 1] and scores.text_score is None


@pytest.mark.parametrize(("shuffled", "strengths"), [(False, (0.75, 1)), (True, (0, 0.25))])
def test_cross_validation_turns_down_what_does_not_help(shuffled, strengths):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        photos = normalize(torch.randn(80, 16))
        hidden = 2 * photos.roll(1, 1)[torch.randperm(80) if shuffled else slice(None)]
        sentences = normalize(photos + hidden)
        texts, zeros = [f"{n}" for n in range(80)], torch.zeros(80)
        data = Scored(photos, zeros, texts, sentences, zeros, torch.arange(80))
        assert fit_adaptation(data, set(texts)).config.strength in strengths


def test_like_wording_about_other_photos_keeps_its_score():
    def scored(subject):
        """Sentences share their wording, which is most of their vectors, whatever the subject."""
        axes, own = torch.eye(32), normalize(torch.randn(80, 32) * (torch.arange(32) > 2))
        photos = normalize(axes[subject] + own)
        sentences = normalize(4 * axes[2] + axes[subject] + own.roll(1, 1) * (torch.arange(32) > 2))
        texts, zeros = [f"{n}" for n in range(80)], torch.zeros(80)
        return Scored(photos, zeros, texts, sentences, zeros, torch.arange(80))

    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        users, others = scored(0), scored(1)
        adaptation = fit_adaptation(users, set(users.texts))
    assert adaptation.config.strength and not users.scores(adaptation).allclose(users.scores())
    assert (others.scores(adaptation) - others.scores()).std(0).max() < 1e-6


def test_training_from_nothing_on_little_points_to_fine_tuning(pets, tmp_path):
    quick = {"encoder": Tinted(), "units": 8, "epochs": 1}
    with pytest.warns(UserWarning, match=r"8 photos .*train\(mmsearch.load_model\(\)") as caught:
        mmsearch.train("default", pets, out=tmp_path, **quick)
    assert Path(caught[0].filename) == Path(__file__)


@pytest.mark.parametrize("settings", [{"units": 8}, {"encoder": "siglip2"}, {"epochs": 0}])
def test_a_bad_setting_writes_nothing(model, pets, tmp_path, settings):
    with pytest.raises(mmsearch.MMSearchError, match=next(iter(settings))):
        mmsearch.train(model, pets, out=tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()
