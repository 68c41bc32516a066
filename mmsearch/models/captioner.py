"""A pretrained captioner that looks at the pixels: T and captions for effort="deep"."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from mmsearch import forks
from mmsearch.devices import blaming_gpu, choose_dtype
from mmsearch.encoders.cache import cached_vectors
from mmsearch.encoders.pretrained import without_bars
from mmsearch.encoders.towers import float_layer
from mmsearch.encoders.weights import Weights
from mmsearch.errors import MissingExtraError, ModelError
from mmsearch.photos.decode import ImageSource, load_image
from mmsearch.progress import progress_bar

DEFAULT_CAPTIONER = "HuggingFaceTB/SmolVLM-256M-Instruct"
REVISIONS = {DEFAULT_CAPTIONER: "d039ab0d4b9311b617e8ffec1d06c8464364aeb3"}
BEFORE_PHOTO = "<|im_start|>User:<fake_token_around_image><global-img>"
AFTER_PHOTO = "<fake_token_around_image>{request}<end_of_utterance>\nAssistant:"
REQUEST = "Describe this image in one short sentence."
MAX_TOKENS = 64
SENTENCES_A_PASS = 24


class Captioner:
    """A model of the SmolVLM family. A view is a photo as its language model reads it."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self.device, self.request = name, device, REQUEST
        self.network, self.tokenizer = _load(name, device)
        self.network.to(device)
        config, vision = self.network.config.vision_config, self.network.model.vision_model
        self.side, self.grid = config.image_size, config.image_size // config.patch_size
        # Its image tower is a SigLIP, which our own layers run nearly twice as fast on a CPU.
        weights = Weights(vision.state_dict(prefix="vision."), "vision", device, self.network.dtype)
        self.layers = [
            float_layer(weights.of_layer(n), config.num_attention_heads)
            for n in range(config.num_hidden_layers)
        ]
        del vision.encoder
        self.blank = self.view(Image.new("RGB", (self.side, self.side), "gray"))

    @torch.inference_mode()
    def view(self, source: ImageSource) -> Tensor:
        """[tokens, width]. This is nearly all the cost, so callers share it among sentences."""
        image = load_image(source, min_side=self.side)
        image = image.resize((self.side, self.side), Image.Resampling.LANCZOS)
        pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1)[None] / 127.5 - 1
        vision = self.network.model.vision_model
        every_patch = torch.ones(1, self.grid, self.grid, dtype=torch.bool, device=self.device)
        x = vision.embeddings(pixels.to(self.device, self.network.dtype), every_patch).contiguous()
        for layer in self.layers:
            x = layer(x)
        return self.network.model.connector(vision.post_layernorm(x))[0]

    def token_likelihoods(
        self, source: ImageSource | None, sentences: Sequence[str], *, cache: bool = False
    ) -> np.ndarray:
        """log P(token | photo, earlier tokens), [sentences, MAX_TOKENS], NaN past the end.

        Without a `source`, the prior: the photo is blank. With `cache`, results stay on disk.
        """

        def score(texts: list[str]) -> np.ndarray:
            if source is None:
                view = self.blank
            elif cache and isinstance(source, Path):
                view = self._cached_view(source)
            else:
                view = self.view(source)
            pieces = [self._tokens(" " + text)[:MAX_TOKENS] for text in texts]
            scores = np.full((len(texts), MAX_TOKENS), np.nan, np.float32)
            for start in range(0, len(pieces), SENTENCES_A_PASS):
                batch = pieces[start : start + SENTENCES_A_PASS]
                for row, values in enumerate(self._one_pass(view, batch), start):
                    scores[row, : len(values)] = values
            return scores

        texts = [_as_written(sentence) for sentence in sentences]
        if not cache or not isinstance(source, Path | None):
            return score(texts)
        photo = hashlib.sha256(source.read_bytes()).hexdigest() if source else "blank"
        return cached_vectors(f"{self.name}:{self.request}:{photo}", texts, score)

    def caption(self, sources: Sequence[ImageSource], *, beam_size: int) -> list[str]:
        captions = []
        with progress_bar("Captioning", total=len(sources), unit="photo") as bar:
            for source in sources:
                captions.append(self._write(source, beam_size))
                bar.update()
        return captions

    @torch.inference_mode()
    def _write(self, source: ImageSource, beam_size: int) -> str:
        prompt = self._prompt(self.view(source))[None]
        written = self.network.generate(
            inputs_embeds=prompt,
            attention_mask=torch.ones(prompt.shape[:2], dtype=torch.int64, device=self.device),
            max_new_tokens=MAX_TOKENS,
            num_beams=beam_size,
            do_sample=False,
        )
        return self.tokenizer.decode(written[0], skip_special_tokens=True).strip()

    @torch.inference_mode()
    def _one_pass(self, view: Tensor, pieces: list[list[int]]) -> list[np.ndarray]:
        """The sentences follow one prompt in one sequence, masked from each other."""
        prompt = self._prompt(view)
        lengths = torch.tensor([len(prompt), *map(len, pieces)])
        owner = torch.arange(len(lengths)).repeat_interleave(lengths)  # 0 is the prompt
        place = torch.cat([torch.arange(length) for length in lengths.tolist()])
        visible = ((owner[:, None] == owner) | (owner == 0)).tril()
        tokens = torch.tensor([token for sentence in pieces for token in sentence])
        hidden = self.network.model.text_model(
            inputs_embeds=torch.cat([prompt, self._embed(tokens)])[None],
            attention_mask=torch.where(visible, 0.0, -torch.inf).to(prompt)[None, None],
            position_ids=(place + len(prompt) * (owner > 0)).to(self.device)[None],
            use_cache=False,
        ).last_hidden_state[0]
        before = torch.where(place == 0, len(prompt), torch.arange(len(place)))[len(prompt) :] - 1
        logits = self.network.lm_head(hidden[before]).float()
        scores = -F.cross_entropy(logits, tokens.to(self.device), reduction="none")
        return [part.numpy() for part in scores.cpu().split(lengths[1:].tolist())]

    def _cached_view(self, path: Path) -> Tensor:
        flat = cached_vectors(
            self.name, [path], lambda _: self.view(path).float().cpu().numpy().reshape(1, -1)
        )
        return torch.from_numpy(flat).view(self.blank.shape).to(self.blank)

    def _prompt(self, view: Tensor) -> Tensor:
        before, after = (
            self._embed(torch.tensor(self._tokens(text, special=True)))
            for text in (BEFORE_PHOTO, AFTER_PHOTO.format(request=self.request))
        )
        return torch.cat([before, view, after])

    def _tokens(self, text: str, *, special: bool = False) -> list[int]:
        with _tokenizing:  # the call switches a setting of the shared tokenizer
            return self.tokenizer.encode(
                text, add_special_tokens=False, split_special_tokens=not special
            )

    def _embed(self, tokens: Tensor) -> Tensor:
        return self.network.get_input_embeddings()(tokens.to(self.device))


_tokenizing = forks.Lock()


@cache
def load_captioner(name: str, device: torch.device) -> Captioner:
    with blaming_gpu(device):
        return Captioner(name, device)


def _as_written(sentence: str) -> str:
    """As the captioner would write it, so that a query's case and spacing do not count."""
    plain = re.sub(r" (?=[.,;:!?]|'s\b)", "", " ".join(sentence.lower().split()))
    plain = plain.rstrip(".") or plain
    return plain[:1].upper() + plain[1:]


def _load(name: str, device: torch.device) -> tuple[Any, Any]:
    try:
        from transformers import AutoModelForImageTextToText, AutoTokenizer
    except ImportError as error:
        raise MissingExtraError('effort="deep"', "deep") from error

    def load(*, offline: bool) -> tuple[Any, Any]:
        source: dict[str, Any] = {"revision": REVISIONS.get(name, "main")}
        source["local_files_only"] = offline
        network: Any = AutoModelForImageTextToText.from_pretrained(
            name, dtype=choose_dtype(device), use_safetensors=True, **source
        )
        if not hasattr(network.model, "connector"):
            raise ValueError("it is not of the SmolVLM family")
        tokenizer = AutoTokenizer.from_pretrained(name, **source)
        if len(tokenizer) == len(tokenizer.added_tokens_decoder):  # made up, for want of its file
            raise ValueError("its tokenizer has no words")
        return network.eval(), tokenizer

    # What an interrupted download leaves makes transformers raise errors of many types.
    with suppress(Exception), without_bars():
        return load(offline=True)
    try:
        return load(offline=False)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"Could not load the captioner {name} ({reason}). Check the name and the "
            "connection, or give its folder as load_model(captioner=...)."
        ) from error
