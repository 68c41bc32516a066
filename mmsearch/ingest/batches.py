"""When to commit."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
COMMIT_SECONDS = 1.0  # the most work that a kill can cost, beside the encoder's batch in hand
COMMIT_PHOTOS = 8192


def commit_batches(results: Iterable[list[Item]]) -> Iterator[list[Item]]:
    """Gather results into batches. What was done before an error or Ctrl-C is still given."""
    batch: list[Item] = []
    started = time.monotonic()
    try:
        for result in results:
            batch += result
            if len(batch) >= COMMIT_PHOTOS or time.monotonic() - started >= COMMIT_SECONDS:
                full, batch = batch, []
                yield full
                started = time.monotonic()
    except (Exception, KeyboardInterrupt):
        if batch:
            yield batch
        raise
    if batch:
        yield batch
