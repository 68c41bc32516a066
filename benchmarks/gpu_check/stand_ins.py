"""Seeded random models and drawn photos, for a machine that has no files and no network.

They cost what the real ones do, and must give the same on a CPU and a GPU. They rank at random.
"""

import io
import os
import string
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from sentencepiece import SentencePieceTrainer

from mmsearch.encoders.quantise import sample_pictures
from mmsearch.encoders.siglip import DEFAULT, Siglip, SiglipConfig

PIECES, PATCH = 128, 16


def random_siglip(folder: Path, *, layers: int = 12, width: int = 768) -> SiglipConfig:
    """Under the real encoder's identity, so set MMSEARCH_CACHE to a scratch folder."""
    shapes = {
        "vision_model.embeddings.patch_embedding.weight": (width, 3, PATCH, PATCH),
        "vision_model.embeddings.patch_embedding.bias": (width,),
        "vision_model.embeddings.position_embedding.weight": (DEFAULT.vision.tokens, width),
        "vision_model.head.probe": (1, 1, width),
        "vision_model.head.attention.in_proj_weight": (3 * width, width),
        "vision_model.head.attention.in_proj_bias": (3 * width,),
        "text_model.embeddings.token_embedding.weight": (PIECES, width),
        "text_model.embeddings.position_embedding.weight": (DEFAULT.text.tokens, width),
    }
    square, norm = (width, width), (width,)
    mlp = {"mlp.fc1": (4 * width, width), "mlp.fc2": (width, 4 * width)}
    layer = {f"self_attn.{part}_proj": square for part in ("q", "k", "v", "out")}
    layer |= mlp | {"layer_norm1": norm, "layer_norm2": norm}
    modules = {
        "vision_model": {"post_layernorm": norm},
        "vision_model.head": mlp | {"attention.out_proj": square, "layernorm": norm},
        "text_model": {"final_layer_norm": norm, "head": square},
    }
    for tower in ("vision", "text"):
        modules |= {f"{tower}_model.encoder.layers.{number}": layer for number in range(layers)}
    for prefix, parts in modules.items():
        for name, shape in parts.items():
            shapes |= {f"{prefix}.{name}.weight": shape, f"{prefix}.{name}.bias": shape[:1]}
    random = torch.Generator().manual_seed(0)
    tensors = {
        name: 0.02 * torch.randn(shape, generator=random) + ("norm" in name and "weight" in name)
        for name, shape in shapes.items()
    }
    save_file(tensors, folder / "model.safetensors")
    (folder / "tokenizer.model").write_bytes(_tokenizer())
    sizes = {"layers": layers, "heads": width // 64}
    vision, text = replace(DEFAULT.vision, **sizes), replace(DEFAULT.text, **sizes)
    return replace(DEFAULT, dimension=width, vision=vision, text=text, file=folder.joinpath)


def use_random_encoder(folder: Path, layers: int) -> None:
    folder.mkdir(exist_ok=True)
    config = random_siglip(folder, layers=layers)
    patch("mmsearch.encoders.loading._default", cache(partial(Siglip, config=config))).start()


def service(folder: str) -> object:
    """examples/service.py on a random encoder, for gunicorn."""
    os.environ["MMSEARCH_CACHE"] = folder
    use_random_encoder(Path(folder), layers=1)
    return import_module("examples.service").app


def random_captioner(folder: Path) -> Path:
    """A small model of the SmolVLM family."""
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import Idefics3Config, Idefics3ForConditionalGeneration
    from transformers import PreTrainedTokenizerFast as Fast

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    letters = Tokenizer(models.BPE({letter: number for number, letter in enumerate(alphabet)}, []))
    letters.pre_tokenizer = pre_tokenizers.ByteLevel()
    Fast(tokenizer_object=letters).save_pretrained(folder)
    sizes = {"hidden_size": 128, "intermediate_size": 256}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 2}
    config = Idefics3Config(
        vision_config=sizes | {"image_size": 128, "patch_size": PATCH},
        text_config=sizes | {"model_type": "llama", "vocab_size": len(alphabet)},
        image_token_id=0,
        pad_token_id=1,
    )
    torch.manual_seed(0)
    Idefics3ForConditionalGeneration(config).save_pretrained(folder)
    return folder


def write_photos(folder: Path, count: int) -> list[Path]:
    """Random crops of a few drawn pictures, as JPEG files of 320 x 240."""
    originals = [Image.fromarray(pixels) for pixels in sample_pictures(512)]

    def write(number: int) -> Path:
        random, image = np.random.default_rng(number), originals[number % len(originals)]
        near, far = random.uniform(0, 0.4, 2) * image.size, random.uniform(0.6, 1, 2) * image.size
        image.resize((320, 240), box=(*near, *far)).save(folder / f"{number}.jpg", quality=90)
        return folder / f"{number}.jpg"

    folder.mkdir()
    with ThreadPoolExecutor() as pool:
        return list(pool.map(write, range(count)))


def _tokenizer() -> bytes:
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter([string.ascii_lowercase + string.digits]),
        model_writer=model,
        model_type="char",
        vocab_size=PIECES,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    return model.getvalue()
