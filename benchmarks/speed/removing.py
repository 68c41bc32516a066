"""The time that `remove` takes: python -m benchmarks.speed.removing COLLECTION

It works on a copy, snapshots and all, beside the collection. `benchmarks.scale` builds a million
photos in the cache folder's `scale`. Afterwards it reads every byte, to look for what was removed.
"""

import argparse
import mmap
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import mmsearch
from benchmarks.faults.leftovers import traces
from benchmarks.stopwatch import cpu_name
from mmsearch.catalog import photos as rows
from mmsearch.catalog.catalog import Catalog

SINGLE_REMOVALS = 5


def seconds_to_remove(photos: mmsearch.Collection, ids: list[str]) -> float:
    start = time.perf_counter()
    assert photos.remove(ids=ids) == len(ids)
    return time.perf_counter() - start


def files_with(folder: Path, wanted: list[bytes]) -> list[str]:
    found = []
    for file in (each for each in folder.rglob("*") if each.is_file() and each.stat().st_size):
        with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as data:
            found += [file.name] if any(data.find(each) >= 0 for each in wanted) else []
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("collection", type=Path)
    parser.add_argument("--many", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.collection.parent) as scratch:
        folder = shutil.copytree(options.collection, Path(scratch) / "copy")
        photos, database = mmsearch.Collection(folder), Catalog(folder).database
        numbers = rows.present_numbers(database).tolist()
        chosen = random.Random(0).sample(numbers, 1 + SINGLE_REMOVALS + options.many)
        first, *ids = [photo.id for photo in rows.by_number(database, chosen).values()]
        wanted = traces(photos.get(ids[0]).vectors()[0])
        photos.update({"note": "xylophonist"}, ids=[first, ids[0], ids[-1]])  # waits for the disk
        before = files_with(folder, wanted)
        singles = [seconds_to_remove(photos, [each]) for each in (first, *ids[:SINGLE_REMOVALS])]
        many = seconds_to_remove(photos, ids[SINGLE_REMOVALS:])
        after = files_with(folder, [*wanted, b"xylophonist"])
    print(f"{cpu_name()}, {len(numbers):,} photos\n\n| removed | seconds |\n|---|---|")
    print(f"| 1, the process's first | {singles[0]:.3f} |")
    print(f"| 1, the median of the next | {statistics.median(singles[1:]):.3f} |")
    print(f"| {options.many:,} | {many:.1f} |")
    print(f"\nFiles with a removed vector or note: {len(before)} before, {len(after)} after.")
    raise SystemExit(bool(after))


if __name__ == "__main__":
    main()
