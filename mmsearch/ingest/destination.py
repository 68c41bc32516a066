"""What adding needs of a collection."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mmsearch.catalog.catalog import Catalog

if TYPE_CHECKING:
    from mmsearch.encoders.base import ImageEncoder


@dataclass(frozen=True)
class Destination:
    catalog: Catalog
    load_encoder: Callable[[], "ImageEncoder"]  # imports torch, so call it only to encode
    open: Callable[[], None]  # before writing: creates the catalogue, and checks the model
