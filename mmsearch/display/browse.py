"""The kernel's half of `browse()`. browse.js draws it, and asks for pages, close-ups and copies."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmsearch.arguments import check_count
from mmsearch.display.explanation import Explanation, figures, reasons, word_rows
from mmsearch.display.grid import NOTEBOOK_HITS, day_of, draw_all, name_of
from mmsearch.display.text import clock, printable
from mmsearch.display.thumbnails import SURE, data_uri, jpeg, picture_of, thumbnail_of
from mmsearch.errors import InputError, MissingExtraError, MMSearchError, PhotoError
from mmsearch.models.scorer import WordGains
from mmsearch.photos.videos.clip import clip_webm

try:
    import anywidget
    import traitlets
except ImportError:
    raise MissingExtraError("browse()", "notebook") from None

if TYPE_CHECKING:
    from mmsearch.collection.collection import Collection
    from mmsearch.results.hits import Hit, Hits

Json = dict[str, Any]

TAGS_SHOWN, PHOTOS_TAGGED = 24, 1000  # a sample, so that a large library opens at once
MOST_COUNTED = 500  # of the photos that a box left out
CLOSE_UP_SIDE = 1400
CLIP_SECONDS = 12  # a kernel may be on another machine, so a clip travels inside the page


class Browser(anywidget.AnyWidget):
    """`k` photos make a page. The front end names each hit by its key, never by its position."""

    _esm = Path(__file__).with_suffix(".js").read_text("utf-8")
    _css = Path(__file__).with_suffix(".css").read_text("utf-8")
    _asked = traitlets.Dict().tag(sync=True)  # the boxes, marks and offset, which outlive a reload
    _selection: Any = traitlets.List().tag(sync=True)

    def __init__(
        self,
        photos: Collection,
        caption: Callable[[Hit], list[str]],
        sample: Callable[[int], Hits[Hit]],
        query: str,
        k: int,
    ) -> None:
        self._k = check_count("k", k, most=NOTEBOOK_HITS)
        self._photos, self._caption, self._sample = photos, caption, sample
        self._tags_of = lru_cache(1)(lambda ids: photos.tags(ids=ids))
        self._shown: dict[str, tuple[Hit, Json]] = {}  # by key, with what was asked
        super().__init__(_asked={"query": str(query or "")})
        self.on_msg(self._answer)

    @property
    def selected(self) -> Hits[Hit]:
        """The `Hits` that are selected, from every search so far, with the paths they have now."""
        return self._hits(self._selection)

    def _answer(self, _: Any, request: Json, buffers: Any) -> None:
        actions: Json = {"page": self._page, "open": self._open, "copy": self._copy}
        reply = {"problem": "Something went wrong. Jupyter's log console has the details."}
        try:
            with warnings.catch_warnings(action="ignore"):  # they are worded for programmers
                reply = actions[request["action"]](**request["details"])
        except MMSearchError as error:
            reply = {"problem": printable(error)}
        finally:
            self.send({"ticket": request["ticket"], "reply": reply})

    def _hits(self, tiles: list[Json]) -> Hits[Hit]:
        """Without those that have been removed since they were shown."""
        hits = {tile["id"]: self._shown[tile["key"]][0] for tile in tiles}
        now = self._photos.get(list(hits))
        moved = {p.id: replace(hits[p.id], path=p.path) for p in now if p.path != hits[p.id].path}
        return now[:0] + [moved.get(photo.id, hits[photo.id]) for photo in now]

    def _page(self, **asked: Any) -> Json:
        self._check_boxes(asked)
        if not any([asked["query"], asked["good"], *_filters(asked).values()]) and (
            tags := self._tags()
        ):
            return {"status": "Choose something that your photos show, or type.", "tags": tags}
        offset = asked["offset"]
        found = self._find(asked, self._k + 1, offset)
        if not found and offset:  # the list has become shorter
            return self._page(**asked | {"offset": 0})
        if not found:
            return {"status": "No photos match.", "reading": found.reading} | self._left_out(asked)
        hits, query = found[: self._k], asked["query"]
        tiles = draw_all(_tile, hits)
        self._shown |= {tile["key"]: (hit, asked) for tile, hit in zip(tiles, hits, strict=True)}
        total = f" of {offset + len(found):,}" if query and asked["byDate"] else ""
        subject = f" for “{query}”" if query else "" if asked["good"] else ", newest first"
        return {
            "status": f"Photos {offset + 1:,} to {offset + len(hits):,}{total}{subject}",
            "reading": found.reading,
            "hits": tiles,
            "offset": offset,
            "previous": max(offset - self._k, 0) if offset else None,
            "next": offset + self._k if len(found) > self._k else None,
        }

    def _check_boxes(self, asked: Json) -> None:
        start, end, folder = asked["start"], asked["end"], asked["folder"]
        unclear = "“{}” is not clear as a date. Try 2024, 2024-06 or 2024-06-30."
        problems = {(day, None): unclear.format(day) for day in (start, end) if day}
        if start and end:
            problems[start, end] = "The date in From is later than the one in To."
        for period, problem in problems.items():
            try:
                self._photos.get([], taken=period)
            except InputError:
                raise InputError(problem) from None
        if folder and not self._photos.get(folder=folder, k=1):
            raise InputError(f"None of these photos is in a folder called “{folder}”.")

    def _find(self, asked: Json, k: int, offset: int = 0) -> Hits[Hit]:
        query, options = asked["query"] or None, _filters(asked)
        good, bad = (list(self._hits(asked[mark])) or None for mark in ("good", "bad"))
        if not query and not good:
            return self._photos.get(sort="-taken", k=k, offset=offset, **options)
        options |= {"like": good, "unlike": bad, "offset": offset}
        if not (query and asked["byDate"]):
            return self._photos.search(query, k=k, **options)
        if any(hit.confidence is None for hit in self._photos.search(query, k=1)):
            raise InputError("This model cannot tell which photos match. Choose Best first.")
        return self._photos.search(query, k=None, min_confidence=SURE, sort="-taken", **options)

    def _left_out(self, asked: Json) -> Json:
        """What left every photo out, and the change of boxes that shows the nearest."""
        wider: Json = {"start": "", "end": ""}
        if (asked["start"] or asked["end"]) and (rest := self._find(asked | wider, MOST_COUNTED)):
            count = f"{len(rest):,}{' or more' * (len(rest) == MOST_COUNTED)}"
            undated = sum(not day_of(hit) for hit in rest)
            note = f"The dates leave out {count}, including {undated:,} without a date."
            return {"note": note, "nearest": wider}
        wider["byDate"] = False
        if asked["byDate"] and (rest := self._find(asked | wider, self._k)):
            best = max(hit.confidence or 0 for hit in rest)
            note = f"A match needs a confidence of {SURE:.0%}, and the nearest has {best:.0%}."
            return {"note": note, "nearest": wider}
        return {}

    def _tags(self) -> list[Json]:
        """The commonest, each with its surest photo: if possible no video, and not shown yet."""
        sample = {hit.id: hit for hit in self._sample(PHOTOS_TAGGED)}
        try:
            table = self._tags_of(tuple(sample)).sort_values("confidence", ascending=False)
        except MMSearchError:  # the model has no confidence, so the newest photos are shown
            return []
        covers: dict[str, Hit] = {}
        for tag in (counts := table.tag.value_counts()).index[:TAGS_SHOWN]:
            hits = [sample[each] for each in table.id[table.tag == tag]]
            covers[tag] = min(hits, key=lambda h: (h.seconds is not None, h in covers.values()))
        is_whole = len(sample) == len(self._photos)
        shares = counts.map(lambda n: f"{n:,}" if is_whole else f"{n / len(sample):.1%}")
        return draw_all(lambda tag: _tile(covers[tag]) | {"tag": tag, "share": shares[tag]}, covers)

    def _open(self, tile: Json, played: int) -> Json:
        if not (hits := self._hits([tile])):
            return {"problem": "This photo is no longer in the collection."}
        [hit], asked, caption = hits, self._shown[tile["key"]][1], ""
        start = None if hit.seconds is None else hit.seconds + played
        with suppress(MMSearchError):  # the photo has no file, or the model writes no captions
            [caption] = self._caption(hit)
        close_up: Json = {"facts": _facts(hit, start, caption), **_large(hit, start)}
        if start is not None and start + CLIP_SECONDS < hit.metadata.get("duration", 0):
            close_up["playOn"] = played + CLIP_SECONDS
        if hit.score is None:
            return close_up
        why = Explanation("", hit, hit.score, hit.score, None, WordGains([], None, None))
        if query := asked["query"]:  # with the tile's own terms, which count the marks
            why = replace(self._photos.explain(query, hit, **_filters(asked)), hit=hit)
        return close_up | {
            "reasons": list(map(printable, reasons(why))),
            "figures": list(map(printable, figures(why))),
            "words": word_rows(why),
        }

    def _copy(self, folder: str, tiles: list[Json]) -> Json:
        hits = self._hits(tiles)
        there = sum(bool(hit.path and hit.path.is_file()) for hit in hits)
        try:
            made = hits.copy_to(folder).new
        except InputError as error:
            reason = getattr(error.__cause__, "strerror", None) or error
            raise InputError(f"Cannot copy to {folder}: {reason}. Try another folder.") from None
        rest = {"Already there": there - made, "Not found": len(tiles) - there}
        notes = "".join(f" {what}: {count:,}." for what, count in rest.items() if count)
        return {"status": f"Copied {made:,} of {len(tiles):,} to {folder}.{notes}"}


def _filters(asked: Json) -> Json:
    period = asked["start"] or None, asked["end"] or None
    return {"folder": asked["folder"] or None, "taken": period if any(period) else None}


def _tile(hit: Hit) -> Json:
    thumbnail = thumbnail_of(hit, outline=True)
    return {
        "key": f"{hit.seconds} {hit.id}",
        "id": hit.id,
        "name": printable(name_of(hit)),
        "picture": thumbnail and data_uri(thumbnail),
        "score": hit.score,
        "confidence": hit.confidence,
        "day": day_of(hit),
        "moment": hit.seconds is not None and clock(hit.seconds),
        "matched": printable("; ".join(f"{name}: {text}" for name, text in hit.matched.items())),
    }


def _facts(hit: Hit, start: float | None, caption: str) -> Json:
    fields = hit.metadata
    place = dict.fromkeys(str(fields[n]) for n in ("city", "region", "country") if fields.get(n))
    position = [str(fields[name]) for name in ("latitude", "longitude") if name in fields]
    facts = {
        "From": start is not None and clock(start),
        "Taken": str(fields.get("taken") or "").replace("T", " "),
        "Place": ", ".join(place or position),
        "Description": fields.get("description"),
        "The model's caption": caption,
        "File": hit.path,
    }
    return {name: printable(value) for name, value in facts.items() if value}


def _large(hit: Hit, start: float | None) -> Json:
    try:
        if start is not None:
            return {"clip": data_uri(clip_webm(str(hit.path), start, CLIP_SECONDS), "video/webm")}
        return {"picture": data_uri(jpeg(picture_of(hit, CLOSE_UP_SIDE), quality=85))}
    except PhotoError:
        unread = "Its file cannot be read. It may have moved, or its drive may be unplugged."
        return {"problem": unread if hit.path else "It was added without a file."}
