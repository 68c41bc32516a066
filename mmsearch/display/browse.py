"""A live search box for notebooks."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from mmsearch.arguments import check_count
from mmsearch.display.grid import NOTEBOOK_HITS, ShownHit, name_of, tiles_html
from mmsearch.display.text import block, escaped
from mmsearch.errors import MissingExtraError, MMSearchError

try:
    import ipywidgets as widgets
except ImportError:
    raise MissingExtraError("browse()", "notebook") from None

Search = Callable[..., Sequence[ShownHit]]

TYPING_PAUSE_SECONDS = 0.3


def browse(search: Search, *, query: str = "", k: int = 24) -> widgets.VBox:
    """`search` is a collection's. `k` photos make a page."""
    return _Browser(search, query, check_count("k", k, most=NOTEBOOK_HITS)).widget


class _Browser:
    def __init__(self, search: Search, query: str, k: int) -> None:
        self._search, self._k = search, k
        self._like: ShownHit | None = None
        self._offset = 0
        self._hits: Sequence[ShownHit] = ()
        self._waiting: asyncio.TimerHandle | None = None

        self._query = self._text_box("Describe a photo", "2 1 280px", query)
        self._start = self._text_box("From: 2024-06", "0 0 125px")
        self._end = self._text_box("To: 2024-08-31", "0 0 125px")
        self._folder = self._text_box("Folder", "1 1 125px")
        self._status = widgets.HTML()
        self._previous = _button("Previous", lambda: self._show(self._offset - k))
        self._next = _button("Next", lambda: self._show(self._offset + k))
        # A kernel never frees a widget, so the same tiles serve every search.
        self._tiles = [self._tile(place) for place in range(k)]
        self._grid = _row([])
        self.widget = widgets.VBox(
            [
                _row([self._query, self._start, self._end, self._folder]),
                _row([self._previous, self._next, self._status]),
                self._grid,
            ]
        )
        self._show(0)

    def _text_box(self, placeholder: str, flex: str, value: str = "") -> widgets.Text:
        box = widgets.Text(value, placeholder=placeholder, layout={"flex": flex, "width": "auto"})
        box.observe(self._typed, "value")
        return box

    def _tile(self, place: int) -> widgets.VBox:
        def more_like_this() -> None:
            self._like = self._hits[place]
            self._show(0)

        button = _button("More like this", more_like_this, width="180px")
        return widgets.VBox([widgets.HTML(), button], layout={"margin": "4px"})

    def _typed(self, change: dict[str, Any]) -> None:
        """Search once the typing pauses, not for every letter."""
        if change["owner"] is self._query:
            self._like = None
        if self._waiting:
            self._waiting.cancel()
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            self._show(0)
        else:
            self._waiting = loop.call_later(TYPING_PAUSE_SECONDS, self._show, 0)

    def _show(self, offset: int) -> None:
        try:
            found, status = self._find(offset)
        except MMSearchError as error:
            found, status = [], str(error)
        self._offset, self._hits = offset, found[: self._k]
        for tile, html in zip(self._tiles, tiles_html(self._hits), strict=False):
            tile.children[0].value = block(html, "line-height:0")
        self._grid.children = self._tiles[: len(self._hits)]
        self._previous.disabled, self._next.disabled = offset == 0, len(found) <= self._k
        self._status.value = block(escaped(status), "margin-left:6px")

    def _find(self, offset: int) -> tuple[list[ShownHit], str]:
        """A page and one hit more, which tells whether another page follows."""
        query = self._query.value.strip()
        if self._like is None and not query:
            return [], "Type what you are looking for."
        taken = (self._start.value.strip() or None, self._end.value.strip() or None)
        options = {
            "k": self._k + 1,
            "offset": offset,
            "folder": self._folder.value.strip() or None,
            "taken": taken if any(taken) else None,
        }
        if self._like is None:
            found, subject = list(self._search(query, **options)), f"for “{query}”"
        else:
            found = list(self._search(like=self._like.id, **options))
            subject = f"like {name_of(self._like)}"
        if not found:
            return [], "No photos match."
        return found, f"Photos {offset + 1} to {offset + min(len(found), self._k)} {subject}"


def _button(label: str, action: Callable[[], None], *, width: str = "90px") -> widgets.Button:
    button = widgets.Button(description=label, layout={"width": width})
    button.on_click(lambda _: action())
    return button


def _row(children: list[widgets.Widget]) -> widgets.Box:
    return widgets.Box(children, layout={"flex_flow": "row wrap"})
