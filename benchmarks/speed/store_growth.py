"""How the cost of reading, editing and comparing a collection grows at ten times the size.

python -m benchmarks.speed.store_growth [--photos 2000] [--distinct 200000]

The times are this process's CPU seconds, so run it with OMP_NUM_THREADS=1. It uses the tiny model.
"""

import argparse
import itertools
import pickle
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import mmsearch
from benchmarks.cheap_model import cheap_model, random_vectors, write_photo
from benchmarks.stopwatch import cpu_name

Step = tuple[str, Callable[[], object]]


def filled(folder: Path, vectors: np.ndarray, **options: object) -> mmsearch.Collection:
    photos = mmsearch.Collection(folder, model=cheap_model())
    photos.add_vectors(vectors, **options)
    return mmsearch.Collection(folder)  # with no model, so that a write does not update the index


def store_steps(folder: Path, count: int) -> Iterator[Step]:
    ids = list(map(str, range(count)))
    rows = [
        {"name": f"Shoe {n}", "price": n, "serial": 2**60 + n, "taken": f"2024/06/{n % 28 + 1}"}
        | {"sold": f"2024-06-15T{n % 24:02}:00+02:00"}
        for n in range(count)
    ]
    photos = filled(folder, random_vectors(count), ids=ids, metadata=rows)
    sold = {"sold": {">": "2024-06-15T10:00Z"}}
    yield "`get` of every id", lambda: photos.get(ids)
    yield "`get` of all, sorted", lambda: photos.get(sort="-price")
    yield "`taken=`, on dates with slashes", lambda: photos.get(taken="June 2024", k=1)
    yield "`where=`, on times with zones", lambda: photos.get(where=sold, k=1)
    yield "`contains`", lambda: photos.get(where={"name": {"contains": "shoe 1"}}, k=1)
    yield (
        "`in`, with a value for each photo",
        lambda: photos.get(where={"price": range(count)}, k=1),
    )
    yield "`to_pandas`", photos.to_pandas
    yield "Pickling and unpickling", lambda: pickle.loads(pickle.dumps(photos)).close()
    yield "`update`, with a row for each id", lambda: photos.update(rows[::-1], ids=ids)
    yield "`remove(where=)` of half", lambda: photos.remove(where={"price": {"<": count / 2}})


def folder_steps(folder: Path, count: int) -> Iterator[Step]:
    roots = [folder / "library" / str(number) for number in range(count // 20)]
    for number, root in enumerate(roots):
        write_photo(root / f"Privé {number}" / "a.bmp", number)
    photos = mmsearch.Collection(folder / "index", model=cheap_model())
    photos.add(roots)
    names = [f"Privé {number}" for number in range(100)]
    yield "`folder=` with 100 relative names, among a root for 20", lambda: photos.get(folder=names)


def duplicate_steps(folder: Path, count: int) -> Iterator[Step]:
    same = np.repeat(random_vectors(1), count, axis=0)
    yield "`duplicates` of identical vectors", filled(folder / "same", same).duplicates
    near = same + 0.1 * random_vectors(count, seed=1)
    yield "`duplicates` of nearly identical vectors", filled(folder / "near", near).duplicates


def cpu_seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def measure(count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        makers = (store_steps, folder_steps, duplicate_steps)
        steps = itertools.chain(*(make(Path(scratch) / make.__name__, count) for make in makers))
        return {name: cpu_seconds(call) for name, call in steps}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=2000)
    parser.add_argument("--distinct", type=int, default=200_000)
    options = parser.parse_args()
    measure(100)  # imports, and compiles the statements
    small, large = measure(options.photos), measure(10 * options.photos)
    print(f"{cpu_name()}\n\n| | {options.photos:,} | {10 * options.photos:,} | ratio |")
    print("|---" * 4 + "|")
    for name, first in small.items():
        times = f"{1000 * first:,.1f} ms | {1000 * large[name]:,.1f} ms"
        print(f"| {name} | {times} | {large[name] / first:.1f} |", flush=True)
    print("\n| distinct photos | `duplicates` |\n|---|---|")
    for count in filter(None, (options.distinct // 100, options.distinct // 10, options.distinct)):
        with tempfile.TemporaryDirectory() as scratch:
            photos = filled(Path(scratch), random_vectors(count))
            print(f"| {count:,} | {cpu_seconds(photos.duplicates):.2f} s |", flush=True)


if __name__ == "__main__":
    main()
