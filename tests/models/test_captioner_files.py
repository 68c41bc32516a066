import pytest
import torch

from benchmarks.gpu_check.stand_ins import random_captioner
from mmsearch.errors import ModelError
from mmsearch.models.captioner import Captioner


@pytest.mark.parametrize("lost", ["tokenizer.json", "tokenizer*"])
def test_an_interrupted_download_is_finished(tmp_path, monkeypatch, lost):
    from transformers import AutoTokenizer

    folder, cpu = random_captioner(tmp_path), torch.device("cpu")
    files = {path: path.read_bytes() for path in folder.glob(lost)}
    for path in files:
        path.unlink()
    with pytest.raises(ModelError, match="Could not load the captioner"):
        Captioner(str(folder), cpu)

    def download(name, *, local_files_only, load=AutoTokenizer.from_pretrained, **options):
        for path in () if local_files_only else files:
            path.write_bytes(files[path])
        return load(name, **options)

    monkeypatch.setattr(AutoTokenizer, "from_pretrained", download)
    assert Captioner(str(folder), cpu).token_likelihoods(None, ["a dog"])[0, 0] < 0
