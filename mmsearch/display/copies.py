"""Groups of duplicates as rows of thumbnails, with what one needs to choose among them."""

from collections.abc import Sequence

from tqdm import tqdm

from mmsearch.display.grid import NOTEBOOK_HITS, ShownHit, tiles_html, wrapped
from mmsearch.display.text import block

KINDS = {
    "exact": "the same file",
    "copy": "the same picture, resized or saved again",
    "unconfirmed": "alike, but not confirmed, so look before you delete any",
    "similar": "similar shots, not copies",
}
SHOWN_OF_A_GROUP = 12


def groups_html(groups: Sequence[tuple[str, Sequence[ShownHit]]]) -> str:
    """Each is a kind and its hits. Only as many are drawn as a notebook can take."""
    rows, drawn = [], 0
    for kind, hits in groups:
        if drawn >= NOTEBOOK_HITS:
            break
        shown = hits[: NOTEBOOK_HITS if len(groups) == 1 else SHOWN_OF_A_GROUP]
        drawn += len(shown)
        part = f" (the first {len(shown)} are shown)" if len(shown) < len(hits) else ""
        rows.append(
            '<div class="mmsearch-group" style="margin-bottom:16px">'
            f"<p><b>{len(hits):,} × {kind}</b>: {KINDS[kind]}{part}</p>"
            f"{wrapped(tiles_html(shown, label=_pixels_and_size))}</div>"
        )
    if rest := len(groups) - len(rows):
        rows.append(f"<p>and {rest:,} more groups: slice the list to see them.</p>")
    return block("".join(rows) or "No duplicates were found.")


def _pixels_and_size(hit: ShownHit) -> tuple[str, str]:
    width, height = hit.metadata.get("width"), hit.metadata.get("height")
    size = (
        tqdm.format_sizeof(hit.path.stat().st_size, "B") if hit.path and hit.path.is_file() else ""
    )
    return f"{width} × {height}" if width and height else "", size
