"""The grid, an explanation and browse() in JupyterLab, with a real kernel and a real browser."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from PIL import Image

import mmsearch
from benchmarks.generated_videos import held, write_video

nbformat = pytest.importorskip("nbformat")
expect = pytest.importorskip("playwright.sync_api").expect
pytest.importorskip("jupyterlab")

PATIENCE_SECONDS = 120


@pytest.fixture
def lab(page, tmp_path):
    """Opens a notebook of these cells, in a server of its own on this machine."""
    folders = ["JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"]
    server = subprocess.Popen(
        [
            *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"),
            *("--expose-app-in-browser", "--LabApp.extension_manager=readonly"),
            *(
                "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
                "--log-level=ERROR",
            ),
        ],
        cwd=tmp_path,
        env=os.environ | {name: str(tmp_path / name) for name in folders},
    )

    def open_notebook(*cells):
        kernel = {"name": "python3", "display_name": "Python 3"}
        notebook = nbformat.v4.new_notebook(cells=list(cells), metadata={"kernelspec": kernel})
        nbformat.write(notebook, tmp_path / "test.ipynb")
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (running := list(tmp_path.glob("JUPYTER_RUNTIME_DIR/jpserver-*-open.html"))):
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(0.2)
        details = json.loads(next(running[0].parent.glob("jpserver-*.json")).read_text())
        page.set_default_timeout(1000 * PATIENCE_SECONDS)
        page.set_viewport_size({"width": 1200, "height": 1500})
        page.goto(f"{details['url']}doc/tree/test.ipynb?token={details['token']}")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
            " === 'idle'"
        )

    expect.set_options(timeout=1000 * PATIENCE_SECONDS)
    yield open_notebook
    server.terminate()
    server.wait()


def command(page, name, **arguments):
    script = "([name, args]) => { jupyterapp.commands.execute(name, args) }"
    page.evaluate(script, [name, arguments])


def press(browser, name, button):
    tile = browser.locator(".widget-vbox", has_text=name).last
    tile.get_by_role("button", name=button).click()


def test_in_jupyterlab(album, lab, page, screenshot):
    with mmsearch.Collection(album / "index") as photos:
        saved = photos.search("a cup of coffee", k=3)._repr_html_()
    # As a notebook that someone else saved: untrusted, so JupyterLab sanitises its HTML.
    output = nbformat.v4.new_output("display_data", {"text/html": saved})
    code = nbformat.v4.new_code_cell
    lab(
        code(
            f"import mmsearch; photos = mmsearch.Collection({str(album / 'index')!r})",
            outputs=[output],
        ),
        code("hits = photos.search('a cat'); hits"),
        code("photos.explain('a cat with green eyes, not a $dog$', hits[0])"),
        code("photos.browse(k=3)"),
    )
    expect(page.locator(".mmsearch-hit img")).to_have_count(3)
    assert len({tile.bounding_box()["y"] for tile in page.locator(".mmsearch-hit").all()}) == 1
    screenshot("jupyter-saved")

    command(page, "notebook:run-all-cells")
    grid, explanation, browser = (page.locator(".jp-CodeCell").nth(place) for place in (1, 2, 3))
    tiles = browser.locator(".mmsearch-hit")
    browser.get_by_placeholder("Describe a photo").press_sequentially("a rocket", delay=30)
    expect(browser).to_contain_text("Photos 1 to 3 for “a rocket”")
    expect(tiles.first).to_contain_text("d.jpg")
    expect(grid.locator(".mmsearch-hit").first).to_contain_text("b.jpg")
    expect(explanation.locator(".mmsearch")).to_contain_text("not a $dog$")
    expect(explanation.locator(".mmsearch")).to_contain_text("backwards")
    screenshot("jupyter-light")

    browser.get_by_role("button", name="Next").click()
    expect(browser).to_contain_text("Photos 4 to 5")
    expect(browser.get_by_role("button", name="Next")).to_be_disabled()
    browser.get_by_placeholder("From").fill("last <b>summer")
    expect(browser).to_contain_text("last <b>summer")
    browser.get_by_placeholder("From").fill("2024-05")
    expect(tiles).to_have_count(1)
    expect(tiles).to_contain_text("2024-05-15")
    browser.get_by_placeholder("From").fill("")
    browser.get_by_placeholder("Folder", exact=True).fill("2019")
    expect(tiles).to_have_count(2)
    tiles.get_by_alt_text("a.jpg").wait_for()
    press(browser, "a.jpg", "Open")
    browser.get_by_role("button", name="More like this").click()
    expect(browser).to_contain_text("like a.jpg")
    expect(tiles.last).to_contain_text("b.jpg")

    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    expect(grid.locator(".mmsearch-hit b").first).to_have_css("color", "rgb(255, 255, 255)")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    screenshot("jupyter-dark")


def test_acting_on_hits(album, lab, page, screenshot, tmp_path):
    library = shutil.copytree(album / "Pictures", tmp_path / "Pictures")
    Image.open(library / "2019/b.jpg").reduce(2).save(library / "small.jpg")
    slides = [Image.open(library / f"2024/{name}.jpg").resize((640, 428)) for name in "ed"]
    tags = {"creation_time": "2025-07-04T12:00:00Z", "location": "+38.7223-009.1393/"}
    write_video(library / "launch.mp4", held(slides, 20), tags=tags)
    with mmsearch.Collection(tmp_path / "index") as photos:
        photos.add(library, videos=True)
    cells = [
        "import mmsearch; photos = mmsearch.Collection('index'); photos.duplicates()",
        "browser = photos.browse('a rocket', k=8); browser",
        "print([hit.path.name for hit in browser.selected])",
    ]
    lab(*map(nbformat.v4.new_code_cell, cells))
    command(page, "notebook:run-all-cells")
    copies, browser, selection = (page.locator(".jp-CodeCell").nth(place) for place in range(3))
    tiles = browser.locator(".mmsearch-hit")
    expect(copies.locator(".mmsearch-group")).to_contain_text("2 × copy")
    expect(copies.locator(".mmsearch-hit").first).to_contain_text("451 × 300")
    expect(copies.locator(".mmsearch-hit").last).to_contain_text("kB")
    expect(tiles).to_have_count(7)

    press(browser, "launch.mp4", "Open")
    for fact in ("From: 0:20", "2025-07-04", "Lisbon", "Portugal", "caption", "visual score"):
        expect(browser).to_contain_text(fact)
    page.wait_for_function("document.querySelector('video')?.currentTime > 0.2")
    screenshot("browse-video-light")
    browser.get_by_role("button", name="Play on").click()
    expect(browser).to_contain_text("From: 0:32")
    browser.get_by_role("button", name="Back").click()
    expect(browser.locator("video")).to_have_count(0)

    press(browser, "c.jpg", "Good")
    expect(browser).to_contain_text("like c.jpg")
    press(browser, "a.jpg", "Bad")
    expect(browser).to_contain_text("unlike a.jpg")
    expect(tiles.last).to_contain_text("a.jpg")
    press(browser, "d.jpg", "Select")
    expect(browser).to_contain_text("Copy 1 selected")
    screenshot("browse-light")

    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    expect(tiles.locator("b").first).to_have_css("color", "rgb(255, 255, 255)")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    browser.get_by_role("button", name="Clear marks").click()
    browser.get_by_role("combobox").select_option("All matches by date")
    expect(browser).to_contain_text("Photos 1 to 2 of 2")
    expect(tiles.first).to_contain_text("launch.mp4")
    press(browser, "launch.mp4", "Select")
    browser.get_by_placeholder("Copy to this folder").fill("album")
    browser.get_by_role("button", name="Copy 2 selected").click()
    expect(browser).to_contain_text("Copied 2 of 2 to album")
    assert sorted(os.listdir(tmp_path / "album")) == ["d.jpg", "launch.mp4"]
    selection.locator(".cm-content").click()
    command(page, "notebook:run-cell")
    expect(selection).to_contain_text("['d.jpg', 'launch.mp4']")
    screenshot("browse-dark")
    press(browser, "d.jpg", "Open")
    expect(browser.locator(".mmsearch-close-up img")).to_have_js_property("naturalWidth", 640)
    screenshot("browse-photo-dark")
