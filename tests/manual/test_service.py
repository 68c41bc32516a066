"""The example service, with real concurrent requests to forked workers."""

import json
import sys

import pytest

from benchmarks.speed.service import load, request, serving, upload


@pytest.mark.skipif(sys.platform == "win32", reason="gunicorn forks")
def test_the_service_answers_during_uploads(tmp_path, sample_photos):
    with serving(tmp_path / "index", workers=2, OMP_NUM_THREADS="2") as port:
        assert request(port, "/search?query=a+cat") == (200, b"[]")
        assert request(port, "/photos/cat")[0] == 404
        assert request(port, "/photos/cat?price=3", sample_photos["cat"].read_bytes())[0] == 200
        assert upload(port) == 200
        assert set(load(port, clients=4, seconds=1).statuses) == {200}
        [hit] = json.loads(request(port, "/search?query=a+cat&k=1")[1])
        assert (hit["id"], hit["metadata"]["price"]) == ("cat", 3)
        assert request(port, "/photos/cat/thumbnail")[1].startswith(b"\xff\xd8")
        assert (
            request(port, "/photos/junk", b"junk")[0] == request(port, "/search?query=+")[0] == 400
        )
