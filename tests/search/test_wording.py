from datetime import date

import pytest

from mmsearch.search.periods import read_periods
from mmsearch.search.wording import split_negation, without_filler


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("a photo of a dog", "a dog"),
        ("Show me pictures of dogs", "dogs"),
        ("all my dog photos", "dog"),
        ("find wedding pics", "wedding"),
        ("photos with two horses", "two horses"),
        ("ein Foto von einem Hund", "einem Hund"),
        ("a man taking photos", None),
        ("a wall with pictures", None),
        ("a black and white photo of a dog", None),
        ("picture frame", None),
        ("show jumping", None),
        ("all terrain vehicle", None),
        ("all my photos", None),
        ("a photo", None),
    ],
)
def test_filler(typed, meant):
    assert without_filler(typed) == (meant or typed)


@pytest.mark.parametrize(
    ("typed", "wanted", "unwanted"),
    [
        ("a bed without a cat", "a bed", ["a cat"]),
        ("a bed with no cat in it", "a bed", ["cat"]),
        ("animals but not dogs or cats", "animals", ["dogs", "cats"]),
        ("beach no people", "beach", ["people"]),
        ("a street, no cars, no buses", "a street", ["cars", "buses"]),
        ("a man without a hat on a horse", "a man on a horse", ["a hat"]),
        ("Strand ohne Menschen", "Strand", ["Menschen"]),
        ("without any people", "", ["people"]),
        ("a no parking sign", None, []),
        ("no smoking", None, []),
        ("a red no entry sign", None, []),
        ("a street with a no parking sign", None, []),
        ("a street with no parking signs", "a street", ["parking signs"]),
        ("a sign that says no parking", None, []),
        ('the words "life without limits"', None, []),
        ("Chanel no 5", None, []),
        ("a boy with no shirt is running down the beach with a kite", None, []),
    ],
)
def test_negation(typed, wanted, unwanted):
    assert split_negation(typed) == (typed if wanted is None else wanted, unwanted)


@pytest.mark.parametrize(
    ("phrase", "days"),
    [
        ("2008", "2008-01-01 2008-12-31"),
        ("october 2008", "2008-10-01 2008-10-31"),
        ("4th of july 2016", "2016-07-04 2016-07-04"),
        ("2016/02", "2016-02-01 2016-02-29"),
        ("last summer", "2023-06-01 2023-08-31"),
        ("this summer", "2024-06-01 2024-08-31"),
        ("last winter", "2023-12-01 2024-02-29"),
        ("last week", "2024-07-01 2024-07-07"),
        ("last march", "2024-03-01 2024-03-31"),
        ("yesterday", "2024-07-09 2024-07-09"),
        ("2 years ago", "2022-01-01 2022-12-31"),
        ("christmas 2021", "2021-12-24 2021-12-26"),
        ("easter 2021", "2021-04-02 2021-04-05"),
        ("thanksgiving 2023", "2023-11-23 2023-11-24"),
        ("the 1990s", "1990-01-01 1999-12-31"),
        ("2015-2017", "2015-01-01 2017-12-31"),
        ("between may 2015 and 2017", "2015-05-01 2017-12-31"),
        ("before 2010", "1825-01-01 2009-12-31"),
        *((phrase, "") for phrase in ("747", "2707", "last supper", "01/02/2024", "31 june 2020")),
    ],
)
def test_periods(phrase, days):
    periods = read_periods(phrase, date(2024, 7, 10))
    assert " ".join(str(day) for period in periods for day in period) == days
