"""What mmsearch is timed against."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import faiss
import numpy as np
import torch
from PIL import Image, ImageOps

from mmsearch.encoders.siglip import REPOSITORY, REVISION
from mmsearch.runtime.iteration import read_ahead

Decode = Callable[[Path], Image.Image]


def full_decode(path: Path) -> Image.Image:
    """As those programs do."""
    return Image.open(path).convert("RGB")


def reduced_decode(path: Path) -> Image.Image:
    """As mmsearch does: libjpeg skips the detail that the encoder would not see."""
    image = Image.open(path)
    image.draft("RGB", (336, 336))
    return image.convert("RGB")


class UsualRecipe:
    """The same encoder in `transformers` at fp32, and a flat FAISS index."""

    def __init__(self) -> None:
        from transformers import AutoModel, AutoProcessor

        self.model = AutoModel.from_pretrained(REPOSITORY, revision=REVISION, dtype=torch.float32)
        self.processor = AutoProcessor.from_pretrained(REPOSITORY, revision=REVISION)
        self.index = faiss.IndexFlatIP(768)

    @torch.inference_mode()
    def add(self, paths: list[Path], decode: Decode) -> None:
        for start in range(0, len(paths), 16):
            images = [decode(path) for path in paths[start : start + 16]]
            pixels = self.processor(images=images, return_tensors="pt")
            vectors = self.model.vision_model(pixels["pixel_values"]).pooler_output
            self.index.add(torch.nn.functional.normalize(vectors).numpy())

    @torch.inference_mode()
    def search(self, sentences: list[str]) -> np.ndarray:
        vectors = []
        for start in range(0, len(sentences), 32):
            texts = [sentence.lower() for sentence in sentences[start : start + 32]]
            tokens = self.processor.tokenizer(
                texts, padding="max_length", max_length=64, truncation=True, return_tensors="pt"
            )
            vectors.append(self.model.text_model(tokens["input_ids"]).pooler_output)
        return self.index.search(torch.nn.functional.normalize(torch.cat(vectors)).numpy(), 10)[1]


class RclipPipeline:
    """ViT-B/32 at 256 pixels in ONNX Runtime, with decoding on threads beside it.

    The weights are random, which costs the same. Needs `pip install onnxruntime onnxscript`.
    """

    BATCH = 8

    def __init__(self) -> None:
        import onnxruntime
        from torchvision.models import VisionTransformer

        network = VisionTransformer(256, 32, 12, 12, 768, 3072, num_classes=512).eval()
        torch.nn.init.normal_(network.heads.head.weight)
        example = (torch.zeros(self.BATCH, 3, 256, 256),)
        with tempfile.TemporaryDirectory() as folder:
            file = str(Path(folder, "vit.onnx"))
            torch.onnx.export(network, example, file, input_names=["pixels"], verbose=False)
            self.session = onnxruntime.InferenceSession(file)

    def add(self, paths: list[Path], decode: Decode) -> None:
        def prepare(path: Path) -> np.ndarray:
            image = ImageOps.fit(decode(path), (256, 256))
            return np.asarray(image, np.float32).transpose(2, 0, 1) / 127.5 - 1

        pixels = read_ahead(prepare, paths, ahead=2 * self.BATCH)
        for _ in range(len(paths) // self.BATCH):
            self.session.run(None, {"pixels": np.stack([next(pixels) for _ in range(self.BATCH)])})
