"""Get a collection ready for one call's writes."""

from collections.abc import Callable
from functools import cache
from typing import Any

from mmsearch.catalog.catalog import Catalog
from mmsearch.collection.indexes import Indexes
from mmsearch.collection.model_choice import ModelChoice
from mmsearch.ingest.destination import Destination
from mmsearch.ranking.look_store import LookStore


def destination(catalog: Catalog, model: ModelChoice, indexes: Indexes) -> Destination:
    catalog.exists()  # so that the model is chosen for the catalogue that is there now
    scorer = cache(model.scorer)  # and what is checked is what encoded

    def open_to_write() -> None:
        """Make the collection unless it exists, once `model=` and `index=` are known to suit it."""
        indexes.check_factory()
        if not catalog.exists():
            encoder, record = scorer().encoder, model.record(scorer())
            catalog.create(encoder.name, encoder.identity, encoder.dimension, *record)
        if model.wanted is not None or model.is_loaded:
            model.check(catalog.revision(), scorer())  # another process may have made it
            if (name := scorer().encoder.name).startswith(f"{catalog.revision().encoder}@"):
                with catalog.write() as writer:  # formats 1 and 2 did not pin the hub's revision
                    writer.set_head(encoder=name)
        indexes.save_factory()

    return Destination(catalog, lambda: scorer().encoder, open_to_write)


def refiner(catalog: Catalog, model: ModelChoice, store: LookStore) -> Callable[[Any], None]:
    """For uploads. Its models load now, so that a missing one stops the call before it writes."""
    from mmsearch.ingest.refine import lookers_of, refine_uploads

    catalog.exists()
    lookers = lookers_of(model.scorer())
    return lambda sources: (
        refine_uploads(catalog.view(), lookers, store, sources) if sources else None
    )
