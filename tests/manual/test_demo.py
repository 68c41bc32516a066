import runpy
from pathlib import Path

import pytest

demo = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "demo.py"))["demo"]


def test_each_run_shows_only_its_own_photos(album, tmp_path, capsys):
    demo("", "", tmp_path)
    samples = capsys.readouterr().out
    firsts = [line.split()[-1] for line in samples.splitlines() if line.startswith("  1.")]
    assert firsts == ["coffee.png", "rocket.jpg", "chelsea.png"]
    assert samples.count("caption for the first: ") == 3

    for year, other in (("2019", "2024"), ("2024", "2019")):
        demo(str(album / "Pictures" / year), "a cat", tmp_path)
        out = capsys.readouterr().out
        assert str(album / "Pictures" / year) in out
        assert str(album / "Pictures" / other) not in out and ".png" not in out


def test_a_folder_without_photos_is_said_to_be_so(tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(SystemExit, match="no readable photos"):
        demo(str(tmp_path / "empty"), "", tmp_path / "indexes")
