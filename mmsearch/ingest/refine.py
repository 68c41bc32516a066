"""Do the deep effort's work on each photo ahead of any query. It resumes where it stopped."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from mmsearch.arguments import warn
from mmsearch.catalog import parts, photos
from mmsearch.catalog.database import CHUNK
from mmsearch.catalog.view import CatalogView
from mmsearch.encoders.base import ImageEncoder
from mmsearch.errors import MMSearchError
from mmsearch.index.part_ids import photo_of
from mmsearch.models.captioner import load_captioner
from mmsearch.models.large_encoder import load_large_encoder
from mmsearch.models.scorer import Scorer
from mmsearch.photos.source import ImageSource
from mmsearch.ranking.look_store import LookStore, most_bytes
from mmsearch.ranking.looks import Looker, Subject, new_looks
from mmsearch.ranking.subjects import subjects_of
from mmsearch.runtime.iteration import chunks
from mmsearch.runtime.progress import progress_bar

BYTES_A_PHOTO = 41_000  # with the default captioner
PHOTOS_A_COMMIT = 16
Task = tuple[Subject, list[str]]  # with the identities of the lookers that have yet to see it
Looks = dict[bytes, bytes]  # of one photo, by their keys


def refine(
    view: CatalogView,
    scorer: Scorer,
    store: LookStore,
    numbers: np.ndarray | None,
    cluster: str | None,
) -> int:
    """Of these photos, or of all. Returns how many photos and moments it looked at."""
    lookers, done = lookers_of(scorer), 0
    numbers = photos.present_numbers(view.database) if numbers is None else numbers
    moments = parts.further_ids(view.database)
    ids = np.sort(np.r_[numbers, moments[np.isin(photo_of(moments), numbers)]]).tolist()
    if (needed := len(ids) * BYTES_A_PHOTO) > most_bytes():
        warn(
            f"Refining these photos takes {needed / 1e9:.1f} GB, so the earliest will be dropped "
            "again. Raise MMSEARCH_REFINED_GB, or refine fewer with a filter."
        )
    waiting: dict[object, Task] = {}  # by content, so that copies are looked at once
    for chunk in chunks(ids, CHUNK):
        for task in _tasks(lookers, subjects_of(view, chunk), store):
            waiting[task[0].owner, task[0].content] = task
    tasks = [task for task in waiting.values() if task[0].source is not None]
    with (
        progress_bar("Refining", total=len(tasks), unit="photo") as bar,
        closing(_results(scorer, lookers, tasks, cluster)) as results,
    ):
        for batch in chunks(results, PHOTOS_A_COMMIT):
            store.write({key: look for looks in batch for key, look in looks.items()})
            done += sum(map(bool, batch))
            bar.update(len(batch))
    if done < len(waiting):
        warn(
            f"{len(waiting) - done:,} photos were not refined, since they have no file that can "
            "be read. Plug in their drive and add them again, or upload them with refine=True."
        )
    return done


def refine_uploads(
    view: CatalogView, lookers: list[Looker], store: LookStore, sources: dict[str, ImageSource]
) -> None:
    """By id. They have been committed, and this is the last chance to see their pixels."""
    numbers = photos.numbers_of(view.database, sources)
    named = zip(numbers, subjects_of(view, numbers.values()), strict=True)
    subjects = [subject._replace(source=sources[name]) for name, subject in named]
    for looks in _look(lookers, _tasks(lookers, subjects, store)):
        store.write(looks, has_file=False)


def lookers_of(scorer: Scorer) -> list[Looker]:
    return [each for each in (scorer.captioner(), scorer.large_encoder()) if each]


def look_on_worker(captioner: str, encoder: ImageEncoder, tasks: list[Task]) -> list[Looks]:
    wanted = {identity for _, identities in tasks for identity in identities}
    lookers: list[Looker] = [load_captioner(captioner, encoder.device)]
    if wanted != {lookers[0].identity} and (large := load_large_encoder(encoder.device)):
        lookers.append(large)
    if not wanted <= {looker.identity for looker in lookers}:
        raise MMSearchError("it lacks the deep effort's models. Give every node the same ones.")
    return list(_look(lookers, tasks))


def _tasks(lookers: list[Looker], subjects: Sequence[Subject], store: LookStore) -> list[Task]:
    keys = [{each.identity: subject.key(each) for each in lookers} for subject in subjects]
    stored = store.read(key for own in keys for key in own.values() if key)
    lacking = ([name for name, key in own.items() if key and key not in stored] for own in keys)
    return [task for task in zip(subjects, lacking, strict=True) if task[1]]


def _results(
    scorer: Scorer, lookers: list[Looker], tasks: list[Task], cluster: str | None
) -> Generator[Looks, None, None]:
    if cluster is None:
        yield from _look(lookers, tasks)
    else:
        from mmsearch.ingest.cluster import map_on_cluster

        work = partial(look_on_worker, scorer.captioner().name)
        yield from map_on_cluster(work, tasks, scorer.encoder, cluster)


def _look(lookers: list[Looker], tasks: list[Task]) -> Iterator[Looks]:
    for batch in chunks(tasks, max(PHOTOS_A_COMMIT, *(looker.batch_size for looker in lookers))):
        results: list[Looks] = [{} for _ in batch]
        for looker in lookers:
            sources = {n: t[0].source for n, t in enumerate(batch) if looker.identity in t[1]}
            for made in new_looks(looker, sources):
                for place, look in made.items():
                    results[place][batch[place][0].key(looker) or b""] = look
        yield from results
