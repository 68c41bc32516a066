"""Kill writes at seeded moments: python -m benchmarks.faults.kills [--kills N] [--full-disks N]

Each round changes a library (new files, edits, moves, a swap, a copy, a deletion), forks a process
that adds it, and ends that with SIGKILL or SIGINT, or limits its files to a size as a full disk
does. The encoder is a tiny one and commits are small, so that most kills land in the storage and
not in the network. Some rounds start from stored format 1, so that kills also land in its migration
and in the reading of metadata that follows. Others kill `remove`, and after the next write look in
every file for what it removed. MMSEARCH_TEST_DATABASE names a PostgreSQL server to use.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"  # a pool of threads does not survive a fork

import argparse
import itertools
import random
import resource
import shutil
import signal
import sqlite3
import sys
import tempfile
import time
import uuid
from collections import Counter
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from sqlalchemy import Engine, event

import mmsearch
from benchmarks.cheap_model import cheap_model, picture, write_photo
from benchmarks.faults.format_1 import copy_as_format_1, stored_format
from benchmarks.faults.leftovers import traces, written_bytes
from benchmarks.stopwatch import cpu_name
from mmsearch.ingest import destination, refresh
from mmsearch.ingest.apply import apply
from mmsearch.models.model import scorer_of

NEW_FILES, ROUNDS_A_LIBRARY = 40, 5
FINISHED, REFUSED, CRASHED = 0, 3, 4
MIGRATION, REMOVAL = "SIGKILL in the migration", "SIGKILL in remove"
DATABASE = os.environ.get("MMSEARCH_TEST_DATABASE") or None
FAULTS = (
    "lost",
    "doubled",
    "not opened cleanly",
    "encoded twice",
    "wrong in the end",
    "not erased",
)


class Library:
    """Files, and for each the seed of its picture and the id that its photo must keep."""

    def __init__(self, folder: Path, chance: random.Random) -> None:
        self.folder, self.root, self.chance = folder / folder.name, folder / "library", chance
        self.model, self.numbers = cheap_model(), itertools.count()
        self.seeds: dict[Path, int] = {}
        self.ids: dict[Path, str] = {}

    def open(self) -> mmsearch.Collection:
        return mmsearch.Collection(self.folder, model=self.model, database=DATABASE)

    def go_back_to_format_1(self) -> None:
        source, self.folder = self.folder, self.folder.with_name(uuid.uuid4().hex)
        copy_as_format_1(source, self.folder, DATABASE)

    def change(self) -> set[Path]:
        """Returns the files that need encoding."""
        fresh = {self._new_path() for _ in range(NEW_FILES)}
        if self.seeds:
            deleted = self.chance.choice(self.without_copies())  # a copy would take over its id
            others = sorted(self.seeds.keys() - {deleted})
            edited, moved, one, other, copied = self.chance.sample(others, 5)
            fresh.add(edited)
            spare, copy = self._new_path(), self._new_path()
            for old, new in ((moved, self._new_path()), (one, spare), (other, one), (spare, other)):
                old.rename(new)
                self.seeds[new], self.ids[new] = self.seeds.pop(old), self.ids.pop(old)
            self.seeds[shutil.copy(copied, copy)] = self.seeds[copied]
            deleted.unlink()
            del self.seeds[deleted], self.ids[deleted]
        for path in sorted(fresh):
            self.seeds[path] = next(self.numbers)
            write_photo(path, self.seeds[path])
        return fresh

    def without_copies(self) -> list[Path]:
        shown = Counter(self.seeds.values())
        return sorted(path for path, seed in self.seeds.items() if shown[seed] == 1)

    def _new_path(self) -> Path:
        return self.root / f"{next(self.numbers)}.bmp"


def add_in_child(library: Library, fault: str, moment: float) -> tuple[bool, set[Path]]:
    """Whether the fault struck before the end, and the files whose commits had returned."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        status = CRASHED
        try:
            status = _add_and_tell(library, writing, fault, moment)
        except KeyboardInterrupt:
            status = REFUSED
        finally:
            os._exit(status)
    os.close(writing)
    with open(reading) as told:
        told.readline()
        if fault.startswith("SIG"):
            time.sleep(moment)
            os.kill(child, getattr(signal, fault.split()[0]))
        committed = set(map(Path, told.read().splitlines()))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == CRASHED:
        sys.exit(f"{fault} ended add with an error that is not mmsearch's own.")
    return status != FINISHED, committed


def _add_and_tell(library: Library, pipe: int, fault: str, moment: float) -> int:
    def telling(catalog, roots, batch, *rest):
        apply(catalog, roots, batch, *rest)
        paths = [each.change.file.path for each in batch.files if each.is_final]
        os.write(pipe, b"".join(path + b"\n" for path in paths))

    refresh.apply = telling
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if fault == "full disk":
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(moment), int(moment)))
    start = cache(lambda: os.write(pipe, b"started\n"))

    @event.listens_for(Engine, "after_cursor_execute")
    def start_with_the_migration(connection, cursor, statement, *_):
        if statement.startswith("ALTER"):
            start()

    if fault != MIGRATION:
        start()
    try:
        library.open().add(library.root)
    except mmsearch.MMSearchError as error:
        return REFUSED if fault == "full disk" and "full" in str(error) else CRASHED
    except Exception:
        sys.excepthook(*sys.exc_info())
        raise
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    return FINISHED


def check(library: Library, fresh: set[Path], committed: set[Path]) -> Counter[str]:
    """Open what the fault left, finish the work, and compare it with the files."""
    faults: Counter[str] = Counter()
    if (file := library.folder / "catalog.sqlite").exists():
        with library.open(), closing(sqlite3.connect(file)) as connection:
            verdict = connection.execute("PRAGMA integrity_check").fetchall()
        faults["not opened cleanly"] += verdict != [("ok",)]
    with library.open() as photos:
        hits = _everything(photos) if len(photos) else []
        faults["not opened cleanly"] += len(hits) != len(photos)
        faults["doubled"] += len(hits) - len({hit.path for hit in hits})
        faults["lost"] += len(committed - {hit.path for hit in hits})
        faults["lost"] += len(set(library.ids.values()) - {hit.id for hit in hits})
        encoder = scorer_of(library.model).encoder  # the tiny one counts what it encodes
        encoder.encoded = 0
        photos.add(library.root)
        faults["encoded twice"] += max(0, encoder.encoded - len(fresh - committed))
        hits = _everything(photos)
    faults["wrong in the end"] += sorted(hit.path for hit in hits) != sorted(library.seeds)
    pictures = [picture(library.seeds[hit.path]) for hit in hits]
    scores = library.model.score(pictures, "anything").visual_score[:, 0]
    for hit, score in zip(hits, scores, strict=True):
        same_id = library.ids.setdefault(hit.path, hit.id) == hit.id
        faults["wrong in the end"] += not same_id or abs(hit.visual_score - score) > 1e-4
    return faults


def kill_removal(library: Library, moment: float) -> Counter[str]:
    """Remove ten marked photos, two at a time, in a process that is killed after `moment`."""
    faults = check(library, library.change(), set())
    single = library.without_copies()  # a copy rightly keeps the vector
    notes = {path: uuid.uuid4().hex for path in library.chance.sample(single, 10)}
    paths = list(notes)
    with library.open() as photos:
        photos.update([{"note": note} for note in notes.values()], paths=paths)
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            photos = library.open()
            for start in range(0, len(paths), 2):
                os.write(writing, b".")
                photos.remove(paths=paths[start : start + 2])
            os.write(writing, b".")
        finally:
            os._exit(FINISHED)
    os.close(writing)
    with open(reading, "rb", buffering=0) as told:
        told.read(1)
        time.sleep(moment)
        os.kill(child, signal.SIGKILL)
        returned = 2 * len(told.read())
    faults["faults"] = int(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != FINISHED)
    faults["part-way"] = int(faults["faults"] and returned > 0)
    with library.open() as photos:
        gone = [path for path in paths if not photos.get(paths=path)]
        photos.update({"seen": True}, paths=next(p for p in single if p not in notes))
    faults["wrong in the end"] += gone not in (paths[:returned], paths[: returned + 2])
    faults["wrong in the end"] += not faults["faults"] and gone != paths
    written = written_bytes(library.folder)
    for path in gone:
        [vector] = library.model.encode_images(picture(library.seeds.pop(path)))
        marks = [notes[path].encode(), *traces(vector)]
        faults["not erased"] += any(mark in written for mark in marks)
        path.unlink()
        del library.ids[path]
    faults.update(check(library, set(), set()))
    return faults


def _everything(photos: mmsearch.Collection) -> list:
    return list(photos.search("anything", k=100_000, effort="fast"))


def run(kills: int, full_disks: int, seed: int, scratch: Path) -> dict[str, Counter[str]]:
    destination.COMMIT_SECONDS = 0
    chance, seconds = random.Random(seed), 0.0
    wanted = {"no fault": 2, "SIGKILL": kills, "SIGINT": kills // 4, "full disk": full_disks}
    wanted |= {MIGRATION: kills // 4, REMOVAL: kills // 2}
    results: dict[str, Counter[str]] = {fault: Counter() for fault in wanted}
    rounds = itertools.count()
    for fault, count in wanted.items():
        while results[fault]["faults"] < count:
            if (number := next(rounds)) % ROUNDS_A_LIBRARY == 0:
                library = Library(scratch / uuid.uuid4().hex, chance)
            if fault == REMOVAL:
                results[fault].update(faults := kill_removal(library, chance.uniform(0, seconds)))
                seconds *= 1.1 if faults["faults"] else 0.7
                continue
            if library.ids and (fault == MIGRATION or (fault == "SIGKILL" and number % 4 == 0)):
                library.go_back_to_format_1()
            elif fault == MIGRATION:  # there is nothing to migrate yet
                check(library, library.change(), set())
                continue
            fresh, moment = library.change(), chance.uniform(0, seconds)
            if fault == "full disk":
                size = 0
                with suppress(OSError):
                    size = (library.folder / "catalog.sqlite").stat().st_size
                moment = chance.uniform(size / 2, size + NEW_FILES * 800)
            if number == 0:  # here, so that each child starts with everything imported
                with library.open() as photos:
                    photos.add(library.root)
            started = time.monotonic()
            struck, committed = add_in_child(library, fault, moment)
            if fault == MIGRATION:
                struck = stored_format(library.folder, DATABASE) == 1
                seconds *= 1.1 if struck else 0.5
            elif fault == "no fault":
                seconds = 1.1 * (time.monotonic() - started)
            elif fault != "full disk":  # follow the machine's load: nine in ten should strike
                seconds *= 1.02 if struck else 0.85
            results[fault]["faults"] += struck or fault == "no fault"
            results[fault]["part-way"] += struck and bool(committed)
            results[fault].update(check(library, fresh, committed))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--full-disks", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if DATABASE:
        options.full_disks = 0  # a limit on this process's files does not reach the server
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MMSEARCH_CACHE"] = scratch
        results = run(options.kills, options.full_disks, options.seed, Path(scratch).resolve())
    columns = ("faults", "part-way", *FAULTS)
    print(f"{cpu_name()}. Part-way: after at least one commit.\n")
    print(f"| fault | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for fault, counts in list(results.items())[1:]:
        print(f"| {fault} | {' | '.join(str(counts[column]) for column in columns)} |")
    sys.exit(any(counts[name] for counts in results.values() for name in FAULTS))


if __name__ == "__main__":
    main()
