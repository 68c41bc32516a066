"""What `add` was given: folders, files, and the choices that a folder remembers."""

import os
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from mmsearch.arguments import as_list, as_user_path, check_choice, warn
from mmsearch.catalog import photos
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.roots import (
    Roots,
    as_path,
    file_key,
    folder_key,
    folders_above,
    is_online,
    name_of,
    parent_of,
    read_roots,
)
from mmsearch.errors import InputError, MissingExtraError, PhotoError
from mmsearch.ingest.destination import save_roots
from mmsearch.photos.finding.walk import Exclusions
from mmsearch.photos.source import refuse_url

MODULES = {"videos": ("av",), "ocr": ("rapidocr", "onnxruntime")}  # by the name of each extra

ByFolder = dict[bytes, dict[str, Any]]  # the choices of each folder, by the option's name


@dataclass(frozen=True)
class Targets:
    folders: frozenset[bytes]  # these and the files are absolute paths
    files: list[bytes]
    exclude: list[str] | None
    switches: dict[str, Any]  # those of `videos` and `ocr` that hold for everything in this call
    unavailable: frozenset[str]  # those that a folder wants, but whose extra is not installed

    def with_files(self, more: list[bytes]) -> Self:
        return replace(self, files=self.files + more)

    def covers(self, key: bytes) -> bool:
        return not self.folders.isdisjoint(folders_above(key))

    def applied_to(self, stored: ByFolder) -> ByFolder:
        """A switch replaces those of the folders inside. A list of exclusions is a folder's own."""
        by_folder = {folder: dict(choices) for folder, choices in stored.items()}
        for folder in filter(self.covers, stored):
            for name in self.switches:
                by_folder[folder].pop(name, None)
        for folder in self.folders:
            own = by_folder[folder] = by_folder.get(folder, {}) | self.switches
            if self.exclude:
                own["exclude"] = [_within(folder, pattern) for pattern in self.exclude]
            elif self.exclude is not None:
                own.pop("exclude", None)
        return {folder: choices for folder, choices in by_folder.items() if choices}


class Choices:
    """What holds for each path: as this call says, or else as its folders were last told."""

    def __init__(self, targets: Targets, stored: ByFolder) -> None:
        self.stored, self.by_folder, self._targets = stored, targets.applied_to(stored), targets
        self.lists = {
            folder: Exclusions(choices["exclude"], as_path(folder))
            for folder, choices in self.by_folder.items()
            if "exclude" in choices
        }
        self._lists_above = cache(lambda key: [f for f in folders_above(key) if f in self.lists])
        self._excludes_folder = cache(self.excludes)

    def switch(self, name: str, key: bytes) -> Any:
        if name in self._targets.unavailable:
            return False
        return self._targets.switches.get(name, innermost(self.stored, name, key))

    def is_on_anywhere(self, name: str) -> bool:
        return any(self.switch(name, folder) for folder in (b"", *self.stored))

    def excludes(self, key: bytes) -> bool:
        """The list of every folder above a path counts, so that no list undoes another."""
        folder, path = parent_of(key), key.rstrip(b"/")
        above = self._lists_above(folder)
        is_listed = any(path[len(each) :] in self.lists[each] for each in above)
        return is_listed or (bool(above) and self._excludes_folder(folder))


def innermost(by_folder: ByFolder, name: str, key: bytes) -> Any:
    above = (by_folder.get(folder, {}) for folder in folders_above(key))
    return next((choices[name] for choices in above if name in choices), False)


def read_choices(catalog: Catalog, roots: Roots) -> ByFolder:
    """Another machine's root counts until this one has its own at that path."""
    own, by_folder = {root.path for root in roots if root.here}, ByFolder()
    for name, by_root in photos.choices(catalog.database).items():
        for root in map(roots.__getitem__, filter(roots.__contains__, by_root)):
            if root.here or root.path not in own:
                by_folder.setdefault(root.path, {})[name] = by_root[root.number]
    return by_folder


def save_choices(catalog: Catalog, old: ByFolder, new: ByFolder) -> None:
    """A folder that is no root yet, such as an empty one, becomes a root that guards no files."""
    changed = [folder for folder in sorted({*old, *new}) if old.get(folder) != new.get(folder)]
    if not changed:
        return
    rootless = set(changed).difference(root.path for root in read_roots(catalog.database).here())
    save_roots(catalog, [(None, "part", folder) for folder in sorted(rootless)])
    with catalog.write() as writer:
        for root in read_roots(catalog.database).here():
            if (choices := new.get(root.path, {})) != old.get(root.path, {}):
                for name in ("exclude", *MODULES):
                    writer.save_choice(name, root.number, choices.get(name))


def check_targets(catalog: Catalog, paths: Any, exclude: Any, videos: Any, ocr: Any) -> Targets:
    roots = read_roots(catalog.database) if catalog.exists() else Roots([])
    switches, unavailable = _check_switches(catalog, {"videos": videos, "ocr": ocr})
    folders, files = set(), set()
    own = Path(os.path.realpath(catalog.folder))
    for given in as_list(paths):
        path = roots.canonical(as_user_path(given, "A folder or file to add"))
        if path == own:
            raise InputError(
                f"{path} is the collection's own folder. Keep the collection elsewhere, as in "
                "Collection('indexes/holiday').add('~/Pictures')."
            )
        if os.path.isdir(path) or _may_be_offline(folder_key(path), roots):
            folders.add(folder_key(path))
        elif os.path.lexists(path):
            files.add(file_key(path))
        else:
            try:
                refuse_url(os.fsdecode(given))
            except PhotoError as error:
                raise InputError(f"Cannot add {given}: {error.reason}") from None
            raise InputError(f"{path} does not exist. Check the path, and plug in its drive.")
    if exclude is not None:
        Exclusions(exclude := as_list(exclude), own)  # refuses a bad pattern
        exclude = list(map(os.fspath, exclude))
        beside = cache(lambda folder: Exclusions(exclude, as_path(folder)))
        files = {key for key in files if name_of(key) not in beside(parent_of(key))}
    return Targets(frozenset(folders), sorted(files), exclude, switches, unavailable)


def _check_switches(
    catalog: Catalog, given: dict[str, Any]
) -> tuple[dict[str, Any], frozenset[str]]:
    stored = photos.choices(catalog.database) if catalog.exists() else {}
    switches, unavailable = {}, set()
    for name, value in given.items():
        if name == "ocr" and isinstance(value, str | list | tuple | set):
            from mmsearch.photos.ocr import check_languages

            check_languages(languages := sorted(set(map(str, as_list(value)))))
            switches[name] = languages or False
        elif value is not None:
            check_choice(name, value, (None, True, False))
            switches[name] = bool(value)
        is_wanted = switches.get(name, any(stored.get(name, {}).values()))
        if is_wanted and not all(map(find_spec, MODULES[name])):
            missing = MissingExtraError(f"{name}=True", name)
            if name in switches:
                raise missing
            warn(f"A folder was added with {name}=True, which is left out this time. {missing}")
            unavailable.add(name)
    return switches, frozenset(unavailable)


def _within(folder: bytes, pattern: str) -> str:
    """A whole path is kept as one within the folder, so that it still holds if the folder moves."""
    if os.path.isabs(path := os.path.expanduser(pattern)):
        for key in map(file_key, (Path(path), Path(os.path.realpath(path)))):
            if key.startswith(folder):
                return os.fsdecode(key[len(folder) - 1 :])
    return pattern


def _may_be_offline(key: bytes, roots: Roots) -> bool:
    if os.path.exists(key[:-1]):
        return False
    related = (root for root, _ in roots.spans([key]) if root.kind != "part")
    return any(not is_online(root.path) for root in related)
