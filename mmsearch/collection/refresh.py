"""`add`: make the catalogue agree with folders and files, reading as little as that allows."""

import logging
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from mmsearch.catalog.database import chunks
from mmsearch.catalog.fingerprint import probe
from mmsearch.catalog.roots import Roots, as_path, read_roots
from mmsearch.collection.batches import COMMIT_PHOTOS, commit_batches
from mmsearch.collection.encoding import encode_files, encode_on_worker, failure
from mmsearch.collection.placement import adopt_roots, register_roots, relocate_roots
from mmsearch.collection.recognition import Recognition
from mmsearch.collection.recording import Failure, Recorder, Sighting
from mmsearch.collection.report import Tally
from mmsearch.collection.store import Store
from mmsearch.collection.survey import File, read_known, take_survey
from mmsearch.collection.targets import Targets, check_targets, find_photos
from mmsearch.errors import PhotoError
from mmsearch.progress import progress_bar

logger = logging.getLogger(__name__)


def refresh(store: Store, paths: Any, exclude: Any, cluster: str | None, tally: Tally) -> None:
    exists = store.catalog.exists()
    roots = read_roots(store.database) if exists else Roots([])
    targets = check_targets(paths, exclude, roots, store.folder)
    if cluster is not None:
        from mmsearch.distributed.cluster import check_cluster

        check_cluster(cluster)
    elif not exists:  # a download that fails should leave no collection behind
        side = store.scorer.encoder.side
        store.scorer.encoder.encode_pixels(np.zeros((1, side, side, 3), np.uint8))
    store.create()
    with store.catalog.writer_lock():
        revision = store.head().revision
        recorder, strangers = _reconcile(store, targets, tally)
        with (
            progress_bar("Adding", total=len(strangers), unit="photo") as bar,
            closing(_encoded(store, strangers, cluster)) as results,  # type: ignore[type-var]
        ):
            for batch in commit_batches(results):
                recorder.commit(batch)
                bar.update(len(batch))
        changed = store.head().revision != revision
    tally.skipped[:] = sorted(set(tally.skipped))
    if changed:
        store.update_index()


def _reconcile(store: Store, targets: Targets, tally: Tally) -> tuple[Recorder, list[File]]:
    """Commit all that needs no model. Returns the files that are left to encode."""
    database = store.database
    roots = adopt_roots(store, read_roots(database))
    known = read_known(database, roots.here(), targets)
    walks = find_photos(targets, store.folder, known.rows)
    survey = take_survey(database, roots.here(), targets, walks, known)
    roots, relocation = relocate_roots(store, roots, targets, survey)
    if relocation.photos:
        known = read_known(database, roots.here(), targets)
        survey = take_survey(database, roots.here(), targets, walks, known, relocation.photos)
    # An empty folder may be a mount point, and must not hide the root that belongs there.
    filled = {folder for folder, walk in walks if walk.files}
    folders = [folder for folder in targets.folders if folder in filled]
    roots = register_roots(store, roots, folders, survey.unknown + survey.intact)

    tally.counts["unchanged"] = survey.unchanged
    tally.skipped += [(as_path(key), reason) for key, reason in survey.skipped]
    tally.offline += sorted(as_path(root.path) for root in survey.offline)
    for folder in tally.offline:
        logger.info("%s is absent or empty, so its photos are kept as offline.", folder)
    recorder = Recorder(store, roots, tally, relocation.photos)
    for batch in chunks(survey.intact, COMMIT_PHOTOS):
        recorder.commit([Sighting(file, None) for file in batch])
    recognition = Recognition(database, roots, survey, relocation.retimed)
    strangers, tally.counts["missing"] = recognition.run(recorder)
    return recorder, strangers


def _encoded(
    store: Store, files: list[File], cluster: str | None
) -> Iterator[list[Sighting | Failure]]:
    # Files that stay unreadable are tried at every refresh, and should not cost loading the model.
    for start, file in enumerate(files):
        try:
            probe(as_path(file.key))
        except PhotoError as error:
            yield [failure(file, error)]
            continue
        encoder = store.scorer.encoder
        if cluster is None:
            yield from encode_files(encoder, files[start:])
        else:
            from mmsearch.distributed.cluster import map_on_cluster

            work = encode_on_worker
            for result in map_on_cluster(
                work, files[start:], encoder=encoder.name, address=cluster
            ):
                yield [result]
        return
