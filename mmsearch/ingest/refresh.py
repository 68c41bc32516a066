"""`add`: make the catalogue agree with folders and files, reading as little as that allows."""

from pathlib import Path
from typing import Any

import numpy as np

from mmsearch.ingest.apply import apply
from mmsearch.ingest.destination import Destination, save_behind
from mmsearch.ingest.diff import diff
from mmsearch.ingest.encode import encode, encode_soundly
from mmsearch.ingest.locate import adopt_roots, register_roots
from mmsearch.ingest.match import match
from mmsearch.ingest.mend import fill_regions, mend
from mmsearch.ingest.moves import follow_moves
from mmsearch.ingest.read_texts import read_texts
from mmsearch.ingest.report import Tally
from mmsearch.ingest.scan import scan
from mmsearch.ingest.targets import check_targets


def refresh(
    destination: Destination,
    paths: Any,
    exclude: Any,
    cluster: str | None,
    tally: Tally,
    *,
    videos: Any = None,
    ocr: Any = None,
) -> None:
    catalog = destination.catalog
    targets = check_targets(catalog, paths, exclude, videos, ocr)
    _open(destination, cluster)
    # This shuts out only another `add`. Other writers get in between its commits.
    with catalog.refresh_lock():
        stale = mend(catalog)
        tally.skipped += stale.uploads
        found = scan(catalog, targets.with_files(stale.files))
        found = adopt_roots(destination, found)
        found, moved = follow_moves(catalog, found)
        found = register_roots(catalog, found)
        differences = diff(catalog.database, found, moved.photos, tally)
        matched = match(catalog.database, found, differences, moved.retimed)
        batches = encode(destination, matched, cluster)
        save_behind(batches, lambda batch: apply(catalog, found.roots, batch, moved.photos, tally))
        read_texts(destination, found, cluster)
        fill_regions(destination, found, cluster)
    tally.skipped[:] = sorted(set(tally.skipped), key=lambda each: (Path(each[0]), each[1]))


def _open(destination: Destination, cluster: str | None) -> None:
    """A cluster or a download that fails should leave no collection behind."""
    if cluster is not None:
        from mmsearch.ingest.cluster import check_cluster

        check_cluster(cluster)
    elif not destination.catalog.exists():
        encoder = destination.load_encoder()
        encode_soundly(encoder, [np.zeros((encoder.side, encoder.side, 3), np.uint8)])
    destination.open()
