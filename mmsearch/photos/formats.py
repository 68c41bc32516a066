"""Which files are photos, by their names or their first bytes."""

import re


def _suffixes(names: str) -> frozenset[bytes]:
    return frozenset(names.encode().split())


# What a camera writes beside a RAW file.
DEVELOPED = _suffixes("jpg jpeg jpe jfif heic heif hif")
RAW = _suffixes(
    "3fr arw cr2 cr3 crw dcr dng erf fff iiq k25 kdc mef mos mrw nef nrw orf pef raf raw rw2 rwl "
    "sr2 srf srw x3f"
)
PHOTOS = DEVELOPED | RAW | _suffixes("apng avif bmp dib gif jif mpo png tif tiff webp")

# Never opened: common neighbours of photos, and images that are only a program's working copies.
NOT_PHOTOS = _suffixes(
    "3gp 7z aae avi bak c crdownload css csv db doc docx dop flac gpx gz h htm html ini "
    "jpg_original js json lock log lrcat lrprev lrv m2ts m4a m4v md mkv mov mp3 mp4 mpg mts npy "
    "part pdf pp3 psd py pyc sqlite svg tar thm tmp ts txt wav webm wmv xls xlsx xml xmp yaml zip"
)

SIGNATURE_BYTES = 16
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0"
    rb"|....ftyp(heic|heix|mif1|avif)",
    re.DOTALL,
)
_RAW_SIGNATURE = re.compile(
    rb"II\*\0....CR|....ftypcrx |II\x1a\0\0\0HEAPCCDR|FUJIFILMCCD-RAW|IIR[OS]|MMOR|IIU\0|\0MRM"
    rb"|FOVb",
    re.DOTALL,
)


def suffix_of(name: bytes) -> bytes:
    _, dot, suffix = name.rpartition(b".")
    return suffix.lower() if dot else b""


def starts_as_photo(head: bytes) -> bool:
    return bool(_SIGNATURE.match(head)) or starts_as_raw(head)


def starts_as_raw(head: bytes) -> bool:
    """Many RAW formats start as any TIFF does, and are not recognised here."""
    return bool(_RAW_SIGNATURE.match(head))
