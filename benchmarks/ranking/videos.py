"""Moments in videos: python -m benchmarks.ranking.videos DATA_FOLDER

A third of coco/val becomes slide shows, among the other photos. Beside that library is one that has
the same frames as photos. The queries are the captions.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import mmsearch
from benchmarks.generated_videos import held, write_video
from benchmarks.ranking.typed.library import caching_encoder

SECONDS_A_PHOTO, SIZE = 5, (512, 384)
PHOTOS_OF_EACH_VIDEO = (2, 2, 2, 4, 4, 6, 10, 10, 20, 40, 100)


def frame_of(path: Path) -> Image.Image:
    return ImageOps.pad(Image.open(path).convert("RGB"), SIZE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = mmsearch.load_dataset(parser.parse_args().data / "coco", split="val")
    vectors = caching_encoder().cached_images(data.images)
    order = np.random.default_rng(0).permutation(len(vectors))
    *shows, stills = np.split(order, np.cumsum(PHOTOS_OF_EACH_VIDEO))
    filmed = np.concatenate(shows)

    def shown_by(hit: mmsearch.Hit) -> int:
        if hit.seconds is None:
            return int(hit.id)
        return shows[int(hit.path.stem)][int(hit.seconds // SECONDS_A_PHOTO)]

    with tempfile.TemporaryDirectory() as scratch:
        for number, show in enumerate(shows):
            frames = held((frame_of(data.images[each]) for each in show), SECONDS_A_PHOTO)
            write_video(Path(scratch, "videos", f"{number}.mp4"), frames, preset="veryfast")
        videos, photos = (mmsearch.Collection(Path(scratch, name)) for name in "ab")
        videos.add(Path(scratch, "videos"), videos=True)
        photos.add_images((frame_of(data.images[each]) for each in filmed), ids=filmed.tolist())
        print("| the filmed photos are | R@1 of those | R@1 of the others |\n|---|---|---|")
        is_filmed = np.isin(data.image_index, filmed)
        for name, library in {"photos": photos, "moments of videos": videos}.items():
            library.add_vectors(vectors[stills], ids=stills.tolist())
            firsts = [shown_by(hits[0]) for hits in library.search_many(data.sentences, k=1)]
            right = 100 * (np.array(firsts) == data.image_index)
            print(f"| {name} | {right[is_filmed].mean():.1f} | {right[~is_filmed].mean():.1f} |")


if __name__ == "__main__":
    main()
