"""How well `tags` finds COCO's 80 kinds, how many tags a photo gets, and how long it takes.

python -m benchmarks.ranking.tags DATA_FOLDER [--part val] [--photos 100000] [--sheets FOLDER]

F1 is on photos that no fit saw, where an object under 1% of the photo counts neither way. The large
collection repeats those photos. `--sheets` draws 50 photos with their tags, to be judged by eye.
"""

import argparse
import multiprocessing
import resource
import tempfile
import textwrap
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

import mmsearch
from benchmarks.labelled import ABSENT, labelled
from benchmarks.stopwatch import cpu_name
from mmsearch.catalog import photos as rows
from mmsearch.catalog.catalog import Catalog
from mmsearch.models.model import scorer_of

SMALLEST, BATCH = 0.01, 5000


def collection(folder, model, paths, count):
    """Photo n has the id n. The vectors and regions come from the cache of features."""
    vectors, regions = scorer_of(model).encoder.images_with_regions(paths, cache=True)
    photos, catalog = mmsearch.Collection(folder, model=model), Catalog(folder)
    for start in range(0, count, BATCH):
        ids = np.arange(start, min(start + BATCH, count))
        photos.add_vectors(vectors[ids % len(paths)], ids=ids)
        held = rows.by_id(catalog.database, map(str, ids)).values()
        with catalog.write() as writer:
            writer.save_regions({(p.content, 0): regions[int(p.id) % len(paths)] for p in held})
    catalog.close()
    return photos


def f1(areas, ids):
    found = np.isin(np.arange(len(areas)), list(map(int, ids)))
    shown, absent = areas >= SMALLEST, areas == ABSENT
    return 200 * (found & shown).sum() / max(1, (found & (shown | absent)).sum() + shown.sum())


def against_search(photos, data):
    kinds = sorted({kind for boxes in data.boxes for kind in boxes})
    table, scores = photos.tags(kinds), []
    for kind, hits in zip(
        kinds, photos.search_many(kinds, k=None, min_confidence=0.5), strict=True
    ):
        areas = data.areas([kind])
        if (areas >= SMALLEST).any():
            scores.append([f1(areas, table.id[table.tag == kind]), f1(areas, (h.id for h in hits))])
    tagged, searched = np.mean(scores, axis=0)
    print(f"F1 of {len(scores)} kinds: tags {tagged:.1f}, search {searched:.1f}")


def coverage(photos, table):
    counts = np.bincount(table.id.astype(int), minlength=len(photos))
    print(
        f"{np.mean(counts > 0):.1%} of photos have a tag, and the median is {np.median(counts):g}"
    )
    print("The commonest:", table.tag.value_counts().head(25).to_dict())


def draw_sheets(table, paths, folder):
    folder.mkdir(parents=True, exist_ok=True)
    chosen, font = np.random.default_rng(0).permutation(len(paths))[:50], ImageFont.load_default(17)
    for number, some in enumerate(chosen.reshape(5, 10)):
        sheet = Image.new("RGB", (2000, 960), "white")
        for place, photo in enumerate(some):
            left, top = place % 5 * 400, place // 5 * 480
            sheet.paste(ImageOps.contain(Image.open(paths[photo]), (392, 370)), (left, top))
            words = textwrap.fill(", ".join(table.tag[table.id == str(photo)]), 45)
            ImageDraw.Draw(sheet).text((left, top + 374), words, font=font, fill="black")
        sheet.save(folder / f"{number}.jpg")


def timed(folder):
    """In a process of its own, whose peak memory is then that of tagging."""
    with mmsearch.Collection(folder) as photos:
        start, cpu = time.perf_counter(), time.process_time()
        table = photos.tags()
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"{len(table):,} tags of {len(photos):,} photos in {seconds:.1f} s with loading "
            f"({cpu:.1f} s of CPU), in at most {peak:.2f} GB, on {cpu_name()}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=["report", "val"], default="report")
    parser.add_argument("--photos", type=int, default=100_000, help="to time; 0 for none")
    parser.add_argument("--sheets", type=Path)
    options = parser.parse_args()
    # Started first, since a new process inherits the peak memory of its parent.
    with (
        multiprocessing.get_context("spawn").Pool(1) as apart,
        tempfile.TemporaryDirectory() as scratch,
    ):
        model, scratch = mmsearch.load_model(), Path(scratch)
        unseen, val = labelled(options.data, options.part), labelled(options.data, "val")
        with collection(scratch / "unseen", model, unseen.paths, len(unseen.paths)) as photos:
            against_search(photos, unseen)
        with collection(scratch / "val", model, val.paths, len(val.paths)) as photos:
            coverage(photos, table := photos.tags())
        if options.sheets:
            draw_sheets(table, val.paths, options.sheets)
        if options.photos:
            with collection(scratch / "large", model, unseen.paths, options.photos) as photos:
                photos.warm_up()
            apart.apply(timed, [scratch / "large"])


if __name__ == "__main__":
    main()
