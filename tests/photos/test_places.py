import logging

import pytest

from mmsearch.photos.metadata import places
from mmsearch.photos.metadata.places import place_names


@pytest.mark.parametrize(
    ("spot", "city", "region", "country"),
    [
        ((38.7107, -9.1365), "Lisbon", "Lisbon", "Portugal"),  # the parish of Baixa
        ((48.8584, 2.2945), "Paris", "Île-de-France", "France"),  # nearest to Neuilly's centre
        ((48.8049, 2.1204), "Versailles", "Île-de-France", "France"),
        ((40.758, -73.9855), "New York City", "New York", "United States"),
        ((39.042, -94.592), "Kansas City", "Missouri", "United States"),
        ((39.114, -94.627), "Kansas City", "Kansas", "United States"),
        ((42.374, -71.117), "Cambridge", "Massachusetts", "United States"),
        ((37.804, -122.27), "Oakland", "California", "United States"),
        ((-33.891, 151.277), "Sydney", "New South Wales", "Australia"),
        ((37.498, 127.027), "Seoul", "Seoul", "South Korea"),
        ((40.628, 14.485), "Positano", "Campania", "Italy"),
        ((48.573, 7.81), "Kehl", "Baden-Wurttemberg", "Germany"),  # over the river from Strasbourg
    ],
)
def test_a_place_has_the_name_that_people_use(spot, city, region, country):
    assert place_names(*spot) == {"city": city, "region": region, "country": country}


def test_far_from_any_town_there_is_no_city():
    assert place_names(24, 3) == {"country": "Algeria"}
    assert place_names(-16.8, 179.99)["country"] == place_names(-16.8, -179.95)["country"] == "Fiji"


@pytest.mark.parametrize("spot", [(30, -40), (0, -150), (35, 18), (90, 0), (-90, 180)])
def test_the_sea_and_the_poles_have_no_names(spot):
    assert place_names(*spot) == {}


def test_without_the_extra_the_command_is_given_once(monkeypatch, caplog):
    monkeypatch.setattr(places, "has_places", lambda: False)
    places._say_how_to_name_places.cache_clear()
    with caplog.at_level(logging.WARNING):
        assert place_names(41.9, 12.5) == place_names(48.9, 2.3) == {}
    assert caplog.text.count('pip install ".[places]"') == 1
