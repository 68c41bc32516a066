import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from benchmarks.gpu_check.stand_ins import random_siglip
from benchmarks.unusual_images import unusual_images
from mmsearch.encoders import kernels
from mmsearch.encoders.siglip import Siglip
from mmsearch.models.model import scorer_of
from mmsearch.runtime.precision import IS_X86

pytestmark = pytest.mark.skipif(not IS_X86, reason="int8 needs an x86 CPU")
CPU = torch.device("cpu")

LARGEST_PRODUCTS = """
import torch
from mmsearch.encoders.kernels import ZERO_POINT, convolution, matrix_product
from mmsearch.encoders.int8 import round_weights

torch.manual_seed(0)
ones = torch.ones(1, 128)
weight, _ = round_weights(torch.cat([torch.randn(62, 128), ones, -ones]))
for kernel in (convolution, matrix_product):
    for tokens in (1, 64):
        codes = torch.randint(256, (1, tokens, 128), dtype=torch.uint8)
        codes[0, 0] = 255
        product = kernel(weight, torch.ones(64), None, 64, False)(codes, 0.5)
        assert torch.equal(product, (codes.float() - ZERO_POINT) @ weight.float().T / 2), kernel
"""


@pytest.mark.parametrize("instructions", ["AVX2", "ALL"])
def test_products_are_exact_at_the_largest_inputs(instructions):
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": instructions}
    subprocess.run([sys.executable, "-c", LARGEST_PRODUCTS], env=environment, check=True)


def test_unusual_images_stay_near_fp32(model):
    images = [each[1] for each in unusual_images(2).values()]
    vectors = scorer_of(model).encoder.encode_images(images)
    assert (vectors * Siglip(CPU, "fp32").encode_images(images)).sum(1).min() >= 0.98


@pytest.fixture
def small(tmp_path, monkeypatch):
    monkeypatch.setenv("MMSEARCH_CACHE", str(tmp_path / "cache"))
    return random_siglip(tmp_path, layers=2, width=128)


def test_a_vector_depends_on_neither_batch_nor_threads(small):
    encoder, before = Siglip(CPU, "int8", small), torch.get_num_threads()
    pixels = np.random.default_rng(0).integers(0, 256, (5, 224, 224, 3), np.uint8)
    texts = ["a dog", "two cats on a sofa", "x"]
    alone = encoder.encode_pixels(pixels[:1]), encoder.encode_sentences(texts[:1])
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            for count in (1, 5):
                assert np.array_equal(encoder.encode_pixels(pixels[:count])[:1], alone[0])
                assert np.array_equal(encoder.encode_sentences(texts[:count])[:1], alone[1])
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)


def test_the_weights_are_quantised_once_and_again_if_damaged(small, tmp_path, monkeypatch, caplog):
    def vector():
        return Siglip(CPU, "int8", small).encode_sentences(["a dog"])[0]

    first = vector()
    assert first @ Siglip(CPU, "fp32", small).encode_sentences(["a dog"])[0] > 0.999
    with monkeypatch.context() as patch:
        patch.delattr("mmsearch.encoders.quantise.quantise_layer")
        assert np.array_equal(vector(), first)
    [file] = (tmp_path / "cache" / "int8").iterdir()
    file.write_bytes(file.read_bytes()[:-50_000] + bytes(50_000))
    assert np.array_equal(vector(), first)
    monkeypatch.setenv("MMSEARCH_CACHE", str(file / "no folder"))
    assert np.array_equal(vector(), first)
    assert "cannot be saved" in caplog.text


@pytest.mark.parametrize("precision", ["int8", "fp32"])
@pytest.mark.parametrize("changed", [False, True])
def test_plain_torch_serves_without_its_private_operators(small, monkeypatch, precision, changed):
    def vectors():
        encoder = Siglip(CPU, precision, small)
        pixels = np.random.default_rng(0).integers(0, 256, (1, 224, 224, 3), np.uint8)
        return np.r_[encoder.encode_pixels(pixels), encoder.encode_sentences(["a dog"])]

    usual = vectors()
    names = ("qlinear_prepack", "qconv_prepack", "_reorder_linear_weight") if changed else ()
    for library in ("onednn", "mkldnn"):
        operators = SimpleNamespace(**dict.fromkeys(names, torch.ops.aten.relu))
        monkeypatch.setattr(torch.ops, library, operators)
    kernels._warn_once.cache_clear()
    with pytest.warns(UserWarning, match="lacks a oneDNN operator") as warned:
        assert (vectors() * usual).sum(1).min() > 0.999
    assert len(warned) == 1
