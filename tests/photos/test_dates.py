import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from mmsearch.photos.metadata.dates import parse_time, time_in_name
from mmsearch.photos.metadata.merge import read_metadata

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "name",
    [
        "IMG_20210314_151609.jpg",
        "IMG_20210314_151609_HDR~2.jpg",
        "IMG20210314151609.jpg",
        "20210314_151609(1).jpg",
        "20210314T151609.jpg",
        "PXL_20210314_151609123.MP.jpg",
        "00000IMG_00000_BURST20210314151609123_COVER.jpg",
        "DJI_20210314151609_0001_D.JPG",
        "WP_20210314_15_16_09_Pro.jpg",
        "2021-03-14 15.16.09.jpg",
        "WhatsApp Image 2021-03-14 at 15.16.09 (2).jpeg",
        "WhatsApp Image 2021-03-14 at 3.16.09 PM.jpeg",
        "signal-2021-03-14-151609_002.jpeg",
        "signal-2021-03-14-15-16-09-123.jpg",
        "photo_2021-03-14_15-16-09.jpg",
        "photo_12@14-03-2021_15-16-09.jpg",
        "Screenshot_20210314-151609_Chrome.png",
        "Screenshot_2021-03-14-15-16-09-123_com.android.chrome.jpg",
        "Screenshot 2021-03-14 151609.png",
        "Screenshot 2021-03-14 at 3.16.09\u202fPM.png",
        "Screenshot from 2021-03-14 15-16-09.png",
        "Bildschirmfoto 2021-03-14 um 15.16.09.png",
        "Capture d’e\u0301cran 2021-03-14 a\u0300 15.16.09.png",
        "Captura de pantalla 2021-03-14 a las 15.16.09.png",
    ],
)
def test_a_name_gives_the_time(name):
    assert time_in_name(name).isoformat() == "2021-03-14T15:16:09"


@pytest.mark.parametrize(
    "name", ["IMG-20210314-WA0002.jpg", "2021-03-14 Zoo 003.jpg", "scan_20210314_987654.tif"]
)
def test_a_name_gives_the_day(name):
    assert time_in_name(name).isoformat() == "2021-03-14T00:00:00"


@pytest.mark.parametrize(
    "name",
    [
        "IMG_2021.jpg",
        "IMG_20211345_101500.jpg",
        "IMG_20990314_101500.jpg",
        "50123-03-14.jpg",
        "1615723200123.jpg",
        "2021031412.jpg",
        "20210314996699.jpg",
        "received_2021031410150012.jpeg",
        "20210314101500123.jpg",
        "000020210314.jpg",
        "20110512_8f3a9c1b2d.jpg",
        "3fa20120304bc9e1d7a0.jpg",
        "20120304-AB12-4C3D-9E8F-0123456789AB.jpeg",
        "20120304_10153829_2837461928374_n.jpg",
    ],
)
def test_other_numbers_are_no_dates(name):
    assert time_in_name(name) is None


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("2021:03:14 15:16:09", "2021-03-14T15:16:09"),
        ("2021-03-14T15:16:09.25+09:00", "2021-03-14T15:16:09"),
        ("20210314 151609+0200", "2021-03-14T15:16:09"),
        ("2021/3/4 5:16", "2021-03-04T05:16:00"),
        ("2021:03:14   :  :  ", "2021-03-14T00:00:00"),
        ("1975-02", "1975-02-01T00:00:00"),
        ("1975", "1975-01-01T00:00:00"),
        ("50123:03:14 15:16:09", None),
        ("20123-03-14", None),
        ("2021031415160912345", None),
        ("9999:01:01 00:00:00", None),
    ],
)
def test_stated_times(text, time):
    assert (parse_time(text) and parse_time(text).isoformat()) == time


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("2021:03:14 15:16:09", "2021-03-14T15:16:09"),
        ("Sun, 14 Mar 2021 15:16:09 +0100", "2021-03-14T15:16:09"),
        ("Sun 14 Mar 2021 03:16:09 PM CET", "2021-03-14T15:16:09"),
        ("03/04/2021", None),
        ("14 March", None),
        ("maybe later", None),
    ],
)
@pytest.mark.parametrize("after_pixels", [False, True])
def test_a_pngs_creation_time(text, time, after_pixels, tmp_path):
    chunks = PngInfo()
    chunks.add_text("Creation Time", text)
    Image.new("RGB", (3, 2)).save(path := tmp_path / "a.png", pnginfo=chunks)
    if after_pixels:
        data = path.read_bytes()
        end = data.index(b"IDAT") - 4
        path.write_bytes(data[:33] + data[end:-12] + data[33:end] + data[-12:])
    assert read_metadata(path).get("taken") == time


@pytest.mark.parametrize(
    ("name", "original", "modified", "gps", "taken"),
    [
        ("IMG-20200202-WA1.jpg", "2019:01:01 01:01:01", "", "", "2019-01-01T01:01:01"),
        ("IMG-20200202-WA1.jpg", "", "2023:03:03 03:03:03", "", "2020-02-02T00:00:00"),
        ("a.jpg", "0000:00:00 00:00:00", "2023:03:03 03:03:03", "", "2023-03-03T03:03:03"),
        ("a.jpg", "", "2023:03:03 03:03:03", "2021:03:14", "2021-03-14T10:15:00"),
        ("a.jpg", "", "2021:03:14 19:15:02", "2021:03:14", "2021-03-14T19:15:02"),
    ],
)
def test_the_likeliest_date_wins(name, original, modified, gps, taken, tmp_path):
    exif = Image.Exif()
    exif[306], exif.get_ifd(0x8769)[36867] = modified, original
    exif.get_ifd(0x8825).update({7: (10.0, 15.0, 0.0), 29: gps})
    Image.new("RGB", (3, 2)).save(tmp_path / name, exif=exif)
    assert read_metadata(tmp_path / name)["taken"] == taken
