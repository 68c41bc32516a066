"""The commands that need a model but no collection: caption, train and evaluate."""

import json
from pathlib import Path
from typing import Any

import click

import mmsearch
from mmsearch.cli.options import (
    array,
    assignment,
    device_option,
    direction_option,
    effort_option,
    encoder_option,
    expand_wildcards,
    json_option,
    model_option,
    rerank_option,
    text_weight_option,
)
from mmsearch.cli.output import if_interrupted, print_json, row


@click.command()
@click.argument("images", nargs=-1, required=True, callback=expand_wildcards)
@click.option("--beam-size", type=int, help="How many captions to keep in the running.")
@direction_option
@click.option(
    "--effort",
    type=click.Choice(["standard", "deep"]),
    default="standard",
    show_default=True,
    help="deep asks a large pretrained captioner.",
)
@json_option
@model_option
@device_option
def caption(
    images: tuple[str, ...], as_json: bool, model: str | None, device: str | None, **options: Any
) -> None:
    """Describe each image in a sentence."""
    captions = mmsearch.load_model(model, device=device).caption(images, **options)
    pairs = list(zip(images, captions, strict=True))
    if as_json:
        print_json([{"path": path, "caption": text} for path, text in pairs])
        return
    for path, text in pairs:
        row(path, text)


def _setting(text: str) -> tuple[str, Any]:
    name, value = assignment(text, "epochs=5")
    name = name.replace("-", "_")
    if name in ("recipe", "dataset_folder", "out", "split", "seed", "device"):
        raise click.BadParameter(
            f"{name} is not a setting; it has an option or argument of its own."
        )
    return name, value


@click.command()
@click.argument("recipe")
@click.argument("dataset")
@click.argument("settings", nargs=-1, type=_setting, metavar="[NAME=VALUE]...")
@click.option("--out", required=True, metavar="FOLDER", help="Where the checkpoint goes.")
@click.option("--fine-tune", is_flag=True, help="Start from the model that RECIPE names.")
@click.option("--split", metavar="NAME", help="What to train on. By default, train and restval.")
@click.option("--seed", type=int, default=0, show_default=True, help="For repeatable runs.")
@device_option
def train(
    recipe: str,
    dataset: str,
    settings: tuple[tuple[str, Any], ...],
    out: str,
    fine_tune: bool,
    **options: Any,
) -> None:
    """Train a model on captioned photos. Run it again to resume.

    RECIPE is default, bi-lstm, bi-s-lstm, bi-f-lstm, visual-memory, rnn or rnn-if.
    With --fine-tune, it is default for the shipped model, or a checkpoint's folder.

    \b
        mmsearch train default my-photos --fine-tune --out runs/mine
        mmsearch train bi-lstm flickr8k --out runs/bi-lstm epochs=5
    """
    start = mmsearch.load_model(recipe, device=options["device"]) if fine_tune else recipe
    with if_interrupted(f"Finished epochs are saved in {out}. Run the same command to go on."):
        model = mmsearch.train(start, dataset, out=out, **options, **dict(settings))
    row(f"Saved {model.id} in {Path(out)}")


@click.command()
@click.argument("dataset")
@click.option("--split", metavar="NAME", help="Required where the data set has several.")
@click.option("--captions", is_flag=True, help="Measure the model's captions, not its ranking.")
@click.option(
    "-k", "ks", type=int, multiple=True, default=(1, 5, 10), help="Report R@K; repeat it."
)
@effort_option
@rerank_option
@click.option("--terms", default="T+I", show_default=True, help="Or T, I or cosine.")
@click.option("--protocol", default="single", show_default=True, help="Or first or concatenated.")
@click.option("--prior", default="fixed", show_default=True, help="Or retrieval_set.")
@text_weight_option
@click.option("--per-query", is_flag=True, help="Print each query's rank and first hit.")
@click.option(
    "--baseline",
    metavar="MODEL",
    help="Add the gain over default, a checkpoint's folder, or a .npy [images, sentences] matrix.",
)
@direction_option
@json_option
@model_option
@encoder_option
@device_option
def evaluate(
    dataset: str,
    split: str | None,
    captions: bool,
    as_json: bool,
    model: str | None,
    encoder: str | None,
    device: str | None,
    **options: Any,
) -> None:
    """Measure a model on captioned photos.

    Prints R@1, R@5, R@10, Med r and Mean r, in both directions.
    """
    source = click.get_current_context().get_parameter_source
    given = {name for name in options if source(name) is click.core.ParameterSource.COMMANDLINE}
    if captions and (unused := given - {"direction"}):
        flags = {each.name: each.opts[0] for each in evaluate.params}
        raise click.UsageError(
            f"{flags[min(unused)]} is about ranking. Leave it or --captions out."
        )
    data = mmsearch.load_dataset(dataset, split=split)
    loaded = mmsearch.load_model(model, encoder=encoder, device=device)
    if captions:
        scores = mmsearch.evaluate_captions(loaded, data, direction=options["direction"])
        table = scores.to_frame("captions").T
    else:
        if (baseline := options["baseline"]) is not None:
            is_matrix = baseline.lower().endswith(".npy")
            options["baseline"] = (
                array(baseline) if is_matrix else mmsearch.load_model(baseline, device=device)
            )
        table = mmsearch.evaluate(loaded, data, **options)
    if as_json:
        print_json(json.loads(table.to_json(orient="records" if options["per_query"] else "index")))
    elif options["per_query"]:
        for cells in (table.columns, *table.itertuples(index=False)):
            row(*cells)
    else:
        for line in table.round(1).to_string().splitlines():
            row(line)
