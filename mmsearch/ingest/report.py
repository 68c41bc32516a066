"""What an `add` says that it did."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Outcome = Literal["added", "updated", "moved", "unchanged", "missing"]


@dataclass(frozen=True)
class AddReport:
    """How many photos met each fate, and which were left out.

    >>> report = photos.add("~/Pictures")
    >>> report.added, report.skipped
    """

    added: int = 0
    updated: int = 0  # its pixels or its sidecar changed, or its id was given again
    moved: int = 0
    unchanged: int = 0
    missing: int = 0  # gone from the folders given, and not yet pruned
    skipped: list[tuple[Any, str]] = field(default_factory=list)  # (path, id or position, reason)
    offline: list[Path] = field(default_factory=list)  # known folders that are absent or empty
    ids: list[str | None] = field(default_factory=list)  # of each image or vector; None if skipped
    passed_over: dict[str, int] = field(default_factory=dict)  # by kind, or by why they are hidden

    def __repr__(self) -> str:
        offline = f", {len(self.offline)} offline" if self.offline else ""
        passed = f", {sum(self.passed_over.values())} passed over" if self.passed_over else ""
        return (
            f"<mmsearch.AddReport: {self.added} added, {self.updated} updated, {self.moved} moved, "
            f"{self.unchanged} unchanged, {self.missing} missing, "
            f"{len(self.skipped)} skipped{passed}{offline}>"
        )


class Interrupted(KeyboardInterrupt):
    """Ctrl-C while adding. `report` counts what was saved.

    >>> try:
    ...     photos.add("~/Pictures")
    ... except mmsearch.Interrupted as error:
    ...     print(error.report.added)
    """

    def __init__(self, report: AddReport) -> None:
        saved = report.added + report.updated + report.moved
        super().__init__(f"{saved:,} photos were saved. Add again to finish the rest.")
        self.report = report


@dataclass
class Tally:
    """A report in the making. Count only what has been committed."""

    counts: Counter[Outcome] = field(default_factory=Counter)
    skipped: list[tuple[Any, str]] = field(default_factory=list)
    offline: list[Path] = field(default_factory=list)
    ids: list[str | None] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)

    def report(self) -> AddReport:
        counts: dict[str, Any] = {str(name): count for name, count in self.counts.items()}
        lists: dict[str, Any] = {"skipped": self.skipped, "offline": self.offline, "ids": self.ids}
        return AddReport(**counts, **lists, passed_over=dict(self.passed_over.most_common()))


@contextmanager
def tallying() -> Iterator[Tally]:
    tally = Tally()
    try:
        yield tally
    except KeyboardInterrupt as interrupt:
        raise Interrupted(tally.report()).with_traceback(interrupt.__traceback__) from None
