"""Dates as users store them and ask for them."""

from datetime import UTC, date, datetime

import numpy as np
import pytest

from benchmarks.cheap_model import random_vectors
from mmsearch.catalog.dates import parse_period
from mmsearch.errors import InputError
from tests.collection.looking import ids

pytestmark = pytest.mark.filterwarnings("error")
JUNE_15 = [
    "2024/06/15",
    "2024-6-15",
    "2024.06.15",
    "20240615",
    20240615,
    "15/06/2024",
    "06/15/2024 3:30 PM",
    "15.6.2024",
    "15 June 2024",
    "Jun 15th, 2024",
    "2024:06:15 12:00:00",
    "2024:06:15 12:00 PM",
    "2024-06-15 23:59",
    "2024-06-15T23:30:00-08:00",
    "2024-06-15T00:30:00.123456789+14:00",
    "Sat, 15 Jun 2024 10:15:00 GMT",
    "Sat Jun 15 2024 23:15:00 GMT+0200",
    date(2024, 6, 15),
    np.datetime64("2024-06-15T08:00", "ns"),
]


def stored(photos, name, values):
    rows = [{name: value} for value in values]
    photos.add_vectors(random_vectors(len(rows)), ids=range(len(rows)), metadata=rows)


def test_periods_keep_the_precision_typed():
    typed = {"June 2024": "2024-06", "2024/06": "2024-06", "6/2024": "2024-06", " 2024": "2024"}
    typed |= {"sept 2024": "2024-09", "05/05/2024": "2024-05-05", "1.2.2024": "2024-02-01"}
    typed |= dict.fromkeys(["2024-13", "2024-13-01", "June", "15/06/24", "747", "", "12:30"])
    typed |= dict.fromkeys(["31/31/2024", "1718452800", "summer 2024", "2024 13", "0000"])
    assert {text: parse_period(text) for text in typed} == typed


def test_every_spelling_of_a_day_is_that_day(photos):
    stored(photos, "taken", [*JUNE_15, "2024/06/14", "16 June 2024"])
    for period in ("2024-06-15", "15 June 2024", ("2024/06/15", datetime(2024, 6, 15, 23, 59, 59))):
        assert ids(photos.get(taken=period)) == list(map(str, range(len(JUNE_15))))
    assert len(photos.get(taken="June 2024")) == len(photos.get(taken="2024/06")) == len(photos)
    assert ids(photos.get(where={"taken": {"<": "2024/06/15"}})) == [str(len(JUNE_15))]
    assert photos.get("0")[0].metadata["taken"] == "2024/06/15"


def test_an_ambiguous_date_is_stored_with_a_warning_and_refused_in_a_filter(photos):
    with pytest.warns(UserWarning, match="1 February or 2 January") as caught:
        stored(photos, "taken", ["01/02/2024", "03/04/2024", "2020-01-01"])
    assert len(caught) == 1 and caught[0].filename == __file__
    assert ids(photos.get(where={"taken": "01/02/2024"})) == ["0"]
    assert ids(photos.get(sort="-taken")) == ["2", "0", "1"]
    with pytest.warns(UserWarning, match="left out 2 undated photos"):
        assert ids(photos.get(taken=(None, "2030"))) == ["2"]
    for options in ({"taken": "01/02/2024"}, {"where": {"taken": {">": "01/02/2024"}}}):
        with pytest.raises(InputError, match="ambiguous.*2024-02-01 or 2024-01-02"):
            photos.get(**options)


def test_only_undated_photos_that_pass_the_other_filters_are_counted(photos):
    rows = [
        {"taken": "2024-01-01", "album": "a"},
        {"album": "b"},
        {"taken": ["2023"], "album": "a"},
    ]
    photos.add_vectors(random_vectors(3), ids=range(3), metadata=rows)
    assert ids(photos.get(taken=2024, where={"album": "a"})) == ["0"]
    for _ in range(2):  # the second answer is remembered
        with pytest.warns(UserWarning, match="left out 1 undated photo\\."):
            photos.search("a dog", taken=2024)


@pytest.mark.parametrize("name", ["taken", "sold"])
def test_times_with_zones_compare_as_instants_and_others_by_the_clock(photos, name):
    times = ["2024-06-15T23:00:00-08:00", "2024-06-16T01:00:00+02:00", datetime(2024, 6, 15, 9)]
    stored(photos, name, times)

    def found(wanted):
        return ids(photos.get(where={name: wanted}))

    assert found({">": datetime(2024, 6, 16, tzinfo=UTC)}) == ["0"]
    assert found("2024-06-15T23:00:00Z") == found("2024-06-16 01:00") == ["1"]
    assert found({"<": "2024-06-16"}) == ["0", "2"]
    assert found({">=": "2024-06-15 12:00"}) == ["0", "1"]
    assert found({"<=": "2024-06-15 09:00"}) == found("2024-06-15 09:00") == ["2"]
    assert ids(photos.get(sort=name)) == ["2", "1", "0"]
    if name == "taken":
        assert ids(photos.get(taken=("2024-06-15T22:00Z", "2024-06-15T23:00Z"))) == ["1"]


def test_text_that_only_looks_like_a_date_stays_text(photos):

    stored(photos, "sku", ["2024-99-99", "2024/06/15", "0001-01-01T00:00+05:00"])
    for number, hit in enumerate(photos.get()):
        assert ids(photos.get(where={"sku": hit.metadata["sku"]})) == [str(number)]
    assert photos.get(where={"sku": "2024-06-15"}) == []
