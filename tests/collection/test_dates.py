"""Dates as users store them and ask for them."""

import operator
import random
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

from benchmarks.cheap_model import random_vectors
from mmsearch.catalog.dates import parse_moment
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
    assert {text: getattr(parse_moment(text), "clock", None) for text in typed} == typed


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


SIGNS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
SIGNS |= {">": operator.gt, ">=": operator.ge}


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("taken", "%Y-%m-%dT%H:%M:%S"),
        ("sold", "%Y-%m-%d %H:%M+02:00"),
        ("due", "%d %B %Y"),
        ("day", "%Y%m%d"),
    ],
)
def test_a_date_is_a_period_with_every_operator(photos, name, spelling):
    generator = random.Random(0)
    edges = [datetime(2019, month, 1) for month in (1, 7)] + [datetime(2020, 1, 1)]
    times = [edge + timedelta(hours=hours) for edge in edges for hours in (-30, -1, 0, 12, 24)]
    stored(photos, name, [time.strftime(spelling) for time in times])
    for sign, compare in SIGNS.items():
        for length in (4, 7, 10):
            typed = generator.choice(times).isoformat()[:length]
            passing = [n for n, t in enumerate(times) if compare(t.isoformat()[:length], typed)]
            assert ids(photos.get(where={name: {sign: typed}})) == list(map(str, passing))
    assert len(photos.get(where={name: [2018, "summer 2019"]})) == 7
    assert len(photos.get(where={name: {"<": "last year"}})) == len(times)


@pytest.mark.parametrize("name", ["taken", "sold", "added"])
def test_what_is_no_date_is_refused_and_removes_nothing(photos, name):
    stored(photos, name if name != "added" else "other", ["2010-01-01", "2021-05-05T10:00:00"])
    for given in ("Juni 2019", "30.6.19", "01/02/2024", "", 7, True, 1.5e9):
        for sign in SIGNS:
            with pytest.raises(InputError, match="is no date|ambiguous"):
                photos.remove(where={name: {sign: given}})
    with pytest.raises(InputError, match="several years"):
        photos.get(where={name: {"<": "June"}})
    assert len(photos) == 2


def test_words_beside_dates_lie_in_no_period(photos):
    stored(photos, "album", ["2019-06-30", "2019", "2019 Rome", "unknown", "2020-01-01", ""])
    for wanted, expected in [
        ("2019", "1"),
        ("June 2019", "0"),
        ("unknown", "3"),
        ("Paris", ""),
        ({">": "2018"}, "014"),
        ({"<": "2020"}, "01"),
    ]:
        assert "".join(ids(photos.get(where={"album": wanted}))) == expected
    with pytest.raises(InputError, match="so all pass"):
        photos.remove(where={"album": {"!=": "Juni 2019"}})


def test_years_kept_as_text_compare_as_years(photos):
    stored(photos, "year", ["2018", "2019", "2020"])
    assert ids(photos.get(where={"year": {"<": "June 2020"}})) == ["0", "1"]
    assert ids(photos.get(where={"year": {"<=": "2019"}})) == ["0", "1"]
    with pytest.raises(InputError, match="is no date"):
        photos.remove(where={"year": {"<": "Juni 2019"}})


def test_a_stored_year_passes_only_a_period_that_holds_all_of_it(photos):
    stored(photos, "taken", ["2019", "2019-06", "2019-06-15"])
    for wanted, expected in [
        ({"<": "2019-01-01"}, ""),
        ({"<": "2019-06-20"}, "2"),
        ({"<=": "2019-06-30"}, "12"),
        ({">=": "2019-01-01", "<=": "2019-12-31"}, "012"),
        ("2019-01-01", ""),
        ("June", "12"),
    ]:
        assert "".join(ids(photos.get(where={"taken": wanted}))) == expected


def test_added_finds_what_is_new_and_gives_way_to_a_users_field(photos):
    photos.add_vectors(random_vectors(1), ids=["old"])
    between = datetime.now(UTC)
    photos.add_vectors(
        random_vectors(2), ids=["new", "own"], metadata=[None, {"added": "2001-01-01"}]
    )
    assert ids(photos.get(where={"added": {">": between}})) == ["new"]
    assert ids(photos.get(where={"added": "past week"})) == ["old", "new"]
    assert ids(photos.get(sort="-added")) == ids(photos.get(["old", "own", "new"], sort="-added"))
    assert photos.to_pandas()["added"].tolist() == [
        *(hit.added for hit in photos.get(k=2)),
        "2001-01-01",
    ]
    assert photos.get().to_pandas()["added"][2] == "2001-01-01"
