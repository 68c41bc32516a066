"""EXIF's eight orientations."""

from PIL import Image

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def turned(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def turned_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return size[::-1] if orientation > 4 else size


def turn_between(shown: int, wanted: int) -> int:
    """What turns an image that is shown in one orientation into the other."""
    corners = Image.frombytes("L", (2, 2), bytes(range(4)))
    start, goal = turned(corners, shown), turned(corners, wanted)
    return next(turn for turn in range(1, 9) if turned(start, turn) == goal)
