"""What can go wrong. Every message names the cause and the fix."""


class MMSearchError(Exception):
    """The base of every error that mmsearch raises on purpose.

    >>> try:
    ...     mmsearch.Collection("no/such/collection").search("a dog")
    ... except mmsearch.MMSearchError as error:
    ...     print(error)
    """


class InputError(MMSearchError, ValueError):
    """An argument cannot be used as given."""


class PhotoError(MMSearchError):
    """An image cannot be read. `reason` is the cause and the fix, without the image's name."""

    def __init__(self, reason: str, *, name: str | None = None) -> None:
        super().__init__(f"Cannot read {name}: {reason}" if name else reason)
        self.reason = reason


class ModelError(MMSearchError):
    """A model cannot be downloaded, loaded or used for this."""


class CollectionError(MMSearchError):
    """A collection is absent, busy, damaged or from a newer release."""


class DatasetError(MMSearchError):
    """Captioned data cannot be read."""


class MissingExtraError(MMSearchError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(
            f"{purpose} needs the '{extra}' extra. "
            f'In your clone of mmsearch, run: pip install ".[{extra}]"'
        )
