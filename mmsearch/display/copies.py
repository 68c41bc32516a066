"""Groups of duplicates as rows of thumbnails, with what one needs to choose among them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from mmsearch.display.grid import BADGE, NOTEBOOK_HITS, draw_all, name_of, tile_html, wrapped
from mmsearch.display.text import block, escaped, faint

if TYPE_CHECKING:
    from mmsearch.results.hits import Hit

KINDS = {
    "exact": "the same file",
    "copy": "the same picture, resized or saved again",
    "unconfirmed": "alike, but not confirmed, so look before you delete any",
    "similar": "similar shots, not copies",
}
SHOWN_OF_A_GROUP = 12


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
            f"<p><b>{len(hits):,} × {kind}</b>: {KINDS[kind]}{part}</p>{_tiles(shown)}</div>"
        )
    if rest := len(groups) - len(rows):
        rows.append(f"<p>and {rest:,} more groups: slice the list to see them.</p>")
    return block("".join(rows) or "No duplicates were found.")


def _tiles(hits: Sequence[Hit]) -> str:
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
        best = f'<b style="{BADGE}">Best</b> ' if hit is hits[0] else ""
        pixels = f"{fields['width']} × {fields.get('height')}" if "width" in fields else ""
        size = hit.path and hit.path.is_file() and tqdm.format_sizeof(hit.path.stat().st_size, "B")
        lines = [
            escaped(name[:start]) + differing + escaped(name[end:]),
            faint(f"in {Path(*hit.path.parent.parts[depth:])}") if hit.path else "",
            f'{best}{escaped(pixels)}<span style="float:right">{faint(size or "")}</span>',
        ]
        return tile_html(hit, "".join(f"<div>{line}</div>" for line in lines), hit.path or hit.id)

    return wrapped(draw_all(tile, hits))


def _shared_length(sequences: Sequence[Sequence[str]]) -> int:
    """Of the start that they all have."""
    columns = zip(*sequences, strict=False)
    return len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
