"""A live search box for notebooks, in which hits are opened, marked, selected and copied."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from mmsearch.arguments import check_count
from mmsearch.display.close_up import CLIP_SECONDS, close_up_html
from mmsearch.display.controls import MARKS, Tile, button, row, set_visible, widgets
from mmsearch.display.explanation import Explanation
from mmsearch.display.grid import NOTEBOOK_HITS, ShownHit, name_of, tiles_html
from mmsearch.display.text import block, escaped
from mmsearch.errors import MMSearchError

TYPING_PAUSE_SECONDS = 0.3
BEST_FIRST, BY_DATE = "Best first", "All matches by date"
ALL_MATCHES = {"k": None, "min_confidence": 0.5, "sort": "-taken"}


class Library(NamedTuple):
    """What a collection does for its browser."""

    search: Callable[..., Sequence[ShownHit]]
    explain: Callable[[str, Any], Explanation]
    caption: Callable[[Any], list[str]]
    as_hits: Callable[[Iterable[Any]], Any]


class Browser(widgets.VBox):
    """`k` photos make a page."""

    def __init__(self, library: Library, query: str, k: int) -> None:
        self._library, self._k = library, check_count("k", k, most=NOTEBOOK_HITS)
        self._marked: dict[str, dict[str, ShownHit]] = {mark: {} for mark in MARKS}  # then by id
        self._offset, self._opened, self._played = 0, 0, 0
        self._hits: Sequence[ShownHit] = ()
        self._waiting: asyncio.TimerHandle | None = None
        super().__init__([self._search_bar(query), self._results(), self._viewer(), self._basket()])
        self._show(0)

    @property
    def selected(self) -> Any:
        """The `Hits` that are selected now, from every search so far."""
        return self._library.as_hits(self._marked["Select"].values())

    def _search_bar(self, query: str) -> widgets.Box:
        self._query = _text_box("Describe a photo", "2 1 280px", query)
        self._start = _text_box("From: 2024-06", "0 0 125px")
        self._end = _text_box("To: 2024-08-31", "0 0 125px")
        self._folder = _text_box("Folder", "1 1 125px")
        self._order = widgets.Dropdown(options=[BEST_FIRST, BY_DATE], layout={"width": "170px"})
        boxes = [self._query, self._start, self._end, self._folder, self._order]
        for box in boxes:
            box.observe(self._typed, "value")
        return row(boxes)

    def _results(self) -> widgets.Box:
        self._previous = button("Previous", lambda: self._show(self._offset - self._k))
        self._next = button("Next", lambda: self._show(self._offset + self._k))
        self._unmark = button("Clear marks", self._search_unmarked)
        self._status, self._grid = widgets.HTML(), row([])
        # A kernel never frees a widget, so the same tiles serve every search.
        self._tiles = [Tile(partial(self._open, n), partial(self._mark, n)) for n in range(self._k)]
        bar = row([self._previous, self._next, self._unmark, self._status])
        self._page = widgets.VBox([bar, self._grid])
        return self._page

    def _viewer(self) -> widgets.Box:
        self._large = widgets.HTML()
        self._play_on = button(
            "Play on", lambda: self._open(self._opened, self._played + CLIP_SECONDS)
        )
        bar = [button("Back", self._close), button("More like this", self._more_like_this)]
        self._close_up = widgets.VBox([row([*bar, self._play_on]), self._large])
        return self._close_up

    def _basket(self) -> widgets.Box:
        self._target, self._outcome = _text_box("Copy to this folder", "0 1 280px"), widgets.HTML()
        self._copier, clear = button("Copy", self._copy), button("Select none", self._deselect)
        self._selection = row([self._target, self._copier, clear, self._outcome])
        return self._selection

    def _typed(self, change: dict[str, Any]) -> None:
        """Search once the typing pauses, not for every letter."""
        if change["owner"] is self._query:
            self._marked |= {"Good": {}, "Bad": {}}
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
            tile.draw(html)
        self._grid.children = self._tiles[: len(self._hits)]
        self._previous.disabled, self._next.disabled = offset == 0, len(found) <= self._k
        _say(self._status, status)
        self._show_marks()
        self._close()

    def _find(self, offset: int) -> tuple[Sequence[ShownHit], str]:
        """A page and at least one hit more, if another page follows."""
        query, good, bad = self._query.value.strip(), self._marked["Good"], self._marked["Bad"]
        if not query and not good:
            return [], "Type what you are looking for."
        taken = (self._start.value.strip() or None, self._end.value.strip() or None)
        search = partial(
            self._library.search,
            query or None,
            like=list(good) or None,
            unlike=list(bad) or None,
            folder=self._folder.value.strip() or None,
            taken=taken if any(taken) else None,
        )
        if query and self._order.value == BY_DATE:
            found = search(**ALL_MATCHES)[offset:]
            of_all = f" of {offset + len(found):,}"
        else:
            found, of_all = search(k=self._k + 1, offset=offset), ""
        if not found:
            return [], "No photos match."
        subjects = [f"for “{query}”"] if query else []
        for word, hits in {"like": good, "unlike": bad}.items():
            if hits:
                subjects.append(f"{word} {', '.join(map(name_of, hits.values()))}")
        span = f"{offset + 1} to {offset + min(len(found), self._k)}"
        return found, f"Photos {span}{of_all} {'; '.join(subjects)}"

    def _mark(self, place: int, mark: str) -> None:
        hit = self._hits[place]
        if self._marked[mark].pop(hit.id, None) is None:
            self._marked[mark][hit.id] = hit
        if mark == "Select":
            self._show_marks()
        else:
            self._marked["Bad" if mark == "Good" else "Good"].pop(hit.id, None)
            self._show(0)

    def _show_marks(self) -> None:
        for tile, hit in zip(self._tiles, self._hits, strict=False):
            tile.show_marks(mark for mark, hits in self._marked.items() if hit.id in hits)
        set_visible(self._unmark, self._marked["Good"] or self._marked["Bad"])
        set_visible(self._selection, self._marked["Select"])
        self._copier.description, self._outcome.value = f"Copy {len(self.selected):,} selected", ""

    def _search_unmarked(self) -> None:
        self._marked |= {"Good": {}, "Bad": {}}
        self._show(0)

    def _deselect(self) -> None:
        self._marked["Select"] = {}
        self._show_marks()

    def _copy(self) -> None:
        selected, folder = self.selected, self._target.value.strip()
        outcome = "Type the folder to copy them to."
        try:
            if folder:
                outcome = (
                    f"Copied {len(selected.copy_to(folder)):,} of {len(selected):,} to {folder}"
                )
        except MMSearchError as error:
            outcome = str(error)
        _say(self._outcome, outcome)

    def _open(self, place: int, played: int = 0) -> None:
        hit, query, caption, why = self._hits[place], self._query.value.strip(), "", None
        self._opened, self._played = place, played
        with suppress(MMSearchError):  # the photo has no file, or the model writes no captions
            [caption] = self._library.caption(hit)
        with suppress(MMSearchError):  # it has been removed since
            why = self._library.explain(query, hit) if query else None
        start = None if hit.seconds is None else hit.seconds + played
        self._large.value = close_up_html(hit, start, caption, why)
        duration = hit.metadata.get("duration", 0)
        set_visible(self._play_on, start is not None and start + CLIP_SECONDS < duration)
        set_visible(self._close_up, True)
        set_visible(self._page, False)

    def _close(self) -> None:
        self._large.value = ""  # which also ends a video's sound
        set_visible(self._close_up, False)
        set_visible(self._page, True)

    def _more_like_this(self) -> None:
        hit, self._query.value = self._hits[self._opened], ""
        self._marked |= {"Good": {hit.id: hit}, "Bad": {}}
        self._show(0)


def _text_box(placeholder: str, flex: str, value: str = "") -> widgets.Text:
    return widgets.Text(value, placeholder=placeholder, layout={"flex": flex, "width": "auto"})


def _say(label: widgets.HTML, text: str) -> None:
    label.value = block(escaped(text), "margin-left:6px")
