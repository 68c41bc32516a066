import pytest

from benchmarks.cheap_model import random_vectors, write_photo
from mmsearch.catalog.words import split_words, words_of
from tests.collection.looking import by_path

NAMES = [
    "Rome 2019/IMG_5195.png",
    "Rome 2019/IMG_0007.png",
    "Rome 2020/DSC05195.png",
    "東京旅行/SummerCafés.png",
    "other/693bed08cb.png",
]


@pytest.fixture
def lifts(photos, tmp_path):
    """What words do for each photo: N as a name, w as a shared word, - nothing, ? if no hit."""
    for seed, name in enumerate(NAMES):
        write_photo(tmp_path / "Trips" / name, seed)
    photos.add(tmp_path / "Trips")

    def of(query, **options):
        found = {hit.path: mark(hit) for hit in photos.search(query, effort="fast", **options)}
        return "".join(found.get(tmp_path / "Trips" / name, "?") for name in NAMES)

    return of


def mark(hit):
    assert bool(hit.matched) == ("words" in hit.terms)
    is_name = "logic" in hit.terms
    return "-" if not hit.matched else "N" if is_name else "w"


def test_names_and_folders(photos, lifts):
    assert lifts("IMG_5195") == lifts("img_5195.PNG") == "N-N--"
    assert [hit.path.stem for hit in photos.search("IMG_5195", k=2)] == ["IMG_5195", "DSC05195"]
    assert lifts("IMG_0007") == "-N---"
    assert lifts("Rome 2019") == "NNN--"
    assert lifts("rome photos") == "NNN--"
    assert lifts("photos of Rome") == "NNN--"
    assert lifts("東京") == lifts("京") == lifts("summercafes") == "---N-"
    assert lifts("cafe") == "---w-"
    assert lifts("trips") == "wwwww"
    assert lifts("bed") == lifts("png") == lifts('NOT "x* OR (y):') == lifts("Boeing 7") == "-----"
    assert lifts("Rome", folder="Rome 2020") == "??N??"
    assert lifts("Rome", pixels_only=True) == "-----"


def test_words_follow_moves_and_updates(photos, lifts, tmp_path):
    photos.update({"title": "Anna", "keywords": ["birthday"]}, paths=tmp_path / "Trips" / NAMES[4])
    assert photos.search("Anna's birthday")[0].matched == {"title": "Anna", "keywords": "birthday"}
    (tmp_path / "Trips").rename(tmp_path / "Tarvonia")
    photos.add(tmp_path / "Tarvonia")
    hits = photos.search("tarvonia", effort="fast")
    assert [hit.matched for hit in hits] == [{"folder": "Tarvonia"}] * 5
    assert len(by_path(photos)) == 5


@pytest.mark.parametrize(
    ("fields", "query"),
    [
        ({"description": "Marnock graduates"}, "Marnock"),
        ({"people": ["Ada Quillon"]}, "quillon"),
        ({"brand": "Vessary"}, "vessary"),
        ({"sku": "XK-1234"}, "xk-1234"),
        ({"city": "São Paulo"}, "sao paulo"),
        ({"region": "State of Berlin"}, "Berlin"),
        ({"country": "United States"}, "USA"),
        ({"title": "我家的猫"}, "猫"),
        ({"title": "제주도여행"}, "제주도"),
    ],
)
def test_every_text_of_a_photo_finds_it(photos, fields, query):
    photos.add_vectors(random_vectors(60), ids=range(60), metadata=[fields] + [{}] * 59)
    first, second = photos.search(query, k=2)
    assert (first.id, list(first.matched), second.matched) == ("0", list(fields), {})
    assert photos.explain(query, first).terms == pytest.approx(first.terms, abs=1e-5)


def test_a_match_joins_the_shortlist_from_far_outside_it(photos):
    photos.add_vectors(random_vectors(1000))
    last = photos.search("IMG_5195", k=400)[-1]
    photos.update({"title": "IMG_5195"}, ids=last)
    [hit] = photos.search("IMG_5195", k=1, effort="fast")
    assert (hit.id, hit.visual_score) == (last.id, pytest.approx(last.visual_score))


def test_stored_tokens_never_change():
    described = {"city": "Kansas City", "people": ["Mei Lin"], "camera": "Canon"}
    assert words_of(b"Rome 2019/IMG_7.jpg", described, {"tag": "제주도 猫"}) == (
        "rome 2019 §n·rome·2019 §y·2019 img 7 §n·img·7 §p §p·kansa·city "
        "mei lin §h·mei·lin §h·mei §h·lin 제주도 猫 제 제주 §n·제주도·猫"
    )


def test_stored_words_never_change():
    """Collections hold these, so another spelling needs a migration."""
    words = split_words("IMG_0042 Straße Éclairs glass 2019b a1b2 東京都 Москва")
    assert " ".join(words) == "img 42 strasse eclair glass 2019 b a1b2 東京 京都 москва"
