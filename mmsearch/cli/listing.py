"""The commands that choose photos without a query: list and remove. Neither loads a model."""

import os
from typing import TYPE_CHECKING, Any

import click

from mmsearch.cli.filters import folder_option, id_option, taken_option, where_option
from mmsearch.cli.options import expand_wildcards, given, json_option, with_collection
from mmsearch.cli.output import counted, note, print_json, print_terminated, row

if TYPE_CHECKING:
    from mmsearch import Collection


@click.command("list")
@click.argument("paths", nargs=-1, callback=expand_wildcards)
@id_option
@folder_option
@taken_option
@where_option
@click.option("--sort", metavar="FIELD", help="By this field; --sort=-taken is newest first.")
@click.option("-k", type=int, help="How many photos.  [default: all]")
@click.option("--offset", type=int, default=0, help="Pass over this many photos first.")
@json_option
@click.option("-0", "--null", is_flag=True, help="Print paths only, each ended by NUL, for xargs.")
@with_collection
def list_photos(photos: "Collection", as_json: bool, null: bool, **options: Any) -> None:
    """List photos without a query. Prints each one's id and path."""
    if as_json and null:
        raise click.UsageError("Give --json or -0, not both.")
    hits = photos.get(**given(options))
    if as_json:
        print_json([hit.to_dict() for hit in hits])
        return
    for hit in hits:
        if not null:
            row(hit.id, hit.path or "")
        elif hit.path:
            print_terminated(hit.path)
    if not hits:
        note("No photos match.")


@click.command()
# Elsewhere than on Windows, a file that has gone may have had a wildcard in its name.
@click.argument("paths", nargs=-1, callback=expand_wildcards if os.name == "nt" else None)
@id_option
@where_option
@with_collection
def remove(photos: "Collection", **options: Any) -> None:
    """Forget photos or whole folders. No file is touched.

    --where chooses among all photos, or among those that are named.
    """
    if not any(options.values()):
        raise click.UsageError("Say which photos, by their paths, --id or --where.")
    try:
        row(f"Forgot {counted(photos.remove(**given(options)), 'photo')}")
    except KeyboardInterrupt as interrupt:
        interrupt.add_note("Run the same command to finish.")
        raise
