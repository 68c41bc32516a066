"""Rewrite the large encoder's banks for hubness.

python -m benchmarks.ranking.large_banks DATA_FOLDER
"""

import argparse
import random
from pathlib import Path

import torch
from safetensors.torch import save_file

import mmsearch
from mmsearch.encoders.siglip import Siglip
from mmsearch.models.default.visual import as_bytes
from mmsearch.models.default.vocabulary import as_query
from mmsearch.models.large_encoder import BANKS, LARGE

PHOTOS, SENTENCES = 256, 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = mmsearch.load_dataset(parser.parse_args().data / "coco", split="train")
    encoder, chance = Siglip(torch.device("cpu"), config=LARGE), random.Random(0)
    sentences = [as_query(each) for each in chance.sample(list(data.sentences), SENTENCES)]
    banks = {
        "sentence_bank": encoder.cached_sentences(sentences),
        "photo_bank": encoder.cached_images(chance.sample(list(data.images), PHOTOS)),
    }
    save_file({name: as_bytes(vectors) for name, vectors in banks.items()}, BANKS)


if __name__ == "__main__":
    main()
