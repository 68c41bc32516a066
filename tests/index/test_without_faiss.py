"""The arrangement for macOS, where FAISS and torch cannot share a process."""

import subprocess
import sys

from mmsearch.index import first_pass

ON_MACOS = """
import sys, torch, mmsearch
from unittest.mock import patch
with patch("sys.platform", "darwin"):
    import mmsearch.index.first_pass
from benchmarks.cheap_model import cheap_model, random_vectors

photos = mmsearch.Collection(sys.argv[1], model=cheap_model(), index="IVF64,Flat")
photos.add_vectors(random_vectors(21_000), ids=range(21_000))
assert photos.search(like="7")[0].id == "7" and len(photos.search("a dog", k=50)) == 50
assert "faiss" not in sys.modules
"""


def test_a_large_collection_never_loads_faiss(tmp_path, pytestconfig):
    subprocess.run(
        [sys.executable, "-c", ON_MACOS, tmp_path], cwd=pytestconfig.rootpath, check=True
    )
    assert list(tmp_path.glob("snapshots/photos/*/*/codes.*"))


def test_it_finds_the_same_and_shares_a_folder_with_faiss(large, monkeypatch):
    large.searcher().update()
    with monkeypatch.context() as patch:
        patch.setattr(first_pass, "BACKEND", "torch")
        searcher = large.searcher()
        assert large.recall(searcher) == large.recall(searcher, allowed=large.ids()[::3]) == 1
        assert large.recall(searcher, k=3000) >= 0.999
    assert len(large.snapshots()) == 2
    large.reads = 0
    assert large.recall(large.searcher()) >= 0.99
    assert large.reads == 0
