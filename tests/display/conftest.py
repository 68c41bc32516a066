import os
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if program is None:
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def page(chromium):
    return chromium.new_page(viewport={"width": 1200, "height": 900})


@pytest.fixture
def screenshot(page, tmp_path):
    """Set MMSEARCH_SCREENSHOTS to a folder to look at them."""
    folder = Path(os.environ.get("MMSEARCH_SCREENSHOTS", tmp_path))
    return lambda name: page.screenshot(path=folder / f"{name}.png", animations="disabled")
