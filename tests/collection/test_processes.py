"""Forked workers, and writers that take turns."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmarks.cheap_model import random_vectors

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
START = """
import faulthandler, os, signal, sys, threading, time, traceback
import mmsearch
from benchmarks.cheap_model import cheap_model, picture, random_vectors
folder, database = sys.argv[1], sys.argv[2] or None
photos = mmsearch.Collection(folder, model=(model := cheap_model()), database=database)

def in_child(work):
    if not (child := os.fork()):
        faulthandler.enable()
        faulthandler.register(signal.SIGALRM, chain=True)  # shows where it hangs
        signal.alarm(100)
        try:
            work()
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    assert (status := os.waitpid(child, 0)[1]) == 0, status
"""
AFTER_OPENMP = """
import faiss, torch

def compute():
    torch.rand(500, 500).exp() @ torch.rand(500, 500)
    faiss.knn(random_vectors(10), random_vectors(2000), 5)
    assert len(photos.search("a dog")) == 10 and torch.get_num_threads() == 2

photos.add_vectors(random_vectors(2000))
photos.warm_up()
for _ in range(2):
    compute()
    in_child(lambda: (compute(), in_child(compute)))
"""
AMONG_BUSY_THREADS = """
done = threading.Event()

def repeat(work):
    while not done.is_set():
        work()

photos.add_vectors(random_vectors(300))
photos.warm_up()
jobs = [lambda: photos.add_vectors(random_vectors(100)), lambda: photos.search("a dog")]
threads = [threading.Thread(target=repeat, args=[job], daemon=True) for job in jobs + jobs[1:]]
threading.excepthook = lambda failure: (traceback.print_exception(failure[1]), os._exit(1))
for thread in threads:
    thread.start()
for n in range(4):
    in_child(lambda: (photos.add_images(picture(n), ids=n), photos.search(like=n)))
done.set()
for thread in threads:
    thread.join()
assert len(photos.get(range(4))) == 4
"""
DURING_A_LONG_WRITE = """
import pytest
from mmsearch.runtime import forks

def long_write():
    with forks.postponed():
        begun.set()
        done.wait()

def refused():
    with pytest.raises(mmsearch.CollectionError, match="forked during"):
        photos.add_vectors(random_vectors(1))

photos.add_vectors(random_vectors(1))
begun, done, forks.LONGEST_POSTPONEMENT = threading.Event(), threading.Event(), 0.1
threading.Thread(target=long_write, daemon=True).start()
begun.wait()
in_child(refused)
done.set()
"""
KILLED_WITH_A_CHILD = """
photos.add_vectors(random_vectors(1), ids="a")
with photos._catalog.refresh_lock(), photos._catalog.writer_lock():
    if not os.fork():
        assert photos.remove(ids="a") == 1
        with photos._catalog.refresh_lock():
            print("wrote", flush=True)
        os._exit(0)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def run(script, folder, database=None, first=""):
    return subprocess.run(
        [sys.executable, "-c", first + START + script, folder, database or ""],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"},
        capture_output=True,
        text=True,
    )


@pytest.mark.skipif(sys.platform != "linux", reason="GNU OpenMP, and FAISS beside torch")
def test_a_child_computes_on_several_threads_after_its_parent_has(folder):
    ended = run(AFTER_OPENMP, folder)
    assert ended.returncode == 0, ended.stderr


def test_a_child_forked_among_writing_and_searching_threads_does_both(folder, database):
    ended = run(AMONG_BUSY_THREADS, folder, database)
    assert ended.returncode == 0, ended.stderr


def test_a_fork_does_not_wait_for_ever_and_its_child_then_leaves_sqlite_alone(folder):
    ended = run(DURING_A_LONG_WRITE, folder)
    assert ended.returncode == 0, ended.stderr


def test_a_child_does_not_keep_the_locks_of_its_killed_parent(folder, database):
    ended = run(KILLED_WITH_A_CHILD, folder, database)
    assert ended.stdout == "wrote\n", ended.stderr


def test_a_child_writes_when_filelocks_own_fork_hook_comes_first(folder):
    """As when transformers, which imports filelock, is imported before mmsearch."""
    ended = run(KILLED_WITH_A_CHILD, folder, first="import filelock")
    assert (ended.stdout, ended.stderr) == ("wrote\n", "")


@pytest.mark.parametrize("shared", [True, False])
def test_a_waiting_writer_gets_in_between_back_to_back_commits(photos, reopen, shared):
    photos.add_vectors(random_vectors(1), ids="a")
    other, begun, done = photos if shared else reopen(), threading.Event(), threading.Event()

    def hog():
        while not done.is_set():
            with photos._catalog.writer_lock():
                begun.set()
                time.sleep(0.2)

    with ThreadPoolExecutor(1) as pool:
        hogging = pool.submit(hog)
        try:
            begun.wait()
            assert [other.update({"n": n}, ids="a") for n in range(3)] == [1] * 3
        finally:
            done.set()
        hogging.result()
