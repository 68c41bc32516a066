"""The mmsearch command. Nothing heavy is imported until a command runs."""

import gc
import logging
import os
import sys
import warnings
from typing import NoReturn

import click

import mmsearch
from mmsearch.cli.manage import add, clone, info, prune, refine, remember_model, remove, update
from mmsearch.cli.models import caption, evaluate, train
from mmsearch.cli.output import note
from mmsearch.cli.search import duplicates, list_photos, search, tags

FAILED, MISUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


@click.group(
    commands=[
        *(add, search, list_photos, tags, caption, info),
        *(refine, update, remove, prune, duplicates, clone, remember_model, train, evaluate),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(mmsearch.__version__, message="mmsearch %(version)s")
@click.option(
    "-c", "--collection", metavar="FOLDER", help="The collection; see any command's help."
)
@click.option("-v", "--verbose", is_flag=True, help="Log what is going on to standard error.")
def commands(collection: str | None, verbose: bool) -> None:
    """Search photos with words.

    \b
        mmsearch add ~/Pictures
        mmsearch search "a dog jumping into a lake"
    """
    if verbose:
        logging.getLogger("mmsearch").setLevel(logging.INFO)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def main() -> NoReturn:
    """The process is ours here, so this alone may change process-wide settings."""
    logging.getLogger("mmsearch").addHandler(_Notes())
    warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
    warnings.filterwarnings("ignore", module=r"PIL\.")  # flaws in files that were read anyway
    # Importing torch makes a million objects that live to the end. Do not keep scanning them.
    gc.set_threshold(200_000)
    status = run(sys.argv[1:] or ["--help"])
    gc.freeze()
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """The exit status. A mistake is one line on standard error."""
    try:
        with commands.make_context("mmsearch", arguments) as context:
            commands.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as leaving:
        return leaving.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "mmsearch"
        note(f"Error: {error.format_message()} See '{command} --help'.")
        return MISUSED
    except BrokenPipeError:
        # Python flushes standard output again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (mmsearch.MMSearchError, OSError) as error:
        note(f"Error: {error}")
        return FAILED
    except KeyboardInterrupt as interrupt:
        note(" ".join(["Interrupted.", *getattr(interrupt, "__notes__", ["Nothing was changed."])]))
        return INTERRUPTED
    return 0
