"""Rewrite mmsearch/models/everyday_words.txt: python -m benchmarks.ranking.everyday_words DATA

The words that COCO's training captions use more than once, and mostly write in lower case.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import mmsearch
from mmsearch.models.english import WORD_LIST
from mmsearch.training.default.material import read_text_only

LEAST_USES, LOWER_PER_CAPITALISED = 2, 1


def main(folder: Path) -> None:
    captions = list(mmsearch.load_dataset(folder / "coco", split="train").sentences)
    captions += [caption for group in read_text_only(folder / "coco") for caption in group]
    uses, lower, capitalised = Counter(), Counter(), Counter()
    for caption in captions:
        words = re.findall("[A-Za-z]+", caption)
        uses.update(map(str.lower, words))
        # A caption in lower case, in capitals or in title case says nothing about names.
        if caption[:1].isupper() and 2 * sum(map(str.islower, words)) > len(words):
            for word in words[1:]:
                (lower if word.islower() else capitalised)[word.lower()] += 1
    everyday = sorted(
        word
        for word, count in lower.items()
        if uses[word] >= LEAST_USES and count > capitalised[word] * LOWER_PER_CAPITALISED
    )
    WORD_LIST.write_text("\n".join(everyday) + "\n", encoding="ascii")
    print(f"{len(everyday)} words")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
