"""Clone during writes, and kill it: python -m benchmarks.faults.clones COLLECTION [--kills N]

It works on a copy, beside the collection. `benchmarks.scale --photos 100000` builds one in the
cache folder's `scale`. Each write of another process gives one number to 100 photos from all over
the catalogue, so a clone that is one revision has in all of them the number of that revision.
"""

import argparse
import multiprocessing
import random
import shutil
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from sqlalchemy import text

import mmsearch
from benchmarks.stopwatch import cpu_name
from mmsearch.catalog import photos as rows
from mmsearch.catalog.catalog import Catalog

WHOLE, REFUSED, WRONG = "one whole revision", "refused as unfinished or absent", "wrong"


def keep_writing(folder: Path, ids: list[str], longest_wait) -> None:
    photos, catalog = mmsearch.Collection(folder), Catalog(folder)
    while True:
        start = time.perf_counter()
        photos.update({"revision": catalog.revision().number + 1}, ids=ids)
        longest_wait.value = max(longest_wait.value, time.perf_counter() - start)
        time.sleep(0.05)


def clone(folder: Path, target: Path) -> None:
    mmsearch.Collection(folder).clone(target).close()


def verdict(target: Path, ids: list[str], count: int) -> str:
    try:
        with mmsearch.Collection(target) as copy, closing(Catalog(target)) as catalog:
            stamps = {hit.metadata["revision"] for hit in copy.get(ids)}
            [(check,)] = catalog.database.rows(text("PRAGMA quick_check"))
            found = (stamps, len(rows.present_numbers(catalog.database)), check)
            return WHOLE if found == ({catalog.revision().number}, count, "ok") else WRONG
    except mmsearch.CollectionError as error:
        return REFUSED if "not finished" in str(error) or "no collection" in str(error) else WRONG


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("collection", type=Path)
    parser.add_argument("--kills", type=int, default=10)
    options, chance = parser.parse_args(), random.Random(0)
    processes, killed, again = multiprocessing.get_context("fork"), Counter(), Counter()
    with tempfile.TemporaryDirectory(dir=options.collection.parent) as scratch:
        folder, target = Path(scratch) / "source", Path(scratch) / "clone"
        photos = mmsearch.Collection(options.collection).clone(folder)
        catalog, count = Catalog(folder), len(photos)
        numbers = chance.sample(rows.present_numbers(catalog.database).tolist(), 100)
        ids = [photo.id for photo in rows.by_number(catalog.database, numbers).values()]
        photos.update({"revision": catalog.revision().number + 1}, ids=ids)
        longest_wait = processes.Value("d")
        writer = processes.Process(
            target=keep_writing, args=(folder, ids, longest_wait), daemon=True
        )
        writer.start()
        start = time.perf_counter()
        clone(folder, target)
        seconds, first = time.perf_counter() - start, verdict(target, ids, count)
        for _ in range(options.kills):
            shutil.rmtree(target)
            (cloner := processes.Process(target=clone, args=(folder, target))).start()
            time.sleep(chance.uniform(0, seconds))
            cloner.kill()
            cloner.join()
            killed[outcome := verdict(target, ids, count)] += 1
            if outcome == REFUSED:
                clone(folder, target)
                again[verdict(target, ids, count)] += 1
        survived = writer.is_alive()
        writer.kill()
        writer.join()
    print(f"{cpu_name()}, {count:,} photos\n\nA clone took {seconds:.1f} s, and was {first}.")
    print(f"The longest write took {longest_wait.value:.1f} s. None failed: {survived}.")
    print(f"Killed: {dict(killed)}. Run again: {dict(again)}.")
    raise SystemExit(not survived or WRONG in killed or {first, *again} != {WHOLE})


if __name__ == "__main__":
    main()
