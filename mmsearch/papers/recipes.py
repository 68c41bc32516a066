"""The six recipes, and all that tells them apart."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from mmsearch.arguments import check_choice
from mmsearch.errors import InputError
from mmsearch.papers.networks.bi_lstm import BiLstm, BiLstmConfig, every_log_likelihood
from mmsearch.papers.networks.generation import lstm_captions, rnn_captions
from mmsearch.papers.networks.visual_memory import VisualMemory, VisualMemoryConfig
from mmsearch.papers.settings import CHEN_PRESETS, WANG_PRESETS, PaperSettings, checked

Network = BiLstm | VisualMemory


@dataclass(frozen=True)
class Paper:
    network: Callable[[Any], Network]  # from an instance of `config`
    config: Callable[..., Any]
    presets: Mapping[str, PaperSettings]
    own_settings: frozenset[str]  # which the other paper lacks
    own_config: Callable[[PaperSettings], dict[str, Any]]
    min_count: int  # rarer words are unknown
    punctuation: bool  # whether its marks are words
    write: Callable[..., list[list[int]]]
    score_matrix: Callable[..., Tensor] | None  # a faster way to score every pair
    half_precision: bool  # whether its network is wide enough to gain from that
    tunes_in_stages: bool  # the language model is trained before the CNN is


WANG = Paper(
    network=BiLstm,
    config=BiLstmConfig,
    presets=WANG_PRESETS,
    own_settings=frozenset({"direction", "choice"}),
    own_config=lambda given: {} if given.direction == "both" else {"directions": [given.direction]},
    min_count=5,
    punctuation=False,
    write=lstm_captions,
    score_matrix=every_log_likelihood,
    half_precision=True,
    tunes_in_stages=False,
)
CHEN: Paper = Paper(
    network=VisualMemory,
    config=VisualMemoryConfig,
    presets=CHEN_PRESETS,
    own_settings=frozenset({"buckets", "reconstruction_weight"}),
    own_config=lambda given: {name: getattr(given, name) for name in CHEN.own_settings},
    min_count=3,  # gives their 3,000 words or more on Flickr8k
    punctuation=True,
    write=rnn_captions,
    score_matrix=None,
    half_precision=False,
    tunes_in_stages=True,
)


@dataclass(frozen=True)
class Recipe:
    name: str
    paper: Paper
    config: Mapping[str, Any] = field(default_factory=dict)  # its part of the network's
    # What preset="paper" changes for an encoder, or under "" for any other.
    paper_changes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    starts_from_frequencies: bool = False

    @property
    def sees_photo(self) -> bool:
        return self.config.get("sees_image", True)

    @property
    def reconstructs(self) -> bool:
        """Whether the network gives a visual score. The others get a LinearReconstruction."""
        return self.config.get("has_memory", False)


_VGG16 = {"vgg16": {"batch_size": 32, "learning_rate": 0.005}}  # Wang et al., section 4.2
_DEEP: dict[str, Any] = {**_VGG16, "": {"batch_size": 100}}

RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe("bi-lstm", WANG, {"transition": "none"}, _VGG16),
        Recipe("bi-s-lstm", WANG, {"transition": "stacked"}, _DEEP),
        # Else it learns word frequencies by inflating the ReLUs, which saturate the M-LSTM.
        Recipe("bi-f-lstm", WANG, {"transition": "connected"}, _DEEP, starts_from_frequencies=True),
        Recipe("visual-memory", CHEN, {"sees_image": True, "has_memory": True}),
        Recipe("rnn", CHEN, {"sees_image": False, "has_memory": False}),
        Recipe("rnn-if", CHEN, {"sees_image": True, "has_memory": False}),
    )
}


def choose_settings(name: str, given: Mapping[str, Any]) -> PaperSettings:
    """A recipe's preset with the user's changes, checked."""
    recipe, changes = RECIPES[name], dict(given)
    presets, preset = recipe.paper.presets, changes.pop("preset", "small")
    check_choice("preset", preset, presets)
    foreign = (WANG.own_settings | CHEN.own_settings) - recipe.paper.own_settings
    known = vars(presets[preset]).keys() - foreign
    for unknown in changes.keys() - known:
        raise InputError(
            f"{name} has no setting {unknown!r}. Use preset, {', '.join(sorted(known))}."
        )
    if preset == "paper":
        by_encoder = recipe.paper_changes
        changes = {**by_encoder.get(str(changes.get("encoder")), by_encoder.get("", {})), **changes}
    settings = checked(replace(presets[preset], **changes))
    if not recipe.sees_photo and (settings.fine_tune or settings.augment):
        raise InputError(f"The recipe {name} sees no photo. Leave out fine_tune= and augment=.")
    return settings
