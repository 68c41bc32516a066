import sqlite3
from contextlib import closing

import numpy as np

import mmsearch
from benchmarks.cheap_model import cheap_model


def test_only_a_writer_saves_the_vectors_of_sentences(tmp_path):
    def run(statement):
        with closing(sqlite3.connect(tmp_path / "catalog.sqlite")) as catalog, catalog:
            return catalog.execute(statement).fetchall()

    image = np.zeros((64, 64, 3), np.uint8)
    with mmsearch.Collection(tmp_path, model=cheap_model()) as photos:
        photos.add_sentences(["a dog", "a cat"])
        before = [hit.text for hit in photos.search_sentences(image)]
    run("DELETE FROM reconstructions")  # as if another model had added them
    (tmp_path / "snapshots").rename(tmp_path / "elsewhere")
    with mmsearch.Collection(tmp_path, model=cheap_model()) as photos:
        assert [hit.text for hit in photos.search_sentences(image)] == before
        assert not run("SELECT * FROM reconstructions")
        photos.add_sentences(["a bird", "a horse"])
    assert len(run("SELECT * FROM reconstructions")) == 4
