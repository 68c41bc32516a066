"""Decoding and encoding on Ray Data: one encoder in each actor, and the caller as the writer."""

import logging
import pickle
import socket
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlsplit

import mmsearch
from mmsearch.encoders.base import ImageEncoder
from mmsearch.errors import InputError, MissingExtraError, MMSearchError
from mmsearch.papers.cnn import load_any_encoder
from mmsearch.runtime.devices import choose_device

Item = TypeVar("Item")
Record = TypeVar("Record")
Work = Callable[[ImageEncoder, list[Item]], Iterable[Record]]

CORES_AN_ACTOR = 4
PHOTOS_A_TASK_ON_CPU, PHOTOS_A_TASK_ON_GPU = 64, 2048  # seconds of work, lost if a worker dies
TASKS_AN_ACTOR = 4  # at least, so that a small folder is spread too
START = "Start one with `ray start --head`, or leave cluster= out to encode on this machine."


@dataclass(frozen=True)
class Actors:
    count: int
    cpus: int  # of each
    gpus: int


def check_cluster(address: str) -> None:
    """Raise now, before anything is written, if the cluster cannot be joined."""
    with _connected(address):
        pass


def map_on_cluster(
    work: Work[Item, Record], items: Sequence[Item], encoder: ImageEncoder, address: str
) -> Generator[Record, None, None]:
    """The records of `work(encoder, some items)`: for all items once, and in order for each call.

    `work` and the items must pickle. Closing the generator stops the work.
    """
    if not items:
        return
    with _connected(address) as ray:
        actors = plan_actors([node["Resources"] for node in ray.nodes() if node["Alive"]])
        most = PHOTOS_A_TASK_ON_GPU if actors.gpus else PHOTOS_A_TASK_ON_CPU
        size = max(1, min(most, len(items) // (TASKS_AN_ACTOR * actors.count)))
        tasks = [
            {"items": pickle.dumps(list(items[start : start + size]))}
            for start in range(0, len(items), size)
        ]
        source = ray.data.from_items(tasks, override_num_blocks=len(tasks))
        source.context.enable_progress_bars = False
        count = min(actors.count, len(tasks))
        results = source.map(
            _Worker,
            fn_constructor_args=(work, encoder.name, encoder.identity, mmsearch.__version__),
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=count, initial_size=count),
            num_cpus=actors.cpus,
            num_gpus=actors.gpus,
        )
        try:
            for row in results.iter_rows():
                records = pickle.loads(row["records"])
                if isinstance(records, str):
                    raise MMSearchError(f"A worker of the cluster failed: {records}")
                yield from records
        except ray.exceptions.RayError as error:
            raise MMSearchError(
                "The cluster failed. Check that every node has this release of mmsearch and enough "
                f"memory, then add again: what was committed is kept. Ray said: {error}"
            ) from error


def plan_actors(nodes: Sequence[dict[str, float]]) -> Actors:
    """One actor for each GPU if there are any, with its share of cores to decode on."""
    if with_gpus := [node for node in nodes if node.get("GPU", 0) >= 1]:
        cpus = min(int(node.get("CPU", 0) // node["GPU"]) for node in with_gpus)
        return Actors(sum(int(node["GPU"]) for node in with_gpus), cpus, gpus=1)
    cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
    if not cores:
        raise MMSearchError("The cluster has no node with a CPU or a GPU. Start its workers first.")
    cpus = min(CORES_AN_ACTOR, *cores)
    return Actors(sum(each // cpus for each in cores), cpus, gpus=0)


class _Worker:
    def __init__(self, work: Work[Any, Any], encoder: str, identity: str, version: str) -> None:
        self._work, self._encoder, self._identity, self._version = work, encoder, identity, version

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        return {"records": pickle.dumps(self._records(pickle.loads(row["items"])))}

    def _records(self, items: list[Any]) -> list[Any] | str:
        """Or an error's message, which Ray would bury in tracebacks."""
        if self._version != mmsearch.__version__:
            return f"it has mmsearch {mmsearch.__version__}. Install {self._version} on every node."
        try:
            encoder = load_any_encoder(self._encoder, choose_device())
            if encoder.identity != self._identity:
                return f"its {self._encoder} has other weights. Give every node the same ones."
            return list(self._work(encoder, items))
        except MMSearchError as error:
            return str(error)


@contextmanager
def _connected(address: object) -> Iterator[Any]:
    """The `ray` module, connected. A connection that the application made is used and left open."""
    host_and_port = None if address == "auto" else _parse(address)
    try:
        import ray
        import ray.data
    except ImportError as error:
        raise MissingExtraError("Adding on a cluster", "ray") from error
    if ray.is_initialized():
        yield ray
        return
    try:
        if host_and_port:  # Ray would retry a wrong address for minutes
            socket.create_connection(host_and_port, timeout=5).close()
        ray.init(str(address), log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join a Ray cluster at {address!r} ({error}). {START}") from error
    narrator = logging.getLogger("ray.data")  # which has its own handler on standard error
    level = narrator.level
    narrator.setLevel(logging.ERROR)
    try:
        yield ray
    finally:
        ray.shutdown()
        narrator.setLevel(level)


def _parse(address: object) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if isinstance(address, str) and parts.hostname and parts.port and not parts.path:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InputError(
        f"cluster must be 'auto' or the head node's 'host:port', not {address!r}. "
        "Run this on one of the cluster's machines: Ray Data does not work through ray://."
    )
