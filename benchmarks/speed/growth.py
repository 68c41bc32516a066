"""How the cost of adding grows: python -m benchmarks.speed.growth [--photos N]

Each operation runs on N and on 10 N small files, with a tiny encoder. The times are this process's
CPU time, less the index's, so the load of the machine hardly counts. Ten times as much is linear.
"""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sqlalchemy import create_engine, text

import mmsearch
from benchmarks.cheap_model import DIMENSION, cheap_model, write_photo
from benchmarks.stopwatch import cpu_name
from mmsearch.index.searcher import Searcher

FILES_A_FOLDER = 100
# Its name, what to time, and the counts that its report must have.
Operation = tuple[str, Callable[[], mmsearch.AddReport], dict[str, int]]


def operations(scratch: Path, count: int) -> Iterator[Operation]:
    """One history of one collection. What lies between two operations is not timed."""
    library, outside = scratch / "Pictures", scratch / "outside"
    inbox, photos = library / "inbox", mmsearch.Collection(scratch / "index", model=cheap_model())
    names = [f"{number // FILES_A_FOLDER}/{number}.bmp" for number in range(count)]
    files = [write_photo(inbox / name, seed) for seed, name in enumerate(names)]

    def refresh() -> mmsearch.AddReport:
        return photos.add(library)

    def as_released(*statements: str) -> None:
        engine = create_engine(f"sqlite:///{scratch / 'index/catalog.sqlite'}")
        with engine.begin() as connection:
            for statement in ("UPDATE photos SET metadata_version = 1", *statements):
                connection.execute(text(statement))
        engine.dispose()

    yield "A first `add`", lambda: photos.add(inbox), {"added": count}
    yield "Nothing changed", refresh, {"unchanged": count}

    for file in files:
        taken = {"photoTakenTime": {"timestamp": "1560600000"}}
        Path(f"{file}.supplemental-metadata.json").write_text(json.dumps(taken))
    as_released()
    yield "Metadata read again, with Takeout sidecars", refresh, {"updated": count}

    zeros = np.zeros(DIMENSION, "<f4").tobytes().hex()
    as_released(
        f"UPDATE contents SET vector = x'{zeros}'", "UPDATE head SET unsound_contents = NULL"
    )
    yield "Damaged vectors found and mended", refresh, {"updated": count}

    kept = inbox.rename(library / "kept")
    inbox.mkdir()
    yield "Moved out of an inbox within the library", refresh, {"moved": count}

    for name in names:
        (kept / name).write_bytes((kept / name).read_bytes() + b"tag")
    with patch("platform.node", lambda: "a new container"):
        yield "A new host name, and every file tagged", refresh, {"updated": count}

    shutil.copytree(kept, outside)
    yield "A copy of the library", lambda: photos.add(outside), {"added": count}
    shutil.rmtree(kept)
    kept.symlink_to(outside)
    as_released()
    yield "Files that a link had doubled", refresh, {"unchanged": count}

    bundle = scratch / "Photos Library.photoslibrary"
    for seed in range(count):
        original = write_photo(bundle / f"originals/{seed % 16:X}/{seed}.bmp", count + seed)
        preview = bundle / f"resources/derivatives/{seed % 16:X}/{seed}_1_105_c.bmp"
        preview.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(original, preview)
    with patch("mmsearch.photos.exports.apple.library_photo", lambda path: None):
        photos.add(bundle)
    as_released()
    yield "Apple Photos' previews merged", lambda: photos.add(bundle), {"unchanged": count}

    def upload() -> mmsearch.AddReport:
        images = ((outside / name).read_bytes() for name in names)
        return photos.add_images(images, ids=names, thumbnails=True)

    yield "`add_images` of a generator, with thumbnails", upload, {"added": count}
    yield "The same bytes again", upload, {"unchanged": count}


def measure(count: int) -> dict[str, float]:
    times = {}
    with tempfile.TemporaryDirectory() as scratch, patch.object(Searcher, "update"):
        for name, run, counts in operations(Path(scratch).resolve(), count):
            start = time.process_time()
            report = run()
            times[name] = time.process_time() - start
            assert all(getattr(report, each) == n for each, n in counts.items()), (name, report)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=1000)
    count = parser.parse_args().photos
    measure(10)  # imports
    few, many = measure(count), measure(10 * count)
    print(f"{cpu_name()}, SQLite\n")
    print(f"| operation | {count:,} photos | {10 * count:,} | growth |\n|---|---|---|---|")
    for name, seconds in few.items():
        print(f"| {name} | {seconds:.2f} s | {many[name]:.2f} s | {many[name] / seconds:.1f}× |")


if __name__ == "__main__":
    main()
