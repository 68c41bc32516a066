"""Users' ids for photos, checked."""

import re
from collections import Counter
from numbers import Integral
from typing import Any
from uuid import UUID

from mmsearch.arguments import as_list
from mmsearch.errors import InputError
from mmsearch.results.hits import Hit

MAX_ID_CHARACTERS = 512
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def check_id(given: Any) -> str:
    """A hit stands for its id, and a whole number for its digits."""
    if isinstance(given, Hit):
        return given.id
    numbered = not isinstance(given, str | bool) and isinstance(given, Integral | UUID)
    text = str(given) if numbered or isinstance(given, str) else ""
    if not 0 < len(text) <= MAX_ID_CHARACTERS or _UNSTORABLE.search(text):
        raise InputError(
            f"An id must be a whole number or text of 1 to {MAX_ID_CHARACTERS} characters, "
            f"without NUL, not {given!r:.80}."
        )
    return text


def check_ids(given: Any) -> list[str]:
    listed = given.tolist() if hasattr(given, "tolist") else given  # an array, tensor or Series
    return [check_id(each) for each in as_list(listed)]


def check_new_ids(given: Any) -> list[str]:
    ids = check_ids(given)
    if len(set(ids)) < len(ids):
        repeated = Counter(ids).most_common(1)[0][0]
        raise InputError(f"The id {repeated!r} is given more than once. Give each photo its own.")
    return ids
