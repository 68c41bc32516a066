"""The catalogue's speed.

python -m benchmarks.speed.catalog [--files N] [--photos N] [--parts PART ...]

refresh: commits, and `add` on an unchanged folder. The files are stand-ins, which a refresh never
opens, and the vectors that a cluster would send are random.
filters: on a tiny model's vectors, as the catalogue's share of a search does not depend on them.
limits: input that is past each limit. Linux only.
"""

import argparse
import hashlib
import json
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path
from unittest.mock import patch

import numpy as np

import mmsearch
from benchmarks.cheap_model import cheap_model, random_vectors
from benchmarks.stopwatch import cpu_name, seconds
from mmsearch.catalog.database import Database
from mmsearch.catalog.fingerprint import Fingerprint
from mmsearch.index.regions import ROW_BYTES
from mmsearch.index.searcher import Searcher
from mmsearch.ingest import encode, refresh

FILES_A_FOLDER = 200
TIME_A_REFRESH = """
import json, os, sys, time, mmsearch
import mmsearch.ingest.refresh

def bare(folder):
    for entry in os.scandir(folder):
        bare(entry.path) if entry.is_dir() else entry.stat()

def add(folder):
    assert mmsearch.Collection(sys.argv[2]).add(folder).unchanged == int(sys.argv[3])

def seconds(walk):
    start = time.perf_counter()
    walk(sys.argv[1])
    return time.perf_counter() - start

walks, adds = zip(*[(seconds(bare), seconds(add)) for _ in range(5)])
print(json.dumps([sorted(walks)[2], sorted(adds)[2], "torch" in sys.modules]))
"""


class Stopwatch:
    """Adds up the time that is spent in one method."""

    def __init__(self, owner: type, name: str) -> None:
        self.seconds, method = 0.0, getattr(owner, name)

        def timed(*arguments, **options):
            start = time.perf_counter()
            result = method(*arguments, **options)
            self.seconds += time.perf_counter() - start
            return result

        self.running = patch.object(owner, name, timed)


def camera_fields(number: int) -> dict:
    taken = f"{2005 + number // 50_000}-{number // 4200 % 12 + 1:02}-{number // 150 % 28 + 1:02}"
    place = {"latitude": 40 + number / 1e6, "longitude": 12 - number / 1e6}
    size = {"width": 4032, "height": 3024}
    return {"taken": f"{taken}T12:00:{number % 60:02}", "camera": "Pixel 8", **size, **place}


def print_refresh(scratch: Path, count: int) -> None:
    library, folder = scratch / "Pictures", scratch / "files"
    for number in range(count):
        album = library / f"Trip {number // FILES_A_FOLDER}"
        album.mkdir(parents=True, exist_ok=True)
        (album / f"IMG_{number:06}.jpg").write_bytes(b"x")
    vectors = np.random.default_rng(0).standard_normal((count, 768), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    def from_cluster(encoder, changes):
        for number, change in enumerate(changes):
            digest = hashlib.sha256(change.file.path).digest()
            content, fields = Fingerprint(int.from_bytes(digest[:7]), digest), camera_fields(number)
            pictures = [encode.Picture(vectors[number], bytes(ROW_BYTES))]
            yield encode.Batch([encode.Described(change, content, fields, pictures)])

    commits = Stopwatch(refresh, "apply")
    plain, ids = mmsearch.Collection(scratch / "vectors"), [f"sku-{n}" for n in range(count)]
    with patch.object(Searcher, "update"):  # the index is not the catalogue
        with commits.running, patch.object(encode, "encode_files", from_cluster):
            mmsearch.Collection(folder).add(library)
        plain.add_vectors(vectors[0])
        adding = seconds(lambda: plain.add_vectors(vectors, ids=ids))
    size = (folder / "catalog.sqlite").stat().st_size
    print(f"| {count:,} photos | |\n|---|---|")
    print(f"| committed a second, `add_vectors` with ids | {count / adding:,.0f} |")
    print(f"| committed a second, files with EXIF and words | {count / commits.seconds:,.0f} |")
    print(f"| catalogue, for each file | {size / count / 1000:.1f} kB |")
    print_unchanged("", library, folder, count)

    for file in list(library.glob("*/*.jpg")):
        Path(f"{file}.supplemental-metadata.json").write_text("{}")
    with patch.object(encode, "read_metadata", lambda *_, **__: camera_fields(0)):
        mmsearch.Collection(folder).add(library)
    print_unchanged(", with Takeout sidecars", library, folder, count)
    print()


def print_unchanged(case: str, library: Path, folder: Path, count: int) -> None:
    command = [sys.executable, "-c", TIME_A_REFRESH, library, folder, str(count)]
    walk, add, torch_loaded = json.loads(subprocess.check_output(command))
    print(f"| bare `os.scandir` and `stat` walk{case} | {walk:.2f} s |")
    print(f"| `add`, nothing changed{case} | {add:.2f} s ({add / walk:.1f}x) |")
    print(f"| torch imported by that | {'yes' if torch_loaded else 'no'} |")


def print_filters(scratch: Path, count: int) -> None:
    photos = mmsearch.Collection(scratch / "filters", model=cheap_model())
    with patch.object(Searcher, "update"):
        for start in range(0, count, 50_000):
            numbers = range(start, min(count, start + 50_000))
            metadata = [camera_fields(n) | {"rating": n % 6} for n in numbers]
            for number, fields in zip(numbers, metadata, strict=True):
                fields["album"] = number % (count // 30)
            photos.add_vectors(random_vectors(len(numbers), start), metadata=metadata)
    photos.warm_up()
    filters = [
        {},
        {"where": {"album": count // 30 - 1}},
        {"taken": "2005-02"},
        {"where": {"rating": {">=": 3}}},
        {"where": {"latitude": {"<": 40.001}}},
    ]
    print(f"| search of {count:,} photos | hits for k=100 | in the catalogue, first | later |")
    print("|---|---|---|---|")
    for options in filters:
        times = []
        for number in range(21):
            reads = Stopwatch(Database, "rows")
            with reads.running:
                photos.search(f"dog{number} swims{number} across the lake", **options)
            times.append(1000 * reads.seconds)
        hits, later = len(photos.search("a dog", k=100, **options)), statistics.median(times[1:])
        print(f"| `{options or 'no filter'}` | {hits} | {times[0]:.1f} ms | {later:.1f} ms |")
    print()


def blank_png(side: int) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes(side * (side // 8 + 1)), 1))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def memory_kb(name: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name))


def print_limits(scratch: Path) -> None:
    photos = mmsearch.Collection(scratch / "limits")
    photos.add_vectors(np.ones(768))
    (scratch / "pixels.png").write_bytes(blank_png(20_000))
    (scratch / "size.jpg").write_bytes(b"\xff\xd8\xff")
    os.truncate(scratch / "size.jpg", 2_000_000_000)
    cases = {
        "a PNG of 400 MP": lambda: photos.add(scratch / "pixels.png").skipped[0][1],
        "a file of 2 GB": lambda: photos.add(scratch / "size.jpg").skipped[0][1],
        "a query of 10,000,000 characters": lambda: photos.search("a " * 5_000_000),
        "`k=10**12`": lambda: photos.search("a dog", k=10**12),
    }
    print("| input | refused in | more memory | with |\n|---|---|---|---|")
    for name, call in cases.items():
        Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
        before, start = memory_kb("VmRSS"), time.perf_counter()
        try:
            message = call()
        except mmsearch.MMSearchError as error:
            message = str(error)
        took, more = time.perf_counter() - start, (memory_kb("VmHWM") - before) / 1000
        print(f"| {name} | {1000 * took:.0f} ms | {more:.0f} MB | {message} |")


def main() -> None:
    parts = ["refresh", "filters", "limits"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--photos", type=int, default=1_000_000)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    print(f"{cpu_name()}, SQLite\n")
    with tempfile.TemporaryDirectory() as scratch:
        if "refresh" in options.parts:
            print_refresh(Path(scratch), options.files)
        if "filters" in options.parts:
            print_filters(Path(scratch), options.photos)
        if "limits" in options.parts:
            print_limits(Path(scratch))


if __name__ == "__main__":
    main()
