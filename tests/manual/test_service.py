"""The example service, with real concurrent requests to forked workers."""

import io
import json
import runpy
import sys

import pytest
from PIL import Image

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


def test_no_private_field_is_shown_and_an_upload_stores_none(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.setenv("MMSEARCH_COLLECTION", str(tmp_path / "index"))
    service = runpy.run_path(str(pytestconfig.rootpath / "examples/service.py"))
    exif = Image.Exif()
    exif[0x8825] = {1: "N", 2: (43.0, 28.0, 2.8), 3: "E", 4: (11.0, 53.0, 6.4)}
    exif[0x010E] = "our house"
    Image.new("RGB", (64, 64), "red").save(file := io.BytesIO(), "JPEG", exif=exif)
    with service["photos"] as photos:
        answers = [service["upload"]("uploaded", file.getvalue(), "acme")]
        assert not {"latitude", "city", "description"} & set(photos.get("uploaded")[0].metadata)
        photos.add_images(file.getvalue(), ids="other", metadata={"brand": "acme", "cost": 3})
        assert "latitude" in photos.get("other")[0].metadata
        answers += [*service["search"]("a shoe"), service["get"]("other")]
    assert [answer.pop("metadata") for answer in answers] == [{"brand": "acme"}] * 4
    assert {name for answer in answers for name in answer} == {"id", "score"}


def test_on_a_cuda_machine_nothing_loads_before_the_fork(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.setenv("MMSEARCH_COLLECTION", str(tmp_path / "index"))
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.is_available", lambda: pytest.fail("this starts CUDA"))
    service = runpy.run_path(str(pytestconfig.rootpath / "examples/service.py"))
    assert len(service["photos"]) == 0
