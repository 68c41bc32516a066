import json

import numpy as np
import pandas as pd
import pytest

from mmsearch import MMSearchError, load_dataset
from mmsearch.training.splits import training_splits

PAIRS = [("a.jpg", "A dog, wet."), ("a.jpg", 'A café called "Rex"'), ("b.jpg", "Two crêpes")]
CLEAN = 'image,caption\na.jpg,"A dog, wet."\na.jpg,"A café called ""Rex"""\nb.jpg,Two crêpes\n'
BODY = CLEAN.partition("\n")[2]


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(content) if isinstance(content, dict) else content
        path.write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


def photos(folder):
    return {f"{folder}/a.jpg": b"", f"{folder}/b.jpg": b""}


def pairs(data):
    named = (data.images[number].name for number in data.image_index)
    return list(zip(named, data.sentences, strict=True))


def separated(separator):
    return "".join(separator.join(row) + "\n" for row in [("image", "caption"), *PAIRS])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("captions.csv", CLEAN),
        ("captions.csv", CLEAN.encode("utf-8-sig")),
        ("captions.csv", CLEAN.encode("utf-16")),
        ("captions.csv", ("\ufeff" + CLEAN).encode("utf-16-be")),
        ("captions.csv", CLEAN.encode("utf-32")),
        ("captions.csv", CLEAN.encode("cp1252")),
        ("captions.csv", "captions.csv, from example.com\n" + BODY),
        ("captions.csv", CLEAN.replace("\n", "\r\n")),
        ("captions.csv", CLEAN.replace("\n", "\r")),
        ("captions.csv", CLEAN.replace("\n", "\n\n,\n")),
        ("captions.csv", 'Our "best photos, 2024\n\n' + CLEAN),
        ("captions.csv", " File Name , DESCRIPTION\n" + BODY),
        ("captions.csv", BODY),
        ("captions.csv", separated(";")),
        ("captions.txt", separated("| ")),
        ("Captions.TSV", separated("\t")),
        ("mine.jsonl", "\n\n".join(json.dumps({"Image": i, "text": c}) for i, c in PAIRS)),
        ("captions.json", json.dumps([{"file": i, "captions": [c]} for i, c in PAIRS])),
    ],
)
@pytest.mark.filterwarnings("ignore:.*Windows-1252")
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, name, content):
    write(tmp_path, {name: content, **photos("images")})
    assert pairs(load_dataset(tmp_path)) == pairs(load_dataset(tmp_path / name)) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.csv", "title\nimage,caption\n\nz.jpg,a dog\n", "line 4: the photo 'z.jpg' is not in"),
        ("c.csv", 'image,caption\na.jpg,"two\nlines"\nz.jpg,x\n', "line 4: the photo"),
        ("c.csv", "image,caption\na.jpg,a dog, wet\n", "line 2: 3 fields"),
        ("c.csv", "a.jpg,a dog, wet\nb.jpg,a cat\n", "line 1: 3 fields"),
        ("c.csv", "Title\na.jpg\nb.jpg,a cat\n", "line 2: the caption is empty"),
        ("c.csv", "z.cr2,a dog\nb.jpg,a cat\n", "line 1: the photo 'z.cr2'"),
        ("c.csv", 'image,caption\na.jpg,"a dog\nb.jpg,a cat\n', "line 2: a quote"),
        ("c.csv", "image,caption\na.jpg,\n", "line 2: the caption is empty"),
        ("c.csv", "image,text,description\na.jpg,x,y\n", "line 1: cannot tell which"),
        ("c.csv", "image,split\na.jpg,train\nb.jpg,test\n", "line 1: no column holds captions"),
        ("c.csv", "Shop\nFile name;price\na.jpg;3\n", "line 2: no column holds captions"),
        ("c.csv", "image_id\tfold\n\na.jpg\tfirst\n", "line 1: no column holds captions"),
        ("c.csv", "name,price\nx,3\n", "line 1: found no header"),
        ("c.jsonl", '{"image": "a.jpg", "caption": "x"}\n{"image"', "line 2: not valid JSON"),
        ("c.jsonl", '{"image": "a.jpg", "caption": 3}', "line 1: the image and its captions"),
    ],
)
def test_a_bad_table_names_the_file_and_line(tmp_path, name, content, message):
    write(tmp_path, {name: content, **photos("images")})
    with pytest.raises(MMSearchError, match=f"{name}, {message}"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("header", ["", "Bild,Teil\n"])
def test_a_list_of_splits_holds_no_captions(tmp_path, header):
    write(tmp_path, {"c.csv": f"{header}a.jpg,Train\nb.jpg,dev\n", **photos("images")})
    with pytest.raises(MMSearchError, match="lists splits"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("caption", ["Veë Tâvö-Duçvägä", "Vele 👩‍🔧 ✅", "会搐惶蠢", "€5"])
def test_utf_8_is_never_taken_for_another_encoding(tmp_path, caption):
    write(tmp_path, {"captions.csv": f"image,caption\na.jpg,{caption}\n", **photos("images")})
    assert load_dataset(tmp_path).sentences == [caption]


def test_a_code_page_is_named_and_other_bytes_are_refused(tmp_path):
    write(
        tmp_path, {"a.csv": CLEAN.encode("cp1252"), "b.csv": b"PK\3\4\0\0\x81", **photos("images")}
    )
    with pytest.warns(UserWarning, match="a.csv .* read as Windows-1252"):
        load_dataset(tmp_path / "a.csv")
    with pytest.raises(MMSearchError, match="b.csv is not text"):
        load_dataset(tmp_path / "b.csv")
    with pytest.raises(MMSearchError, match="Save it as UTF-8"):  # no byte-order mark
        load_dataset(write(tmp_path, {"c.csv": CLEAN.encode("utf-16-be")}) / "c.csv")


@pytest.mark.parametrize("first", ["c.jfif", "c.NEF", "scan 7", "c.ppm", "photo"])
def test_a_first_row_without_a_header_is_never_a_title(tmp_path, first):
    write(tmp_path, {"c.csv": f"{first},text\n{BODY}", first: b"", **photos("images")})
    assert pairs(load_dataset(tmp_path)) == [(first, "text"), *PAIRS]


def test_a_dataframe_reads_as_its_file_does(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, photos(".")))
    frame = pd.DataFrame(PAIRS, columns=["File name", "caption"], index=[7, 3, 5])
    assert pairs(load_dataset(frame)) == pairs(load_dataset(frame.convert_dtypes())) == PAIRS
    texts = [np.array([PAIRS[0][1], PAIRS[1][1]]), (PAIRS[2][1],)]
    grouped = pd.DataFrame({"image": [tmp_path / "a.jpg", "b.jpg"], "captions": texts})
    assert pairs(load_dataset(grouped)) == PAIRS
    frame.loc[3, "caption"] = None
    with pytest.raises(MMSearchError, match="row 3: the caption is empty"):
        load_dataset(frame)


def test_quotes_in_a_plain_tsv_swallow_no_row(tmp_path):
    write(tmp_path, {"c.tsv": 'a.jpg\t" a dog\nb.jpg\ta nail of 3"\n', **photos("images")})
    assert load_dataset(tmp_path).sentences == ['" a dog', 'a nail of 3"']


def test_numbered_caption_columns_and_a_split_column(tmp_path):
    table = "image,caption_1,caption_2,Split\na.jpg,x,y,Ｔrain.\nsub\\b.jpg,z,,dev\n"
    write(tmp_path, {"captions.csv": table, "a.jpg": b"", "sub/b.jpg": b""})
    assert pairs(load_dataset(tmp_path, split="train")) == [("a.jpg", "x"), ("a.jpg", "y")]
    assert pairs(load_dataset(tmp_path, split="validation")) == [("b.jpg", "z")]
    for split in (None, "test"):
        with pytest.raises(MMSearchError, match="one of 'train', 'val'"):
            load_dataset(tmp_path, split=split)


def test_folders_that_hold_no_one_data_set(tmp_path):
    with pytest.raises(MMSearchError, match="no data set at"):
        load_dataset(tmp_path / "absent")
    with pytest.raises(MMSearchError, match="Found no captions"):
        load_dataset(tmp_path)
    write(tmp_path, {"one.csv": CLEAN, "two.csv": CLEAN, **photos("images")})
    with pytest.raises(MMSearchError, match="several captions files"):
        load_dataset(tmp_path)
    with pytest.raises(MMSearchError, match="not divided into splits"):
        load_dataset(tmp_path / "one.csv", split="test")


TOKENS = "".join(f"{image}#{n}\t{caption}\n" for n, (image, caption) in enumerate(PAIRS))
PHANTOM = "2258277193_586949ec62.jpg.1#0\tPeople waiting for the subway\n"
COCO = {
    "images": [{"id": n, "file_name": f"{name}.jpg"} for n, name in enumerate("abc")],
    "annotations": [{"image_id": int(i == "b.jpg"), "caption": c + " \n"} for i, c in PAIRS],
}
KARPATHY = {
    "images": [
        {"filepath": "val2014", "filename": i, "split": "test", "sentences": [{"raw": c}]}
        for i, c in PAIRS
    ]
}
PASCAL = "".join(
    f'<tr>\n<td><img src="dog/{i}"></td>\n<td><table>\n<tr><td> {c}</td></tr>\n</table></td>'
    for i, c in PAIRS
).replace('"Rex"', "&quot;Rex&quot;")
LAYOUTS = {
    "flickr8k": (
        "val",
        {
            "Flickr8k_text/Flickr8k.token.txt": PHANTOM + TOKENS,
            "Flickr8k_text/Flickr_8k.devImages.txt": "a.jpg\nb.jpg\n",
            **photos("Flickr8k_Dataset/Flicker8k_Dataset"),
        },
    ),
    "flickr8k without lists": (None, {"Flickr8k.token.txt": PHANTOM + TOKENS, **photos("Images")}),
    "flickr30k": (
        "test",
        {"results_20130124.token": TOKENS, "test.txt": "a\nb\n", **photos("flickr30k-images")},
    ),
    "coco": ("val", {"annotations/captions_val2017.json": COCO, **photos("val2017")}),
    "coco of two years": (
        "val2014",
        {f"annotations/captions_val{year}.json": COCO for year in (2014, 2017)}
        | photos("images/val2014"),
    ),
    "karpathy": ("test", {"dataset_coco.json": KARPATHY, **photos("val2014")}),
    "pascal's page": (None, {"index.html": PASCAL, **photos("dog")}),
    "pascal's files": (
        None,
        {
            "sentence/dog/a.txt": f"{PAIRS[0][1]}\n{PAIRS[1][1]}\n",
            "sentence/dog/b.txt": PAIRS[2][1],
            **photos("dataset/dog"),
        },
    ),
    "a file a split": ("test", {"train.csv": CLEAN, "test.csv": CLEAN, **photos("photos")}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_official_layouts(tmp_path, layout):
    split, files = LAYOUTS[layout]
    assert pairs(load_dataset(write(tmp_path, files), split=split)) == PAIRS


@pytest.mark.parametrize("name", ["Flickr8k.token.txt", "Flickr8k.lemma.token.txt", "mine.token"])
def test_a_token_file_given_by_name(tmp_path, name):
    files = {f"text/{name}": PHANTOM + TOKENS, "text/Flickr_8k.testImages.txt": "b.jpg"}
    path = write(tmp_path, files | photos("Flicker8k_Dataset")) / "text" / name
    assert pairs(load_dataset(path)) == PAIRS
    assert pairs(load_dataset(path, split="test")) == PAIRS[2:]


def test_karpathys_restval_trains_with_train(tmp_path):
    images = [
        {"filename": f"{split}.jpg", "split": split, "sentences": [{"raw": split}]}
        for split in ("train", "restval", "val", "test")
    ]
    write(
        tmp_path, {"dataset_coco.json": {"images": images}} | {i["filename"]: b"" for i in images}
    )
    for both in ("train+restval", ["train", "restval"]):
        assert load_dataset(tmp_path, split=both).sentences == ["train", "restval"]
    training, validation = training_splits(tmp_path)
    assert (training.sentences, validation.sentences) == (["train", "restval"], ["val"])
    assert training_splits(tmp_path, "train")[0].sentences == ["train"]


def test_a_photo_missing_from_an_official_layout_names_its_line(tmp_path):
    write(tmp_path, {"Flickr8k.token.txt": TOKENS, "Images/a.jpg": b""})
    with pytest.raises(MMSearchError, match="Flickr8k.token.txt, line 3: the photo 'b.jpg'"):
        load_dataset(tmp_path)


def test_the_real_flickr8k(data_folder):
    data = load_dataset(data_folder / "flickr8k", split="test")
    assert np.bincount(data.image_index).tolist() == [5] * 1000
