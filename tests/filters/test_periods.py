"""The reader of typed dates. Today is Wednesday, 10 July 2024."""

import random
from datetime import date

import pytest

from mmsearch.filters.periods import TIME_WORD, read_periods

TODAY = date(2024, 7, 10)
PHRASES = """
2008-01-01 2008-12-31: 2008
2008-10-01 2008-10-31: October 2008 | 2008 oct | 10/2008 | 2008-10 | Oct. 2008 | october of 2008
2016-07-04 2016-07-04: 4th of july 2016 | July 4, 2016 | 4.7.2016 | 2016-07-04
2016-02-01 2016-02-29: 2016/02
2023-06-01 2023-08-31: last summer | summer last year | the summer of 2023 | this past summer
2022-06-01 2022-08-31: two summers ago | summer two years ago
2024-06-01 2024-08-31: this summer
2023-12-01 2024-02-29: last winter
2018-12-01 2019-02-28 2019-12-01 2020-02-29: winter 2019
2024-07-01 2024-07-07: last week | a week ago | previous week
2024-07-03 2024-07-10: past week | the last week | last 7 days | the last seven days
2024-06-10 2024-07-10: last 30 days | past month | within the last month | less than a month ago
2024-04-10 2024-07-10: past 3 months | the past three months | last few months
2024-07-06 2024-07-07: last weekend | this weekend | this past weekend
2024-06-29 2024-06-30: two weekends ago
2024-07-05 2024-07-05: last Friday | 5 days ago
2024-03-01 2024-03-31: last march | march this year
2024-07-09 2024-07-09: yesterday | last night
2024-07-08 2024-07-08: the day before yesterday | a couple of days ago
2024-07-09 2024-07-10: the last 24 hours
2024-07-10 2024-07-10: today | this morning
2022-01-01 2022-12-31: 2 years ago | two years ago
2023-12-24 2023-12-26: last christmas | Xmas 2023 | christmas last year
2022-12-24 2022-12-26: two christmases ago
2021-12-31 2022-01-01: New Year's Eve 2021 | new years eve 2021
2021-04-02 2021-04-05: easter 2021
2024-03-31 2024-03-31: Easter Sunday 2024 | last easter sunday
2019-07-10 2019-07-10: this day five years ago | 5 years ago today | this day 2019
2023-07-01 2023-07-31: this time last year | this month a year ago
2023-11-23 2023-11-24: thanksgiving 2023 | Thanksgiving Day 2023
1990-01-01 1999-12-31: the 1990s | the 90s | the '90s
2019-01-01 2019-04-30: early 2019
2015-01-01 2017-12-31: 2015-2017 | from 2015 to 2017 | 2015 \u2013 2017
2015-05-01 2017-12-31: between may 2015 and 2017
2019-06-01 2019-08-31: June to August 2019 | june-aug 2019 | June 2019 through August
2019-11-01 2020-02-29: November to February 2020
2019-06-03 2019-06-10: 3-10 June 2019 | June 3rd to 10th, 2019 | 2019-06-03 to 2019-06-10
1825-01-01 2009-12-31: before 2010 | prior to 2010 | pre-2010 | until 2009 | 2009 or earlier
1825-01-01 2021-12-31: more than two years ago | older than 2 years | older than 2022
2020-01-01 9998-12-31: since 2020 | after 2019 | from 2020 onwards | 2020 and later
2023-12-24 9998-12-31: since christmas
2024-03-01 9998-12-31: since March
: 747 | 2707 | last supper | 01/02/2024 | 31 june 2020 | christmas | summer | sunday | 2019 dogs
: 2019 to 2015 | february 30 | 999 summers ago | past | last 2019 | this | may be | back to back
"""
CASES = [
    (phrase.strip(), line.partition(":")[0])
    for line in PHRASES.strip().splitlines()
    for phrase in line.partition(":")[2].split("|")
]


@pytest.mark.parametrize(("phrase", "days"), CASES)
def test_phrases(phrase, days):
    assert " ".join(str(day) for period in read_periods(phrase, TODAY) for day in period) == days
    assert not days or any(map(TIME_WORD.fullmatch, phrase.lower().split()))


@pytest.mark.parametrize(
    ("phrases", "latest"),
    [
        (
            ["December 25", "25 December", "Dec 25th", "the 25th of december"],
            "2023-12-25 2023-12-25",
        ),
        (["this day"], "2024-07-10 2024-07-10"),
        (["June"], "2024-06-01 2024-06-30"),
        (["november to february"], "2023-11-01 2024-02-29"),
        (["february 29"], "2024-02-29 2024-02-29"),
    ],
)
def test_a_date_without_a_year_is_every_years(phrases, latest):
    for phrase in phrases:
        periods = read_periods(phrase, TODAY)
        assert len(periods) > 30 and periods == sorted(periods)
        assert " ".join(map(str, periods[-1])) == latest


def test_any_mix_of_its_words_gives_periods_in_order_or_none():
    words = sorted({word for phrase, _ in CASES for word in phrase.split()} | {"0", "9999", "٢"})
    generator = random.Random(0)
    for _ in range(3000):
        phrase = " ".join(generator.choices(words, k=generator.randint(1, 5)))
        assert all(first <= last for first, last in read_periods(phrase, TODAY)), phrase
    assert read_periods("1" * 5000, TODAY) == read_periods("2019 to " * 5000, TODAY) == []
