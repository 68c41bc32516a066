import os
import secrets
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

# Ray reads these when it is imported. The first makes it use the loopback address, and not find
# its own by opening a socket towards a public DNS server.
os.environ |= {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_USAGE_DISABLED": "1",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
}


@pytest.fixture(scope="module")
def cluster():
    """The address of a real cluster of two nodes, each with one core."""
    if find_spec("ray") is None:
        pytest.skip("needs the ray extra")
    script = Path(__file__).with_name("loopback_cluster.py")
    # Short, because the paths of Unix sockets in it may not pass 107 bytes.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, script, folder], **pipes) as process:
            address = next(line for line in process.stdout if line.startswith("127.0.0.1:"))
            yield address.strip()
            process.communicate()
