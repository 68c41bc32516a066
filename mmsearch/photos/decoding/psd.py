"""Photoshop files, through the flattened picture that follows their layers.

Pillow's reader has no 16 or 32 bits, and takes a saved selection for transparency.
"""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from PIL import Image

from mmsearch.errors import PhotoError
from mmsearch.photos.decoding.arrays import eight_bits
from mmsearch.photos.decoding.deferred import DeferredImage

_MODES = {1: "L", 2: "P", 3: "RGB", 4: "CMYK", 8: "L", 9: "LAB"}  # 8 is duotone
_TYPES = {8: "u1", 16: ">u2", 32: ">f4"}
_INFO = {1039: "icc_profile", 1058: "exif", 1060: "xmp"}  # by the number of the resource
_VERSION_INFO = 1057


def open_psd(stream: BinaryIO) -> Image.Image:
    version, channels, height, width, bits, kind = struct.unpack(">4xH6xHLLHH", stream.read(26))
    if kind not in _MODES or bits not in _TYPES:
        raise PhotoError("it is a Photoshop file in an unusual mode. Save it in RGB.")
    is_psb, mode = version == 2, _MODES[kind]
    palette = stream.read(int.from_bytes(stream.read(4)))
    resources = dict(_resources(stream.read(int.from_bytes(stream.read(4)))))
    start = stream.seek(int.from_bytes(stream.read(8 if is_psb else 4)), os.SEEK_CUR)  # the layers

    def decode() -> Image.Image:
        if resources.get(_VERSION_INFO, b"")[4:5] == b"\0":  # the picture is only a blank
            raise PhotoError("it holds only layers. Save it with Maximize Compatibility on.")
        stream.seek(start)
        is_packed = stream.read(2) == b"\0\1"
        if is_packed:  # the length of each row comes first
            stream.seek(channels * height * (4 if is_psb else 2), os.SEEK_CUR)
        # Further channels are selections, or a transparency that is laid on white already.
        bands = Image.getmodebands(mode)
        size, codec = (width * bits // 8, bands * height), "packbits" if is_packed else "raw"
        rows = np.asarray(Image.frombytes("L", size, stream.read(), codec, "L"))
        levels = rows.view(_TYPES[bits])
        if bits > 8:
            levels = eight_bits(levels)
        planes = (255 - levels if mode == "CMYK" else levels).reshape(bands, height, width)
        if mode != "P":
            return Image.merge(mode, [Image.fromarray(plane) for plane in planes])
        return Image.fromarray(np.frombuffer(palette, np.uint8).reshape(3, 256).T[planes[0]])

    info = {name: resources[number] for number, name in _INFO.items() if number in resources}
    return DeferredImage("PSD", (width, height), {**info, "photoshop": resources}, decode)


def _resources(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each is a number, a name and a body, padded to even lengths."""
    offset = 0
    while offset + 12 <= len(data):
        number, name_length = struct.unpack_from(">4xHB", data, offset)
        offset += 8 + name_length // 2 * 2
        length = int.from_bytes(data[offset : offset + 4])
        yield number, data[offset + 4 : offset + 4 + length]
        offset += 4 + length + length % 2
