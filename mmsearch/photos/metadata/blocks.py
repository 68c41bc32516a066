"""Find a file's blocks of EXIF, XMP and IPTC without decoding its pixels."""

import re
from typing import BinaryIO

from PIL import Image
from PIL.ExifTags import IFD, Base

from mmsearch.photos.decoding.opening import is_raw, open_image
from mmsearch.photos.metadata.containers import Exif, number, png_chunks

_HEAD_BYTES = 1 << 19
_PNG_XMP = b"XML:com.adobe.xmp\0\0"
_PNG_CREATED = b"Creation Time\0"


class Blocks:
    """`shot` is EXIF's own directory, and `created` is a PNG's "Creation Time"."""

    def __init__(self, exif: Exif, xmp: bytes | str, iptc: bytes = b"", created: str = "") -> None:
        self.main, self.shot, self.gps = exif.main, exif.child(IFD.Exif), exif.child(IFD.GPSInfo)
        self.xmp: bytes | str = exif.main.get(Base.XMLPacket, xmp)
        self.iptc: bytes = exif.main.get(Base.IPTCNAA, iptc)
        self.created = created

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
    return Blocks(Exif(exif), xmp, info.get("photoshop", {}).get(0x0404, b""), created)


def file_blocks(stream: BinaryIO) -> Blocks:
    """Most RAW files are TIFF. CR3 has a box for each directory, and RAF has a JPEG's EXIF."""
    if not is_raw(stream):
        return blocks_of(open_image(stream), stream)
    stream.seek(0)
    blocks = blocks_within(head := stream.read(_HEAD_BYTES))
    if head[4:12] == b"ftypcrx ":
        directories = (Exif(head.partition(box)[2]).main for box in (b"CMT1", b"CMT2", b"CMT4"))
        blocks.main, blocks.shot, blocks.gps = directories
    return Blocks(tiff, blocks.xmp) if (tiff := Exif(stream)).main else blocks


def blocks_within(data: bytes) -> Blocks:
    """The first XMP packet, and the EXIF of the first JPEG, wherever they lie."""
    xmp = data[max(data.find(b"<x:xmpmeta"), 0) : data.find(b"</x:xmpmeta>") + 12]
    return Blocks(Exif(data.partition(b"Exif\0\0")[2]), xmp)
