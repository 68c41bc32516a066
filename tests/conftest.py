import os
from pathlib import Path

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
