"""The commands that look after a collection: add, update, remove, clone and the like."""

import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from mmsearch.cli.options import (
    assignment,
    chosen_model,
    device_option,
    encoder_option,
    expand_wildcards,
    filter_options,
    given,
    json_option,
    model_option,
    with_collection,
)
from mmsearch.cli.output import counted, if_interrupted, note, print_json, row
from mmsearch.photos.formats import how_to_include
from mmsearch.runtime.precision import describe_precision

if TYPE_CHECKING:
    from mmsearch import Collection
    from mmsearch.ingest.report import AddReport

COUNTS = ("added", "updated", "moved", "unchanged", "missing")
SKIPS_SHOWN = 20


@click.command()
@click.argument("paths", nargs=-1, required=True, callback=expand_wildcards)
@click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave out what matches.")
@click.option("--no-exclude", is_flag=True, help="End the patterns that the folder remembers.")
@click.option("--videos/--no-videos", default=None, help="Add videos too.")
@click.option("--ocr/--no-ocr", default=None, help="Read the text in photos.")
@click.option("--ocr-language", multiple=True, metavar="CODE", help="Read this one, such as ru.")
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
    exclude: tuple[str, ...],
    no_exclude: bool,
    ocr_language: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Index folders or files. Run it again to refresh them.

    A folder remembers --exclude, --videos and --ocr.
    """
    if (exclude and no_exclude) or (ocr_language and options["ocr"] is False):
        raise click.UsageError("An option is given together with its opposite. Leave one out.")
    options["exclude"] = list(exclude) if exclude or no_exclude else None
    options["ocr"] = list(ocr_language) or options["ocr"]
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
@filter_options
@click.option("--cluster", metavar="ADDRESS", help="Do the work on this Ray cluster.")
@model_option
@device_option
@with_collection
def refine(photos: "Collection", **options: Any) -> None:
    """Prepare photos for --effort deep, which is then fast and needs no files."""
    with if_interrupted("Finished batches are saved. Run the same command to go on."):
        row(f"Refined {counted(photos.refine(**given(options)), 'photo')}")


# Elsewhere than on Windows, a file that has gone may have had a wildcard in its name.
known_paths = click.argument(
    "paths", nargs=-1, callback=expand_wildcards if os.name == "nt" else None
)


@click.command()
@known_paths
@click.option(
    "--set",
    "fields",
    multiple=True,
    required=True,
    type=assignment,
    metavar="NAME=VALUE",
    help="album=Rome or rating=5. Repeat a name for a list; NAME=null unsets it.",
)
@filter_options
@with_collection
def update(photos: "Collection", fields: tuple[tuple[str, Any], ...], **options: Any) -> None:
    """Set your own fields on photos or whole folders. No file is touched.

    The filters choose among all photos, or among those that are named.
    """
    if not any(options.values()):
        raise click.UsageError("Say which photos, by their paths, --id or a filter.")
    listed = {name: [value for other, value in fields if other == name] for name, _ in fields}
    values = {name: each if len(each) > 1 else each[0] for name, each in listed.items()}
    row(f"Updated {counted(photos.update(values, **given(options)), 'photo')}")


@click.command()
@known_paths
@filter_options
@with_collection
def remove(photos: "Collection", **options: Any) -> None:
    """Forget photos or whole folders. No file is touched.

    The filters choose among all photos, or among those that are named.
    """
    if not any(options.values()):
        raise click.UsageError("Say which photos, by their paths, --id or a filter.")
    with if_interrupted():
        row(f"Forgot {counted(photos.remove(**given(options)), 'photo')}")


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
        languages = [] if isinstance(folder.ocr, bool) else folder.ocr
        states = [counted(folder.photos, "photo"), *["offline"] * (not folder.online)]
        states += ["videos"] * folder.videos + [" ".join(["ocr", *languages])] * bool(folder.ocr)
        states += [f"excludes {pattern}" for pattern in folder.exclude]
        row(f"{'folder':<10} {folder.path} ({', '.join(states)})")


@click.command()
@with_collection
def prune(photos: "Collection") -> None:
    """Forget the photos that the last add found missing, excluded or hidden.

    Photos on an unplugged drive are kept, and no file is touched.
    """
    with if_interrupted():
        kind = "missing or hidden photo" if photos.info().hidden else "missing photo"
        row(f"Forgot {counted(photos.prune(), kind)}")


@click.command()
@click.argument("folder", type=click.Path())
@click.option("--to-model", metavar="FOLDER", help="The copy's checkpoint.")
@click.option("--to-encoder", metavar="NAME", help="Encode the photos again with this encoder.")
@click.option(
    "--to-database",
    metavar="URL",
    envvar="MMSEARCH_TO_DATABASE",
    show_envvar=True,
    help="A PostgreSQL server for the copy.",
)
@device_option
@with_collection
def clone(
    photos: "Collection",
    folder: str,
    to_model: str | None,
    to_encoder: str | None,
    to_database: str | None,
) -> None:
    """Copy the collection to a new folder. Others may write to it meanwhile."""
    model = chosen_model(to_model, to_encoder)
    with if_interrupted(), photos.clone(folder, model=model, database=to_database) as copy:
        row(f"Cloned {counted(len(copy), 'photo')} to {folder}")


@click.command("remember-model")
@model_option
@encoder_option
@with_collection
def remember_model(photos: "Collection") -> None:
    """Make --model the collection's own from now on."""
    photos.remember_model()
    row(f"The collection's model is now {photos.info().model}")
