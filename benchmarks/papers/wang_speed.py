"""Wang et al., table 3: seconds to caption 10 photos, and to score them with their 50 sentences."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from benchmarks.papers.runs import Runs, print_table
from mmsearch.datasets.dataset import with_images


def seconds(work: Callable[[], object]) -> float:
    """The mean of five runs after a first, in CPU time, which other programs do not lengthen."""
    work()
    started = time.process_time()
    for _ in range(5):
        work()
    return (time.process_time() - started) / 5


def main() -> None:
    torch.set_num_threads(1)
    runs, rows = Runs.from_command_line(__doc__, ["bi-lstm", "bi-s-lstm", "bi-f-lstm"]), {}
    data = with_images(runs.test, np.arange(min(10, len(runs.test.images))))
    for name in runs.names:
        model = runs.model(name)
        rows[name] = {
            "generation": seconds(partial(model.caption, data.images, beam_size=1)),
            "retrieval": seconds(partial(model.score, data.images, data.sentences)),
        }
    print_table("seconds on one thread, with the CNN", rows, decimals=2)


if __name__ == "__main__":
    main()
