"""Training the six paper recipes."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsearch.datasets.dataset import Dataset, digest, first_sentences
from mmsearch.encoders.base import ImageEncoder
from mmsearch.errors import InputError
from mmsearch.models.scorer import Pairs
from mmsearch.papers.cnn import Cnn, load_any_encoder
from mmsearch.papers.networks.bi_lstm import BiLstm
from mmsearch.papers.networks.generation import Usage
from mmsearch.papers.networks.reconstruction import fit_reconstruction
from mmsearch.papers.networks.vocabulary import PaperVocabulary
from mmsearch.papers.recipes import RECIPES, Network, Paper
from mmsearch.papers.scorer import PaperScorer, save_scorer
from mmsearch.papers.settings import PaperSettings
from mmsearch.papers.visual_input import VisualInput
from mmsearch.training.epochs import Epoch, Schedule, run_epochs, seeded
from mmsearch.training.run_folder import claim_folder

LITTLE_DATA = 1000  # sentences: below it, dropping rare words would leave hardly any
WEIGHT_PHOTOS = 160  # that T's weight is fitted on
FREE_TO_CHANGE = ("epochs", "patience", "beam_size", "choice")  # between a run and its resume


def train_paper_recipe(
    recipe: str,
    training: Dataset,
    validation: Dataset,
    out: Path,
    *,
    device: torch.device,
    seed: int,
    settings: PaperSettings,
) -> None:
    vocabulary = _vocabulary(RECIPES[recipe].paper, training, settings)
    encoder = load_any_encoder(settings.encoder, device)
    for data in (training, validation):  # an unreadable photo stops us before anything is written
        encoder.cached_images(data.images)
    fixed = {name: value for name, value in asdict(settings).items() if name not in FREE_TO_CHANGE}
    identity = {"recipe": recipe, "seed": seed, "data": digest(training, validation), **fixed}
    with claim_folder(out, identity) as state_folder:
        trainer = _Trainer(training, validation, vocabulary, settings, seed, state_folder, {})
        network, encoder = trainer.run(recipe, encoder)
        sentences, linear = [vocabulary.encode(each) for each in training.sentences], None
        if not RECIPES[recipe].reconstructs:
            v = network.standardise(VisualInput(encoder, training.images).cached).cpu()
            with seeded(seed, device):
                linear = fit_reconstruction(
                    len(vocabulary.words), sentences, v, training.image_index
                )
        lengths = np.bincount([len(each) for each in sentences if each]).tolist()
        usage = Usage(1.0, settings.beam_size, settings.choice, lengths)
        scorer = PaperScorer(recipe, RECIPES[recipe], encoder, vocabulary, network, linear, usage)
        scorer.usage = replace(usage, text_weight=_fit_text_weight(scorer, validation))
        history = {stage: list(map(asdict, epochs)) for stage, epochs in trainer.history.items()}
        save_scorer(scorer, out, {"seed": seed, **asdict(settings), "history": history})


def _vocabulary(paper: Paper, training: Dataset, settings: PaperSettings) -> PaperVocabulary:
    usual = 1 if len(training.sentences) < LITTLE_DATA else paper.min_count
    min_count = settings.min_count or usual
    vocabulary = PaperVocabulary.of(
        training.sentences, min_count=min_count, punctuation=paper.punctuation
    )
    if len(vocabulary.words) <= 2:
        raise InputError(f"No word occurs {min_count} times in the captions. Lower min_count=.")
    return vocabulary


def build_network(recipe: str, words: int, features: int, settings: PaperSettings) -> Network:
    paper = RECIPES[recipe].paper
    own = {**RECIPES[recipe].config, **paper.own_config(settings), "dropout": settings.dropout}
    network = paper.network(paper.config(words, features, settings.units, **own))
    if settings.init_range is not None:
        for name, parameter in network.named_parameters():
            if name.endswith("weight"):
                nn.init.uniform_(parameter, -settings.init_range, settings.init_range)
    return network


@dataclass(frozen=True)
class _Trainer:
    training: Dataset
    validation: Dataset
    vocabulary: PaperVocabulary
    settings: PaperSettings
    seed: int
    state_folder: Path
    history: dict[str, list[Epoch]]  # by stage

    def run(self, recipe: str, encoder: ImageEncoder) -> tuple[Network, ImageEncoder]:
        if not self.settings.fine_tune:
            return self.fit(recipe, self.new_network(recipe, encoder), encoder), encoder
        assert isinstance(encoder, Cnn)
        if not RECIPES[recipe].paper.tunes_in_stages:
            return self.fine_tune(recipe, self.new_network(recipe, encoder), encoder)
        # Chen & Zitnick, section 4.2: the language model alone; then with the CNN, from new
        # weights between v and s only; then the full model anew, on the tuned features.
        language_model = self.fit("rnn", self.new_network("rnn", encoder), encoder)
        network = self.new_network("rnn-if", encoder)
        network.load_state_dict(language_model.state_dict(), strict=False)
        network, tuned = self.fine_tune("rnn-if", network, encoder)
        if RECIPES[recipe].reconstructs:
            network = self.fit(recipe, self.new_network(recipe, tuned), tuned)
        return network, tuned

    def new_network(self, recipe: str, encoder: ImageEncoder) -> Network:
        with seeded(self.seed, encoder.device):
            words = len(self.vocabulary.words)
            network = build_network(recipe, words, encoder.dimension, self.settings)
        network.to(encoder.device).fit_scale(VisualInput(encoder, self.training.images).cached)
        if RECIPES[recipe].starts_from_frequencies:
            assert isinstance(network, BiLstm)
            network.fit_word_bias([self.vocabulary.encode(s) for s in self.training.sentences])
        return network

    def fine_tune(self, stage: str, network: Network, encoder: Cnn) -> tuple[Network, Cnn]:
        cnn = encoder.network()
        self.fit(f"{stage}+ft", network, encoder, cnn)
        weights = {name: tensor.cpu().contiguous() for name, tensor in cnn.state_dict().items()}
        return network, Cnn(encoder.architecture, encoder.device, weights)

    def fit(
        self, stage: str, network: Network, encoder: ImageEncoder, cnn: nn.Module | None = None
    ) -> Network:
        settings, augment = self.settings, self.settings.augment and stage != "rnn"
        training = self.batches(self.training, encoder, cnn, augment)
        validation = self.batches(self.validation, encoder, cnn, False)

        def loss_of(numbers: np.ndarray) -> Tensor:
            sentences, vectors = training(numbers)
            v = network.train().standardise(vectors)
            # A blank photo now and then teaches the network the sentence's prior.
            kept = torch.rand(len(v), 1, device=v.device) >= settings.blank_rate
            return network.loss(sentences, v, F.dropout(v, settings.image_dropout) * kept).mean()

        def validate() -> float:
            """The logarithm of the perplexity."""
            total, words, count = 0.0, 0, len(self.validation.sentences)
            for start in range(0, count, size := max(settings.batch_size, 128)):
                sentences, vectors = validation(np.arange(start, min(start + size, count)))
                v = network.eval().standardise(vectors)
                total += network.negative_log_likelihood(sentences, v).sum().item()
                words += len(sentences) + sum(map(len, sentences))
            return total / words / len(network.directions)

        schedule = Schedule(
            settings.epochs,
            settings.batch_size,
            settings.patience,
            settings.halving,
            settings.averaging,
            self.seed,
        )
        optimizer, examples = _optimizer(network, cnn, settings), len(self.training.sentences)
        state = self.state_folder / f"{stage}.safetensors"
        self.history[stage] = run_epochs(optimizer, examples, loss_of, validate, schedule, state)
        return network.eval()

    def batches(
        self, data: Dataset, encoder: ImageEncoder, cnn: nn.Module | None, augment: bool
    ) -> Callable[[np.ndarray], tuple[list[list[int]], Tensor]]:
        """From sentences' numbers to their words, the longest first, and their photos' vectors."""
        sentences = [self.vocabulary.encode(sentence) for sentence in data.sentences]
        photos = VisualInput(encoder, data.images, cnn, augment)

        def batch(numbers: np.ndarray) -> tuple[list[list[int]], Tensor]:
            ordered = sorted(numbers, key=lambda number: -len(sentences[number]))
            return [sentences[n] for n in ordered], photos(data.image_index[ordered])

        return batch


def _optimizer(
    network: Network, cnn: nn.Module | None, settings: PaperSettings
) -> torch.optim.Optimizer:
    # Biases are not decayed: some mark the empty places of the last word class.
    named = list(network.named_parameters())
    groups: list[dict[str, object]] = [
        {"params": [each for name, each in named if not name.endswith("bias")]},
        {"params": [each for name, each in named if name.endswith("bias")], "weight_decay": 0.0},
    ]
    if cnn is not None:
        groups.append({"params": list(cnn.parameters()), "lr": settings.cnn_learning_rate})
    rate, decay = settings.learning_rate, settings.weight_decay
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, rate, settings.momentum, weight_decay=decay)
    return torch.optim.AdamW(
        groups, rate, (settings.momentum, 0.99), weight_decay=decay, fused=True
    )


def _fit_text_weight(scorer: PaperScorer, validation: Dataset) -> float:
    """The w for which a softmax over I + w T, at its best temperature, best finds the matches."""
    sentences = [validation.sentences[n] for n in first_sentences(validation)[:WEIGHT_PHOTOS]]
    vectors = scorer.encoder.cached_images(validation.images[:WEIGHT_PHOTOS])
    visual = torch.from_numpy(scorer.visual_scores(vectors, scorer.reconstruct(sentences)))
    text = torch.from_numpy(scorer.likelihoods(Pairs.every(vectors, sentences)).text_score)
    if len(vectors) < 20 or not text.any():  # too little to fit, or a network that sees no photo
        return 1.0

    def loss(weight: float) -> float:
        scores = visual + weight * text.view_as(visual)
        logits = scores / scores.std() * torch.logspace(-0.5, 1.3, 19)[:, None, None]
        matches = (logits.log_softmax(1) + logits.log_softmax(2)).diagonal(dim1=1, dim2=2)
        return -matches.mean(1).max().item()

    return min(np.logspace(-2, 2, 41).tolist(), key=loss)
