"""The grid, an explanation and browse() in JupyterLab, with a real kernel and a real browser."""

import json
import os
import subprocess
import sys
import time

import pytest

import mmsearch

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
    browser.get_by_placeholder("Folder").fill("2019")
    expect(tiles).to_have_count(2)
    tiles.get_by_alt_text("a.jpg").wait_for()
    browser.locator(".widget-vbox .widget-vbox", has_text="a.jpg").get_by_role("button").click()
    expect(browser).to_contain_text("like a.jpg")
    expect(tiles.last).to_contain_text("b.jpg")

    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    expect(grid.locator(".mmsearch-hit b").first).to_have_css("color", "rgb(255, 255, 255)")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    screenshot("jupyter-dark")
