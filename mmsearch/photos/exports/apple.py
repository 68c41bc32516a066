"""One file for each photo in a library of Apple Photos, which keeps several previews of each.

A photo has an id. Its original is `originals/A/<id>.heic`, unless that is only in iCloud, and its
previews are such as `resources/derivatives/A/<id>_1_105_c.jpeg`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from mmsearch.photos.finding.files import PhotoFile
from mmsearch.photos.formats import is_video

BUNDLE = b".photoslibrary"

# Also in the libraries of iPhoto, Aperture and Photos before 2019, whose originals are in Masters.
_WORKING_FOLDER = re.compile(
    rb".*\.(photos?library|migratedphotolibrary|aplibrary)/(scopes/\w+/)?"
    rb"(private|internal|database|external|Thumbnails|Previews|Attachments"
    rb"|resources/((?!derivatives\Z|renders\Z)[^/]+|derivatives/(cvt|thumbs)))",
    re.IGNORECASE | re.DOTALL,
)
_MEMBER = re.compile(
    rb"(?P<library>.*\.photoslibrary/(scopes/\w+/)?)"
    rb"((?P<original>originals)|resources/(derivatives|renders))/(.*/)?"
    rb"(?P<id>[^/_.]+)(?P<version>_[^/]*)?\.\w+",
    re.DOTALL,
)


def is_working_folder(path: bytes) -> bool:
    """Whether this folder holds only a library's caches, such as faces cut out of photos."""
    return b"library/" in path and bool(_WORKING_FOLDER.fullmatch(path))


def library_photo(path: bytes) -> bytes | None:
    """A key that the original and all previews of one photo share. None outside a library."""
    found = _MEMBER.fullmatch(path) if BUNDLE in path else None
    return found["library"] + found["id"] if found else None


def without_previews(
    root: bytes, files: list[PhotoFile], videos: Iterable[bytes]
) -> list[PhotoFile]:
    """Of each photo, the original or else the largest preview. A video's previews are no photos."""
    kept, groups = [], defaultdict(list)
    for file in files:
        if key := library_photo(root + file.path):
            groups[key].append(file)
        else:
            kept.append(file)
    filmed = {library_photo(root + path) for path in videos if _is_original(root + path)}
    for key, group in groups.items():
        best, *others = sorted(
            group, key=lambda f: (not _is_original(root + f.path), is_video(f.path), -f.size)
        )
        if _is_original(root + best.path) or key not in filmed:
            previews = tuple(file.path for file in others)
            kept.append(best._replace(previews=previews))
    return kept


def _is_original(path: bytes) -> bool:
    """Not `<id>_3.mov`, the film of a Live Photo, or `<id>_4.cr2`, the RAW twin of a JPEG."""
    found = _MEMBER.fullmatch(path)
    return bool(found and found["original"] and not found["version"])
