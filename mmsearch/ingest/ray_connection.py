"""Joining a Ray cluster that is already running."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from mmsearch.errors import InputError, MissingExtraError

START = "Start one with `ray start --head`, or leave cluster= out to encode on this machine."


@contextmanager
def connected(address: object) -> Iterator[Any]:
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
