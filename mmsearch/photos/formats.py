"""Which files are photos, by their names or their first bytes."""

import os
import re
from importlib.util import find_spec
from unicodedata import normalize


def _suffixes(names: str) -> frozenset[bytes]:
    return frozenset(names.encode().split())


# What a camera writes beside a RAW file.
DEVELOPED = _suffixes("jpg jpeg jpe jfif heic heif hif")
RAW = _suffixes(
    "3fr arw cr2 cr3 crw dcr dng erf fff iiq k25 kdc mef mos mrw nef nrw orf pef raf raw rw2 rwl "
    "sr2 srf srw x3f"
)
PHOTOS = DEVELOPED | RAW | _suffixes("apng avif bmp dib gif jif jxl mpo png psb psd tif tiff webp")

VIDEO = "video"
# The kind of each file that is counted and not read, by its extension. Videos are read on request.
UNREAD = {
    suffix: kind
    for kind, suffixes in {
        VIDEO: "3g2 3gp 3gpp asf avi divx dv f4v flv insv m2t m2ts m4v mkv mod mov mp mp4 mpe mpeg "
        "mpg mts mxf ogm ogv qt rm rmvb tod ts vob vro webm wmv wtv",
        "Affinity": "afdesign afphoto",
        "DDS": "dds",
        "DICOM": "dcm",
        "EPS": "eps",
        "FITS": "fits",
        "GIMP": "xcf",
        "HDR": "hdr",
        "icon": "icns ico",
        "Illustrator": "ai",
        "JPEG 2000": "j2c j2k jp2 jpf jpx",
        "JPEG XR": "jxr wdp",
        "Krita": "kra",
        "Netpbm": "pam pbm pfm pgm pnm ppm",
        "OpenEXR": "exr",
        "PCX": "pcx",
        "QOI": "qoi",
        "SVG": "svg svgz",
        "TGA": "tga",
    }.items()
    for suffix in _suffixes(suffixes)
}
VIDEOS = frozenset(suffix for suffix, kind in UNREAD.items() if kind == VIDEO)
_MAYBE_VIDEOS = _suffixes("mod ts")  # programs have source files that end so
TWINS = RAW | VIDEOS  # what may be one photo with a file that is DEVELOPED

# Never opened: common neighbours of photos, and files that are only a program's working copies.
NOT_PHOTOS = _suffixes(
    "7z aae bak c crdownload css csv db doc docx dop flac gpx gz h htm html ini jpg_original js "
    "json lock log lrcat lrprev lrv m4a md mp3 npy part pdf pp3 py pyc sqlite tar thm tmp txt "
    "wav xls xlsx xml xmp yaml zip"
)

_MPEG = re.compile(rb"(?s)\0\0\x01\xba|(G.{187}){3}|(.{4}G.{187}){3}")  # a program or transport
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0"
    rb"|....ftyp(heic|heix|mif1|avif)|8BPS\0|\0\0\0\x0cJXL ",
    re.DOTALL,
)
RAW_SIGNATURE = re.compile(  # many more start as any TIFF does
    rb"II\*\0....CR|....ftypcrx |II\x1a\0\0\0HEAPCCDR|FUJIFILMCCD-RAW|IIR[OS]|MMOR|IIU\0|\0MRM"
    rb"|FOVb",
    re.DOTALL,
)


def suffix_of(name: bytes) -> bytes:
    _, dot, suffix = name.rpartition(b".")
    return suffix.lower() if dot else b""


def folded(name: bytes | str) -> str:
    """One spelling of a name, whatever its letter case and however its accents are stored."""
    return normalize("NFC", os.fsdecode(name)).lower()


def is_video(path: str | bytes | os.PathLike[str]) -> bool:
    return suffix_of(os.fsencode(path)) in VIDEOS


def how_to_include(kind: str) -> str:
    """What a user can do about files of a kind that is passed over."""
    if kind == VIDEO:
        return "To add them, give --videos."
    if kind not in UNREAD.values():
        return "To add one, restore it in the program that it is from."
    return "Save them as JPEG, PNG or TIFF to add them."


def decoders() -> str:
    """What can be decoded here. When this changes, a file that was skipped deserves another try."""
    extras = {"raw": "rawpy", "jxl+tiff": "imagecodecs", "videos": "av"}
    return "+".join(["decoders 4", *(name for name, module in extras.items() if find_spec(module))])


def is_picture(path: bytes) -> bool:
    """A photo, a video or one of UNREAD. It is opened only if its extension leaves a doubt."""
    suffix = suffix_of(os.path.basename(path))
    if suffix in PHOTOS or (suffix in UNREAD and suffix not in _MAYBE_VIDEOS):
        return True
    with open(path, "rb", buffering=0) as file:
        head = file.read(1024)
    signatures = [_MPEG] if suffix in UNREAD else [_SIGNATURE, RAW_SIGNATURE]
    return any(signature.match(head) for signature in signatures)
