"""What only a real process shows: imports, signals, pipes and terminals."""

import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import mmsearch

MMSEARCH = [sys.executable, "-m", "mmsearch"]


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", *MMSEARCH[1:], *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return set(re.findall(r"\| +(\w+)$", log, re.MULTILINE))


def test_a_command_imports_only_what_it_needs(album):
    heavy = {"torch", "faiss", "pandas", "transformers"}
    assert not imported("--help") & {*heavy, "numpy", "sqlalchemy", "PIL"}
    assert not imported("info", "-c", album / "index") & heavy
    unneeded = {"pandas", "transformers", "torchvision", "matplotlib"}
    assert not imported("search", "a cat", "-c", album / "index") & unneeded


@pytest.mark.skipif(sys.platform != "linux", reason="the data folder is set in Linux's way")
def test_the_default_collection_is_in_the_data_folder(tmp_path):
    environment = os.environ | {"XDG_DATA_HOME": str(tmp_path), "MMSEARCH_COLLECTION": ""}
    run = subprocess.run([*MMSEARCH, "info"], env=environment, capture_output=True, text=True)
    assert run.returncode == 1
    assert str(tmp_path / "mmsearch" / "collection") in run.stderr


def test_a_closed_pipe_is_quiet(album):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*MMSEARCH, "info", "-c", album / "index"]
    run = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (run.returncode, run.stderr) == (141, b"")


def test_a_terminal_shows_progress_and_ctrl_c_says_what_was_saved(tmp_path):
    termios = pytest.importorskip("termios")
    noise = np.random.default_rng(0)
    (tmp_path / "in").mkdir()
    for number in range(2000):
        pixels = noise.integers(0, 256, (8, 8, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / "in" / f"{number}.png")
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    adding = subprocess.Popen(
        [*MMSEARCH, "add", tmp_path / "in", "-c", tmp_path / "index", "--device", "cpu"],
        stdout=subprocess.PIPE,
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(terminal)
    shown = b""
    while not re.search(rb"[1-9]\d*/2000 \[[\d:]+<[\d:]+, +[\d.]+(photo/s|s/photo)", shown):
        shown += os.read(screen, 4096)
    adding.send_signal(signal.SIGINT)
    while not (saved := re.search(rb"Interrupted. Saved so far: (\d+) added.*go on", shown)):
        shown += os.read(screen, 4096)
    assert (adding.communicate()[0], adding.returncode) == (b"", 130)
    os.close(screen)
    assert b"Traceback" not in shown
    assert len(mmsearch.Collection(tmp_path / "index")) == int(saved[1])
