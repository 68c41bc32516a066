"""`add`: make the catalogue agree with folders and files, reading as little as that allows."""

import logging
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmsearch.catalog.roots import Roots, read_roots
from mmsearch.ingest.apply import apply
from mmsearch.ingest.choices import read_choice
from mmsearch.ingest.destination import Destination
from mmsearch.ingest.diff import diff
from mmsearch.ingest.encode import encode
from mmsearch.ingest.locate import locate
from mmsearch.ingest.match import match
from mmsearch.ingest.read_texts import read_texts
from mmsearch.ingest.report import Tally
from mmsearch.ingest.scan import check_targets, scan
from mmsearch.ingest.vectors import encode_soundly, find_unsound

logger = logging.getLogger(__name__)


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
    catalog, database = destination.catalog, destination.catalog.database
    roots = read_roots(database) if catalog.exists() else Roots([])
    videos, ocr = read_choice(catalog, "videos", videos), read_choice(catalog, "ocr", ocr)
    targets = check_targets(paths, exclude, videos, roots, catalog.folder)
    _open(destination, cluster)
    # This shuts out only another `add`. Other writers get in between its commits.
    with catalog.refresh_lock():
        unsound = find_unsound(catalog)
        found = scan(catalog, targets, unsound)
        found = locate(destination, found)
        if found.relocated and videos.given is None and videos.may_be_on:
            # A library that has moved brings its choice along, which the scan did not know.
            again = locate(destination, scan(catalog, targets, unsound))
            found = replace(again, relocated=found.relocated, retimed=found.retimed)
        for choice in (videos, ocr):
            choice.remember(catalog, found.roots, targets.walked)
        differences = diff(database, found)
        matched = match(database, found, differences)
        with closing(encode(destination, matched, unsound, cluster)) as batches:
            for batch in batches:
                tally.count(apply(catalog, found, batch))
        if ocr.may_be_on:
            read_texts(destination, found, ocr, cluster)
    tally.skipped[:] = sorted(set(tally.skipped), key=lambda each: (Path(each[0]), each[1]))
    for folder in tally.offline:
        logger.info("%s is absent or empty, so its photos are kept as offline.", folder)


def _open(destination: Destination, cluster: str | None) -> None:
    """A cluster or a download that fails should leave no collection behind."""
    if cluster is not None:
        from mmsearch.ingest.cluster import check_cluster

        check_cluster(cluster)
    elif not destination.catalog.exists():
        encoder = destination.load_encoder()
        encode_soundly(encoder, np.zeros((1, encoder.side, encoder.side, 3), np.uint8))
    destination.open()
