"""`videos=` and `ocr=`: what this `add` was told, or else what a folder was last told."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from mmsearch.arguments import check_choice, warn
from mmsearch.catalog import photos
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.roots import Roots, folders_above
from mmsearch.errors import MissingExtraError

MODULES = {"videos": ("av",), "ocr": ("rapidocr", "onnxruntime")}  # by the name of each extra


@dataclass(frozen=True)
class Choice:
    name: str
    given: bool | None
    stored: dict[int, bool]  # by root

    @property
    def may_be_on(self) -> bool:
        return any(self.stored.values()) if self.given is None else self.given

    def is_on(self, roots: Roots, path: bytes) -> bool:
        """The innermost folder that was told anything decides."""
        if self.given is not None or not self.stored:
            return bool(self.given)
        return next(
            (self.stored[r.number] for r in roots.above(path) if r.number in self.stored), False
        )

    def remember(self, catalog: Catalog, roots: Roots, folders: frozenset[bytes]) -> None:
        """For these folders, and in place of what the folders inside them were told."""
        beneath = [r for r in roots.here() if not folders.isdisjoint(folders_above(r.path))]
        wanted = {r.number: self.given if r.path in folders else None for r in beneath}
        changed = {n: is_on for n, is_on in wanted.items() if self.stored.get(n) != is_on}
        if self.given is not None and changed:
            with catalog.write() as writer:
                for number, is_on in changed.items():
                    writer.save_choice(self.name, number, is_on)


def read_choice(catalog: Catalog, name: str, given: Any) -> Choice:
    check_choice(name, given, (None, True, False))
    stored = photos.choices(catalog.database).get(name, {}) if catalog.exists() else {}
    choice = Choice(name, given if given is None else bool(given), stored)
    if not choice.may_be_on or all(map(find_spec, MODULES[name])):
        return choice
    missing = MissingExtraError(f"{name}=True", name)
    if given:
        raise missing
    warn(f"A folder was added with {name}=True, which is left out this time. {missing}")
    return Choice(name, None, {})
