"""Queries in German, French and Romanian, translated by a model (T5 small) and cached."""

import json

import numpy as np

from mmsearch.cache_folder import cache_folder
from mmsearch.datasets.dataset import Dataset, digest, first_sentences

TRANSLATOR, LANGUAGES = "google-t5/t5-small", ("German", "French", "Romanian")


def translated(data: Dataset) -> Dataset:
    """Each photo's first caption, the languages taking turns."""
    file = cache_folder() / f"translated-{digest(data)}.json"
    if not file.exists():
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(TRANSLATOR)
        network = AutoModelForSeq2SeqLM.from_pretrained(TRANSLATOR)
        requests = [
            f"translate English to {LANGUAGES[photo % len(LANGUAGES)]}: {data.sentences[number]}"
            for photo, number in enumerate(first_sentences(data))
        ]
        sentences = []
        for start in range(0, len(requests), 64):
            batch = tokenizer(requests[start : start + 64], padding=True, return_tensors="pt")
            written = network.generate(**batch, max_new_tokens=36)
            sentences += tokenizer.batch_decode(written, skip_special_tokens=True)
        file.write_text(json.dumps(sentences))
    return Dataset(data.images, json.loads(file.read_text()), np.arange(len(data.images)))
