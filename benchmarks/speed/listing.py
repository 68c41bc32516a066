"""`get` of one id and sorted pages among a million photos, beside LanceDB.

python -m benchmarks.speed.listing FOLDER [--photos 1000000]

Both stores are built in FOLDER unless they are there, from the same rows. The vectors have only 8
numbers, since neither side reads them here. It needs `pip install lancedb`.
"""

import argparse
import random
import statistics
from collections.abc import Callable
from pathlib import Path

import lancedb
import numpy as np
import pandas as pd
import pyarrow as pa
from lancedb.query import ColumnOrdering

import mmsearch
from benchmarks.stopwatch import cpu_name, seconds

DIMENSION, PAGE, BRANDS, REPEATS = 8, 50, 1000, 30
COLUMNS = ["id", "brand", "price"]


class VectorsOnly:
    name = "vectors-only"

    def encode_images(self, images: list) -> np.ndarray:
        return np.ones((len(images), DIMENSION))

    encode_sentences = encode_images


def build(folder: Path, count: int) -> None:
    chance = np.random.default_rng(0)
    vectors = chance.normal(size=(count, DIMENSION)).astype(np.float32)
    ids = [f"sku-{number}" for number in range(count)]
    brands = [f"brand-{number}" for number in chance.integers(BRANDS, size=count)]
    rows = pd.DataFrame({"brand": brands, "price": chance.uniform(1, 1000, count)})
    model = mmsearch.load_model(encoder=VectorsOnly())
    with mmsearch.Collection(folder / "mmsearch", model=model) as photos:
        photos.add_vectors(vectors, ids=ids, metadata=rows)
    columns = {"id": ids, "brand": brands, "price": rows["price"].to_numpy()}
    columns["vector"] = pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSION)
    table = lancedb.connect(folder / "lancedb").create_table("photos", pa.table(columns))
    for name, kind in zip(COLUMNS, ("BTREE", "BITMAP", "BTREE"), strict=True):
        table.create_scalar_index(name, index_type=kind)


def median_ms(call: Callable[[int], list[str]], numbers: list[int]) -> float:
    return 1000 * statistics.median(seconds(lambda n=n: call(n)) for n in numbers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=1_000_000)
    options = parser.parse_args()
    if not (options.folder / "lancedb").exists():
        build(options.folder, options.photos)
    photos = mmsearch.Collection(options.folder / "mmsearch")
    table = lancedb.connect(options.folder / "lancedb").open_table("photos")

    def ours(*ids: str, **how: object) -> list[str]:
        return [hit.id for hit in photos.get(*ids, **how)]

    def theirs(where: str | None, *, ordered: bool = True, offset: int = 0) -> list[str]:
        query = table.search().select(COLUMNS)
        query = query.where(where) if where else query
        if ordered:
            query = query.order_by([ColumnOrdering(column_name="price", ascending=False)])
        return query.limit(PAGE if ordered else 1).offset(offset).to_arrow()["id"].to_pylist()

    page = {"sort": "-price", "k": PAGE}
    # Each call has another number, so that neither side can answer from a cache of results.
    tasks = {
        "One id": (
            lambda n: ours(f"sku-{n}"),
            lambda n: theirs(f"id = 'sku-{n}'", ordered=False),
        ),
        "The 50 dearest": (lambda _: ours(**page), lambda _: theirs(None)),
        "Page 200 of those": (
            lambda _: ours(**page, offset=199 * PAGE),
            lambda _: theirs(None, offset=199 * PAGE),
        ),
        "The 50 dearest of one brand in 1,000": (
            lambda n: ours(where={"brand": f"brand-{n % BRANDS}"}, **page),
            lambda n: theirs(f"brand = 'brand-{n % BRANDS}'"),
        ),
        "The 50 dearest under a price that half are under": (
            lambda n: ours(where={"price": {"<": 500 + n / 1e6}}, **page),
            lambda n: theirs(f"price < {500 + n / 1e6}"),
        ),
    }
    print(f"{cpu_name()}, {len(photos):,} photos, the median of {REPEATS} calls\n")
    print(f"| | mmsearch | LanceDB {lancedb.__version__} |\n|---|---|---|")
    for name, calls in tasks.items():
        assert calls[0](7) == calls[1](7), name
        numbers = random.Random(0).sample(range(len(photos)), REPEATS)
        print(f"| {name} | {' | '.join(f'{median_ms(call, numbers):.2f} ms' for call in calls)} |")


if __name__ == "__main__":
    main()
