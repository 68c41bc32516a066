"""The same few fields out of EXIF, XMP and IPTC. Each yields (field, value), its best first."""

import re
import struct
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring
from PIL.ExifTags import GPS, Base

from mmsearch.photos.blocks import Blocks
from mmsearch.photos.exif import Tags, number, text

Fields = Iterator[tuple[str, Any]]

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_DC = "{http://purl.org/dc/elements/1.1/}"
_EXIF = "{http://ns.adobe.com/exif/1.0/}"
_PHOTOSHOP = "{http://ns.adobe.com/photoshop/1.0/}"
_TIFF = "{http://ns.adobe.com/tiff/1.0/}"
_XMP = "{http://ns.adobe.com/xap/1.0/}"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"


def exif_shot(blocks: Blocks) -> Fields:
    """What the camera wrote."""
    main, shot, gps = blocks.main, blocks.shot, blocks.gps
    yield "taken", text(shot.get(Base.DateTimeOriginal) or main.get(Base.DateTimeOriginal))
    yield "camera", (text(main.get(Base.Make)), text(main.get(Base.Model)))
    yield "digitised", text(shot.get(Base.DateTimeDigitized))
    latitude = _degrees(gps.get(GPS.GPSLatitude), text(gps.get(GPS.GPSLatitudeRef)))
    longitude = _degrees(gps.get(GPS.GPSLongitude), text(gps.get(GPS.GPSLongitudeRef)))
    yield "place", (latitude, longitude)


def exif_notes(blocks: Blocks) -> Fields:
    """What a person wrote, mostly through Windows Explorer."""
    main = blocks.main
    yield "title", _windows_text(main, Base.XPTitle)
    yield "keywords", _windows_text(main, Base.XPKeywords).split(";")
    yield "rating", number(main, Base.Rating)
    description, model = text(main.get(Base.ImageDescription)), text(main.get(Base.Model))
    if description != model and not re.search(r"DIGITAL CAMERA|SONY DSC|DCIM[\\/\d]", description):
        yield "description", description


def iptc_fields(blocks: Blocks) -> Fields:
    records: dict[int, list[str]] = {}
    data, offset = blocks.iptc, 0
    while data[offset : offset + 1] == b"\x1c" and offset + 5 <= len(data):
        record, dataset, length = struct.unpack_from(">xBBH", data, offset)
        offset += 5 + length
        if record == 2:
            records.setdefault(dataset, []).append(text(data[offset - length : offset]))
    first = {dataset: values[0] for dataset, values in records.items()}
    yield "title", first.get(5) or first.get(105)
    yield "description", first.get(120)
    yield "keywords", records.get(25)
    yield "taken", f"{first.get(55, '')} {first.get(60, '')}"


def xmp_fields(packet: bytes | str) -> Fields:
    xml = packet.decode(errors="replace") if isinstance(packet, bytes) else packet
    # Writers pad the packet, and some leave rubbish around it.
    found = re.search(r"<(\w+:x[am]pmeta|rdf:RDF)\b", xml)
    if not found or (end := xml.rfind(f"</{found[1]}>")) < 0:
        return
    values: dict[str, list[str]] = {}
    root = fromstring(f"{xml[found.start() : end]}</{found[1]}>")
    for rdf in root.iter(_RDF + "RDF"):
        for description in rdf:
            values |= {name: [value] for name, value in description.attrib.items()}
            values |= {element.tag: _items(element) for element in description}
    first = {name: items[0] for name, items in values.items()}
    yield "title", first.get(_DC + "title") or first.get(_PHOTOSHOP + "Headline")
    yield "description", first.get(_DC + "description")
    yield "keywords", values.get(_DC + "subject")
    yield "rating", first.get(_XMP + "Rating")
    yield "taken", first.get(_EXIF + "DateTimeOriginal")
    yield "taken", first.get(_PHOTOSHOP + "DateCreated")
    yield "digitised", first.get(_XMP + "CreateDate")
    yield "camera", (first.get(_TIFF + "Make", ""), first.get(_TIFF + "Model", ""))
    place = (first.get(_EXIF + name, "") for name in ("GPSLatitude", "GPSLongitude"))
    yield "place", tuple(_xmp_degrees(angle) for angle in place)


def _items(element: Element) -> list[str]:
    items = sorted(element.iter(_RDF + "li"), key=lambda item: item.get(_LANGUAGE) != "x-default")
    return [(item.text or "").strip() for item in items or [element]]


def _windows_text(tags: Tags, tag: int) -> str:
    value = tags.get(tag)
    return value.decode("utf-16-le", errors="ignore") if isinstance(value, bytes) else ""


def _degrees(parts: object, side: str) -> float | None:
    if not isinstance(parts, tuple) or not parts:
        return None
    angle = sum(part / 60**place for place, part in enumerate(parts[:3]))
    return -angle if side.upper().startswith(("S", "W")) else angle


def _xmp_degrees(angle: str) -> float | None:
    """From "43,28.05N" or "43,28,3N"."""
    parts = tuple(map(float, re.findall(r"\d+(?:\.\d+)?", angle)))
    return _degrees(parts, "S" if angle.startswith("-") else angle[-1:])
