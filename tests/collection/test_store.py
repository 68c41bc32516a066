"""A collection as a store: getting, listing, filtering and editing with no query."""

import itertools
import random
import subprocess
import sys
import unicodedata

import pandas as pd
import pytest
import torch

from benchmarks.cheap_model import random_vectors, write_photo
from mmsearch.collection import listing
from mmsearch.errors import InputError
from tests.collection.looking import ids

pytestmark = pytest.mark.filterwarnings("error")
PRODUCTS = {
    "a": {"name": "Red Shoe", "brand": "acme", "price": 30, "tags": ["new", "sale"]},
    "b": {"name": "blue shoes", "brand": "bolt", "price": 9.5, "sizes": [41, 42]},
    "c": {"name": "100% Cafe\u0301 hat", "brand": "acme", "price": 5},
    "d": {"name": "x" * 300 + " shoe horn"},
}


@pytest.fixture
def shop(photos):
    photos.add_vectors(random_vectors(4), ids=list(PRODUCTS), metadata=list(PRODUCTS.values()))
    return photos


def test_get_keeps_the_order_asked_and_has_no_scores(shop):
    hits = shop.get(["c", "never", "a"])
    assert [(hit.id, hit.metadata, hit.score) for hit in hits] == [
        (name, PRODUCTS[name], None) for name in "ca"
    ]
    assert ids(shop.get()) == list("abcd") and shop.get([]) == [] and shop.get(hits) == hits
    assert ids(shop.get(list("dcba"), where={"brand": "acme"}, offset=1)) == ["a"]
    assert "c" in repr(hits) and "c" in hits._repr_html_() and len(hits.to_pandas()) == 2


def test_in(photos, library):
    assert "a" not in photos
    photos.add(library)
    [hit] = photos.get(paths=library / "a.bmp")
    assert hit in photos and hit.id in photos and hit.path in photos
    assert not any(each in photos for each in ("never", 7, None, "", 1.5, library / "z.bmp"))
    hit.path.unlink()
    photos.add(library)
    assert hit not in photos and photos.get(hit) == []
    for options in ({}, {"where": {"width": 16}}, {"sort": "width"}, {"folder": library}):
        assert len(photos.get(k=5, **options)) == 5 and hit not in photos.get(**options)


@pytest.mark.parametrize("keys_for_a_photo", [0, 10**9])  # sorting rows, and walking an index
def test_sorted_pages_are_pythons_own_sort(photos, monkeypatch, keys_for_a_photo):
    monkeypatch.setattr(listing, "KEYS_FOR_A_PHOTO", keys_for_a_photo)
    chance = random.Random(0)
    values = [None, None, {"a": 1}, -2.5, 0, 1, 1, 7, 2**60 + 1, 2**60, [3, -9], [8]]
    rows = [
        {"price": chance.choice(values), "rating": chance.choice(values), "lot": number % 9}
        for number in range(120)
    ]
    photos.add_vectors(random_vectors(len(rows)), ids=range(len(rows)), metadata=rows)
    for field, sign in itertools.product(("price", "rating"), (1, -1)):
        sort = "-" * (sign < 0) + field

        def key(number, field=field, sign=sign):
            value = rows[number][field]
            items = value if isinstance(value, list) else [value]
            return min((sign * v for v in items if isinstance(v, int | float)), default=1e99)

        for where, chosen in [(None, range(120)), ({"lot": 4}, range(4, 120, 9))]:
            expected = list(map(str, sorted(chosen, key=key)))
            pages = [photos.get(where=where, sort=sort, k=11, offset=n) for n in range(0, 130, 11)]
            assert [hit.id for page in pages for hit in page] == expected
            assert ids(photos.get(where=where, sort=sort)) == expected


def test_the_forms_of_where(shop):
    for where, expected in [
        (
            [{"price": {"<": 6}}, {"name": {"contains": "shoe"}, "brand": {"not in": ["bolt"]}}],
            "acd",
        ),
        ({"brand": {"in": ["bolt", None]}}, "bd"),
        ({"brand": {"in": pd.Series(["bolt"])}}, "b"),
        ({"name": {"contains": "CAFÉ"}}, "c"),
        ({"name": {"contains": "%"}}, "c"),
        ({"tags": {"contains": "sale"}}, "a"),
        ({"sizes": {"contains": 42}}, "b"),
        ({"price": [5, 30]}, "ac"),
        ({"price": [5, "5"]}, "c"),
        ({"price": {">": 100}}, ""),
        ({"new field": None}, "abcd"),
        ([{}, {"price": 5}], "abcd"),
        ([], ""),
    ]:
        assert "".join(ids(shop.get(where=where))) == expected
        assert "".join(sorted(ids(shop.search("a dog", where=where)))) == expected


DOUBTFUL = [
    ({"Brnad": "acme"}, "Did you mean 'brand'"),
    ({"prise": None}, "Did you mean 'price'"),
    ({"colour": {"!=": "red"}}, "No photo has the field 'colour'. They have added, brand"),
    ({"price": {"not in": ["30"]}}, "holds numbers"),
    ([{"price": 5}, {"brand": 7}], "holds text"),
]


def test_a_doubtful_condition_warns_and_removes_nothing(shop):
    for where, message in DOUBTFUL:
        with pytest.warns(UserWarning, match=message):
            shop.search("a dog", where=where)
        with pytest.raises(InputError, match=message):
            shop.remove(where=where)
    for where in ({"price": {"<": "30"}}, {"price": {">": 1, "<": "30"}}):
        for use in (shop.get, shop.remove):
            with pytest.raises(InputError, match="holds numbers"):
                use(where=where)
    for where in ({}, [], [{}], [{"price": 5}, {}], {"new field": None}):
        with pytest.raises(InputError):
            shop.remove(where=where)
    assert len(shop) == 4
    with pytest.warns(UserWarning, match="'>=': 5, '<=': 30"):
        assert ids(shop.get(where={"price": (5, 30)})) == ["a", "c"]
    with pytest.warns(UserWarning, match="Did you mean 'price'"):
        assert ids(shop.get(sort="-prize")) == list("abcd")


def test_remove_where_narrows_ids(shop):
    assert shop.remove(ids=["a", "b"], where={"brand": "acme"}) == 1
    assert shop.remove(ids=[], where={"brand": "acme"}) == 0
    assert shop.remove(where={"price": {"<": 10}}) == 2 and ids(shop.get()) == ["d"]


def test_update_with_a_row_for_each(shop):
    assert shop.update([{"price": 1}, None, {"price": None}], ids=["d", "c", "a"]) == 3
    table = pd.DataFrame({"stock": [2**60 + 1, 4]}, index=["b", "a"])
    shop.update(table, ids=table.index)
    shop.update(table.loc["a"], ids=["c", "d"])
    found = [(hit.metadata.get("price"), hit.metadata["stock"]) for hit in shop.get()]
    assert found == [(None, 4), (9.5, 2**60 + 1), (5, 4), (1, 4)]
    for names in (["a"], ["a", "never"], ["a", "b", "c"]):
        with pytest.raises(InputError, match="nothing was updated"):
            shop.update([{"price": 7}, {"price": 7}], ids=names)
    assert shop.get(where={"price": 7}) == []


@pytest.mark.parametrize("stored", ["NFC", "NFD"])
def test_a_folder_is_found_however_its_accents_are_spelt(photos, tmp_path, stored):
    inner = unicodedata.normalize(stored, "Privé")
    write_photo(tmp_path / "Été" / inner / "a.png", 0)
    write_photo(tmp_path / "Été" / "b.png", 1)
    photos.add(tmp_path / "Été")
    for typed in ("Privé", "Été/Privé", f"{tmp_path}/Été/Privé"):
        for form in ("NFC", "NFD"):
            assert len(photos.get(folder=unicodedata.normalize(form, typed))) == 1
    assert photos.remove(paths=tmp_path / "Été" / "Privé") == 1


def test_a_relative_folder_is_looked_for_in_every_root(photos, tmp_path):
    files = [
        "one/x/a.png",
        "one/part/x/b.png",
        "two/x/inner/c.png",
        "two/x2/d.png",
        "two/y/x/e.png",
    ]
    for seed, name in enumerate(files):
        write_photo(tmp_path / name, seed)
    for root in ("one", "one/part", "two/x/inner", "two"):
        photos.add(tmp_path / root)
    for folder, expected in [("x", "abc"), (["x2", "part"], "bd"), ("inner", "c")]:
        assert "".join(sorted(hit.path.stem for hit in photos.get(folder=folder))) == expected
    with pytest.warns(UserWarning, match="no photo in the folder 'z'"):
        assert photos.get(folder="z") == []


NO_MODEL = """
import sys, mmsearch
photos = mmsearch.Collection(sys.argv[1])
assert "a" in photos and len(photos.get(where={"brand": "acme"}, sort="-price")) == 2
assert photos.update([{"price": 1}], ids=["a"]) == photos.remove(where={"price": 1}) == 1
assert not {"torch", "faiss", "pandas"} & set(sys.modules)
"""


@pytest.mark.parametrize("database", [None])
def test_none_of_it_loads_a_model(shop, folder):
    subprocess.run([sys.executable, "-c", NO_MODEL, folder], check=True)


def test_tables_keep_large_numbers_and_names_that_are_not_utf_8(photos):
    rows = [{"serial": 2**60 + 1, "caf\udce9": "\udcff", "price": 1, "name": "é"}, {"serial": 0.5}]
    photos.add_vectors(random_vectors(3), metadata=[*rows, None])
    for table in (photos.to_pandas(), photos.get().to_pandas()):
        assert {name: table[name][0] for name in rows[0]} == rows[0]
        assert table["price"].dtype == float


def test_series_and_tensors_are_accepted(photos):
    vectors = torch.tensor(random_vectors(2), requires_grad=True)
    table = pd.DataFrame({"vector": list(random_vectors(2)), "sku": ["c", "d"], "price": [1, 2]})
    row = {"score": vectors.sum(), "box": torch.ones(2, requires_grad=True)}
    photos.add_vectors(list(vectors), ids=torch.arange(2), metadata=pd.Series([row, None]))
    photos.add_vectors(table["vector"], ids=table["sku"], metadata=table[["price"]].iloc[1])
    assert ids(photos.get(where={"price": table["price"]})) == ["c", "d"]
    assert photos.get(0)[0].metadata == {"score": vectors.sum().item(), "box": [1, 1]}
    assert len(photos.search_many(pd.Series(["a dog", "a cat"]), without=table["sku"])) == 2
    assert photos.remove(ids=table["sku"], where=table[["price"]].iloc[1]) == 2


def test_search_by_vector_among_ids(shop):
    vectors = random_vectors(4)
    for given in (3 * vectors[2], vectors[2:3], vectors[2].tolist(), torch.tensor(vectors[2])):
        hits = shop.search(vector=given)
        assert hits[0].id == "c" and [hit.score for hit in hits] == pytest.approx(
            sorted(vectors @ vectors[2], reverse=True), abs=1e-5
        )
    assert sorted(ids(shop.search(vector=vectors[2], ids=["a", "never", "d"]))) == ["a", "d"]
    assert ids(shop.search("a shoe", ids=["a", "b"], where={"brand": "bolt"})) == ["b"]
    assert shop.search_many(["a hat", "a shoe"], ids=[]) == [[], []]
    for wrong in (vectors, vectors[0, :3], 0 * vectors[0], "a shoe"):
        with pytest.raises(InputError):
            shop.search(vector=wrong)
    with pytest.raises(InputError, match="like= or vector="):
        shop.search(vector=vectors[0], like="a")
