"""The networks against the papers' equations, written out again one step at a time in NumPy."""

import math

import numpy as np
import pytest
import torch

from mmsearch.models.beam_search import Beam
from mmsearch.papers.networks.bi_lstm import BiLstm, BiLstmConfig, lstm_cell
from mmsearch.papers.networks.generation import (
    choose_direction,
    lstm_beams,
    rnn_beams,
    sample_sentences,
)
from mmsearch.papers.networks.max_entropy import MaxEntropySoftmax
from mmsearch.papers.networks.visual_memory import VisualMemory, VisualMemoryConfig, clipped_sigmoid
from mmsearch.papers.networks.vocabulary import PaperVocabulary, Steps

WORDS, FEATURES, UNITS = 8, 5, 4
SENTENCES = [[2, 5, 7, 3], [4, 4], [6], []]
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def randomised(network):
    generator = torch.Generator().manual_seed(0)
    for parameter in network.parameters():
        drawn = torch.randn(parameter.shape, generator=generator) * 0.7
        parameter.copy_(torch.where(parameter < -1000, parameter, drawn))
    return network.eval()


def photos(count):
    return torch.randn(count, FEATURES, generator=torch.Generator().manual_seed(1))


def weights_of(network):
    return {name: tensor.double().numpy() for name, tensor in network.state_dict().items()}


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def softmax(z):
    return np.exp(z) / np.exp(z).sum()


def test_one_lstm_unit_by_hand():
    drive = torch.tensor([0, math.log(3), -math.log(3), math.atanh(0.8)])
    step = lstm_cell(drive, torch.tensor([2.0]))
    c = 0.75 * 2 + 0.5 * 0.8
    assert [part.item() for part in step] == pytest.approx([0.5, 0.75, 0.25, c, math.tanh(c) / 4])


def wang_log_likelihood(w, reader, transition, sentence, image):
    def affine(name, x):
        return w[f"readers.{reader}.{name}.weight"] @ x + w.get(f"readers.{reader}.{name}.bias", 0)

    def lstm(name, x, extra=0):
        c, h = state.get(name, np.zeros((2, UNITS)))
        i, f, o, g = np.split(
            affine(f"{name}.input", x) + affine(f"{name}.recurrent", h) + extra, 4
        )
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        state[name] = c, sigmoid(o) * np.tanh(c)
        return state[name][1]

    state, total = {}, 0
    for word, target in zip([0, *sentence], [*sentence, 0], strict=True):
        h = lstm("t_lstm", w[f"readers.{reader}.embedding.weight"][word])
        if transition == "stacked":
            h = lstm("stacked", h)
        if transition == "connected":
            deep = affine("connected.v", affine("connected.u", h))
            h = np.maximum(0, np.concatenate([affine("connected.w", h), deep]))
        h = lstm("m_lstm", h, affine("image", image))
        total += np.log(softmax(w["softmax.weight"] @ h + w["softmax.bias"])[target])
    return total


@pytest.mark.parametrize("transition", ["none", "stacked", "connected"])
def test_the_joint_loss_follows_equations_1_to_12(transition):
    network = randomised(BiLstm(BiLstmConfig(WORDS, FEATURES, UNITS, transition)))
    w, v = weights_of(network), photos(len(SENTENCES))
    expected = [
        -wang_log_likelihood(w, 0, transition, sentence, image)
        - wang_log_likelihood(w, 1, transition, sentence[::-1], image)
        for sentence, image in zip(SENTENCES, v.numpy(), strict=True)
    ]
    assert network.loss(SENTENCES, v, v).tolist() == pytest.approx(expected, abs=1e-4)


def chen_loss(w, sentence, image, weight):
    s, u, total = np.zeros(UNITS), np.zeros(UNITS), 0
    for word, target in zip([0, *sentence], [*sentence, 0], strict=True):
        drive = w["s.embedding.weight"][word] + w["s.recurrent.weight"] @ s + w["s.recurrent.bias"]
        drive[: UNITS // 2] += w["image.weight"] @ image
        s = sigmoid(drive)
        u = sigmoid(
            w["u.embedding.weight"][word] + w["u.recurrent.weight"] @ u + w["u.recurrent.bias"]
        )
        both, (group, place) = np.r_[s, u], divmod(target, 3)
        of_class = softmax(w["output.classes.weight"] @ both + w["output.classes.bias"])
        within = softmax(w["output.weight"][group] @ both + w["output.bias"][group])
        recalled = w["reconstruction.weight"] @ u + w["reconstruction.bias"]
        total += -np.log(of_class[group] * within[place]) + weight * ((image - recalled) ** 2).sum()
    return total


def visual_memory():
    return randomised(VisualMemory(VisualMemoryConfig(WORDS, FEATURES, UNITS, buckets=997)))


def test_the_visual_memory_loss_follows_equations_1_and_2():
    network, v = visual_memory(), photos(len(SENTENCES))
    network.output.class_ngrams.zero_()
    network.output.word_ngrams.zero_()
    w, weight = weights_of(network), network.config.reconstruction_weight
    expected = [chen_loss(w, *pair, weight) for pair in zip(SENTENCES, v.numpy(), strict=True)]
    assert network.loss(SENTENCES, v, v).tolist() == pytest.approx(expected, rel=1e-5)


def test_the_photo_reaches_half_of_s_and_none_of_u():
    network, steps = visual_memory(), Steps.of([[2, 3]], CPU)
    hidden = network.hidden(steps.words, steps.sizes, network.see(photos(2)[None]))
    differs = hidden[:, 0] != hidden[:, 1]
    assert differs[0, :UNITS].tolist() == [True, True, False, False]
    assert not differs[:, UNITS:].any()


def test_the_sigmoid_is_clipped():
    assert clipped_sigmoid(torch.tensor([-80.0])).log().item() == pytest.approx(-50)


def test_the_maximum_entropy_model_reads_exactly_three_words():
    layer = randomised(MaxEntropySoftmax(UNITS, WORDS, 997, 0))

    def after(sentence):
        history = Steps.of([sentence], CPU).history[-1:]
        return layer.of_every_word(torch.zeros(1, 1, UNITS), history)[0]

    assert after([2, 3, 4, 5]).exp().sum().item() == pytest.approx(1)
    assert torch.equal(after([2, 3, 4, 5]), after([7, 3, 4, 5]))
    for other in ([2, 7, 4, 5], [2, 3, 7, 5], [2, 3, 4, 7], [2, 4, 3, 5]):
        assert not torch.allclose(after([2, 3, 4, 5]), after(other))


def test_equation_13_favours_length_and_the_normalised_choice_does_not():
    short, long = Beam([2], [math.log(0.9)] * 2), Beam([3, 4, 5, 6], [math.log(0.5)] * 5)
    assert choose_direction([[short], [long]], "paper") == [long.words]  # 1.8 against 2.5
    assert choose_direction([[short], [long]], "normalised") == [short.words]


@pytest.mark.parametrize("kind", ["forward", "backward", "rnn"])
def test_a_beam_has_the_likelihood_that_scoring_gives_its_sentence(kind):
    v = photos(3)
    if kind == "rnn":
        network, direction = visual_memory(), "forward"
        beams = rnn_beams(network, v, 3)
    else:
        network = randomised(BiLstm(BiLstmConfig(WORDS, FEATURES, UNITS, "stacked")))
        beams, direction = lstm_beams(network, v, kind, 3), kind
    for beam, image in zip(beams, v, strict=True):
        seen = network.see(image[None, None], direction)
        scored = network.log_likelihood([beam.words], seen, direction).item()
        assert sum(beam.log_probabilities) == pytest.approx(scored, abs=1e-3)


def test_words_are_sampled_at_the_models_odds_without_the_two_marks():
    network, v, steps = visual_memory(), photos(1), Steps.of([[]], CPU)
    uniform = torch.rand(1, 20_000, 2, generator=torch.Generator().manual_seed(0))
    drawn = sample_sentences(network, v.expand(20_000, -1), uniform)[:, 0]
    hidden = network.hidden(steps.words, steps.sizes, network.see(v[None]))
    odds = network.output.of_every_word(hidden, steps.history)[0, 2:].softmax(0)
    shares = drawn.bincount(minlength=WORDS) / len(drawn)
    assert shares.tolist() == pytest.approx([0, 0, *odds.tolist()], abs=0.01)


def test_the_vocabulary_drops_rare_words_and_numbers_by_frequency():
    vocabulary = PaperVocabulary.of(["Dog's toy.", "a dog, a dog."], min_count=2, punctuation=True)
    assert vocabulary.words[2:] == ["dog", ".", "a"]
    assert vocabulary.encode("A cat.") == [4, 1, 3]
    assert vocabulary.decode([4, 2, 3]) == "a dog."
