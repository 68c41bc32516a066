import base64
import io
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from mmsearch.display.explanation import Explanation
from mmsearch.display.grid import contact_sheet, grid_html
from mmsearch.display.text import printable
from mmsearch.models.scorer import WordGains
from mmsearch.results.hits import Hit, Hits

MARKUP = '"><img src=x onerror=document.title=1> $a$ \x1b[31m'


def hit(path, id="1", **metadata):
    return Hit(id, path, metadata, 0.5, None, 0.5, terms={"visual": 0.5}, matched=metadata)


def pictures(html):
    return [base64.b64decode(data) for data in re.findall('base64,([^"]+)', html)]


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
    (data,) = pictures(grid_html([hit(tmp_path / "a.tiff")]))
    thumbnail = Image.open(io.BytesIO(data))
    assert (thumbnail.format, thumbnail.size, dict(thumbnail.getexif())) == ("JPEG", (40, 80), {})


def test_a_notebook_draws_the_first_hundred_and_a_contact_sheet_all():
    hits = [hit(None, id=str(number)) for number in range(130)]
    assert grid_html(hits).count("mmsearch-hit") == 100
    assert "and 30 more" in grid_html(hits)
    assert contact_sheet(hits, "query").count("mmsearch-hit") == 130
    assert "No photos match" in grid_html([])


@pytest.mark.parametrize("draw", [grid_html, lambda hits: contact_sheet(hits, "a cup")])
def test_the_box_is_outlined_on_the_upright_photo(draw, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (200, 100), "navy").save(tmp_path / "a.jpg", exif=exif)
    found = replace(hit(tmp_path / "a.jpg"), box=(0.5, 0.1, 0.9, 0.4), confidence=0.9)
    drawn = pictures(draw([found, replace(found, confidence=0.1), hit(found.path)]))
    sure, guess, plain = (Image.open(io.BytesIO(each)).convert("L") for each in drawn)
    for picture in (sure, guess):
        bright = picture.point(lambda value: value > 128)
        assert bright.getbbox() == pytest.approx((50, 20, 90, 80), abs=1)
    assert np.sum(np.array(sure) > 128) > 2 * np.sum(np.array(guess) > 128)
    assert np.max(plain) < 128


@pytest.mark.parametrize("found", [[], [hit(None)]])
def test_the_grid_says_how_the_query_was_read(found):
    hits = Hits(found, reading="“dog” in the folder <Rome>")
    for html in (hits._repr_html_(), contact_sheet(hits, "query", hits.reading)):
        assert "“dog” in the folder &lt;Rome&gt;" in html


def test_a_contact_sheet_holds_nothing_private(tmp_path):
    path = tmp_path / "secret folder" / "a.jpg"
    path.parent.mkdir()
    exif = Image.Exif()
    exif.get_ifd(0x8825)[0x001C] = "secret area"
    Image.new("RGB", (80, 40)).save(path, exif=exif, comment="secret", xmp=b"<secret/>")
    found = hit(path, latitude=38.7223, folder="secret folder", text="secret password")
    hits = [found, replace(found, box=(0, 0, 1, 1)), replace(found, path=path.with_stem("gone"))]
    names = ["/secret/b.jpg", r"C:\secret\b.jpg", "https://example.org/b.jpg?key=secret"]
    sheet = contact_sheet(hits + [hit(None, id=name) for name in names], "a dog")
    assert sheet.count(">a.jpg<") == 2 and sheet.count(">b.jpg<") == 3
    assert [part for part in ("secret", "38.7", tmp_path.name, "file:") if part in sheet] == []
    assert [b"secret" in picture for picture in pictures(sheet)] == [False, False]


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
    assert tiles[0].split() == ["astronaut.png", "0.500", "2024-06-30"]
    assert "file not available" in tiles[6] and printable(MARKUP) in tiles[7]
    colour = page.eval_on_selector(".mmsearch-hit b", "text => getComputedStyle(text).color")
    assert colour == {"light": "rgb(0, 0, 0)", "dark": "rgb(255, 255, 255)"}[theme]

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator("a").count() == 0


def test_an_explanation_colours_words_by_their_gain_and_keeps_them_text(page):
    gains = WordGains(["cat", "dog", MARKUP], np.array([9.0, -2.0, 0.0]), None)
    found = replace(hit(None, id=MARKUP), terms={"visual": 0.5, "text": 0.1})
    why = Explanation(MARKUP, found, 1.0, 0.75, 2.5, gains, tree=MARKUP, chances={MARKUP: 0.1})
    page.set_content(why._repr_html_())
    colours = page.eval_on_selector_all(
        ".mmsearch-word", "words => words.map(word => getComputedStyle(word).backgroundColor)"
    )
    assert colours == ["rgba(30, 136, 229, 0.6)", "rgba(245, 124, 0, 0.3)", "rgba(245, 124, 0, 0)"]
    assert page.locator("img").count() == 0
    assert "backwards" not in page.text_content("body")
    assert "+0.500 the visual score" in str(why) and "the words: 2.500" in str(why)
    assert "+9.00" in str(why) and "\x1b" not in str(why)


def test_an_explanation_says_what_where_and_how_surely_before_any_figure(page):
    terms = {"visual": 0.3, "region": 0.2, "text": 0.0}
    found = replace(hit(None), terms=terms, confidence=0.88, box=(0.1, 0.7, 0.3, 0.9))
    gains = WordGains(["dog"], np.array([3.0]), None)
    chances = {"dog": 0.93, "people": 0.05}
    why = Explanation("q", found, 0.5, 0.3, 2.5, gains, "dog", ["people"], chances=chances)
    page.set_content(why._repr_html_())
    assert page.inner_text("body").splitlines()[2:] == [
        "It almost certainly shows “dog” (93%).",
        "It probably does not show “people” (5%), which you did not want.",
        "The part that fits best is at the bottom left.",
        "In all, the confidence that it matches is 88%.",
        "The figures",
    ]
    page.get_by_text("The figures").click()
    assert re.findall(r"[-+=] ?0\.\d+", page.inner_text("body")) == ["+0.300", "+0.200", "= 0.500"]
    assert page.locator(".mmsearch-word").count() == 0
