"""The grid, an explanation and browse() in JupyterLab. One server and one kernel serve all."""

import json
import os
import re
import shutil
import subprocess
import sys
import time

import pytest
from PIL import Image

from benchmarks.generated_videos import held, write_video
from mmsearch.results.hits import Hit, Hits

nbformat = pytest.importorskip("nbformat")
expect = pytest.importorskip("playwright.sync_api").expect
pytest.importorskip("jupyterlab")

PATIENCE_SECONDS = 120
MARKUP = "<img src=x onerror=alert(1)> $a$"


@pytest.fixture(scope="module")
def home(sample_photos, tmp_path_factory):
    """`Pictures` has five dated photos, an undated copy and a video. `Many` has 30 photos."""
    home = tmp_path_factory.mktemp("home")
    photos = [Image.open(sample).convert("RGB") for sample in sample_photos.values()]
    for folder in ("Pictures/2019", "Pictures/2024", "Pictures/sent", "Many"):
        (home / folder).mkdir(parents=True)
    places = ["2019/a.jpg", "2019/b.jpg", "2024/c.jpg", "2024/d.jpg", "2024/e.jpg"]
    for month, (place, photo) in enumerate(zip(places, photos, strict=True), 1):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"{place[:4]}:0{month}:15 12:00:00"  # taken
        photo.save(home / "Pictures" / place, exif=exif)
        for turn in range(6):
            photo.reduce(2).rotate(9 * turn).save(home / "Many" / f"{month}{turn}.jpg")
    photos[1].reduce(2).save(home / "Pictures/sent/b-small.jpg")
    motorcycle, rocket = (photos[place].resize((288, 192)) for place in (4, 3))
    tags = {"creation_time": "2025-07-04T12:00:00Z", "location": "+38.7223-009.1393/"}
    write_video(home / "Pictures/launch.mp4", held([motorcycle, rocket], 20), tags=tags)
    return home


@pytest.fixture(scope="module")
def server(home):
    folders = ["JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"]
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += ["--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command += ["--log-level=ERROR"]
    settings = home / "JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    variables = os.environ | {name: str(home / name) for name in folders}
    with subprocess.Popen(command, cwd=home, env=variables) as process:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not list(home.glob("JUPYTER_RUNTIME_DIR/jpserver-*-open.html")):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            yield json.loads(next(home.glob("JUPYTER_RUNTIME_DIR/jpserver-*.json")).read_text())
        finally:
            process.terminate()


class Lab:
    """A notebook with one cell. A test acts on what that cell shows."""

    def __init__(self, page):
        self.page, self.output = page, page.locator(".jp-OutputArea").first
        self.tiles = self.output.locator(".mmsearch-hit")
        self.close_up = self.output.locator(".mmsearch-close-up")

    def python(self, code, value="None"):
        """Runs in the kernel, and leaves the cell as it is."""
        script = """async ([code, value]) => {
            const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
            const reply = await kernel.requestExecute({ code, user_expressions: { value } }).done;
            return reply.content;
        }"""
        reply = self.page.evaluate(script, [code, value])
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        return reply["user_expressions"]["value"]["data"]["text/plain"]

    def run(self, code):
        script = """async (code) => {
            jupyterapp.shell.currentWidget.content.widgets[0].model.sharedModel.setSource(code);
            await jupyterapp.commands.execute("notebook:run-cell");
        }"""
        self.page.evaluate(script, code)

    def browse(self, query="", k=8, of="photos"):
        self.run(f"browser = {of}.browse({query!r}, k={k}); browser")
        self.settle()

    def settle(self):
        expect(self.output.locator(".mmsearch-browser")).to_have_attribute("aria-busy", "false")

    def show_whole(self):
        """Playwright may scroll the notebook as well as the grid to reach a photo."""
        widget = self.output.locator(".mmsearch-browser")
        widget.evaluate("widget => widget.scrollIntoView({ block: 'nearest' })")

    def button(self, name, tile=None):
        scope = self.output if tile is None else self.tiles.filter(has_text=tile)
        return scope.get_by_role("button", name=name, exact=True)

    def press(self, name, tile=None):
        self.button(name, tile).click()
        self.settle()

    def type(self, placeholder, text):
        self.output.get_by_placeholder(re.compile(f"^{placeholder}")).fill(text)
        self.settle()

    def by_date(self):
        self.output.get_by_role("combobox").select_option("All matches by date")
        self.settle()

    def says(self, *texts):
        for text in texts:
            expect(self.output).to_contain_text(text, use_inner_text=True)

    def names(self):
        return self.tiles.evaluate_all("tiles => tiles.map((tile) => tile.hit.name)")

    def score(self, name):
        return float(self.tiles.filter(has_text=name).locator("b").inner_text())

    def marked(self, mark):
        chips = self.output.locator(f".chips .{mark}").all()
        return [chip.get_attribute("title").removeprefix("Unmark ") for chip in chips]


@pytest.fixture(scope="module")
def lab(page, server, home):
    paths = sorted(home.glob("Pictures/2024/*"))
    saved = Hits(Hit("1", path, {}, 0.5, None, 0.5) for path in paths)._repr_html_()
    output = nbformat.v4.new_output("display_data", {"text/html": saved})
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell("hits", outputs=[output])],
        metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
    )
    nbformat.write(notebook, home / "test.ipynb")
    page.set_default_timeout(1000 * PATIENCE_SECONDS)
    expect.set_options(timeout=1000 * PATIENCE_SECONDS)
    page.goto(f"{server['url']}doc/tree/test.ipynb?token={server['token']}")
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
    )
    lab = Lab(page)
    expect(lab.tiles.locator("img")).to_have_count(3)
    lab.saved_rows = {tile.bounding_box()["y"] for tile in lab.tiles.all()}
    lab.python(
        "import mmsearch\n"
        "photos, many = mmsearch.Collection('index'), mmsearch.Collection('many')\n"
        "photos.add('Pictures', videos=True), many.add('Many')"
    )
    return lab


def test_a_grid_that_someone_else_saved_survives_the_sanitiser(lab):
    assert len(lab.saved_rows) == 1


def test_the_grid_and_an_explanation(lab, screenshot):
    lab.run(
        "hits = photos.search('a cat in 2019'); display(hits)\n"
        "photos.explain('a cat with green eyes that looks at a $dog$', hits[0])"
    )
    expect(lab.tiles.first).to_contain_text("b.jpg")
    expect(lab.output.locator(".mmsearch-reading")).to_contain_text("2019")
    lab.says("at a $dog$", "%")
    expect(lab.output.get_by_text("backwards")).to_be_hidden()
    lab.output.get_by_text("The figures").click()
    lab.says("backwards", "visual score")
    screenshot("grid")


def test_duplicates_show_how_they_differ_and_which_is_best(lab, screenshot):
    lab.run("photos.duplicates()")
    lab.says("2 × copy")
    best, other = lab.tiles.all_inner_texts()
    assert all(part in best for part in ("Best", "451 × 300", os.path.join("Pictures", "2019")))
    assert "Best" not in other and "sent" in other and "kB" in other
    expect(lab.tiles.last.locator("b")).to_have_text("-small")
    screenshot("duplicates")


def test_a_finished_progress_bar_leaves_nothing_pink(lab):
    lab.run(
        "import time; from mmsearch.runtime.progress import progress_bar\n"
        "with progress_bar('Adding', total=1, unit='photo') as bar: time.sleep(1.1); bar.update()\n"
        "'finished'"
    )
    lab.says("finished")
    assert lab.output.locator("[data-mime-type='application/vnd.jupyter.stderr']").count() == 0
    assert "Adding" not in lab.output.inner_text()


def test_it_opens_on_tags_to_click(lab, screenshot):
    lab.browse()
    tags = lab.output.locator(".mmsearch-tag")
    assert tags.locator("img").count() == tags.count() >= 3
    screenshot("tags")
    tag = tags.first.locator("b").inner_text()
    tags.first.click()
    lab.says(f"for “{tag}”")
    expect(lab.output.get_by_placeholder("Describe a photo")).to_have_value(tag)


def test_a_model_without_confidence_opens_on_photos(lab):
    lab.python("plain = mmsearch.Collection('index', model=mmsearch.load_model(encoder='siglip2'))")
    lab.browse(of="plain")
    lab.says("Photos 1 to 7, newest first")
    lab.type("Describe", "a cat")
    lab.by_date()
    lab.says("Choose Best first")


def test_typing_paging_and_filters(lab, screenshot):
    lab.browse("a cat", k=4)
    box = lab.output.get_by_placeholder("Describe a photo")
    box.clear()
    box.press_sequentially("a rocket")
    lab.says("Photos 1 to 4 for “a rocket”")
    assert set(lab.names()[:2]) == {"d.jpg", "launch.mp4"}
    lab.press("Next")
    lab.says("Photos 5 to 7")
    expect(lab.button("Next")).to_be_disabled()
    lab.button("Previous").dblclick()
    lab.says("Photos 1 to 4")
    lab.type("From", "2025")
    assert lab.names() == ["launch.mp4"]
    lab.says("2025-07-04")
    lab.type("From", "")
    lab.type("Folder", "2019")
    assert sorted(lab.names()) == ["a.jpg", "b.jpg"]


def test_errors_are_in_the_widgets_words_and_stay_text(lab):
    lab.browse("a cat")
    lab.type("From", MARKUP)
    lab.says(f"“{MARKUP}” is not clear as a date")
    lab.type("From", "2024")
    lab.type("To", "2019")
    lab.says("The date in From is later than the one in To.")
    lab.type("To", "")
    lab.type("Folder", "nowhere")
    lab.says("in a folder called “nowhere”")
    assert lab.output.locator("img").count() == 0


def test_no_match_says_what_was_left_out_and_offers_the_nearest(lab, screenshot):
    lab.browse("a cat")
    lab.by_date()
    lab.type("From", "2024")
    lab.says("No photos match", "The dates leave out 2, including 1 without a date.")
    screenshot("nothing")
    lab.press("Show the nearest")
    lab.says("Photos 1 to 2 of 2")
    assert lab.names() == ["b.jpg", "b-small.jpg"]
    lab.type("Describe", "a giraffe")
    lab.says("No photos match", "A match needs a confidence of 50%, and the nearest has")
    lab.press("Show the nearest")
    assert len(lab.names()) == 7


def test_a_click_stays_with_its_photo_while_a_search_runs(lab):
    lab.browse("a rocket")
    before = lab.names()
    neighbour = lab.button("Select", before[-2]).element_handle()
    lab.button("Good", before[-1]).hover()
    status = lab.button("Good", before[-1]).evaluate(
        """(good, neighbour) => {
            neighbour.scrollIntoView({ block: "center" });
            const { x, y } = neighbour.getBoundingClientRect();
            good.click();
            document.elementFromPoint(x + 9, y + 9).click();
            return document.querySelector(".mmsearch-browser .status").textContent;
        }""",
        neighbour,
    )
    lab.settle()
    assert status == "Searching…" and lab.names() != before
    assert (lab.marked("good"), lab.marked("selected")) == ([before[-1]], [before[-2]])


def test_a_double_click_is_one_click(lab):
    lab.browse("a rocket")
    lab.button("Good", "c.jpg").dblclick()
    lab.settle()
    before = lab.score("a.jpg")
    lab.button("Bad", "a.jpg").dblclick(delay=20)
    lab.settle()
    assert (lab.marked("good"), lab.marked("bad")) == (["c.jpg"], ["a.jpg"])
    assert lab.score("a.jpg") < before


def test_marks_keep_the_page_outlive_a_space_and_are_undone_singly(lab):
    lab.browse("a cat", k=4, of="many")
    lab.press("Next")
    lab.press("Next")
    lab.press("Bad", first := lab.names()[0])
    lab.press("Bad", second := next(name for name in lab.names() if name != first))
    lab.type("Describe", "a cat ")
    lab.says("Photos 9 to 12")
    lab.type("Describe", "a rocket")
    assert lab.marked("bad") == []
    lab.type("Describe", "A cat")
    assert lab.marked("bad") == [second, first]
    lab.press(f"Unmark {first}")
    assert lab.marked("bad") == [second]
    lab.press("Clear marks")
    assert lab.marked("bad") == []


def test_the_close_up_is_in_view_takes_keys_and_keeps_the_place(lab, screenshot):
    lab.browse("a cat", k=28, of="many")
    names = lab.names()
    opener = lab.button(f"Open {names[26]}")
    opener.hover()
    lab.show_whole()
    place = opener.bounding_box()
    assert place["y"] - lab.tiles.first.bounding_box()["y"] > 4 * place["height"]
    opener.click()
    expect(lab.close_up.locator("img")).to_be_in_viewport(ratio=0.99)
    lab.says("Why it matched")
    lab.page.keyboard.press("ArrowRight")
    expect(lab.close_up.locator("h3")).to_have_text(names[27])
    lab.page.keyboard.press("s")
    expect(lab.button("Select")).to_have_attribute("aria-pressed", "true")
    lab.press("Back")
    assert opener.bounding_box() == place and lab.marked("selected") == [names[27]]
    screenshot("scrolled")

    lab.press(f"Open {names[27]}")
    lab.page.keyboard.press("ArrowRight")
    expect(lab.close_up.locator("h3")).not_to_have_text(names[27])
    lab.page.keyboard.press("b")
    lab.page.keyboard.press("Escape")
    lab.says("Photos 29 to 30")
    assert len(lab.marked("bad")) == 1 and lab.page.locator(".jp-CodeCell").count() == 1


def test_a_video_plays_and_steers_by_the_hits_moment(lab, screenshot):
    for query, twin in {"a motorcycle": "e.jpg", "a rocket": "d.jpg"}.items():
        lab.browse(query)
        lab.by_date()
        assert lab.names() == ["launch.mp4", twin]
        lab.press("Open launch.mp4")
        lab.press("More like this")
        lab.says(f"for “{query}”")
        expect(lab.output.get_by_role("combobox")).to_have_value("Best first")
        scores = lab.tiles.evaluate_all("tiles => tiles.map((tile) => tile.hit.score)")
        lab.python(f"like = [hit for hit in photos.search({query!r}) if hit.seconds is not None]")
        steered = float(lab.python("", f"photos.search({query!r}, like=like)[0].score"))
        assert scores[0] == pytest.approx(steered, abs=1e-4)

    lab.press("Open launch.mp4")
    lab.says("From: 0:20", "2025-07-04", "Lisbon", "Portugal", "caption")
    lab.page.wait_for_function("document.querySelector('video')?.currentTime > 0.2")
    screenshot("video")
    lab.press("Play on")
    lab.says("From: 0:32")
    lab.press("Back")
    expect(lab.output.locator("video")).to_have_count(0)


def test_why_it_matched_counts_the_marks_and_adds_up(lab, screenshot):
    lab.browse("spoon")
    lab.press("Good", "e.jpg")
    lab.press("Bad", "a.jpg")
    lab.press("Select", "d.jpg")
    screenshot("marks")
    score = lab.score("c.jpg")
    lab.press("Open c.jpg")
    lab.says("“spoon”", "%", "fits best is", "e.jpg, marked Good", "a.jpg, marked Bad")
    expect(lab.close_up.locator("img")).to_have_js_property("naturalWidth", 600)
    assert "visual score" not in lab.close_up.inner_text()
    lab.close_up.get_by_text("The figures").click()
    text = lab.close_up.inner_text()
    terms = map(float, re.findall(r"(?m)^[-+]\d\.\d+", text))
    assert sum(terms) == pytest.approx(score, abs=0.003) and "nats" not in text
    assert lab.close_up.locator(".mmsearch-word").count() == 0
    screenshot("close-up")


def test_the_selection_is_seen_and_copied_even_after_a_move(lab, home, screenshot):
    lab.browse("a cat", k=28, of="many")
    moved, deleted, kept = chosen = lab.names()[-3:]
    for name in chosen:
        lab.press("Select", name)
    lab.show_whole()
    for part in (lab.button("Copy 3 selected"), *lab.output.locator(".chips img").all()):
        expect(part).to_be_in_viewport()
    assert lab.python("", "[hit.path.name for hit in browser.selected]") == str(chosen)
    shutil.move(home / "Many" / moved, home / "Many" / f"{MARKUP}.jpg")
    lab.python("many.add('Many')")
    (home / "Many" / deleted).unlink()

    lab.type("Copy to", "test.ipynb")
    lab.press("Copy 3 selected")
    lab.says("Cannot copy to test.ipynb")
    assert "Errno" not in lab.output.inner_text()
    lab.type("Copy to", "album")
    lab.press("Copy 3 selected")
    lab.says("Copied 2 of 3 to album. Not found: 1.")
    assert sorted(os.listdir(home / "album")) == sorted([f"{MARKUP}.jpg", kept])
    lab.press("Copy 3 selected")
    lab.says("Copied 0 of 3 to album. Already there: 2. Not found: 1.")
    lab.type("Describe", "an animal")
    screenshot("copied")
    lab.press("Select none")
    assert lab.python("", "len(browser.selected)") == "0"


def test_the_dark_theme(lab, screenshot):
    lab.run("display(photos.browse('a cat')); photos.search('a cat', k=1)")
    lab.page.evaluate(
        "jupyterapp.commands.execute('apputils:change-theme', { theme: 'JupyterLab Dark' })"
    )
    expect(lab.tiles).to_have_count(8)
    for tile in (lab.tiles.first, lab.tiles.last):
        expect(tile.locator("b")).to_have_css("color", re.compile(r"rgba?\(255, 255, 255"))
    expect(lab.page.locator("#jupyterlab-splash")).to_have_count(0)
    screenshot("dark")
