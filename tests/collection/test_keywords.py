import pytest

from benchmarks.cheap_model import random_vectors, write_photo
from mmsearch.catalog.words import split_words
from tests.collection.looking import by_path

NAMES = [
    "Rome 2019/IMG_5195.png",
    "Rome 2019/IMG_0007.png",
    "Rome 2020/DSC05195.png",
    "東京旅行/SummerCafés.png",
    "other/693bed08cb.png",
]


@pytest.fixture
def bonuses(photos, tmp_path):
    for seed, name in enumerate(NAMES):
        write_photo(tmp_path / "Trips" / name, seed)
    photos.add(tmp_path / "Trips")

    def of(query, **options):
        hits = photos.search(query, effort="fast", **options)
        found = {hit.path: round(hit.score - hit.visual_score, 3) for hit in hits}
        return [found.get(tmp_path / "Trips" / name) for name in NAMES]

    return of


def test_names_and_folders(bonuses):
    assert bonuses("IMG_5195") == bonuses("img_5195.PNG") == [0.3, 0, 0.04, 0, 0]
    assert bonuses("IMG_0007") == [0, 0.3, 0, 0, 0]
    assert bonuses("Rome 2019") == [0.3, 0.3, 0.005, 0, 0]
    assert bonuses("rome photos") == [0.15, 0.15, 0.15, 0, 0]
    assert bonuses("photos of Rome") == [0.04, 0.04, 0.04, 0, 0]
    assert bonuses("東京") == bonuses("cafe") == bonuses("summercafes") == [0, 0, 0, 0.15, 0]
    assert bonuses("trips") == [0.15] * 5
    assert bonuses("bed") == bonuses("png") == bonuses('NOT "x* OR (y):') == [0] * 5
    assert bonuses("Rome", folder="Rome 2020") == [None, None, 0.15, None, None]


def test_words_follow_moves_and_updates(photos, bonuses, tmp_path):
    photos.update({"title": "Anna", "keywords": ["birthday"]}, paths=tmp_path / "Trips" / NAMES[4])
    assert bonuses("Anna's birthday")[4] == 0.04
    (tmp_path / "Trips").rename(tmp_path / "Archive")
    photos.add(tmp_path / "Archive")
    hits = photos.search("archive", effort="fast")
    assert [round(hit.score - hit.visual_score, 3) for hit in hits] == [0.15] * 5
    assert len(by_path(photos)) == 5


def test_a_match_joins_the_shortlist_from_far_outside_it(photos):
    photos.add_vectors(random_vectors(1000))
    last = photos.search("IMG_5195", k=400)[-1]
    photos.update({"title": "IMG_5195"}, ids=last)
    [hit] = photos.search("IMG_5195", k=1, effort="fast")
    assert (hit.id, hit.visual_score) == (last.id, pytest.approx(last.visual_score))


def test_stored_words_never_change():
    """Collections hold these, so another spelling needs a migration."""
    words = split_words("IMG_0042 Straße Éclairs glass 2019b a1b2 東京都 Москва")
    assert " ".join(words) == "img 42 strasse eclair glass 2019 b a1b2 東京 京都 москва"
