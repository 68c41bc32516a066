"""The fields in XMP, whether it is inside a photo or beside it."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring

from mmsearch.photos.metadata.fields import Fields, degrees

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_ACDSEE_REGION = "{http://ns.acdsee.com/regions/}"
_DC = "{http://purl.org/dc/elements/1.1/}"
_DIGIKAM = "{http://www.digikam.org/ns/1.0/}"
_EXIF = "{http://ns.adobe.com/exif/1.0/}"
_IPTC = "{http://iptc.org/std/Iptc4xmpExt/2008-02-29/}"
_LIGHTROOM = "{http://ns.adobe.com/lightroom/1.0/}"
_MICROSOFT_REGION = "{http://ns.microsoft.com/photo/1.2/t/Region#}"
_MWG_REGION = "{http://www.metadataworkinggroup.com/schemas/regions/}"
_PHOTOSHOP = "{http://ns.adobe.com/photoshop/1.0/}"
_TIFF = "{http://ns.adobe.com/tiff/1.0/}"
_XMP = "{http://ns.adobe.com/xap/1.0/}"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"

# Each program's list of keywords with their parents, and what it puts between the levels.
_HIERARCHIES = {
    _LIGHTROOM + "hierarchicalSubject": "|",
    _DIGIKAM + "TagsList": "/",
    "{http://ns.microsoft.com/photo/1.0/}LastKeywordXMP": "/",
    "{http://ns.microsoft.com/photo/1.0}LastKeywordXMP": "/",
}
_BOOKKEEPING = ("darktable|", "_Digikam_Internal_Tags_")

Properties = dict[str, list[str]]


def xmp_fields(packet: bytes | str) -> Fields:
    root = _parse(packet.decode(errors="replace") if isinstance(packet, bytes) else packet)
    if root is None:
        return
    values: Properties = {}
    for description in (each for rdf in root.iter(_RDF + "RDF") for each in rdf):
        values |= _properties(description)
    first = {name: items[0] for name, items in values.items()}
    yield "title", first.get(_DC + "title") or first.get(_PHOTOSHOP + "Headline")
    yield "description", first.get(_DC + "description")
    yield "keywords", [*values.get(_DC + "subject", ()), *_levels(values)]
    yield "people", [*values.get(_IPTC + "PersonInImage", ()), *_faces(root)]
    yield "rating", first.get(_XMP + "Rating")
    yield "taken", first.get(_EXIF + "DateTimeOriginal")
    yield "taken", first.get(_PHOTOSHOP + "DateCreated")
    yield "digitised", first.get(_XMP + "CreateDate")
    yield "camera", (first.get(_TIFF + "Make", ""), first.get(_TIFF + "Model", ""))
    yield "orientation", first.get(_TIFF + "Orientation")
    yield "stored_size", (first.get(_TIFF + "ImageWidth"), first.get(_TIFF + "ImageLength"))
    axes = (_EXIF + "GPSLatitude", _EXIF + "GPSLongitude")
    yield "place", tuple(_angle(first.get(axis, ""), first.get(axis + "Ref", "")) for axis in axes)
    locations = [*root.iter(_IPTC + "LocationShown"), *root.iter(_IPTC + "LocationCreated")]
    for field, old, new in (
        ("city", "City", "City"),
        ("region", "State", "ProvinceState"),
        ("country", "Country", "CountryName"),
    ):
        yield field, first.get(_PHOTOSHOP + old)
        for location in locations:
            yield from ((field, each[_IPTC + new][0]) for each in _having(location, _IPTC + new))


def _parse(packet: str) -> Element | None:
    # Writers pad the packet, and some leave rubbish around it.
    found = re.search(r"<(\w+:x[am]pmeta|rdf:RDF)\b", packet)
    if not found:
        return None
    end = packet.rfind(f"</{found[1]}>")
    if end < 0:
        raise ValueError("it is cut short")
    return fromstring(f"{packet[found.start() : end]}</{found[1]}>")


def _properties(element: Element) -> Properties:
    """XMP writes a property as an attribute or as a child, and means the same."""
    attributes = {name: [value] for name, value in element.attrib.items()}
    return attributes | {child.tag: _items(child) for child in element}


def _items(element: Element) -> list[str]:
    items = sorted(element.iter(_RDF + "li"), key=lambda item: item.get(_LANGUAGE) != "x-default")
    return [(item.text or "").strip() for item in items or [element]]


def _having(root: Element, name: str) -> Iterator[Properties]:
    """Each structure, at any depth, that has the property `name`."""
    for element in root.iter():
        if name in element.attrib or any(child.tag == name for child in element):
            yield _properties(element)


def _levels(values: Properties) -> Iterator[str]:
    for name, separator in _HIERARCHIES.items():
        for path in values.get(name, ()):
            if not path.startswith(_BOOKKEEPING):
                yield from path.split(separator)


def _faces(root: Element) -> Iterator[str]:
    for space in (_MWG_REGION, _ACDSEE_REGION):
        for region in _having(root, space + "Name"):
            if region.get(space + "Type", ["Face"])[0] in ("Face", "Pet"):  # not Focus or BarCode
                yield from region[space + "Name"]
    for name in (_MICROSOFT_REGION + "PersonDisplayName", _IPTC + "PersonName"):
        yield from (person[name][0] for person in _having(root, name))


def _angle(angle: str, side: str) -> float | None:
    """From "43,28.05N", "43,28,3N", "-43.4675", or "43/1 28/1 3/1" with the side given apart."""
    numbers = re.findall(r"(\d+(?:\.\d+)?)(?:/(\d*[1-9]\d*))?", angle)
    parts = tuple(float(above) / float(below or 1) for above, below in numbers)
    letter = re.search(r"(?i)(?<![a-z])([nsew])(orth|outh|ast|est)?(?![a-z])", angle)
    return degrees(parts, "S" if "-" in angle else letter[1] if letter else side.strip())
