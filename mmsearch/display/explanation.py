"""Why a photo ranks where it does for a sentence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mmsearch.display.grid import ShownHit, name_of, picture_html
from mmsearch.display.text import block, escaped, printable
from mmsearch.models.scorer import WordGains

# Blue and orange can be told apart with every common kind of colour blindness.
_RAISED, _LOWERED = "30,136,229", "245,124,0"
_FULL_COLOUR_NATS = 4.0


_TERMS = {
    "visual": "the visual score: how well the words reconstruct the photo",
    "text": "the text score, times its weight",
    "large": "the large encoder's opinion, beside the visual score",
    "deep": "the large captioner's text score, times its weight",
    "words": "what matched in the photo's name, folders, metadata or text",
    "steering": "how little it shows of what is unwanted",
}


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """A photo's scores for a query, and how much the photo raised each word's log-likelihood.

    It shows as coloured words in a notebook, and prints as a table.

    >>> why = photos.explain("a dog in a lake", hit)
    >>> why.terms, why.matched, dict(zip(why.gains.words, why.gains.forward))
    """

    query: str
    hit: ShownHit
    score: float
    visual_score: float
    text_score: float | None  # None for an encoder without a caption model
    gains: WordGains
    description: str = ""  # the part of the query that the pixels were asked for
    unwanted: Sequence[str] = ()
    deep_gains: WordGains | None = None  # the large captioner's, with effort="deep"
    tree: str = ""  # how the query was read
    chances: Mapping[str, float] = field(default_factory=dict)  # of each thing that it names

    @property
    def terms(self) -> Mapping[str, float]:
        """By name. They sum to the score.

        >>> photos.explain("a dog", hit).terms["visual"]
        """
        return self.hit.terms

    @property
    def matched(self) -> Mapping[str, str]:
        """By field, the names, places, dates and read text that matched.

        >>> photos.explain("a dog in Rome", hit).matched
        """
        return self.hit.matched

    def __repr__(self) -> str:
        words = [printable(word) for word in self.gains.words]
        width = max(map(len, ["word", *words]))
        readings = _readings(self.gains)
        lines = [
            f"{printable(name_of(self.hit))} for {self.query!r}",
            f"score {self.score:.3f}",
            *map(printable, reasons(self)),
            "word".ljust(width) + "".join(f"{name:>11}" for name in readings),
        ]
        for place, word in enumerate(words):
            gains = "".join(f"{reading[place]:+11.2f}" for reading in readings.values())
            lines.append(word.ljust(width) + gains)
        if (deep := self.deep_gains) is not None:
            pairs = zip(deep.words, _readings(deep)["forwards"], strict=True)
            lines.append(
                "large captioner: " + ", ".join(f"{printable(w)} {g:+.2f}" for w, g in pairs)
            )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        details = (
            f"<div><b>{escaped(name_of(self.hit))}</b> scores <b>{self.score:.3f}</b> "
            f"for “{escaped(self.query)}”</div>{reasons_html(self)}"
        )
        return block(
            f'{picture_html(self.hit)}<div style="flex:1;min-width:260px">{details}</div>',
            "display:flex;flex-wrap:wrap;gap:16px;line-height:1.5",
        )


def reasons(why: Explanation) -> list[str]:
    lines = [f"{value:+.3f} {_TERMS.get(name, name)}" for name, value in why.terms.items()]
    if why.description not in ("", why.query):
        avoided = "".join(f", without “{each}”" for each in why.unwanted)
        lines.append(f"The pixels were asked for “{why.description}”{avoided}")
    lines += [f"Matched {name}: {text}" for name, text in why.matched.items()]
    if why.text_score is not None:
        lines.append(f"Text score, how much likelier it makes the words: {why.text_score:.3f}")
    return lines


def reasons_html(why: Explanation) -> str:
    readings = [(name, why.gains.words, each) for name, each in _readings(why.gains).items()]
    if (deep := why.deep_gains) is not None:
        readings.append(("large captioner", deep.words, _readings(deep)["forwards"]))
    rows = "".join(
        f'<div style="margin:6px 0"><div style="font-size:12px;opacity:0.75">{name}</div>'
        f"{' '.join(map(_word, words, reading))}</div>"
        for name, words, reading in readings
    )
    if rows:
        rows += (
            '<div style="font-size:12px;opacity:0.75">The photo made blue words likelier '
            "and orange words less likely, by so many nats.</div>"
        )
    return "".join(f"<div>{escaped(line)}</div>" for line in reasons(why)) + rows


def _readings(gains: WordGains) -> dict[str, np.ndarray]:
    readings = {"forwards": gains.forward, "backwards": gains.backward}
    return {name: each for name, each in readings.items() if each is not None}


def _word(word: str, gain: float) -> str:
    opacity = 0.6 * min(abs(gain) / _FULL_COLOUR_NATS, 1)
    return (
        '<span class="mmsearch-word" style="display:inline-block;padding:2px 7px;margin:1px 0;'
        "border-radius:4px;text-align:center;line-height:1.25;"
        f'background-color:rgba({_RAISED if gain > 0 else _LOWERED},{opacity:.2f})">'
        f'{escaped(word)}<br><span style="font-size:10px">{gain:+.1f}</span></span>'
    )
