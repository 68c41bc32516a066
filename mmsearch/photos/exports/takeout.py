"""The JSON sidecars of Google Takeout: which describes which photo, and what it says.

Google names one `IMG.JPG.json` or `IMG.JPG.supplemental-metadata.json`, and cuts what comes before
`.json` to about 46 characters. A second photo of one name is `IMG(1).JPG`, and its number goes at
the end: `IMG.JPG(1).json`. An edited copy, `IMG-edited.JPG`, has no file of its own.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

from mmsearch.photos.finding.files import DELETED, LOCKED
from mmsearch.photos.formats import folded
from mmsearch.photos.metadata.fields import Fields
from mmsearch.photos.source import read_text

Sidecar = os.DirEntry[bytes]

_TAIL = ".supplemental-metadata"
_USUAL_LENGTH = 46
_LONG = 30  # only so long a name was cut short: IMG_1.json is not IMG_12.jpg's
_MAX_ALIKE = 64  # of the sidecars that one photo may have to read
_NUMBER = re.compile(r"\(\d+\)$")
_EDITED = (
    *("edited", "effects", "smile", "mix", "bearbeitet", "bewerkt", "modifié", "modificato"),
    *("modificata", "editado", "editada", "ha editado", "editat", "edytowane", "redigerad"),
    *("redigeret", "redigert", "muokattu", "upraveno", "upravené", "szerkesztve", "düzenlendi"),
    *("измененный", "изменено", "編集済み", "수정됨", "已修改", "已編輯", "编辑"),
)
# Other programs leave JSON beside photos too.
_OWN_KEYS = {"photoTakenTime", "creationTime", "geoData", "geoDataExif", "imageViews", "people"}
_FLAGS = {"trashed": DELETED, "inLockedFolder": LOCKED}
_HIDDEN_FOLDER = re.compile(
    rb"/Google( |\xc2\xa0)(Photos|Fotos?|Foto.s)/((?P<locked>Locked( Folder)?)|Trash|Bin"
    rb"|Papierkorb|Corbeille|Papelera|Cestino|Lixeira|Prullenbak)/\Z"
)


class TakeoutNames:
    """The JSON files of one folder, by name."""

    def __init__(self, files: Mapping[bytes, Sidecar]) -> None:
        self._files = files

    def sidecars_of(self, photo: bytes) -> tuple[Sidecar, ...]:
        """Several where long names were cut to the same text, and only their titles can tell."""
        # A refresh comes here for every photo, so the commonest spellings are tried first.
        usual = (photo + _TAIL.encode())[:_USUAL_LENGTH]
        found = self._files.get(usual + b".json") or self._files.get(photo + b".json")
        is_whole = len(photo) <= _USUAL_LENGTH
        if found and (is_whole or not (b"(" in photo or usual + b"(1).json" in self._files)):
            return (found,)
        stem, suffix = os.path.splitext(folded(photo))
        for original, number in _readings(stem):
            if several := self._cut_from(original, suffix, number):
                return several
            if original + number != stem and (found := self._by_stem.get((original, number))):
                return (found,)  # editing a HEIC gives a JPEG
        return ()

    def _cut_from(self, stem: str, suffix: str, number: str) -> tuple[Sidecar, ...]:
        whole = stem + suffix + _TAIL
        for length in self._lengths:
            group = self._by_base.get(whole[:length]) if length <= len(whole) else None
            if group and number in group:
                if length >= len(stem) or (number and _is_long(whole[:length])):
                    return (group[number],)
                if _is_long(whole[:length]):
                    own = _numbered(stem)[1]
                    numbers = [own] if own and own in group else islice(group, _MAX_ALIKE)
                    return tuple(group[each] for each in numbers)
        return ()

    @cached_property
    def _by_base(self) -> dict[str, dict[str, Sidecar]]:
        """By the name without its number and `.json`, and then by that number."""
        groups: dict[str, dict[str, Sidecar]] = {}
        for name, file in sorted(self._files.items(), key=lambda item: len(item[0])):
            base, number = _numbered(folded(name[:-5]))
            groups.setdefault(base, {})[number] = file
        return groups

    @cached_property
    def _lengths(self) -> list[int]:
        return sorted(set(map(len, self._by_base)), reverse=True)

    @cached_property
    def _by_stem(self) -> dict[tuple[str, str], Sidecar]:
        files = {}
        for base, group in self._by_base.items():
            name, dot, tail = base.rpartition(".")
            stem = os.path.splitext(name if dot and _TAIL.startswith(dot + tail) else base)[0]
            files.update({(stem, number): file for number, file in group.items()})
        return files


def _title_agrees(photo: bytes, sidecar: bytes, title: str) -> bool:
    """Whether a sidecar whose name was cut short is this photo's. Its title is the whole name."""
    *_, (stem, _) = _readings(os.path.splitext(folded(photo))[0])
    if not title or folded(sidecar).startswith(stem):
        return True
    # The photo's name may be cut too, and has _ for what a file's name cannot hold.
    ours, theirs = (re.sub(r"[\W_]", "", name) for name in (stem, folded(title)))
    return theirs.startswith(ours)


def _readings(stem: str) -> Iterator[tuple[str, str]]:
    """The (stem, number) that Google may have made this stem from, the most literal first."""
    yield stem, ""
    stem, number = _numbered(stem)
    if number:
        yield stem, number
    original, dash, word = stem.rpartition("-")
    if dash and (
        word in _EDITED or (_is_long(stem) and any(each.startswith(word) for each in _EDITED))
    ):
        yield original, number
        if not number and (both := _numbered(original))[1]:
            yield both


def _numbered(name: str) -> tuple[str, str]:
    found = _NUMBER.search(name) if name[-1:] == ")" else None
    return (name[: found.start()], found[0]) if found else (name, "")


def _is_long(name: str) -> bool:
    return len(os.fsencode(name)) >= _LONG


def read_takeout(sidecar: bytes, photo: bytes) -> dict[str, Any]:
    """Empty if it is not Google's, or is another photo's."""
    record = json.loads(read_text(sidecar))
    if not isinstance(record, dict) or _OWN_KEYS.isdisjoint(record):
        return {}
    names = os.path.basename(photo), os.path.basename(sidecar)
    return record if _title_agrees(*names, str(record.get("title") or "")) else {}


def hidden_by_folder(folder: bytes) -> str | None:
    found = _HIDDEN_FOLDER.search(folder)
    return found and (LOCKED if found["locked"] else DELETED)


def hidden_by_sidecar(sidecars: Iterable[Sidecar], photo: bytes, default: str | None) -> str | None:
    """`default` if none of them describes it. Raises OSError."""
    for sidecar in sidecars:
        with suppress(ValueError, RecursionError):  # reading the photo's metadata warns of it
            if sidecar.is_file() and (record := read_takeout(sidecar.path, photo)):
                return next((why for flag, why in _FLAGS.items() if record.get(flag)), None)
    return default


def takeout_fields(record: dict[str, Any]) -> Fields:
    """Not `title`, which is the file's name, nor `creationTime`, which is when it was uploaded."""
    yield "description", record.get("description")
    for key in ("geoData", "geoDataExif"):  # the first has the owner's corrections
        if isinstance(spot := record.get(key), dict):
            yield "place", (spot.get("latitude"), spot.get("longitude"))
    if isinstance(people := record.get("people"), list):
        yield "google_people", [each.get("name") for each in people if isinstance(each, dict)]
    if isinstance(time := record.get("photoTakenTime"), dict):
        yield "listed", float(time.get("timestamp") or 0) or None
