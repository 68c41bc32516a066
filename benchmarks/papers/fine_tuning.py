"""Short runs with augmentation and fine-tuning: does the loss fall, and does the CNN move?"""

import json

import torch

import mmsearch
from benchmarks.papers.runs import MODELS, Runs, print_table, write_captions
from mmsearch.datasets.dataset import first_sentences
from mmsearch.models.model import scorer_of
from mmsearch.papers.cnn import Cnn

PHOTOS = {"train": 64, "val": 16}
SETTINGS = {"augment": True, "fine_tune": True, "epochs": 3, "batch_size": 8, "min_count": 2}


def main() -> None:
    runs, rows = Runs.from_command_line(__doc__, ["bi-lstm", "visual-memory"]), []
    for split, count in PHOTOS.items():
        data = mmsearch.load_dataset(runs.dataset, split=split)
        firsts = zip(data.images[:count], first_sentences(data), strict=False)
        rows += [(image, data.sentences[first], split) for image, first in firsts]
    captions = write_captions(runs.folder / "short" / "captions.csv", rows)
    losses, moved = {}, {}
    for name in runs.names:
        recipe, out = MODELS[name][0], captions.with_name(name)
        model = mmsearch.train(recipe, captions, out=out, **SETTINGS | runs.settings)
        history = json.loads((out / "config.json").read_text())["training"]["history"]
        for stage, epochs in history.items():
            losses[f"{name}: {stage}"] = {
                f"{kind}, {when}": epoch[f"{kind}_loss"]
                for kind in ("training", "validation")
                for when, epoch in (("first", epochs[0]), ("last", epochs[-1]))
            }
        encoder = scorer_of(model).encoder
        assert isinstance(encoder, Cnn) and encoder.tuned
        before = dict(Cnn(encoder.architecture, torch.device("cpu")).network().named_parameters())
        steps = [(encoder.tuned[key] - old).abs().max().item() for key, old in before.items()]
        moved[name] = {"tensors": len(steps), "moved": sum(step > 0 for step in steps)}
        moved[name]["largest change × 10⁶"] = 1e6 * max(steps)
    print_table("loss by epoch", losses, decimals=2)
    print_table("the CNN's weights", moved, decimals=0)


if __name__ == "__main__":
    main()
