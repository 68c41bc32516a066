"""The commands that find photos: search, list, tags and duplicates."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mmsearch.arguments import DUPLICATE_SIMILARITY
from mmsearch.cli.options import (
    array,
    device_option,
    effort_option,
    expand_wildcards,
    filter_options,
    given,
    json_option,
    model_option,
    null_option,
    rerank_option,
    text_weight_option,
    with_collection,
)
from mmsearch.cli.output import counted, note, print_json, print_terminated, row
from mmsearch.display.text import clock

if TYPE_CHECKING:
    from mmsearch import Collection, Hit, Hits

KINDS = {
    "exact": "The same bytes:",
    "copy": "The same picture, the best first:",
    "unconfirmed": "Unconfirmed, so look at these before you delete any:",
    "similar": "Similar, but not all copies:",
}


def _file_ending(*suffixes: str) -> Callable[[str], Path]:
    def file_to_write(text: str) -> Path:
        path = Path(text).expanduser()
        if path.suffix.lower() not in suffixes:  # so that a slip cannot overwrite a photo
            raise click.BadParameter(f"{text} does not end in {suffixes[0]}.")
        if not os.access(path.parent, os.W_OK):
            raise click.BadParameter(f"The folder {path.parent} does not exist or is read-only.")
        return path

    return file_to_write


@click.command()
@click.argument("words", nargs=-1)
@click.option("-k", type=int, default=10, show_default=True, help="How many hits.")
@click.option("--all", "every", is_flag=True, help="No limit: use it with --min-confidence.")
@click.option("--offset", type=int, default=0, help="Pass over this many hits first.")
@click.option("--image", metavar="FILE", help="Find photos like this file.")
@click.option("--like", multiple=True, metavar="ID", help="Find photos like this hit. Repeatable.")
@click.option("--unlike", multiple=True, metavar="ID", help="Steer away from this hit. Repeatable.")
@click.option("--vector", type=array, metavar="FILE", help="Find photos near this .npy vector.")
@click.option("--without", multiple=True, metavar="WORDS", help="Steer away from this.")
@filter_options
@click.option("--group-by", metavar="FIELD", help="One hit for each value of this field.")
@click.option("--min-confidence", type=float, metavar="0..1", help="Drop unlikely matches.")
@click.option("--sort", metavar="FIELD", help="Reorder the hits. --sort=-taken is newest first.")
@click.option("--pixels-only", is_flag=True, help="Read no names, places, dates or negation.")
@effort_option
@rerank_option
@text_weight_option
@json_option
@null_option
@click.option(
    "--html", type=_file_ending(".html", ".htm"), metavar="FILE", help="Also write a contact sheet."
)
@click.option("--copy-to", metavar="FOLDER", help="Also copy the hits there. Overwrites nothing.")
@click.option("--link", is_flag=True, help="With --copy-to, make links in place of copies.")
@click.option(
    "--vectors", type=_file_ending(".npy"), metavar="FILE", help="Also save their vectors."
)
@model_option
@device_option
@with_collection
def search(
    photos: "Collection",
    words: tuple[str, ...],
    every: bool,
    as_json: bool,
    null: bool,
    html: Path | None,
    copy_to: str | None,
    link: bool,
    vectors: Path | None,
    **options: Any,
) -> None:
    """Find photos by a sentence, an image or both.

    Prints each hit's score and path, best first.
    """
    query = " ".join(words) if words else None
    if query is None and not (options["image"] or options["like"]) and options["vector"] is None:
        raise click.UsageError("Say what to look for, or give --image.")
    if link and copy_to is None:
        raise click.UsageError("--link needs --copy-to.")
    show = _printer(as_json, null)
    if every:
        options["k"] = None
    hits = photos.search(query, **given(options))
    if hits.reading:
        note(hits.reading)
    if html:
        from mmsearch.display.grid import contact_sheet

        sheet = contact_sheet(hits, query or "Similar photos", hits.reading)
        html.write_text(sheet, encoding="utf-8")
    if vectors:
        import numpy as np

        with vectors.open("wb") as file:
            np.save(file, hits.vectors())
    if copy_to is not None:
        copies = hits.copy_to(copy_to, link=link)
        known = f", which already had {len(copies) - copies.new:,}" * (len(copies) > copies.new)
        note(f"{'Linked' if link else 'Copied'} {counted(copies.new, 'file')} to {copy_to}{known}")
    show(hits)


@click.command("list")
@click.argument("paths", nargs=-1, callback=expand_wildcards)
@filter_options
@click.option("--sort", metavar="FIELD", help="By this field; --sort=-taken is newest first.")
@click.option("-k", type=int, help="How many photos.  [default: all]")
@click.option("--offset", type=int, default=0, help="Pass over this many photos first.")
@json_option
@null_option
@with_collection
def list_photos(photos: "Collection", as_json: bool, null: bool, **options: Any) -> None:
    """List photos without a query. Prints each one's id and path."""
    _printer(as_json, null)(photos.get(**given(options)))


def _printer(as_json: bool, null: bool) -> "Callable[[Hits[Hit]], None]":
    if as_json and null:
        raise click.UsageError("Give --json or -0, not both.")

    def print_lines(hits: "Hits[Hit]") -> None:
        for hit in hits:
            if null:
                if hit.path:  # an id that looks like a path must not reach `xargs rm`
                    print_terminated(hit.path)
            elif hit.score is None:
                row(hit.id, hit.path or "")
            else:
                moment = [] if hit.seconds is None else [clock(hit.seconds)]
                row(f"{hit.score:.3f}", hit.path or hit.id, *moment)
        if not hits:
            note("No photos match.")

    return (lambda hits: print_json([hit.to_dict() for hit in hits])) if as_json else print_lines


@click.command()
@click.argument("words", nargs=-1)
@filter_options
@click.option("--min-confidence", type=float, default=0.5, show_default=True, help="From 0 to 1.")
@click.option("--each", is_flag=True, help="Print every photo's id, tag and confidence.")
@json_option
@model_option
@device_option
@with_collection
def tags(photos: "Collection", each: bool, as_json: bool, **options: Any) -> None:
    """Count the photos that show each common thing, or each of your WORDS."""
    table = photos.tags(**given(options))
    counts = table.tag.value_counts().to_dict()
    if as_json:
        print_json(table.to_dict("records") if each else counts)
    elif each:
        for name, tag, confidence in table.itertuples(index=False):
            row(name, tag, f"{confidence:.2f}")
    else:
        for tag, count in counts.items():
            row(count, tag)
    if not counts and not as_json:
        note("No photo has a tag.")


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
@filter_options
@json_option
@model_option
@device_option
@with_collection
def duplicates(photos: "Collection", as_json: bool, **options: Any) -> None:
    """List exact and near copies, a blank line between groups."""
    groups = photos.duplicates(**given(options))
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
