"""An image that a reader other than Pillow's decodes."""

from collections.abc import Callable
from typing import Any

from PIL import Image


class DeferredImage(Image.Image):
    """As with Pillow's own files, the size and `info` are known before `load` reads any pixel."""

    def __init__(
        self,
        format: str,
        size: tuple[int, int],
        info: dict[Any, Any],
        decode: Callable[[], Image.Image],
    ) -> None:
        super().__init__()
        self.format, self._size, self._mode, self.info = format, size, "RGB", info
        self._decode = decode

    def load(self) -> Any:
        if self._im is None:
            image = self._decode()
            self.im, self._size, self._mode = image.im, image.size, image.mode
        return super().load()
