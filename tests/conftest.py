import os
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest

import mmsearch


@pytest.fixture(scope="session")
def data_folder():
    """The public data sets, which are not part of the project."""
    beside = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("MMSEARCH_DATA", beside))
    if not folder.is_dir():
        pytest.skip("needs the public data sets: set MMSEARCH_DATA")
    return folder


@pytest.fixture(scope="session")
def sample_photos():
    """Real photos that scikit-image carries, by name."""
    import skimage

    folder = Path(skimage.__file__).parent / "data"
    names = {"astronaut": "astronaut.png", "cat": "chelsea.png", "coffee": "coffee.png"}
    names |= {"rocket": "rocket.jpg", "motorcycle": "motorcycle_left.png"}
    return {name: folder / file for name, file in names.items()}


@pytest.fixture(scope="session")
def model():
    return mmsearch.load_model()


@pytest.fixture(scope="session", autouse=True)
def large_encoder():
    """Unless MMSEARCH_TEST_LARGE allows a download of 3.5 GB, the default encoder stands in."""

    @cache
    def stand_in(device):
        from mmsearch.models.large_encoder import LargeEncoder
        from mmsearch.models.model import scorer_of

        own = scorer_of(mmsearch.load_model(device=device))
        banks = {name: own.checkpoint.tensors[name] for name in ("sentence_bank", "photo_bank")}
        return LargeEncoder(own.encoder, **banks)

    real = os.environ.get("MMSEARCH_TEST_LARGE")
    with nullcontext() if real else patch("mmsearch.models.large_encoder._load", stand_in):
        yield


@pytest.fixture(scope="session")
def album(sample_photos, model, tmp_path_factory):
    """A folder of dated photos, `album / "Pictures"`, and its collection, `album / "index"`."""
    from PIL import Image

    folder = tmp_path_factory.mktemp("album")
    places = ["2019/a.jpg", "2019/b.jpg", "2024/c.jpg", "2024/d.jpg", "2024/e.jpg"]
    for month, (place, sample) in enumerate(zip(places, sample_photos.values(), strict=True), 1):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"{place[:4]}:0{month}:15 12:00:00"  # taken
        exif[0x4746] = month  # stars
        (folder / "Pictures" / place).parent.mkdir(parents=True, exist_ok=True)
        Image.open(sample).convert("RGB").save(folder / "Pictures" / place, exif=exif)
    with mmsearch.Collection(folder / "index") as photos:
        photos.add(folder / "Pictures")
    return folder
