"""Why a photo ranks where it does: in a person's words, and then in figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mmsearch.display.grid import name_of, picture_html
from mmsearch.display.text import block, clock, escaped, printable
from mmsearch.models.scorer import WordGains

if TYPE_CHECKING:
    from mmsearch.results.hits import Hit

# Blue and orange can be told apart with every common kind of colour blindness.
_RAISED, _LOWERED = "30,136,229", "245,124,0"
_FULL_COLOUR_GAIN = 4.0
_LEGEND = "The photo makes blue words likelier, and orange words less likely."

_TERMS = {
    "visual": "the visual score: how well the words fit the whole photo",
    "region": "how well they fit its best part",
    "text": "the text score, times its weight",
    "large": "the large encoder's opinion, beside the visual score",
    "deep": "the large captioner's text score, times its weight",
    "words": "what matched in the photo's name, folders, metadata or text",
    "page": "it looks like a page of text",
    "logic": "what the query asks for with and, or, not, names and dates",
    "steering": "its likeness to the good examples, less that to the bad ones",
}
_VERDICTS = {  # by the least chance
    0.9: "almost certainly shows",
    0.5: "probably shows",
    0.2: "may show",
    0.0: "probably does not show",
}


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """What was found in a photo for a query, where and how surely, and each term of its score.

    >>> why = photos.explain("a dog in a lake", hit)
    >>> why.terms, why.matched, dict(zip(why.gains.words, why.gains.forward))
    """

    query: str
    hit: "Hit"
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
        lines = [f"{name_of(self.hit)} for {self.query!r}", *reasons(self), *figures(self)]
        for name, words in word_rows(self).items():
            lines.append(f"{name}: " + ", ".join(f"{word} {gain:+.2f}" for word, gain, _ in words))
        return "\n".join(map(printable, lines))

    def _repr_html_(self) -> str:
        said = "".join(f"<div>{escaped(line)}</div>" for line in reasons(self))
        table = "\n".join(map(escaped, figures(self)))
        rows = "".join(
            f'<div style="margin-top:6px;opacity:0.75">{name}</div>'
            + " ".join(_word_html(*word) for word in words)
            for name, words in word_rows(self).items()
        )
        return block(
            f'{picture_html(self.hit)}<div style="flex:1;min-width:260px">'
            f"<div><b>{escaped(name_of(self.hit))}</b> for “{escaped(self.query)}”</div>{said}"
            '<details><summary>The figures</summary><div style="white-space:pre-wrap">'
            f"{table}</div>{rows and f'{rows}<div>{_LEGEND}</div>'}</details></div>",
            "display:flex;flex-wrap:wrap;gap:16px;line-height:1.5",
        )


def reasons(why: Explanation) -> list[str]:
    hit, lines = why.hit, []
    for thing, chance in why.chances.items():
        verdict = next(words for least, words in _VERDICTS.items() if chance >= least)
        unwanted = ", which you did not want" if thing in why.unwanted else ""
        lines.append(f"It {verdict} “{thing}” ({chance:.0%}){unwanted}.")
    if why.description and not why.chances:
        avoided = "".join(f", without “{each}”" for each in why.unwanted)
        lines.append(f"The picture was compared with “{why.description}”{avoided}.")
    if hit.box:
        moment = "" if hit.seconds is None else f", at {clock(hit.seconds)}"
        lines.append(f"The part that fits best is {_whereabouts(*hit.box)}{moment}.")
    lines += [f"Matched {name}: {text}" for name, text in why.matched.items()]
    if hit.confidence is not None and (len(why.chances) != 1 or why.matched or why.unwanted):
        lines.append(f"In all, the confidence that it matches is {hit.confidence:.0%}.")
    return lines


def figures(why: Explanation) -> list[str]:
    lines = [f"{v:+.3f} {_TERMS.get(name, name)}" for name, v in why.terms.items() if round(v, 3)]
    lines.append(f"= {why.hit.score:.3f}, the score")
    if why.terms.get("text"):
        lines.append(f"Text score, how much likelier it makes the words: {why.text_score:.3f}")
    return lines + (f"Read as: {why.tree}".splitlines() if why.tree else [])


def word_rows(why: Explanation) -> dict[str, list[tuple[str, float, str]]]:
    """Each word with its gain and colour, for the readings that count towards the score."""
    rows = [("forwards", why.gains.words, why.gains.forward, "text")]
    rows.append(("backwards", why.gains.words, why.gains.backward, "text"))
    if why.deep_gains:
        rows.append(("large captioner", why.deep_gains.words, why.deep_gains.forward, "deep"))
    return {
        name: [(w, gain, _colour(gain)) for w, gain in zip(words, gains.tolist(), strict=True)]
        for name, words, gains, term in rows
        if gains is not None and why.terms.get(term)
    }


def _whereabouts(left: float, top: float, right: float, bottom: float) -> str:
    row = ("top", "", "bottom")[min(int(1.5 * (top + bottom)), 2)]
    column = ("left", "", "right")[min(int(1.5 * (left + right)), 2)]
    return f"at the {f'{row} {column}'.strip()}" if row or column else "in the middle"


def _colour(gain: float) -> str:
    opacity = 0.6 * min(abs(gain) / _FULL_COLOUR_GAIN, 1)
    return f"rgba({_RAISED if gain > 0 else _LOWERED},{opacity:.2f})"


def _word_html(word: str, gain: float, colour: str) -> str:
    return (
        '<span class="mmsearch-word" style="display:inline-block;padding:2px 7px;'
        f'border-radius:4px;background-color:{colour}">{escaped(word)} '
        f"<small>{gain:+.1f}</small></span>"
    )
