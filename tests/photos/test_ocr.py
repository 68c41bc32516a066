"""With the real readers."""

import pytest
from PIL import Image, ImageDraw, ImageFont

from mmsearch.catalog.words import split_words
from mmsearch.errors import InputError
from mmsearch.photos.ocr import TextReader, check_languages

SIGNS = {
    "ru": ("NotoSans-Regular", "Москва Казанский вокзал"),
    "ko": ("NanumGothic", "서울역에서 만나요"),
    "ar": ("NotoSansArabic-Regular", "محطة القطار الرئيسية"),
    "he": ("NotoSansHebrew-Regular", "תחנת הרכבת המרכזית"),
    "th": ("NotoSansThai-Regular", "ร้านอาหารเปิดทุกวัน"),
    "hi": ("NotoSansDevanagari-Regular", "रेलवे स्टेशन कहाँ है"),
}


def sign(*languages):
    """Light on dark and a little askew, with a line in English."""
    draw = ImageDraw.Draw(image := Image.new("RGB", (640, 160 + 80 * len(languages)), "navy"))
    for place, (font, text) in enumerate(
        [("DejaVuSans", "Gate LH1234"), *map(SIGNS.get, languages)]
    ):
        try:
            draw.text((40, 40 + 80 * place), text, "white", ImageFont.truetype(f"{font}.ttf", 40))
        except OSError:
            pytest.skip(f"needs the font {font}")
    return image.rotate(3, Image.Resampling.BICUBIC, fillcolor="navy")


def test_scripts_that_were_not_named_give_no_garbage():
    assert TextReader().read(sign(*SIGNS)) == "Gate LH1234"


@pytest.mark.parametrize("language", SIGNS)
def test_a_named_language_is_read_beside_english(language):
    try:
        reader = TextReader([language])
    except InputError:
        pytest.skip(f"needs Tesseract with its data for {language}")
    read = split_words(reader.read(sign(language)))
    assert read == split_words(f"Gate LH1234 {SIGNS[language][1]}")


def test_a_language_that_cannot_be_read_is_refused_with_the_fix(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert check_languages(["en", "DE"]) == []
    with pytest.raises(InputError, match="apt install tesseract-ocr-rus"):
        check_languages(["en", "ru"])
