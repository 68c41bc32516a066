"""How a query is divided between the pixels and the catalogue. No model is involved."""

import random

import pytest

from mmsearch.models.english import word_set
from tests.query.conftest import PHOTOS


def reading_of(photos, query):
    """What the pixels are asked for, and the photos that have the most of the rest."""
    listed = photos.search(query, k=None)
    why = photos.explain(query, listed[0])
    asks_pixels = "shows" in why.tree
    best = max((hit.terms.get("words", 0) for hit in listed), default=0)
    lifted = {h.id for h in listed if h.matched and (asks_pixels or h.terms["words"] == best)}
    return why.description if asks_pixels else None, lifted


@pytest.mark.parametrize(
    ("query", "description", "found"),
    [
        ("Portugal", None, "lisbon"),
        ("Kansas City", None, "kansas city"),
        ("photos taken in Kansas", None, "kansas"),
        ("Lisbon, Portugal", None, "lisbon"),
        ("a dog in Lisbon 2019", "a dog", "lisbon"),
        ("dog photos from lisbon", "dog", "lisbon"),
        ("a boat in Turkey at night", "a boat at night", "turkey"),
        ("turkey", "turkey", "turkey"),
        ("Reading 2005", None, "reading"),
        ("2008", None, "kansas city"),
        ("October 2008", None, "kansas city"),
        ("christmas 2021", None, "kansas"),
        ("christmas tree 2021", "christmas tree", "kansas"),
        ("dogs July 2019", "dogs", "lisbon"),
        ("dogs in March", "dogs", "turkey"),
        ("dogs 2012", "dogs", "album"),
        ("dogs 1999", "dogs", None),
        ("Ingrid", None, "people"),
        ("Rose Adeyemi with a dog", "a dog", "people"),
        ("Ingrid's bicycle", "bicycle", "people"),
        ("a dog in Zanzibar", "a dog", "album"),
        ("Cat Stevens", None, "title"),
        ("a bed without a dog in Lisbon", "a bed", "lisbon"),
    ],
)
def test_names_places_and_dates_go_to_the_catalogue(photos, query, description, found):
    assert reading_of(photos, query) == (description, {found} - {None})


@pytest.mark.parametrize(
    "query",
    [
        "turkey sandwich",
        "Turkey sandwich",
        "roast turkey",
        "a nice view",
        "a dog in nice weather",
        "a march",
        "Boeing 747",
        "a 2008 car",
        "1965 Mustang",
        "Boston terrier",
        "a Boston terrier",
        "a sign that says 2019",
        "a sign reading 2005",
    ],
)
def test_look_alikes_stay_what_they_are(photos, query):
    assert photos.search(query) == photos.search(query, pixels_only=True)


def test_a_person_or_a_place_can_be_unwanted(photos):
    for query, unwanted in (("a dog without Ingrid", "people"), ("dogs but not in Nice", "nice")):
        hits = photos.search(query, k=None)
        assert [hit.id for hit in hits if hit.terms.get("words", 0) < 0] == [unwanted]
        assert hits[-1].id == unwanted and not photos.explain(query, unwanted).unwanted


def test_any_jumble_of_words_ranks_every_photo_once(photos):
    words = sorted(
        word_set(
            "a the in of no not without but with or and photos of show me Lisbon Kansas City Nice "
            "Ingrid Zanzibar 2008 2019 1826 0 31 May march last this before to between winter dog "
            ", . ' \" ? 's 猫 ² ٢٠١٩ IMG_1.jpg .jpg 2008-13 9999 ago years §p "
            "( ) - ! / & except nor people red outside Cornwal US"
        )
    )
    chance = random.Random(0)
    queries = [" ".join(chance.choices(words, k=chance.randint(1, 7))) for _ in range(400)]
    for hits in photos.search_many(queries, k=None):
        assert sorted(hit.id for hit in hits) == sorted(PHOTOS)
