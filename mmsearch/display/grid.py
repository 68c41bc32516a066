"""Hits, and groups of duplicates, as grids of thumbnails.

Styles are inline, since notebooks drop style sheets from saved output. Text takes the page's own
colour and backgrounds are translucent, so light and dark themes both work.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from mmsearch.display.text import block, clock, escaped, faint
from mmsearch.display.thumbnails import data_uri, thumbnail_of

if TYPE_CHECKING:
    from mmsearch.results.hits import Hit

NOTEBOOK_HITS = 100
DECODING_THREADS = 8
KINDS = {
    "exact": "the same file",
    "copy": "the same picture, resized or saved again",
    "unconfirmed": "alike, but not confirmed, so look before you delete any",
    "similar": "similar shots, not copies",
}
SHOWN_OF_A_GROUP = 12

_BADGE = "padding:0 5px;border-radius:3px;background-color:rgba(128,128,128,0.25)"
_ROW = "display:flex;flex-wrap:wrap;gap:12px"
_TILE = "width:180px;font-size:12px;line-height:1.4;overflow-wrap:anywhere"
_FRAME = (
    "display:flex;align-items:center;justify-content:center;width:180px;height:150px;"
    "margin-bottom:3px;border-radius:4px;background-color:rgba(128,128,128,0.14)"
)
_LINE = "max-height:5.6em;overflow:hidden"  # what matched may be a long description
_RIGHT = "float:right"


def grid_html(hits: Sequence[Hit], reading: str | None = None) -> str:
    """For a notebook. Thousands of hits would stall it, so only the first are drawn."""
    rest = len(hits) - NOTEBOOK_HITS
    note = f"<p>and {rest:,} more: slice the hits, or call to_pandas().</p>" if rest > 0 else ""
    return block(_results(hits[:NOTEBOOK_HITS], reading, is_public=False) + note)


def contact_sheet(hits: Sequence[Hit], title: str, reading: str | None = None) -> str:
    """A whole page to send to others. Of each photo it tells the name, the score and the day."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta name="color-scheme" content="light dark">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
        f"<title>{escaped(title)}</title></head>\n"
        '<body style="font-family:system-ui,sans-serif;margin:24px;overflow-wrap:anywhere">'
        f'<h1 style="font-size:20px">{escaped(title)}</h1>\n'
        f"{_results(hits, reading, is_public=True)}</body></html>\n"
    )


def groups_html(groups: Sequence[tuple[str, Sequence[Hit]]]) -> str:
    """Each is a kind and its hits, the best first. Only as many are drawn as a notebook takes."""
    rows, drawn = [], 0
    for kind, hits in groups:
        if drawn >= NOTEBOOK_HITS:
            break
        shown = hits[: NOTEBOOK_HITS if len(groups) == 1 else SHOWN_OF_A_GROUP]
        drawn += len(shown)
        part = f" (the first {len(shown)} are shown)" if len(shown) < len(hits) else ""
        rows.append(
            '<div class="mmsearch-group" style="margin-bottom:16px">'
            f"<p><b>{len(hits):,} × {kind}</b>: {KINDS[kind]}{part}</p>{_copies(shown)}</div>"
        )
    if rest := len(groups) - len(rows):
        rows.append(f"<p>and {rest:,} more groups: slice the list to see them.</p>")
    return block("".join(rows) or "No duplicates were found.")


def draw_all(draw: Callable[[Any], Any], hits: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(DECODING_THREADS) as pool:
        return list(pool.map(draw, hits))


def picture_html(hit: Hit) -> str:
    """The thumbnail in its frame, or a placeholder that says why there is none."""
    if (thumbnail := thumbnail_of(hit, outline=True)) is None:
        return f'<div style="{_FRAME}">{"file not available" if hit.path else "no file"}</div>'
    return (
        f'<div style="{_FRAME}"><img src="{data_uri(thumbnail)}" alt="" '
        'style="max-width:180px;max-height:150px;margin:0"></div>'
    )


def name_of(hit: Hit) -> str:
    return hit.path.name if hit.path else hit.id


def day_of(hit: Hit) -> str:
    return str(hit.metadata.get("taken") or "")[:10]


def _row(tile: Callable[[Hit], str], hits: Sequence[Hit]) -> str:
    return f'<div style="{_ROW}">{"".join(draw_all(tile, hits))}</div>'


def _tile(hit: Hit, lines: list[str], tooltip: object) -> str:
    content = picture_html(hit) + "".join(f'<div style="{_LINE}">{line}</div>' for line in lines)
    return f'<div class="mmsearch-hit" title="{escaped(tooltip)}" style="{_TILE}">{content}</div>'


def _results(hits: Sequence[Hit], reading: str | None, *, is_public: bool) -> str:
    line = f'<p class="mmsearch-reading">{faint(reading)}</p>' if reading else ""
    return line + (_row(lambda hit: _result(hit, is_public), hits) if hits else "No photos match.")


def _result(hit: Hit, is_public: bool) -> str:
    name = name_of(hit)
    if is_public and not hit.path:  # an id may be a path, with either slash, or a signed address
        name = PureWindowsPath(name.partition("?")[0]).name
    score = "&nbsp;" if hit.score is None else f"{hit.score:.3f}"
    moment = "" if hit.seconds is None else f' <span style="{_BADGE}">▸ {clock(hit.seconds)}</span>'
    lines = [escaped(name), f"<b>{score}</b>{moment}{faint(day_of(hit), _RIGHT)}"]
    if is_public:
        return _tile(hit, lines, name)
    lines += [f"{faint(f'{field}:')} {escaped(text)}" for field, text in hit.matched.items()]
    return _tile(hit, lines, hit.path or hit.id)


def _copies(hits: Sequence[Hit]) -> str:
    names = [name_of(hit) for hit in hits]
    start = _shared_length(names)
    tail = _shared_length([name[start:][::-1] for name in names])
    depth = max(_shared_length([hit.path.parent.parts for hit in hits if hit.path]) - 1, 0)

    def tile(hit: Hit) -> str:
        name, fields = name_of(hit), hit.metadata
        end = len(name) - tail
        differing = (
            f'<b style="background-color:rgba(255,193,7,0.4)">{escaped(name[start:end])}</b>'
        )
        best = f'<b style="{_BADGE}">Best</b> ' if hit is hits[0] else ""
        pixels = f"{fields['width']} × {fields.get('height')}" if "width" in fields else ""
        size = hit.path and hit.path.is_file() and tqdm.format_sizeof(hit.path.stat().st_size, "B")
        lines = [
            escaped(name[:start]) + differing + escaped(name[end:]),
            faint(f"in {Path(*hit.path.parent.parts[depth:])}") if hit.path else "",
            best + escaped(pixels) + faint(size or "", _RIGHT),
        ]
        return _tile(hit, lines, hit.path or hit.id)

    return _row(tile, hits)


def _shared_length(sequences: Sequence[Sequence[str]]) -> int:
    """Of the start that they all have."""
    columns = zip(*sequences, strict=False)
    return len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
