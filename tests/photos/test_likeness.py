import numpy as np
import pytest
from PIL import Image, ImageFilter

from mmsearch.photos.likeness import read_picture


@pytest.mark.parametrize("name", ["cat", "coffee"])
def test_the_sharpest_of_a_burst_whatever_its_exposure_and_noise(sample_photos, name):
    scene, chance = Image.open(sample_photos[name]).convert("RGB"), np.random.default_rng(0)

    def sharpness(image, exposure, noise):
        levels = exposure * np.asarray(image) + chance.normal(0, noise, (*image.size[::-1], 1))
        return read_picture(levels.clip(0, 255).astype(np.uint8)).sharpness()

    blurs = [ImageFilter.GaussianBlur(1), *map(ImageFilter.BoxBlur, [(2, 0), (0, 2)])]
    assert all(sharpness(scene, 0.7, 0) > sharpness(scene.filter(blur), 1, 4) for blur in blurs)
