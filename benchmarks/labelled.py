"""COCO's photos with their object labels, in parts to fit on, to choose on and to report on."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

REPORTED = 2000  # of the training photos
AS_TYPED = {
    "mouse": "computer mouse",
    "orange": "orange fruit",
    "remote": "remote control",
    "sports ball": "ball",
    "tie": "necktie",
    "hair drier": "hair dryer",
}
ABSENT = -1


@dataclass(frozen=True)
class Labelled:
    paths: list[Path]
    boxes: list[dict[str, list[list[float]]]]  # by the kind, as it is typed

    def areas(self, kinds):
        """For each photo, the share that its largest object of these kinds covers, or ABSENT."""
        return np.array(
            [
                max((_area(*box) for kind in kinds for box in boxes.get(kind, [])), default=ABSENT)
                for boxes in self.boxes
            ]
        )


def labelled(data, part):
    """`part` is "fit", "val" or "report"."""
    split = "val" if part == "val" else "train"
    labels = json.loads((Path(data) / f"coco/annotations/objects_{split}.json").read_text())
    names = sorted(labels)
    if split == "train":
        shuffled = np.random.default_rng(0).permutation(names).tolist()
        names = shuffled[:REPORTED] if part == "report" else shuffled[REPORTED:]
    return Labelled(
        [Path(data) / "coco" / split / name for name in names],
        [{AS_TYPED.get(kind, kind): each for kind, each in labels[n].items()} for n in names],
    )


def _area(left, top, right, bottom):
    return (right - left) * (bottom - top)
