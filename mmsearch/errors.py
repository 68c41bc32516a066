"""What can go wrong. Every message names the cause and the fix."""


class MMSearchError(Exception):
    """The base of every error that mmsearch raises on purpose.

    >>> try:
    ...     mmsearch.Collection("no/such/collection").search("a dog")
    ... except mmsearch.MMSearchError as error:
    ...     print(error)
    """


class InputError(MMSearchError, ValueError):
    """An argument cannot be used as given.

    >>> try:
    ...     photos.get(k=0)
    ... except mmsearch.InputError as error:
    ...     print(error)
    """


class PhotoError(MMSearchError):
    """An image cannot be read. `reason` is the cause and the fix, without the image's name.

    >>> try:
    ...     photos.search(image=b"not an image")
    ... except mmsearch.PhotoError as error:
    ...     print(error.reason)
    """

    def __init__(self, reason: str, *, name: str | None = None) -> None:
        super().__init__(f"Cannot read {name}: {reason}" if name else reason)
        self.reason = reason


class ModelError(MMSearchError):
    """A model cannot be downloaded, loaded or used for this.

    >>> try:
    ...     mmsearch.load_model("no/such/checkpoint")
    ... except mmsearch.ModelError as error:
    ...     print(error)
    """


class CollectionError(MMSearchError):
    """A collection is absent, busy, damaged or from a newer release.

    >>> try:
    ...     mmsearch.Collection("no/such/collection").info()
    ... except mmsearch.CollectionError as error:
    ...     print(error)
    """


class DatasetError(MMSearchError):
    """Captioned data cannot be read.

    >>> try:
    ...     mmsearch.load_dataset("no/such/folder")
    ... except mmsearch.DatasetError as error:
    ...     print(error)
    """


class MissingExtraError(MMSearchError, ImportError):
    """An optional dependency is not installed.

    >>> try:
    ...     import mmsearch.display.plots
    ... except mmsearch.MissingExtraError as error:
    ...     print(error)
    """

    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(
            f"{purpose} needs the '{extra}' extra. "
            f'In your clone of mmsearch, run: pip install ".[{extra}]"'
        )
        self._given = purpose, extra

    def __reduce__(self) -> tuple[type, tuple[str, str]]:  # so that a worker process can raise it
        return type(self), self._given


def first_line(error: BaseException) -> str:
    """Of a library's error, to quote in one of ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
