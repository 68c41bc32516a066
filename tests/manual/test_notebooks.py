import shutil
from pathlib import Path

import pytest

nbformat = pytest.importorskip("nbformat")
nbclient = pytest.importorskip("nbclient")

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
SHOWN = {
    "1": ["data:image/jpeg", "mmsearch-word", "widget-view"],
    "2": ["backward", "mmsearch-word", "image/png"],
    "3": ["R@10", "tuned", "data:image/jpeg"],
}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_on_real_photos(path, sample_photos, tmp_path, monkeypatch):
    folder = tmp_path / "photos"
    (folder / "images").mkdir(parents=True)
    rows = ["image,caption,split"]
    for number, (name, photo) in enumerate(sample_photos.items()):
        shutil.copy(photo, folder / "images")
        rows += [f"{photo.name},a photo of a {name},{'train' if number < 3 else 'test'}"]
    (folder / "captions.csv").write_text("\n".join(rows))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    (tmp_path / "notebooks").mkdir()

    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    assert notebook.cells[0].source.startswith("FOLDER = ")
    notebook.cells[0].source = f"FOLDER = {str(folder)!r}"
    nbclient.execute(notebook, cwd=tmp_path / "notebooks", timeout=600)

    nbformat.write(notebook, tmp_path / path.name)  # to look at
    outputs = str([cell.get("outputs") for cell in notebook.cells])
    assert [part for part in SHOWN[path.name[0]] if part not in outputs] == []
