"""Find a file's blocks of EXIF, XMP and IPTC without decoding its pixels."""

import re
from dataclasses import dataclass, replace
from typing import BinaryIO

from PIL import Image
from PIL.ExifTags import IFD, Base

from mmsearch.photos.decoding.opening import open_image
from mmsearch.photos.decoding.raw import is_raw
from mmsearch.photos.metadata.containers import png_chunks
from mmsearch.photos.metadata.exif import Exif, Tags, number

_HEAD_BYTES = 1 << 19
_PNG_XMP = b"XML:com.adobe.xmp\0\0"
_PNG_CREATED = b"Creation Time\0"


@dataclass(frozen=True)
class Blocks:
    main: Tags
    shot: Tags  # EXIF's own directory
    gps: Tags
    xmp: bytes | str
    iptc: bytes
    created: str = ""  # a PNG's "Creation Time"

    @property
    def orientation(self) -> int:
        """EXIF's 1 to 8."""
        value = number(self.main, Base.Orientation)
        if value is None:
            text = self.xmp if isinstance(self.xmp, str) else self.xmp.decode("latin-1")
            found = re.search(r"""tiff:Orientation(?:=["']|>)(\d)""", text)
            value = int(found[1]) if found else 1
        return int(value) if value in range(1, 9) else 1


def blocks_of(image: Image.Image, stream: BinaryIO | None = None) -> Blocks:
    """`stream` is the file that `image` was opened from, where that is still at hand."""
    info = image.info
    exif = info.get("exif") or b""
    xmp = info.get("xmp") or info.get("XML:com.adobe.xmp") or b""
    created = info.get("Creation Time", "")
    if image.format == "TIFF" and stream:
        exif = stream
    elif image.format == "PNG" and stream:
        for kind, _, length in png_chunks(stream):  # these may follow the pixels
            if kind == b"eXIf" and not exif:
                exif = stream.read(min(length, _HEAD_BYTES))
            elif kind in (b"iTXt", b"tEXt"):
                chunk = stream.read(min(length, _HEAD_BYTES))
                if not xmp and chunk.startswith(_PNG_XMP):
                    xmp = chunk.removeprefix(_PNG_XMP)
                elif not created and chunk.startswith(_PNG_CREATED):
                    created = chunk.rpartition(b"\0")[2].decode("latin-1")
    if not exif and (profile := info.get("Raw profile type exif")):  # ImageMagick's
        exif = bytes.fromhex("".join(re.findall("[0-9a-f]{2}", profile.split("\n", 3)[-1])))
    iptc = info.get("photoshop", {}).get(0x0404, b"")
    return replace(_blocks(Exif(exif), xmp, iptc), created=created)


def file_blocks(stream: BinaryIO) -> Blocks:
    return raw_blocks(stream) if is_raw(stream) else blocks_of(open_image(stream), stream)


def raw_blocks(stream: BinaryIO) -> Blocks:
    """Most RAW files are TIFF. CR3 has a box for each directory, and RAF has a JPEG's EXIF."""
    stream.seek(0)
    within = blocks_within(head := stream.read(_HEAD_BYTES))
    if head[4:12] == b"ftypcrx ":
        main, shot, gps = (Exif(head.partition(box)[2]).main for box in (b"CMT1", b"CMT2", b"CMT4"))
        return Blocks(main, shot, gps, within.xmp, b"")
    tiff = Exif(stream)
    return _blocks(tiff, within.xmp, b"") if tiff.main else within


def blocks_within(data: bytes) -> Blocks:
    """The first XMP packet, and the EXIF of the first JPEG, wherever they lie."""
    xmp = data[max(data.find(b"<x:xmpmeta"), 0) : data.find(b"</x:xmpmeta>") + 12]
    return _blocks(Exif(data.partition(b"Exif\0\0")[2]), xmp, b"")


def _blocks(exif: Exif, xmp: bytes | str, iptc: bytes) -> Blocks:
    return Blocks(
        exif.main,
        exif.child(IFD.Exif),
        exif.child(IFD.GPSInfo),
        exif.main.get(Base.XMLPacket, xmp),
        exif.main.get(Base.IPTCNAA, iptc),
    )
