"""`group_by=`: one photo for each value of a field."""

from collections.abc import Callable

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.fields import with_any
from mmsearch.catalog.keys import Scalar, key_of
from mmsearch.catalog.view import CatalogView
from mmsearch.filters.sets import every_photo, without
from mmsearch.index.part_ids import photo_of
from mmsearch.ranking.ranking import Ranking, concatenate


def one_of_each(
    view: CatalogView,
    field: str,
    ranking: Ranking,
    allowed: np.ndarray | None,
    more: Callable[[np.ndarray], Ranking],
    wanted: int,
) -> Ranking:
    """The first photo of each value. `more` searches again, among the photos of other values."""
    seen: set[bytes] = set()
    kept = []
    while True:
        numbers = photo_of(ranking.ids)
        found = photos.by_number(view.database, numbers.tolist())
        places: list[int] = []
        taken: list[Scalar] = []
        for place, number in enumerate(numbers.tolist()):
            value = found[number].metadata.get(field) if number in found else None
            values = value if isinstance(value, list) else [value]
            items: list[Scalar] = [item for item in values if isinstance(item, Scalar)]
            if seen.isdisjoint(keys := set(map(key_of, items))):
                seen |= keys
                places.append(place)
                taken += items
        kept.append(ranking.take(np.array(places, np.int64)))
        if not len(ranking.ids) or sum(len(each.ids) for each in kept) >= wanted:
            return concatenate(kept)
        allowed = every_photo(view) if allowed is None else allowed
        done = np.concatenate([numbers, with_any(view.database, field, taken)])
        ranking = more(allowed := without(allowed, done))
