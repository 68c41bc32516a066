"""Each check uses mmsearch on the device, compares with the CPU, and says what it measured."""

import multiprocessing
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

import mmsearch
from benchmarks.gpu_check.stand_ins import random_captioner
from benchmarks.scale import derived_collections as derived
from benchmarks.scale.derived_vectors import RESIDUAL_NEIGHBOURS, derive
from benchmarks.speed.service import load, serving, upload
from benchmarks.stopwatch import seconds
from mmsearch.errors import ModelError
from mmsearch.index.nearest import extend_queries
from mmsearch.models.captioner import DEFAULT_CAPTIONER, load_captioner
from mmsearch.models.model import scorer_of
from mmsearch.runtime.forks import FORKED_AFTER_CUDA

SUBJECTS = ("a cat", "an astronaut", "a cup of coffee", "a rocket", "a red motorcycle", "a flag")
SETTINGS = ("at night", "on a table", "seen from very near", "in a garage", "against the sky")
SENTENCES = [" ".join(each) for each in product(SUBJECTS, SETTINGS)]
COMPARED = 6  # photos that the CPU encodes too


class NotChecked(Exception):
    """This machine lacks what a check needs."""


@dataclass(frozen=True)
class Bench:
    device: str
    folder: Path
    photos: list[Path]
    vectors: int
    model: mmsearch.Model
    cpu_model: mmsearch.Model
    real_encoder: bool
    gaps: list[str]  # what a check that ran had to leave out


def encoder(bench: Bench) -> str:
    def encode(model: mmsearch.Model) -> np.ndarray:
        return np.r_[model.encode_images(bench.photos[:COMPARED]), model.reconstruct(SENTENCES)]

    least = (encode(bench.model) * encode(bench.cpu_model)).sum(1).min()
    assert least >= 0.99, f"a vector has a cosine of {least:.4f} to the CPU's"
    return f"least cosine to the CPU's vectors {least:.4f}"


def adding(bench: Bench) -> str:
    with mmsearch.Collection(bench.folder / "added", model=bench.model) as photos:
        took = seconds(lambda: photos.add(bench.photos[0].parent))
        assert len(photos) == len(bench.photos)
    return (
        f"{len(bench.photos) / took:,.0f} photos of 320 x 240 a second (5,000 is an H100's target)"
    )


def search_and_rerank(bench: Bench) -> str:
    ours, cpu = _both(bench, "searched", bench.model, bench.cpu_model)
    gap = _largest_gap(ours, cpu, "standard")
    assert ours.search(SENTENCES[0])[0].text_score is not None
    milliseconds, _ = derived.timed(ours.search, SENTENCES)
    return f"{milliseconds:.1f} ms a query; scores within {gap:.4f} of the CPU's"


def captions(bench: Bench) -> str:
    ours, cpu = (model.caption(bench.photos[:2]) for model in (bench.model, bench.cpu_model))
    assert all(ours)
    return f"{sum(map(str.__eq__, ours, cpu))} of {len(ours)} equal the CPU's"


def large_index(bench: Bench) -> str:
    _need("faiss")
    seen = bench.model.encode_images(bench.photos[:5000])
    # Deriving vectors needs more than a few to start from.
    real = np.resize(seen, (max(len(seen), 2 * RESIDUAL_NEIGHBOURS), seen.shape[1]))
    real += np.random.default_rng(0).normal(0, seen.std(0).mean(), real.shape)
    with mmsearch.Collection(bench.folder / "large", model=bench.model) as photos:
        for batch in derive(real, bench.vectors):
            derived.commit_only(photos, batch)
        searcher = derived.searcher_of(photos)
        building, queries = seconds(searcher.update), bench.model.reconstruct(SENTENCES)
        found = [each.ids for each in searcher.search(queries, 10)]
        segment = derived.only_segment(searcher)
        exact = derived.exact_answers(segment.rows, extend_queries(queries, biased=True), 10)
        recall = derived.recall(found, [each.ids for each in exact])
        milliseconds, _ = derived.timed(photos.search, SENTENCES)
    if getattr(segment.first_pass, "on_gpu", None) is None:
        bench.gaps.append("Searching an index on a GPU: this FAISS sees none.")
    assert recall >= 0.9, f"it finds {recall:.1%} of the exact top ten"
    return (
        f"{bench.vectors:,} vectors built in {building:.0f} s; {milliseconds:.1f} ms a query "
        f"(10 is an H100's target); {recall:.1%} of the exact top ten"
    )


def training(recipe: str, bench: Bench) -> str:
    data = bench.folder / "captions.csv"
    rows = [f"{path},{text}" for path, text in zip(bench.photos[:8], SENTENCES, strict=False)]
    data.write_text("\n".join(["image,caption", *rows * 5]), encoding="utf-8")
    settings = {"epochs": 1, "units": 32, "batch_size": 8, "encoder": "siglip2"}
    with ExitStack() as patches:
        if recipe == "default" and not find_spec("pycocoevalcap"):
            bench.gaps.append("Fitting the choice of captions: pycocoevalcap is not installed.")
            for name in ("check_installed", "fit_captions"):
                patches.enter_context(patch(f"mmsearch.training.default.recipe.{name}"))
        out = bench.folder / recipe
        trained = mmsearch.train(recipe, data, out=out, device=bench.device, **settings)
    models = trained, mmsearch.load_model(out, device="cpu")
    ours, cpu = (model.score(bench.photos[:2], SENTENCES[:2]).log_likelihood for model in models)
    np.testing.assert_allclose(ours, cpu, rtol=0.05, equal_nan=False)
    return f"log-likelihoods within {np.abs(ours - cpu).max():.3f} of the CPU's"


def deep(bench: Bench) -> str:
    _need("transformers")
    try:
        captioner = load_captioner(DEFAULT_CAPTIONER, torch.device("cpu")).name
    except ModelError:
        bench.gaps.append("The real captioner: it is not cached, so a small random one stood in.")
        captioner = random_captioner(bench.folder / "captioner")
    models = [mmsearch.load_model(device=on, captioner=captioner) for on in (bench.device, "cpu")]
    ours, cpu = _both(bench, "deep", *models)
    if scorer_of(models[1]).large_encoder() is None:
        bench.gaps.append("The deep effort's large encoder: it is not cached.")
    with patch.multiple("mmsearch.ranking.deep", LARGE_MARGIN=1, MARGIN=1, DEPTH=COMPARED):
        gap = _largest_gap(ours, cpu, "deep")
    took = seconds(lambda: models[0].caption(bench.photos[0], effort="deep"))
    return f"scores within {gap:.4f} of the CPU's; {took:.1f} s a caption"


def fork(bench: Bench) -> str:
    """After CUDA has started, a child is told what to do. On a CPU it just works."""
    if "fork" not in multiprocessing.get_all_start_methods():
        raise NotChecked("this system does not fork")
    bench.model.reconstruct(SENTENCES[0])
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def work() -> None:
        try:
            theirs.send(f"the child encodes {len(bench.model.reconstruct('a dog'))} sentence")
        except Exception as error:
            theirs.send(str(error))

    (child := context.Process(target=work)).start()
    said = ours.recv() if ours.poll(60) else "the child hangs or has died"
    child.kill()
    child.join()
    on_cuda = bench.device.startswith("cuda")
    assert said == (FORKED_AFTER_CUDA if on_cuda else "the child encodes 1 sentence"), said
    return said


def service(bench: Bench) -> str:
    """The example, with the options of gunicorn that it documents. It chooses its own device."""
    _need("fastapi", "gunicorn", "uvicorn_worker")
    random = f"benchmarks.gpu_check.stand_ins:service({str(bench.folder / 'random')!r})"
    app = "examples.service:app" if bench.real_encoder else random
    # A worker that had lost the GPU would go on with the CPU, and only warn.
    strict = {"PYTHONWARNINGS": "error:Using the CPU"}
    with serving(bench.folder / "service", 2, app, **strict) as port:
        assert upload(port) == 200
        statuses, searches, _, took = load(port, clients=4, seconds=min(5, len(bench.photos) / 50))
    assert set(statuses) == {200}, f"it answered with {set(statuses)}"
    return f"{searches / took:.0f} searches a second from two forked workers"


def tests(bench: Bench) -> str:
    _need("pytest", "faiss")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "gpu", "tests/index"]
    if not (bench.real_encoder and find_spec("skimage")):
        bench.gaps.append("The test on real photos: it needs the encoder and scikit-image.")
        command += ["-k", "not ranks_the_same"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    lines = run.stdout.splitlines()
    bench.gaps.extend(line for line in lines if line.startswith("SKIPPED"))
    return lines[-1]


def _both(bench: Bench, name: str, *models: mmsearch.Model) -> list[mmsearch.Collection]:
    """One collection, added to by the first model and opened by each."""
    opened = [mmsearch.Collection(bench.folder / name, model=model) for model in models]
    opened[0].add(bench.photos[:COMPARED])
    return opened


def _largest_gap(ours: mmsearch.Collection, cpu: mmsearch.Collection, effort: str) -> float:
    found = [photos.search(SENTENCES[1], effort=effort) for photos in (ours, cpu)]
    scores = [{hit.id: hit.score for hit in hits} for hits in found]
    gap = max(abs(score - scores[1][name]) for name, score in scores[0].items())
    assert gap < 0.01, f"a score differs from the CPU's by {gap:.4f}"
    return gap


def _need(*modules: str) -> None:
    for module in modules:
        if not find_spec(module):
            raise NotChecked(f"{module} is not installed")
