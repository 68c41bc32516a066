"""Hits as a grid of thumbnails.

Styles are inline, since notebooks drop style sheets from saved output. Text takes the page's own
colour and backgrounds are translucent, so light and dark themes both work.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

from mmsearch.display.text import block, clock, escaped
from mmsearch.display.thumbnails import data_uri, thumbnail_of

NOTEBOOK_HITS = 100

_TILE = "display:inline-block;vertical-align:top;width:180px;font-size:12px;line-height:1.4"
_FRAME = (
    "display:flex;align-items:center;justify-content:center;width:180px;height:150px;"
    "border-radius:4px;background-color:rgba(128,128,128,0.14)"
)
_BADGE = "padding:0 5px;border-radius:3px;margin-left:6px;background-color:rgba(128,128,128,0.25)"
_LINE = "overflow:hidden;white-space:nowrap;text-overflow:ellipsis"


class ShownHit(Protocol):
    """What is shown of a hit."""

    @property
    def id(self) -> str: ...
    @property
    def path(self) -> Path | None: ...
    @property
    def score(self) -> float | None: ...
    @property
    def metadata(self) -> Mapping[str, Any]: ...
    @property
    def terms(self) -> Mapping[str, float]: ...
    @property
    def matched(self) -> Mapping[str, str]: ...
    @property
    def seconds(self) -> float | None: ...


Label = Callable[[ShownHit], tuple[str, str]]  # at the left and at the right


def grid_html(hits: Sequence[ShownHit], reading: str | None = None) -> str:
    """For a notebook. Thousands of hits would stall it, so only the first are drawn."""
    if not hits:
        return block("No photos match.")
    shown = [hits[place] for place in range(min(len(hits), NOTEBOOK_HITS))]
    rest = len(hits) - len(shown)
    note = f"<p>and {rest:,} more: slice the hits, or call to_pandas().</p>" if rest else ""
    return block(wrapped(tiles_html(shown)) + note)


def contact_sheet(hits: Sequence[ShownHit], title: str, reading: str | None = None) -> str:
    """A whole page that needs no other file. Each thumbnail links to its photo."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta name="color-scheme" content="light dark">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
        f"<title>{escaped(title)}</title></head>\n"
        '<body style="font-family:system-ui,sans-serif;margin:24px">'
        f'<h1 style="font-size:20px;overflow-wrap:anywhere">{escaped(title)}</h1>\n'
        f"{wrapped(tiles_html(hits, linked=True)) if hits else 'No photos match.'}</body></html>\n"
    )


def tiles_html(
    hits: Sequence[ShownHit], *, linked: bool = False, label: Label | None = None
) -> list[str]:
    """A `label` takes the place of each hit's score and date."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        return list(pool.map(lambda hit: _tile(hit, linked, label or _score_and_date), hits))


def picture_html(photo: ShownHit, *, linked: bool = False) -> str:
    """The thumbnail in its frame, or a placeholder that says why there is none."""
    if (thumbnail := thumbnail_of(photo)) is None:
        reason = "no file" if photo.path is None else "file not available"
        return f'<div style="{_FRAME}"><span style="opacity:0.7">{reason}</span></div>'
    picture = (
        f'<div style="{_FRAME}"><img src="{data_uri(thumbnail)}" alt="{escaped(name_of(photo))}" '
        'style="max-width:180px;max-height:150px;margin:0"></div>'
    )
    if not (linked and photo.path):
        return picture
    moment = "" if photo.seconds is None else f"#t={photo.seconds:g}"
    return f'<a href="{escaped(photo.path.absolute().as_uri())}{moment}">{picture}</a>'


def name_of(photo: ShownHit) -> str:
    return photo.path.name if photo.path else photo.id


def _score_and_date(hit: ShownHit) -> tuple[str, str]:
    return "" if hit.score is None else f"{hit.score:.3f}", str(hit.metadata.get("taken") or "")[
        :10
    ]


def _tile(hit: ShownHit, linked: bool, label: Label) -> str:
    left, right = map(escaped, label(hit))
    moment = "" if hit.seconds is None else f'<span style="{_BADGE}">▸ {clock(hit.seconds)}</span>'
    return (
        f'<div class="mmsearch-hit" title="{escaped(hit.path or hit.id)}" style="{_TILE}">'
        f"{picture_html(hit, linked=linked)}"
        f'<div style="{_LINE};margin-top:3px">{escaped(name_of(hit))}</div>'
        f'<div style="{_LINE}"><b>{left or "&nbsp;"}</b>{moment}'
        f'<span style="float:right;opacity:0.75">{right}</span></div>'
        f"{''.join(map(_match, hit.matched.items()))}</div>"
    )


def _match(match: tuple[str, str]) -> str:
    field, text = map(escaped, match)
    return (
        f'<div class="mmsearch-match" title="{field}: {text}" style="{_LINE}">'
        f'<span style="opacity:0.75">{field}:</span> {text}</div>'
    )


def wrapped(tiles: list[str]) -> str:
    return '<div style="display:flex;flex-wrap:wrap;gap:12px">' + "\n".join(tiles) + "</div>"
