"""The large encoder's shipped banks, without its 3.5 GB of weights."""

import numpy as np
import torch

from mmsearch.models import large_encoder

load = large_encoder._load.__wrapped__  # before the suite's stand-in takes its place


def test_the_shipped_banks_fit_the_large_encoder_and_correct_for_hubness(monkeypatch):
    monkeypatch.setattr(large_encoder.PinnedModel, "file", lambda self, name: None)
    large = load(torch.device("cpu"))
    banks = large_encoder.load_file(large_encoder.BANKS)
    hub = torch.nn.functional.normalize(banks["sentence_bank"].float().mean(0), dim=0).numpy()
    query, plain = np.random.default_rng(0).normal(size=(2, large_encoder.LARGE.dimension)) / 32
    monkeypatch.setattr(large.encoder, "encode_sentences", lambda _: query[None].astype("f4"))
    photos = np.stack([hub, plain])
    scores = large.visual_scores([each.astype("<f2").tobytes() for each in photos], ["a dog"] * 2)
    bias = photos @ query - scores
    assert bias[0] > bias[1] + 0.1 and 0 < bias[1] < 0.1
