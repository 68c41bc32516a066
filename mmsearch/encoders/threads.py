"""Spread photos or sentences over the cores, one to a thread.

That is faster than all cores on one item, which wait for each other after every operation.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor


def one_at_a_time(run: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """`run` on each row as a batch of its own, on as many cores as torch may use."""
    cores, run = torch.get_num_threads(), torch.inference_mode()(run)
    workers = min(cores, len(rows))
    if workers == 1:
        return torch.cat([run(row) for row in rows.split(1)])
    # A pool for each call: idle threads would not survive a fork.
    pool = ThreadPoolExecutor(workers, "mmsearch-encode", _limit_this_thread, (cores // workers,))
    try:
        return torch.cat(list(pool.map(run, rows.split(1))))
    finally:
        pool.shutdown(cancel_futures=True)


def _limit_this_thread(cores: int) -> None:
    """OpenMP's limit belongs to the thread. torch.set_num_threads would reach the application's."""
    torch.get_num_threads()  # torch sets up each thread on first use, which would undo the limit
    _openmp().limit(limits=cores)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
