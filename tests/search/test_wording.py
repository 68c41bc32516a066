import pytest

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
