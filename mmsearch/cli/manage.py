"""The commands that look after a collection: add, refine, info, prune and duplicates."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from mmsearch.arguments import DUPLICATE_SIMILARITY
from mmsearch.cli.filters import folder_option, id_option, taken_option, where_option
from mmsearch.cli.options import (
    device_option,
    encoder_option,
    expand_wildcards,
    given,
    json_option,
    model_option,
    with_collection,
)
from mmsearch.cli.output import counted, note, print_json, row
from mmsearch.photos.formats import how_to_include
from mmsearch.runtime.precision import describe_precision

if TYPE_CHECKING:
    from mmsearch import Collection
    from mmsearch.ingest.report import AddReport

COUNTS = ("added", "updated", "moved", "unchanged", "missing")
SKIPS_SHOWN = 20
KINDS = {
    "exact": "The same bytes:",
    "copy": "The same picture, the largest first:",
    "unconfirmed": "Unconfirmed, so look at these before you delete any:",
    "similar": "Similar, but not all copies:",
}


@click.command()
@click.argument("paths", nargs=-1, required=True, callback=expand_wildcards)
@click.option("--exclude", multiple=True, metavar="PATTERN", help="Pass over what matches.")
@click.option("--videos/--no-videos", default=None, help="Add videos too. A folder remembers it.")
@click.option(
    "--ocr/--no-ocr", default=None, help="Read the text in photos. A folder remembers it."
)
@click.option("--index", metavar="FACTORY", help="A FAISS factory string.  [default: by size]")
@click.option("--cluster", metavar="ADDRESS", help="Encode on this Ray cluster.")
@json_option
@model_option
@encoder_option
@device_option
@with_collection
def add(
    photos: "Collection",
    paths: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Index folders or files. Run it again to refresh them."""
    try:
        report = photos.add(paths, **options)
    except KeyboardInterrupt as interrupt:
        saved = getattr(interrupt, "report", None)
        outcome = f"Saved so far: {_counts(saved)}." if saved else "Finished batches are saved."
        interrupt.add_note(f"{outcome} Run the same command to go on.")
        raise
    if as_json:
        skipped = [{"path": path, "reason": reason} for path, reason in report.skipped]
        counts = {name: getattr(report, name) for name in COUNTS}
        left = {"skipped": skipped, "offline": report.offline, "passed_over": report.passed_over}
        print_json(counts | left)
        return
    for path, reason in report.skipped[:SKIPS_SHOWN]:
        note(f"Skipped {path}: {reason}")
    if (more := len(report.skipped) - SKIPS_SHOWN) > 0:
        note(f"Skipped {more:,} more. --json lists them all.")
    for kind, count in report.passed_over.items():
        note(f"Passed over {counted(count, f'{kind} file')}. {how_to_include(kind)}")
    for folder in report.offline:
        note(f"{folder} is offline. Its photos can still be found.")
    row(f"{_counts(report)}, {len(report.skipped):,} skipped")


def _counts(report: "AddReport") -> str:
    return ", ".join(f"{getattr(report, name):,} {name}" for name in COUNTS)


@click.command()
@id_option
@folder_option
@taken_option
@where_option
@click.option("--cluster", metavar="ADDRESS", help="Do the work on this Ray cluster.")
@model_option
@device_option
@with_collection
def refine(photos: "Collection", **options: Any) -> None:
    """Prepare photos for --effort deep, which is then fast and needs no files."""
    try:
        row(f"Refined {counted(photos.refine(**given(options)), 'photo')}")
    except KeyboardInterrupt as interrupt:
        interrupt.add_note("Finished batches are saved. Run the same command to go on.")
        raise


@click.command()
@json_option
@with_collection
def info(photos: "Collection", as_json: bool) -> None:
    """Say where the collection is and what it holds."""
    summary = photos.info()
    facts = asdict(summary) | {"precision": describe_precision()}
    if as_json:
        print_json(facts)
        return
    for name, value in facts.items():
        if name != "folders" and value is not None:
            row(f"{name:<10} {value:,}" if isinstance(value, int) else f"{name:<10} {value}")
    for folder in summary.folders:
        state = "" if folder.online else ", offline"
        row(f"{'folder':<10} {folder.path} ({counted(folder.photos, 'photo')}{state})")


@click.command()
@with_collection
def prune(photos: "Collection") -> None:
    """Forget the photos that the last add found missing.

    Photos on an unplugged drive are kept, and no file is touched.
    """
    try:
        row(f"Forgot {counted(photos.prune(), 'missing photo')}")
    except KeyboardInterrupt as interrupt:
        interrupt.add_note("Run the same command to finish.")
        raise


@click.command()
@click.option(
    "--similarity",
    type=float,
    default=DUPLICATE_SIMILARITY,
    show_default=True,
    help="The least cosine between near copies.",
)
@click.option(
    "--bursts/--no-bursts",
    default=None,
    help="Also group other shots that are as similar.  [default: if --similarity is lowered]",
)
@json_option
@model_option
@device_option
@with_collection
def duplicates(photos: "Collection", similarity: float, bursts: bool | None, as_json: bool) -> None:
    """List exact and near copies, a blank line between groups."""
    groups = photos.duplicates(similarity=similarity, bursts=bursts)
    if as_json:
        print_json([[hit.to_dict() | {"kind": group.kind} for hit in group] for group in groups])
        return
    for number, group in enumerate(groups):
        if number:
            row()
        note(KINDS[group.kind])
        for hit in group:
            row(hit.path or hit.id)
    if not groups:
        note("No duplicates.")
