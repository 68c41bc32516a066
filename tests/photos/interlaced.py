"""H.264 in which each field is a picture of its own, as in AVCHD. x264 cannot write that."""

import io
import re
from fractions import Fraction

import av

FIELDS_A_SECOND, FIELDS_A_GROUP = 50, 24


def write_interlaced(path, pictures):
    """Each picture, of 64 x 64, is a field of raw blocks, and then fields that repeat it."""
    packets = [
        _repeat(field) if field else _keyframe(group, picture)
        for group, picture in enumerate(pictures)
        for field in range(FIELDS_A_GROUP)
    ]
    joined = io.BytesIO(b"".join(packets))
    with av.open(joined, format="h264") as source, av.open(path, "w", "mpegts") as file:
        stream = file.add_stream_from_template(source.streams.video[0])
        for time, data in enumerate(packets):
            packet = av.Packet(data)
            packet.stream, packet.time_base = stream, Fraction(1, FIELDS_A_SECOND)
            packet.pts, packet.dts, packet.duration = time, time, 1
            packet.is_keyframe = time % FIELDS_A_GROUP == 0
            file.mux(packet)


def _keyframe(group, picture):
    timing = f"00001{1:032b}{FIELDS_A_SECOND:032b}10000"
    sequence = f"{77:08b}{30:016b}{_golomb(0, 0, 0, 4, 2)}0{_golomb(3, 1)}00101{timing}1"
    header, blocks = f"{_golomb(0, 7, 0)}000010{_golomb(group % 2)}{0:010b}1", b""
    planes = list(zip(picture.convert("YCbCr").split(), (16, 8, 8), strict=True))
    for y, x in ((y, x) for y in range(2) for x in range(4)):
        blocks, header = blocks + _bytes(header + _golomb(25)), ""
        for plane, side in planes:
            field = plane.resize((4 * side, 2 * side))
            blocks += field.crop([side * each for each in (x, y, x + 1, y + 1)]).tobytes()
    units = {9: b"\x10", 0x67: _bytes(sequence), 0x68: _bytes("11001110001110001")}
    return _units(units | {0x65: blocks + b"\x80"})


def _repeat(field):
    header = f"{_golomb(0, 5, 0)}{field // 2:04b}1{field % 2}{field:08b}000"
    return _units({9: b"\x30", 0x41: _bytes(header + _golomb(0, 8) + "1")})


def _golomb(*numbers):
    return "".join(f"{n + 1:b}".zfill(2 * (n + 1).bit_length() - 1) for n in numbers)


def _bytes(bits):
    return bytes(int(bits[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(bits), 8))


def _units(units):
    return b"".join(
        b"\0\0\0\1%c%s" % (kind, re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", body))
        for kind, body in units.items()
    )
