"""`add`: make the catalogue agree with folders and files, reading as little as that allows."""

import logging
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.fingerprint import probe
from mmsearch.catalog.roots import Roots, as_path, read_roots
from mmsearch.errors import PhotoError
from mmsearch.ingest.batches import COMMIT_PHOTOS, commit_batches
from mmsearch.ingest.destination import Destination
from mmsearch.ingest.encoding import encode_files, encode_on_worker, failure
from mmsearch.ingest.placement import adopt_roots, register_roots, relocate_roots
from mmsearch.ingest.recognition import Recognition
from mmsearch.ingest.recording import Failure, Recorder, Sighting
from mmsearch.ingest.report import Tally
from mmsearch.ingest.survey import File, read_known, take_survey
from mmsearch.ingest.targets import Targets, check_targets, find_photos
from mmsearch.iteration import chunks
from mmsearch.progress import progress_bar

logger = logging.getLogger(__name__)


def refresh(
    destination: Destination, paths: Any, exclude: Any, cluster: str | None, tally: Tally
) -> None:
    catalog = destination.catalog
    exists = catalog.exists()
    roots = read_roots(catalog.database) if exists else Roots([])
    targets = check_targets(paths, exclude, roots, catalog.folder)
    if cluster is not None:
        from mmsearch.ingest.cluster import check_cluster

        check_cluster(cluster)
    elif not exists:  # a download that fails should leave no collection behind
        encoder = destination.load_encoder()
        encoder.encode_pixels(np.zeros((1, encoder.side, encoder.side, 3), np.uint8))
    destination.open()
    with catalog.writer_lock():
        recorder, strangers = _reconcile(catalog, targets, tally)
        with (
            progress_bar("Adding", total=len(strangers), unit="photo") as bar,
            closing(_encoded(destination, strangers, cluster)) as results,  # type: ignore[type-var]
        ):
            for batch in commit_batches(results):
                recorder.commit(batch)
                bar.update(len(batch))
    tally.skipped[:] = sorted(set(tally.skipped))


def _reconcile(catalog: Catalog, targets: Targets, tally: Tally) -> tuple[Recorder, list[File]]:
    """Commit all that needs no model. Returns the files that are left to encode."""
    database = catalog.database
    roots = adopt_roots(catalog, read_roots(database))
    known = read_known(database, roots.here(), targets)
    walks = find_photos(targets, catalog.folder, known.rows)
    survey = take_survey(database, roots.here(), targets, walks, known)
    roots, relocation = relocate_roots(catalog, roots, targets, survey)
    if relocation.photos:
        known = read_known(database, roots.here(), targets)
        survey = take_survey(database, roots.here(), targets, walks, known, relocation.photos)
    # An empty folder may be a mount point, and must not hide the root that belongs there.
    filled = {folder for folder, walk in walks if walk.files}
    folders = [folder for folder in targets.folders if folder in filled]
    roots = register_roots(catalog, roots, folders, survey.unknown + survey.intact)

    tally.counts["unchanged"] = survey.unchanged
    tally.skipped += [(as_path(key), reason) for key, reason in survey.skipped]
    tally.offline += sorted(as_path(root.path) for root in survey.offline)
    for folder in tally.offline:
        logger.info("%s is absent or empty, so its photos are kept as offline.", folder)
    recorder = Recorder(catalog, roots, tally, relocation.photos)
    for batch in chunks(survey.intact, COMMIT_PHOTOS):
        recorder.commit([Sighting(file, None) for file in batch])
    recognition = Recognition(database, roots, survey, relocation.retimed)
    strangers, tally.counts["missing"] = recognition.run(recorder)
    return recorder, strangers


def _encoded(
    destination: Destination, files: list[File], cluster: str | None
) -> Iterator[list[Sighting | Failure]]:
    # Files that stay unreadable are tried at every refresh, and should not cost loading the model.
    for start, file in enumerate(files):
        try:
            probe(as_path(file.key))
        except PhotoError as error:
            yield [failure(file, error)]
            continue
        encoder = destination.load_encoder()
        if cluster is None:
            yield from encode_files(encoder, files[start:])
        else:
            from mmsearch.ingest.cluster import map_on_cluster

            work = encode_on_worker
            for result in map_on_cluster(
                work, files[start:], encoder=encoder.name, address=cluster
            ):
                yield [result]
        return
