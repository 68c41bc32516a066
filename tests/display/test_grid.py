import base64
import io
import re
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from mmsearch.display.explanation import Explanation
from mmsearch.display.grid import contact_sheet, grid_html
from mmsearch.display.text import printable
from mmsearch.models.scorer import WordGains

MARKUP = '"><img src=x onerror=document.title=1> $a$ \x1b[31m'


def hit(path, id="1", **metadata):
    return SimpleNamespace(
        id=id,
        path=path,
        score=0.5,
        metadata=metadata,
        terms={"visual": 0.5},
        matched=metadata,
        seconds=None,
    )


def test_fifty_hits_of_pure_noise_stay_under_a_megabyte(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (270, 270, 3), np.uint8)
    path = tmp_path / f"{'long name ' * 20}.png"
    Image.fromarray(noise).save(path)
    html = grid_html([hit(path, taken="2024-06-30T14:03:59")] * 50)
    assert html.count("<img") == 50
    assert len(html.encode()) < 1_000_000


def test_thumbnails_are_upright_jpegs_without_the_photos_metadata(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (80, 40)).save(tmp_path / "a.tiff", exif=exif)
    (data,) = re.findall('base64,([^"]+)', grid_html([hit(tmp_path / "a.tiff")]))
    thumbnail = Image.open(io.BytesIO(base64.b64decode(data)))
    assert (thumbnail.format, thumbnail.size, dict(thumbnail.getexif())) == ("JPEG", (40, 80), {})


def test_a_notebook_draws_the_first_hundred_and_a_contact_sheet_all():
    hits = [hit(None, id=str(number)) for number in range(130)]
    assert grid_html(hits).count("mmsearch-hit") == 100
    assert "and 30 more" in grid_html(hits)
    assert contact_sheet(hits, "query").count("mmsearch-hit") == 130
    assert "No photos match" in grid_html([])


def test_what_a_terminal_would_obey_is_spelled_out():
    assert printable("a\x1b[2J\n\x9b\u202e\udce9 é猫") == r"a\x1b[2J\n\x9b\u202e\udce9 é猫"


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_contact_sheet_in_a_browser(theme, page, screenshot, sample_photos, tmp_path):
    awkward = tmp_path / f"{MARKUP}#?.png"
    awkward.write_bytes(sample_photos["cat"].read_bytes())
    hits = [hit(path, taken="2024-06-30T14:03:59") for path in sample_photos.values()]
    hits += [hit(awkward, taken=MARKUP), hit(tmp_path / "gone.jpg"), hit(None, id=MARKUP)]
    (tmp_path / "sheet.html").write_text(contact_sheet(hits, f"</title>{MARKUP}"), "utf-8")
    page.emulate_media(color_scheme=theme)
    page.goto((tmp_path / "sheet.html").as_uri())
    screenshot(f"sheet-{theme}")

    assert page.title() == page.inner_text("h1") == printable(f"</title>{MARKUP}")
    widths = page.eval_on_selector_all("img", "images => images.map(i => i.naturalWidth)")
    assert len(widths) == 6 and min(widths) > 100
    tiles = page.locator(".mmsearch-hit").all_inner_texts()
    assert tiles[0].split()[:4] == ["astronaut.png", "0.500", "2024-06-30", "taken:"]
    assert "file not available" in tiles[6] and printable(MARKUP) in tiles[7]
    colour = page.eval_on_selector(".mmsearch-hit b", "text => getComputedStyle(text).color")
    assert colour == {"light": "rgb(0, 0, 0)", "dark": "rgb(255, 255, 255)"}[theme]

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.locator("a").nth(5).click()
    page.wait_for_url(awkward.as_uri())


def test_an_explanation_colours_words_by_their_gain_and_keeps_them_text(page):
    gains = WordGains(["cat", "dog", MARKUP], np.array([9.0, -2.0, 0.0]), None)
    why = Explanation(MARKUP, hit(None, id=MARKUP), 1.0, 0.75, 2.5, gains)
    page.set_content(why._repr_html_())
    colours = page.eval_on_selector_all(
        ".mmsearch-word", "words => words.map(word => getComputedStyle(word).backgroundColor)"
    )
    assert colours == ["rgba(30, 136, 229, 0.6)", "rgba(245, 124, 0, 0.3)", "rgba(245, 124, 0, 0)"]
    assert page.locator("img").count() == 0
    assert "backwards" not in page.inner_text("body")
    assert "+0.500 the visual score" in str(why) and "the words: 2.500" in str(why)
    assert "+9.00" in str(why) and "\x1b" not in str(why)
