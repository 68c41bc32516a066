"""Copy a collection. The copy is made in a folder of its own, and put in place once it is whole."""

import shutil
import uuid
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from mmsearch.arguments import warn
from mmsearch.catalog import parts, photos
from mmsearch.catalog.catalog import CLONING, Catalog
from mmsearch.catalog.database import CHUNK
from mmsearch.catalog.photos import VECTOR
from mmsearch.catalog.records import Photo, State
from mmsearch.collection import erasing
from mmsearch.collection.model_choice import ModelChoice
from mmsearch.errors import CollectionError
from mmsearch.index.part_ids import part_id
from mmsearch.ingest.encode import encode_soundly
from mmsearch.photos.source import ImageSource
from mmsearch.ranking.look_store import FILE_NAME, LookStore
from mmsearch.ranking.looks import looks_at
from mmsearch.ranking.subjects import subjects_of
from mmsearch.runtime.cache_folder import OWNER_ONLY
from mmsearch.runtime.iteration import chunks

if TYPE_CHECKING:
    from mmsearch.encoders.base import ImageEncoder


def clone(source: Catalog, target: Catalog, model: Any, device: Any) -> None:
    """If `model` stands on another encoder, the photos are encoded again."""
    source.require()
    encoder, left = None, []
    if model is not None:
        from mmsearch.models.model import Model, scorer_of
        from mmsearch.registry.loading import load_model

        model = model if isinstance(model, Model) else load_model(model, device=device)
        encoder = scorer_of(model).encoder
    with target.refresh_lock(), closing(Catalog(target.folder / CLONING)) as draft:
        if target.database.exists():
            raise CollectionError(
                f"There is already a collection {target.database.name}, and it was left as it is. "
                "Clone to a new folder."
            )
        with erasing.finishing(target), draft.database.explaining():
            target.folder.mkdir(OWNER_ONLY, parents=True, exist_ok=True)
            draft.folder.mkdir(OWNER_ONLY, exist_ok=True)
            source.copy_to(draft)
            if encoder and encoder.identity != draft.revision().encoder_identity:
                left = _encode_again(draft, encoder)
            if encoder:
                ModelChoice(draft, model, device).remember()
            (target.folder / FILE_NAME).unlink(missing_ok=True)  # of an earlier try
            LookStore(source.folder / FILE_NAME).copy_to(target.folder / FILE_NAME)
            draft.move_to(target)
            shutil.rmtree(draft.folder)
    _report([p for p in left if not p.file], "have no file", "Give their ids to add_images")
    _report([p for p in left if p.file], "cannot be read", "Add their folders again")


class _Encoding:
    """An encoder as a Looker. Its look is a vector and then the regions, if it has any."""

    def __init__(self, encoder: "ImageEncoder") -> None:
        self.encoder, self.identity, self.batch_size = encoder, encoder.identity, encoder.batch_size

    def prepare(self, source: ImageSource) -> np.ndarray:
        return self.encoder.prepare(source)

    def look(self, pixels: np.ndarray) -> list[bytes]:
        made = encode_soundly(self.encoder, list(pixels))
        return [each.vector.astype(VECTOR).tobytes() + (each.regions or b"") for each in made]


def _encode_again(draft: Catalog, encoder: "ImageEncoder") -> list[Photo]:
    """Returns the photos that it had to set aside. It reuses the vectors of an earlier try."""
    looker = _Encoding(encoder)
    store, view = LookStore(draft.folder / "encoded.sqlite"), draft.view()
    length, left = encoder.dimension * VECTOR.itemsize, []
    draft.drop_replaced()
    for contents in chunks(photos.all_contents(view.database).tolist(), CHUNK):
        holders = photos.by_content(view.database, contents)
        moments = parts.counts(view.database, [photo.number for photo in holders])
        places = {
            part_id(photo.number, place): (photo.content, place)
            for photo in holders
            for place in range(moments.get(photo.number, 1))
        }
        subjects = zip(places.values(), subjects_of(view, places), strict=True)
        readable = {place: subject for place, subject in subjects if subject.source}
        encoded = looks_at(looker, list(readable.values()), store, "Encoding")
        looks = dict(zip(readable, encoded, strict=True))
        failed = {content for content, place in places.values() if not looks.get((content, place))}
        made = {key: look for key, look in looks.items() if look and key[0] not in failed}
        aside = [p for p in holders if p.content in failed and p.state == State.PRESENT]
        with draft.write() as writer:
            vectors = {key: look[:length] for key, look in made.items()}
            writer.replace_vectors(contents, vectors, otherwise=bytes(length))
            writer.save_regions({key: look[length:] for key, look in made.items() if look[length:]})
            writer.save_photos([photo._replace(state=State.ASIDE) for photo in aside], view.roots)
        left += aside
    with draft.write() as writer:
        # Ids keep their prefix. The next `add` looks for the zeros, and encodes those photos.
        writer.set_head(
            uuid=view.revision.id_prefix[:-1] + uuid.uuid4().hex[8:],
            encoder=encoder.name,
            encoder_identity=encoder.identity,
            dimension=encoder.dimension,
            index_factory=None,
            unsound_contents=None,
        )
    return left


def _report(left: list[Photo], why: str, remedy: str) -> None:
    if left:
        warn(
            f"{len(left):,} photos {why}, so they were not encoded again and are out of the "
            f"clone's results: {', '.join(photo.id for photo in left[:10])}. They keep their ids "
            f"and fields, and to_pandas() lists them with the state 'aside'. {remedy}."
        )
