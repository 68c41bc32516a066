"""Search photos with words, and words with photos.

>>> photos = mmsearch.Collection("indexes/holiday")
>>> photos.add("~/Pictures")
>>> photos.search("a dog jumping into a lake")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmsearch.errors import (
    CollectionError,
    DatasetError,
    InputError,
    MissingExtraError,
    MMSearchError,
    ModelError,
    PhotoError,
)

if TYPE_CHECKING:
    from mmsearch.collection.collection import Collection
    from mmsearch.collection.duplicates import Duplicates
    from mmsearch.collection.inventory import Folder, Summary
    from mmsearch.datasets.dataset import Dataset
    from mmsearch.datasets.loading import load_dataset
    from mmsearch.display.explanation import Explanation
    from mmsearch.evaluation.captions import evaluate_captions
    from mmsearch.evaluation.retrieval import evaluate
    from mmsearch.ingest.report import AddReport, Interrupted
    from mmsearch.models.model import Model, Scores
    from mmsearch.models.scorer import WordGains
    from mmsearch.registry.loading import load_model
    from mmsearch.registry.train import train
    from mmsearch.results.hits import Hit, Hits, SentenceHit

__version__ = "0.2.0"
__all__ = [
    "AddReport",
    "Collection",
    "CollectionError",
    "Dataset",
    "DatasetError",
    "Duplicates",
    "Explanation",
    "Folder",
    "Hit",
    "Hits",
    "InputError",
    "Interrupted",
    "MMSearchError",
    "MissingExtraError",
    "Model",
    "ModelError",
    "PhotoError",
    "Scores",
    "SentenceHit",
    "Summary",
    "WordGains",
    "evaluate",
    "evaluate_captions",
    "load_dataset",
    "load_model",
    "train",
]

# Imported on first use, so that `import mmsearch` loads neither torch nor faiss nor pandas.
_MODULES = {
    "AddReport": "ingest.report",
    "Collection": "collection.collection",
    "Dataset": "datasets.dataset",
    "Duplicates": "collection.duplicates",
    "Explanation": "display.explanation",
    "Folder": "collection.inventory",
    "Hit": "results.hits",
    "Hits": "results.hits",
    "Interrupted": "ingest.report",
    "Model": "models.model",
    "Scores": "models.model",
    "SentenceHit": "results.hits",
    "Summary": "collection.inventory",
    "WordGains": "models.scorer",
    "evaluate": "evaluation.retrieval",
    "evaluate_captions": "evaluation.captions",
    "load_dataset": "datasets.loading",
    "load_model": "registry.loading",
    "train": "registry.train",
}


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'mmsearch' has no attribute {name!r}")
        return getattr(import_module(f"mmsearch.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
