"""What cameras and editors write in a video, and which files are videos."""

import pytest
from PIL import Image

from benchmarks.generated_videos import write_video
from mmsearch.photos.finding.walk import walk
from mmsearch.photos.metadata.merge import read_metadata

FRAMES = [Image.new("RGB", (16, 16), "teal")] * 5
FILMED, HEADER, EXPORTED = "2019-03-09T21:20:11", "2019-03-10T02:20:11Z", "2023-11-20T08:01:02Z"
NEW_YORK = {"location": "+40.7580-073.9855/"}
APPLE = "com.apple.quicktime."
XMP = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF
xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description
xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:exif="http://ns.adobe.com/exif/1.0/"
xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:iptc="http://iptc.org/std/Iptc4xmpExt/2008-02-29/"
exif:DateTimeOriginal="{FILMED}" xmp:Rating="4" dc:subject="Fête" iptc:PersonInImage="Zoë"/>
</rdf:RDF></x:xmpmeta>""".encode()


def box(kind, body):
    return (8 + len(body)).to_bytes(4) + kind + body


def film(path, user_data=b"", **tags):
    """FFmpeg ends an MP4 with the box moov, and that with udta."""
    data = bytearray(write_video(path, FRAMES, tags=tags).read_bytes())
    for kind in (b"moov", b"udta") if user_data else ():
        start = data.rindex(kind) - 4
        data[start : start + 4] = (len(data) - start + len(user_data)).to_bytes(4)
    path.write_bytes(data + user_data)
    return path


def exif(time=FILMED, note=b"none"):
    tags = Image.Exif()
    tags.get_ifd(0x8769).update({36867: time, 37500: note})
    return tags.tobytes()


@pytest.mark.parametrize(
    ("name", "tags"),
    [
        ("a.mov", {f"{APPLE}creationdate": f"{FILMED}-0500", "creation_time": EXPORTED}),
        ("a.mp4", {"date": f"{FILMED}-0500", "creation_time": EXPORTED}),
        ("a.mp4", {"date": HEADER, "creation_time": EXPORTED, **NEW_YORK}),
        ("a.mp4", {"date": "1999", "creation_time": HEADER, **NEW_YORK}),
        ("a.mkv", {"DATE_RECORDED": FILMED, "creation_time": EXPORTED}),
        ("a.mov", {"com.samsung.android.utc_offset": "-0500", "creation_time": HEADER}),
        ("VID_20190309_212011.mp4", {"creation_time": EXPORTED}),
        ("2019-03-09 party.mp4", {"creation_time": HEADER, **NEW_YORK}),
        ("PXL_20190310_022011456.mp4", {"creation_time": "2019-03-10T02:25:00Z", **NEW_YORK}),
    ],
)
def test_a_video_has_the_local_time_of_its_filming(tmp_path, name, tags):
    assert read_metadata(film(tmp_path / name, **tags))["taken"] == FILMED


def test_a_gopros_header_is_in_local_time(tmp_path):
    path = film(tmp_path / "a.mp4", creation_time=f"{FILMED}Z", **NEW_YORK)
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", b"GoPro AVC   "))
    assert read_metadata(path)["taken"] == FILMED


@pytest.mark.parametrize(
    "note",
    [
        box(b"CNTH", b"\xff\xd8\xff\xe1\0\0" + exif()),
        box(b"xml ", f'<CreationDate value="{FILMED}-05:00"/>'.encode()),
        box(b"XMP_", XMP),
    ],
    ids=["Canon", "Sony", "QuickTime"],
)
def test_a_makers_note_comes_before_the_header(tmp_path, note):
    assert read_metadata(film(tmp_path / "a.mp4", note, creation_time=EXPORTED))["taken"] == FILMED


@pytest.mark.parametrize(
    ("name", "header", "copy"),
    [
        ("a.mp4", {"creation_time": HEADER, **NEW_YORK}, HEADER),
        ("a.mp4", {"creation_time": HEADER}, f"{FILMED}-05:00"),
        ("VID_20190309_212011.mp4", {"creation_time": EXPORTED}, EXPORTED),
        ("VID_20190309_212011.mp4", {}, "1904-01-01T00:00:00Z"),
        ("a.mp4", {"creation_time": EXPORTED}, FILMED),  # which is no copy
    ],
)
def test_an_editors_copy_of_the_header_counts_as_the_header(tmp_path, name, header, copy):
    xmp = XMP.replace(
        f'exif:DateTimeOriginal="{FILMED}'.encode(), b'xmp:CreateDate="' + copy.encode()
    )
    assert read_metadata(film(tmp_path / name, box(b"XMP_", xmp), **header))["taken"] == FILMED


def test_camcorders_dates(tmp_path):
    path = film(tmp_path / "a.mts")
    note = b"MDPM" + bytes.fromhex("02 1802201903 1909212011")
    data = path.read_bytes()
    path.write_bytes(data.replace(data[data.index(b"x264 - core") :][: len(note)], note))
    (tmp_path / "b.MOI").write_bytes(b"V6\0\0\0\0" + bytes.fromhex("07e3 03 09 15 14 2af8"))
    for each in (path, film(tmp_path / "b.mod")):
        assert read_metadata(each)["taken"] == FILMED


@pytest.mark.parametrize("suffix", [".mp4", ".avi"])
def test_xmp_inside_a_video(tmp_path, suffix):
    path = film(tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes() + box(b"uuid", bytes(16) + XMP))
    expected = {"taken": FILMED, "keywords": ["Fête"], "people": ["Zoë"], "rating": 4}
    assert read_metadata(path).items() >= expected.items()


@pytest.mark.parametrize(("percent", "stars"), [(1, 1), (25, 2), (50, 3), (75, 4), (99, 5)])
def test_tags_and_stars_from_windows(tmp_path, percent, stars):
    def record(name, *values):
        body = b"".join((6 + len(each)).to_bytes(4) + b"\0\x08" + each for each in values)
        return box(len(name).to_bytes(4), name + len(values).to_bytes(4) + body)

    tags = record(b"WM/Category", *(f"{tag}\0".encode("utf-16-le") for tag in ("Fête", "Zoo")))
    rating = record(b"WM/SharedUserRating", percent.to_bytes(8, "little"))
    found = read_metadata(film(tmp_path / "a.mp4", box(b"Xtra", tags + rating)))
    assert (found["keywords"], found["rating"]) == (["Fête", "Zoo"], stars)


def test_tags_that_are_not_utf8(tmp_path):
    path = film(tmp_path / "a.avi", title="Cafe")
    path.write_bytes(path.read_bytes().replace(b"Cafe", b"Caf\xe9"))
    assert read_metadata(path)["title"] == "Café"


def test_recordings_are_told_from_source_files_of_the_same_ending(tmp_path):
    for name in ("a.ts", "b.mod", "c.tod"):
        film(tmp_path / name)
    (tmp_path / "go.mod").write_text("module a")
    (tmp_path / "main.ts").write_text("Getter" * 500)
    assert walk(tmp_path).passed_over == {"video": 3}
    found = walk(tmp_path, wants_videos=lambda folder: True)
    assert [file.path for file in found.files] == [b"a.ts", b"b.mod", b"c.tod"]


@pytest.mark.parametrize(
    ("still", "clip", "is_live"),
    [
        (exif(), {"creation_time": HEADER}, True),
        (exif("", b"Apple iOS\0ID-1"), {f"{APPLE}content.identifier": "ID-1"}, True),
        (exif(note=b"Apple iOS\0ID-1"), {f"{APPLE}content.identifier": "ID-2"}, False),
        (exif(), {"creation_time": EXPORTED}, False),
        (exif(), {}, False),
        (b"", {"creation_time": HEADER}, False),
        (b"", {}, False),
    ],
    ids=range(7),
)
def test_a_namesake_is_a_live_photos_clip_only_if_something_says_so(tmp_path, still, clip, is_live):
    FRAMES[0].save(tmp_path / "1.jpg", exif=still)
    film(tmp_path / "1.mov", **clip)
    twins = [file.raw_twin for file in walk(tmp_path, wants_videos=lambda folder: True).files]
    assert twins == ([b"1.mov"] if is_live else [None, None])
