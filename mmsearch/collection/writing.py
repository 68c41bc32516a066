"""Get a collection ready for one call's writes."""

from functools import cache

from mmsearch.catalog.catalog import Catalog
from mmsearch.collection.indexes import Indexes
from mmsearch.collection.model_choice import ModelChoice
from mmsearch.ingest.destination import Destination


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
        indexes.save_factory()

    return Destination(catalog, lambda: scorer().encoder, open_to_write)
