"""Search photos with words, and words with photos.

>>> photos = mmsearch.Collection("indexes/holiday")
>>> photos.add("~/Pictures")
>>> photos.search("a dog jumping into a lake")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmsearch.errors import MMSearchError

if TYPE_CHECKING:
    from mmsearch.collection.collection import Collection
    from mmsearch.datasets.loading import load_dataset
    from mmsearch.evaluation.captions import evaluate_captions
    from mmsearch.evaluation.retrieval import evaluate
    from mmsearch.models.model import Model
    from mmsearch.recipes.loading import load_model
    from mmsearch.recipes.train import train

__version__ = "0.1.0"
__all__ = [
    "Collection",
    "MMSearchError",
    "Model",
    "evaluate",
    "evaluate_captions",
    "load_dataset",
    "load_model",
    "train",
]

# Imported on first use, so that `import mmsearch` loads neither torch nor faiss nor pandas.
_MODULES = {
    "Collection": "collection.collection",
    "Model": "models.model",
    "evaluate": "evaluation.retrieval",
    "evaluate_captions": "evaluation.captions",
    "load_dataset": "datasets.loading",
    "load_model": "recipes.loading",
    "train": "recipes.train",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'mmsearch' has no attribute {name!r}")
    return getattr(import_module(f"mmsearch.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
