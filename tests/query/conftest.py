import numpy as np
import pytest

import mmsearch
from benchmarks.cheap_model import cheap_model, random_vectors
from mmsearch.query.library import Library

PHOTOS = {
    "lisbon": {"city": "Lisbon", "country": "Portugal", "taken": "2019-07-04T12:00:00"},
    "kansas city": {"city": "Kansas City", "region": "Missouri", "taken": "2008-10-01T12:00:00"},
    "kansas": {"region": "Kansas", "country": "United States", "taken": "2021-12-25T12:00:00"},
    "turkey": {"country": "Turkey", "taken": "2016-03-05T12:00:00"},
    "nice": {"city": "Nice", "country": "France"},
    "reading": {"city": "Reading", "taken": "2005-06-01T12:00:00"},
    "boston": {"city": "Boston", "title": "No Country for Old Men"},
    "paris": {"city": "Paris", "country": "France", "people": ["Peter"]},
    "rome": {"city": "Rome", "country": "Italy", "album": "Summer Camp"},
    "bath": {"city": "Bath", "album": "Cornwall"},
    "orange": {"city": "Orange", "album": "Work", "title": "IMG_5195"},
    "tobago": {"country": "Trinidad and Tobago", "title": "IMG_0007"},
    "people": {"people": ["Ingrid Solberg", "Rose Adeyemi"]},
    "album": {"album": "Zanzibar 2012"},
    "title": {"title": "Cat Stevens on stage"},
    "note": {"note": "Flight LH1234 for Kowalczyk"},
}


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    with mmsearch.Collection(tmp_path_factory.mktemp("index"), model=cheap_model()) as photos:
        photos.add_vectors(random_vectors(len(PHOTOS)), ids=PHOTOS.keys(), metadata=PHOTOS.values())
        yield photos


@pytest.fixture(scope="session")
def library(photos):
    return Library(photos._catalog.view(), None, lambda text: np.empty(0, np.int64))
