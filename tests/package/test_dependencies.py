import tomllib
from pathlib import Path

import mmsearch

PROJECT = Path(__file__).parents[2]
DECLARED = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]


def test_the_list_without_cuda_is_the_projects_own_with_faiss_cpu():
    declared = DECLARED["dependencies"]
    expected = [line.partition(";")[0] for line in declared if not line.startswith("faiss-gpu")]
    listed = (PROJECT / "requirements-cpu.txt").read_text().splitlines()
    assert [line for line in listed if not line.startswith("#")] == expected
    assert all(">=" in line for line in expected)


def test_each_extra_has_a_test_for_the_newest_python():
    lines = (PROJECT / ".ci/extras.txt").read_text().splitlines()
    tests = dict(line.split() for line in lines if not line.startswith("#"))
    assert set(tests) == set(DECLARED["optional-dependencies"]) - {"dev"}
    for test in tests.values():
        file, _, name = test.partition("::")
        assert f"def {name}" in (PROJECT / file).read_text("utf-8"), test


def test_the_notebook_extra_makes_a_widget_and_a_plot(album, sample_photos):
    from mmsearch.display.plots import plot_visual_memory

    with mmsearch.Collection(album / "index") as photos:
        assert photos.browse("a cat")._repr_mimebundle_()
    model = mmsearch.load_model(PROJECT / "tests/papers/release_0_1/visual-memory")
    assert plot_visual_memory(model, sample_photos["cat"])._repr_png_().startswith(b"\x89PNG")
