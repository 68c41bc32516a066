"""The example service under gunicorn with --preload, on the loopback address.

python -m benchmarks.speed.service [--seconds 60] [--workers 2]

Each client searches for a new sentence, then gets the first hit and its thumbnail, over and over.
Meanwhile one more uploads a photo every second.
"""

import argparse
import io
import itertools
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from benchmarks.cheap_model import picture
from benchmarks.stopwatch import cpu_name

PROJECT = Path(__file__).parents[2]
_numbers = itertools.count()


class Load(NamedTuple):
    statuses: list[int]
    searches: int
    uploads: int
    seconds: float


@contextmanager
def serving(
    folder: Path, workers: int, app: str = "examples.service:app", **environment: str
) -> Iterator[int]:
    """Gives the port. Requests wait in its queue until the service has started."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", app, "--preload"]
        command += ["-w", str(workers), "-k", "uvicorn_worker.UvicornWorker"]
        command += ["-b", f"fd://{listener.fileno()}", "--log-level", "warning"]
        environment = os.environ | environment | {"MMSEARCH_COLLECTION": str(folder)}
        port, shared = listener.getsockname()[1], [listener.fileno()]
        server = subprocess.Popen(command, cwd=PROJECT, env=environment, pass_fds=shared)
    try:
        yield port
    finally:
        server.terminate()
        server.wait()


def request(port: int, path: str, upload: bytes | None = None) -> tuple[int, bytes]:
    with closing(HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        connection.request("GET" if upload is None else "PUT", path, upload)
        response = connection.getresponse()
        return response.status, response.read()


def upload(port: int) -> int:
    picture(number := next(_numbers), side=640).save(stream := io.BytesIO(), "JPEG")
    return request(port, f"/photos/sku-{number}?brand=acme&price={number}", stream.getvalue())[0]


def load(port: int, clients: int, seconds: float) -> Load:
    start = time.monotonic()

    def running() -> bool:
        return time.monotonic() < start + seconds

    def browse(_: int) -> list[int]:
        statuses: list[int] = []
        while not statuses or running():
            status, body = request(
                port, f"/search?query=a+shoe+of+size+{next(_numbers)}&brand=acme"
            )
            path = f"/photos/{json.loads(body)[0]['id'] if status == 200 else 'none'}"
            statuses += [status, request(port, path)[0], request(port, f"{path}/thumbnail")[0]]
        return statuses

    with ThreadPoolExecutor(clients) as pool:
        browsing, uploads = pool.map(browse, range(clients)), []
        while not uploads or running():
            uploads.append(upload(port))
            time.sleep(max(0, start + min(len(uploads), seconds) - time.monotonic()))
        statuses = sum(browsing, [])
    return Load(statuses + uploads, len(statuses) // 3, len(uploads), time.monotonic() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    threads = str(max(1, (os.cpu_count() or 1) // options.workers))
    print(f"{cpu_name()}: {options.workers} workers, OMP_NUM_THREADS={threads}\n")
    print("| clients | seconds | requests a second | searches a second | uploads | errors |")
    print("|---" * 6 + "|")
    with (
        tempfile.TemporaryDirectory() as scratch,
        serving(Path(scratch), options.workers, OMP_NUM_THREADS=threads) as port,
    ):
        assert [upload(port) for _ in range(10)] == [200] * 10
        for clients, seconds in ((1, options.seconds / 3), (8, options.seconds)):
            statuses, searches, uploads, took = load(port, clients, seconds)
            errors = sum(status != 200 for status in statuses)
            rates = f"{len(statuses) / took:.1f} | {searches / took:.1f}"
            print(f"| {clients} | {took:.0f} | {rates} | {uploads} | {errors} |")


if __name__ == "__main__":
    main()
