"""With the real model and real OCR."""

import shutil

import pytest

import mmsearch
from benchmarks.generated_pages import KINDS, generated_page
from mmsearch.photos.ocr import TextReader

SENTENCES = ["My cat is asleep.", "Shall we have coffee?"]


@pytest.fixture(scope="module")
def pages():
    return [generated_page(number, SENTENCES) for number in range(len(KINDS))]


@pytest.fixture
def read(monkeypatch):
    names, real = [], TextReader.read
    monkeypatch.setattr(
        TextReader, "read", lambda s, path: names.append(path.name) or real(s, path)
    )
    return names


def test_pages_are_found_by_their_words_and_do_not_bury_photos(
    pages, sample_photos, read, tmp_path
):
    (library := tmp_path / "library").mkdir()
    for number, page in enumerate(pages):
        page.image.save(library / f"{number}.jpg")
    cat = shutil.copy(sample_photos["cat"], library / "a.png")
    with mmsearch.Collection(tmp_path / "index") as photos:
        photos.add(library)
        assert not read
        assert photos.add(library, ocr=True).unchanged == 5
        assert sorted(read) == [f"{number}.jpg" for number in range(4)]
        for number, page in enumerate(pages):
            hit = photos.search(page.query.lower())[0]
            assert (hit.path.stem, hit.confidence >= 0.5) == (str(number), True)
            assert page.query.split()[-1] in hit.matched["ocr_text"]
        for query in ("cat", "a cat", "my cat"):
            assert photos.search(query)[0].path == cat
        chat = next(hit for hit in photos.search("a cat") if hit.path.stem == "1")
        assert chat.terms["page"] < 0 and "cat" in chat.matched["ocr_text"]
        assert [photos.search("a cat", k=1, offset=n)[0] for n in range(5)] == photos.search(
            "a cat"
        )
        assert "page" not in photos.search("a receipt")[0].terms
        assert [hit.path.stem for hit in photos.get(where={"ocr_text": {"contains": "TOTAL"}})] == [
            "2"
        ]

        (library / "0.jpg").rename(library / "moved.jpg")
        shutil.copy(library / "1.jpg", library / "copy.jpg")
        (new := generated_page(6, SENTENCES)).image.save(library / "2.jpg")
        photos.add(library)
        assert read[4:] == ["2.jpg"]
        assert photos.search(pages[0].query)[0].path.stem == "moved"
        assert {hit.path.stem for hit in photos.search(pages[1].query, k=2)} == {"1", "copy"}
        assert photos.search(new.query)[0].matched
        assert not photos.search(pages[2].query)[0].matched


def test_an_interrupted_reading_goes_on_at_the_next_add(pages, photos, monkeypatch, tmp_path):
    (library := tmp_path / "library").mkdir()
    pages[0].image.save(library / "a.png")

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(TextReader, "read", interrupt)
        photos.add(library, ocr=True)
    assert "ocr_text" not in photos.get()[0].metadata
    photos.add(library)
    assert pages[0].query in photos.search(pages[0].query)[0].matched["ocr_text"]
