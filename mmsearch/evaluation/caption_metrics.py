"""BLEU, METEOR and CIDEr through pycocoevalcap, in per cent as the papers print them."""

import re
import subprocess
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from mmsearch.errors import MissingExtraError, MMSearchError
from mmsearch.runtime import forks

Texts = dict[int, list[str]]  # by photo, tokenised
GET_JAVA = "Install a Java runtime, for example with: apt install default-jre-headless"


class CaptionMetrics:
    """Keeps METEOR's Java process, which takes seconds to start, for as long as it lives."""

    def __init__(self) -> None:
        try:
            self.java = _stanford_tokens(["a"]) == ["a"]
        except (OSError, subprocess.CalledProcessError):
            self.java = False
        if not self.java:
            warnings.warn(
                "Java does not run here, so METEOR is left out, and BLEU and CIDEr use a simpler "
                f"tokeniser. {GET_JAVA}",
                stacklevel=3,
            )

    def __call__(
        self, captions: Sequence[str], references: Sequence[Sequence[str]]
    ) -> dict[str, float]:
        sentences = [*captions, *(sentence for group in references for sentence in group)]
        tokens = iter(_stanford_tokens(sentences) if self.java else map(plain_tokens, sentences))
        written = {photo: [next(tokens)] for photo in range(len(captions))}
        truth = {photo: list(islice(tokens, len(group))) for photo, group in enumerate(references)}
        bleu = _coco("bleu.bleu").Bleu(4).compute_score(truth, written, verbose=0)[0]
        scores = {f"BLEU-{n}": 100 * score for n, score in enumerate(bleu, 1)}
        if self.java:
            scores["METEOR"] = self._meteor(truth, written)
        return scores | {"CIDEr": _cider(truth, written)}

    @forks.cached_property
    def _meteor_process(self) -> Any:
        return _coco("meteor.meteor").Meteor()

    def _meteor(self, truth: Texts, written: Texts) -> float:
        meteor = self._meteor_process
        try:
            return 100 * meteor.compute_score(truth, written)[0]
        except (OSError, ValueError) as error:
            raise MMSearchError(
                f"METEOR's Java process stopped ({error}). It needs 2 GB of free memory."
            ) from error
        finally:
            if meteor.lock.locked():  # or its __del__ would wait for ever
                meteor.lock.release()


def check_installed(purpose: str) -> None:
    """For work that would otherwise find out only at its end."""
    if find_spec("pycocoevalcap") is None:
        raise MissingExtraError(purpose, "metrics")


def cider(captions: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """CIDEr without Java, quick enough for tuning."""
    written = {photo: [plain_tokens(caption)] for photo, caption in enumerate(captions)}
    truth = {photo: list(map(plain_tokens, group)) for photo, group in enumerate(references)}
    return _cider(truth, written)


def plain_tokens(sentence: str) -> str:
    """Lower-case words without punctuation, split nearly as the Penn Treebank does."""
    return " ".join(
        re.findall(r"\w+(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b|\w+(?:-\w+)*", sentence.lower())
    )


def _cider(truth: Texts, written: Texts) -> float:
    if not any(sentence for group in truth.values() for sentence in group):
        return 0.0
    return 100 * float(_coco("cider.cider").Cider().compute_score(truth, written)[0])


def _stanford_tokens(sentences: Sequence[str]) -> list[str]:
    # pycocoevalcap's own wrapper prints, and writes a file into site-packages.
    wrapper = _coco("tokenizer.ptbtokenizer")
    jar = Path(wrapper.__file__).with_name(wrapper.STANFORD_CORENLP_3_4_1_JAR)
    command = ["java", "-cp", str(jar), "edu.stanford.nlp.process.PTBTokenizer"]
    # A line break would shift every later caption, and | separates METEOR's fields.
    text = "".join(" ".join(re.sub("[|<>]", " ", each).split()) + "\n" for each in sentences)
    done = subprocess.run(
        [*command, "-preserveLines", "-lowerCase"],
        input=text.encode(errors="replace"),
        capture_output=True,
        check=True,
    )
    lines = done.stdout.decode().split("\n")[: len(sentences)]
    return [" ".join(w for w in line.split() if w not in wrapper.PUNCTUATIONS) for line in lines]


def _coco(module: str) -> Any:
    try:
        return import_module(f"pycocoevalcap.{module}")
    except ImportError as error:
        raise MissingExtraError("Measuring captions", "metrics") from error
