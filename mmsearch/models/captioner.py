"""A pretrained captioner that looks at the pixels: T and captions for effort="deep"."""

import copy
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from mmsearch.encoders.adapter import load_network, load_tokenizer
from mmsearch.encoders.cache import cached_vectors
from mmsearch.encoders.hub import ModelFolder, load_folder
from mmsearch.encoders.int8 import PEAK, convert_to_int8, mix, one_at_a_time
from mmsearch.encoders.kernels import fixed_linear
from mmsearch.encoders.quantise import int8_layers, sample_pictures
from mmsearch.encoders.towers import Layer, TowerShape, float_layer, patch_embedding
from mmsearch.encoders.weights import Weights
from mmsearch.errors import MissingExtraError
from mmsearch.photos.decoding.decode import ImageSource, load_image
from mmsearch.runtime import forks
from mmsearch.runtime.devices import (
    DTYPES,
    blaming_gpu,
    choose_precision,
    in_batches,
    wide_precision,
)
from mmsearch.runtime.precision import Precision
from mmsearch.runtime.progress import progress_bar

DEFAULT_CAPTIONER = "HuggingFaceTB/SmolVLM-256M-Instruct"
DEFAULT_REVISION, DEFAULT_GIGABYTES = "d039ab0d4b9311b617e8ffec1d06c8464364aeb3", 0.5
BEFORE_PHOTO = "<|im_start|>User:<fake_token_around_image><global-img>"
AFTER_PHOTO = "<fake_token_around_image>{request}<end_of_utterance>\nAssistant:"
REQUEST = "Describe this image in one short sentence."  # that a scored sentence answers
# A caption is begun for it. Otherwise it opens with "In this image we can see", and lists things.
CAPTION_REQUEST, CAPTION_START = "Provide a one-sentence caption for the provided image.", " A"
MAX_TOKENS = 64
_SCALE = np.dtype("<f4")


class Captioner:
    """A model of the SmolVLM family. Its look at a photo is the tokens for its language model."""

    def __init__(self, name: str, device: torch.device, precision: Precision | None = None) -> None:
        self.name, self.device = name, device
        usual = choose_precision if device.type == "cpu" else wide_precision
        self.precision = precision or usual(device)
        self.dtype, is_int8 = DTYPES[self.precision], self.precision == "int8"
        self.batch_size = torch.get_num_threads() if device.type == "cpu" else 16
        # The files are in bf16, so loading them as that takes half the memory and loses nothing.
        self.network, self.tokenizer = _load(name, torch.bfloat16 if is_int8 else self.dtype)
        self.side = self.network.config.vision_config.image_size
        self.identity = f"smolvlm-{self.side}:{_digest(self.network.model)}"
        self._layers = self._take_image_tower()
        if is_int8:
            convert_to_int8(self.network.model.text_model.layers)
        self.network.to(device, self.dtype)
        self.network.lm_head = _PackedHead(self.network.lm_head.weight.detach())
        self._before = self._embed(self._tokens(BEFORE_PHOTO, special=True))
        self._after = {
            request: self._embed(self._tokens(AFTER_PHOTO.format(request=request), special=True))
            for request in (REQUEST, CAPTION_REQUEST)
        }

    def prepare(self, source: ImageSource) -> np.ndarray:
        image = load_image(source, min_side=self.side)
        return np.asarray(image.resize((self.side, self.side), Image.Resampling.LANCZOS))

    @torch.inference_mode()
    def look(self, pixels: np.ndarray) -> list[bytes]:
        """Each token's scale, and then the tokens in int8. This is nearly all the cost."""
        batch = torch.from_numpy(np.array(pixels))
        if self.precision == "int8":
            views = one_at_a_time(self._view, batch)
        else:
            views = in_batches(self._view, batch, self.batch_size)
        tokens = mix(views.float()).numpy()
        scales = (np.abs(tokens).max(-1, keepdims=True) / PEAK).clip(min=1e-12).astype(_SCALE)
        codes = np.round(tokens / scales).astype(np.int8)
        return [scale.tobytes() + code.tobytes() for scale, code in zip(scales, codes, strict=True)]

    def token_likelihoods(
        self, look: bytes | None, sentences: Sequence[str], *, cache: bool = False
    ) -> np.ndarray:
        """log P(token | photo, earlier tokens), [sentences, MAX_TOKENS], NaN past the end.

        Without a `look`, the prior: the photo is blank. With `cache`, results stay on disk.
        """

        def score(texts: list[str]) -> np.ndarray:
            prompt, past = (self._prompt(look), None) if look else self._blank_prompt
            scores = np.full((len(texts), MAX_TOKENS), np.nan, np.float32)
            for row, text in zip(scores, texts, strict=True):
                tokens = self._tokens(" " + text)[:MAX_TOKENS]
                row[: len(tokens)] = self._read(prompt, tokens, copy.deepcopy(past))
            return scores

        texts = [as_written(sentence) for sentence in sentences]
        if not cache:
            return score(texts)
        photo = hashlib.sha256(look or b"").hexdigest()
        return cached_vectors(f"{self.name}:{self.precision}:{REQUEST}:{photo}", texts, score)

    def paired_likelihoods(
        self, looks: Sequence[bytes], sentences: Sequence[str], *, cache: bool = False
    ) -> np.ndarray:
        """`token_likelihoods` of each sentence with the look in the same place."""

        def score(place: Tensor) -> Tensor:
            look, sentence = looks[int(place)], sentences[int(place)]
            return torch.from_numpy(self.token_likelihoods(look, [sentence], cache=cache))

        places = torch.arange(len(looks))
        if self.precision == "int8":
            return one_at_a_time(score, places).numpy()
        return torch.cat([*map(score, places)]).numpy()

    def by_word(self, sentence: str, values: np.ndarray) -> tuple[list[str], np.ndarray]:
        """The sentence's words, and for each the sum of its tokens' `values`."""
        words = as_written(sentence).split()
        ends = np.cumsum([len(self._tokens(" " + word)) for word in words])
        return words, np.array([np.nansum(part) for part in np.split(values, ends)[:-1]])

    def caption(self, sources: Sequence[ImageSource], *, beam_size: int) -> list[str]:
        captions = []
        with progress_bar("Captioning", total=len(sources), unit="photo") as bar:
            for source in sources:
                captions.append(self.write(self.look(self.prepare(source)[None])[0], beam_size))
                bar.update()
        return captions

    @torch.inference_mode()
    def write(self, look: bytes, beam_size: int = 1) -> str:
        from transformers import NoRepeatNGramLogitsProcessor

        start = self._tokens(CAPTION_START)
        prompt = torch.cat([self._prompt(look, CAPTION_REQUEST), self._embed(start)])[None]
        written = self.network.generate(
            inputs_embeds=prompt,
            attention_mask=torch.ones(prompt.shape[:2], dtype=torch.int64, device=self.device),
            max_new_tokens=MAX_TOKENS,
            num_beams=beam_size,
            do_sample=False,
            # Otherwise it may list the same things until it is cut off.
            logits_processor=[NoRepeatNGramLogitsProcessor(3)],
        )
        tokens = start + written[0].tolist()
        return first_sentence(self.tokenizer.decode(tokens, skip_special_tokens=True))

    @forks.cached_property
    @torch.inference_mode()
    def _blank_prompt(self) -> tuple[Tensor, Any]:
        """Its last token, and the keys and values of the rest, which every prior shares."""
        from transformers import DynamicCache

        prompt = self._prompt(self.look(np.full((1, self.side, self.side, 3), 128, np.uint8))[0])
        self._hidden(prompt[:-1], past := DynamicCache())
        return prompt[-1:], past

    def _take_image_tower(self) -> list[Layer]:
        """It is a SigLIP, which our own layers run several times as fast on a CPU."""
        config, vision = self.network.config.vision_config, self.network.model.vision_model
        weights = Weights(vision.state_dict(prefix="vision."), "vision", self.device, self.dtype)
        del vision.encoder
        self._embed_patches = patch_embedding(weights)
        tokens = (self.side // config.patch_size) ** 2
        shape = TowerShape(config.num_hidden_layers, config.num_attention_heads, tokens)
        if self.precision != "int8":
            return [float_layer(weights.of_layer(n), shape.heads) for n in range(shape.layers)]

        def samples() -> Tensor:
            return self._embed_patches(torch.from_numpy(sample_pictures(self.side)[1::2]))

        return int8_layers(f"{self.identity} vision", lambda: weights, shape, samples)

    def _view(self, pixels: Tensor) -> Tensor:
        x, model = self._embed_patches(pixels.to(self.device)), self.network.model
        for layer in self._layers:
            x = layer(x)
        return model.connector(model.vision_model.post_layernorm(x))

    @torch.inference_mode()
    def _read(self, prompt: Tensor, tokens: list[int], past: Any) -> np.ndarray:
        """One sentence a pass, so that a score never depends on its batch."""
        hidden = self._hidden(torch.cat([prompt, self._embed(tokens[:-1])]), past)
        logits = self.network.lm_head(hidden[len(prompt) - 1 :]).float()
        wanted = torch.tensor(tokens, device=self.device)
        return -F.cross_entropy(logits, wanted, reduction="none").cpu().numpy()

    def _hidden(self, sequence: Tensor, past: Any) -> Tensor:
        """Adds to `past`."""
        return self.network.model.text_model(
            inputs_embeds=sequence[None], cache=past, use_cache=past is not None
        ).last_hidden_state[0]

    def _prompt(self, look: bytes, request: str = REQUEST) -> Tensor:
        before, after = self._before, self._after[request]
        count = len(look) // (before.shape[1] + _SCALE.itemsize)
        scales = np.frombuffer(look, _SCALE, count)[:, None]
        codes = np.frombuffer(look, np.int8, offset=scales.nbytes).reshape(count, -1)
        return torch.cat([before, mix(torch.from_numpy(codes * scales)).to(before), after])

    def _tokens(self, text: str, *, special: bool = False) -> list[int]:
        with _tokenizing:  # the call switches a setting of the shared tokenizer
            return self.tokenizer.encode(
                text, add_special_tokens=False, split_special_tokens=not special
            )

    def _embed(self, tokens: list[int]) -> Tensor:
        return self.network.get_input_embeddings().weight.detach()[tokens]


class _PackedHead(torch.nn.Module):
    """The output layer, with only the packed copy of its 100 MB of weights."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.forward = fixed_linear(weight)


_tokenizing = forks.Lock()


@cache
def load_captioner(name: str, device: torch.device) -> Captioner:
    with blaming_gpu(device):
        return Captioner(name, device)


def _load(name: str, dtype: torch.dtype) -> tuple[Any, Any]:
    """And its tokenizer."""
    try:
        from transformers import AutoModelForImageTextToText
    except ImportError as error:
        raise MissingExtraError('effort="deep"', "deep") from error

    def load(folder: ModelFolder) -> tuple[Any, Any]:
        network = load_network(AutoModelForImageTextToText, folder, dtype)
        if not hasattr(network.model, "connector"):
            raise ValueError("a captioner must be of the SmolVLM family")
        return network, load_tokenizer(folder)

    if name == DEFAULT_CAPTIONER:
        return load_folder(f"{name}@{DEFAULT_REVISION}", load, DEFAULT_GIGABYTES)
    return load_folder(name, load)


def as_written(sentence: str) -> str:
    """As the captioner would write it, so that a query's case and spacing do not count."""
    plain = re.sub(r" (?=[.,;:!?]|'s\b)", "", " ".join(sentence.lower().split()))
    plain = plain.rstrip(".") or plain
    return plain[:1].upper() + plain[1:]


def first_sentence(text: str) -> str:
    """The captioner may ramble on until it is cut off. A capitalised "St." ends no sentence."""
    end = re.search(r"\b[a-z]+[.!?](?=\s+[A-Z])", text)
    return text[: end.end() if end else None].strip()


def _digest(model: torch.nn.Module) -> str:
    """Of a sample of every weight that shapes a look. It is the same in every precision."""
    weights = (w for name, w in model.named_parameters() if not name.startswith("text_model"))
    sample = torch.cat([weight.detach().flatten()[:256].float() for weight in weights])
    sample = torch.where(sample.abs() < 2**-7, 0, sample)  # fp16 would round these
    return hashlib.sha256(sample.bfloat16().float().numpy().tobytes()).hexdigest()[:16]
