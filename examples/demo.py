"""Index some photos, search them and caption the best hit.

python examples/demo.py [PHOTOS] [QUERY]
"""

import argparse
import hashlib
import sys
from importlib.util import find_spec
from pathlib import Path

import mmsearch
from mmsearch.display.text import printable
from mmsearch.errors import MissingExtraError

INDEXES = Path(__file__).parents[1] / "indexes"
HITS = 5

# Those of scikit-image's photos that its documentation gives as public domain or CC0.
SAMPLES = [
    *("astronaut.png", "brick.png", "camera.png", "chelsea.png", "clock_motion.png", "coffee.png"),
    *("coins.png", "grass.png", "gravel.png", "horse.png", "hubble_deep_field.jpg", "retina.jpg"),
    *("rocket.jpg", "text.png"),
]
SAMPLE_QUERIES = ["a cup of coffee on a saucer", "ready for lift-off", "eine Katze"]


def sample_photos() -> list[Path]:
    package = find_spec("skimage")
    if package is None or package.origin is None:
        raise MissingExtraError("The demo without photos of your own", "demo")
    return [Path(package.origin).parent / "data" / name for name in SAMPLES]


def demo(folder: str, query: str, indexes: Path) -> None:
    paths = [Path(folder).expanduser().resolve()] if folder else sample_photos()
    queries = [query] if query else ["a photo taken outdoors"] if folder else SAMPLE_QUERIES
    # Each folder has its own collection, so that a run shows only its own photos.
    location = indexes / f"demo-{hashlib.sha256(bytes(paths[0])).hexdigest()[:8]}"
    with mmsearch.Collection(location) as photos:
        report = photos.add(paths)
        for path, reason in report.skipped[:HITS]:
            print(printable(f"Skipped {path}: {reason}"), file=sys.stderr)
        if not len(photos):
            sys.exit(printable(f"Error: there are no readable photos in {folder}."))
        print(f"{len(photos):,} photos, {report.added:,} of them new, in {printable(location)}")
        for sentence, hits in zip(queries, photos.search_many(queries, k=HITS), strict=True):
            print(f"\n{printable(sentence)}")
            for rank, hit in enumerate(hits, 1):
                name = printable(hit.path if folder else hit.path.name)
                print(f"  {rank}. {hit.score:7.3f}  {name}")
            (caption,) = mmsearch.load_model().caption(hits[0].path)
            print(f"  The model's caption for the first: {caption}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", nargs="?", default="", help="a folder; empty for the samples")
    parser.add_argument("query", nargs="?", default="", help="a sentence; empty for the default")
    parser.add_argument("--indexes", type=Path, default=INDEXES, help="where collections go")
    arguments = parser.parse_args()
    try:
        demo(arguments.photos, arguments.query, arguments.indexes)
    except mmsearch.MMSearchError as error:
        sys.exit(printable(f"Error: {error}"))
    except KeyboardInterrupt:
        sys.exit("Interrupted. What was indexed is saved: run it again to go on.")


if __name__ == "__main__":
    main()
