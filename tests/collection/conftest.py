import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pytest

import mmsearch
from benchmarks.cheap_model import cheap_model, write_photo
from mmsearch.models.model import scorer_of

PASSWORD = "correct-horse-battery"


def postgres_binaries():
    """On the PATH, as conda-forge and Homebrew put them, or where Debian does."""
    on_path = filter(None, map(shutil.which, ("initdb", "pg_ctl")))
    candidates = [*on_path, *sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), reverse=True)]
    folders = (Path(each).resolve().parent for each in candidates)
    return next((folder for folder in folders if (folder / "postgres").exists()), None)


@pytest.fixture(scope="session")
def postgres():
    """The address of a real server, started for these tests on the loopback interface."""
    if (binaries := postgres_binaries()) is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("needs PostgreSQL's server: install postgresql with apt or from conda-forge")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="mmsearch-postgres-") as name:
        folder = Path(name)
        (folder / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        as_user = {"user": user, "cwd": folder}
        login = ["-U", "tester", "-A", "scram-sha-256", "--pwfile", "password"]
        initdb = [binaries / "initdb", "data", *login, "--no-sync", "-E", "UTF8", "--no-locale"]
        subprocess.run(initdb, check=True, **as_user)
        listen = ["-h", "127.0.0.1", "-p", str(port)]
        # A child and not a daemon, so that it ends when the tests' process group is killed.
        command = [binaries / "postgres", "-D", "data", *listen, "-k", "", "-c", "fsync=off"]
        with subprocess.Popen(command, **as_user) as server:
            try:
                while subprocess.call([binaries / "pg_isready", "-q", *listen]):
                    assert server.poll() is None, "PostgreSQL did not start"
                    time.sleep(0.1)
                yield f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}/postgres"
            finally:
                server.send_signal(signal.SIGQUIT)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue("postgres") if request.param == "postgres" else None


@pytest.fixture
def cheap():
    return cheap_model()


@pytest.fixture
def encoder(cheap):
    return scorer_of(cheap).encoder


@pytest.fixture
def folder(tmp_path):
    """For a collection. On a server, its name is what tells it from the others."""
    return tmp_path / f"index-{uuid.uuid4().hex}"


@pytest.fixture
def reopen(folder, cheap, database):
    opened = []

    def open_collection(**options):
        opened.append(
            mmsearch.Collection(folder, **{"model": cheap, "database": database} | options)
        )
        return opened[-1]

    yield open_collection
    for collection in opened:
        collection.close()


@pytest.fixture
def photos(reopen):
    return reopen()


@pytest.fixture
def library(tmp_path):
    """Six files of one size, so that only their contents tell them apart."""
    names = ["a.bmp", "b.bmp", "2019/a.bmp", "2019/c.bmp", "2024/d.bmp", "2024/june/e.bmp"]
    for seed, name in enumerate(names):
        write_photo(tmp_path / "library" / name, seed)
    return tmp_path / "library"
