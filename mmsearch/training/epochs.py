"""A seeded training loop that validates after each epoch, and resumes after a kill."""

import json
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from mmsearch.errors import ModelError
from mmsearch.models.checkpoint import replace_file
from mmsearch.runtime.devices import choose_dtype
from mmsearch.runtime.progress import progress_bar

logger = logging.getLogger(__name__)
GRADIENT_NORM, AVERAGE_DECAY = 10.0, 0.99


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    patience: int  # stop after so many epochs without a better validation loss
    halving: bool  # halve the learning rate after each of those
    averaging: bool  # validate and keep a moving average of the weights
    seed: int


@dataclass(frozen=True)
class Epoch:
    training_loss: float
    validation_loss: float
    learning_rate: float


@contextmanager
def seeded(seed: int | Sequence[int], device: torch.device) -> Iterator[None]:
    """Torch's random numbers follow `seed` inside, and are the caller's again afterwards."""
    number, gpus = int(np.random.SeedSequence(seed).generate_state(1)[0]), device.type != "cpu"
    with torch.random.fork_rng([device] * gpus, device_type=device.type if gpus else "cuda"):
        torch.default_generator.manual_seed(number)
        if gpus:
            state = torch.Generator(device).manual_seed(number).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield


def mixed_precision(device: torch.device) -> torch.autocast:
    dtype = choose_dtype(device)
    return torch.autocast(
        device.type, dtype, enabled=dtype != torch.float32 and device.type != "mps"
    )


def run_epochs(
    optimizer: torch.optim.Optimizer,
    examples: int,
    loss_of: Callable[[np.ndarray], Tensor],
    validate: Callable[[], float],
    schedule: Schedule,
    state_file: Path,
) -> list[Epoch]:
    """Train the optimizer's parameters, and leave them as they were at the best epoch.

    `loss_of` takes a batch of example numbers. Both callbacks set their network's mode.
    """
    run = _Run(optimizer, schedule)
    if state_file.exists():
        run.restore(state_file)
    rates = [group["lr"] for group in optimizer.param_groups]
    while len(run.history) < schedule.epochs and _since_best(run.history) < schedule.patience:
        halvings = sum(_since_best(run.history[: n + 1]) > 0 for n in range(len(run.history)))
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate / 2**halvings if schedule.halving else rate
        with seeded([schedule.seed, len(run.history)], run.device), torch.enable_grad():
            training_loss = run.train(examples, loss_of)
        run.validate(validate, training_loss)
        run.save(state_file)
        logger.info("%s, epoch %d: %s", state_file.stem, len(run.history), run.history[-1])
    _copy(run.best, run.parameters)
    optimizer.zero_grad()
    return run.history


def _since_best(history: Sequence[Epoch]) -> int:
    losses = [epoch.validation_loss for epoch in history]
    return len(losses) - 1 - int(np.argmin(losses)) if losses else 0


@torch.no_grad()
def _copy(sources: Sequence[Tensor], targets: Sequence[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)


class _Run:
    """All that must survive a kill."""

    def __init__(self, optimizer: torch.optim.Optimizer, schedule: Schedule) -> None:
        self.optimizer, self.schedule = optimizer, schedule
        self.parameters = [each for group in optimizer.param_groups for each in group["params"]]
        self.device = self.parameters[0].device
        self.best = [each.detach().clone() for each in self.parameters]
        self.average = [each.clone() for each in self.best] if schedule.averaging else []
        narrow = self.device.type == "cuda" and choose_dtype(self.device) == torch.float16
        self.scaler = torch.amp.GradScaler("cuda", enabled=narrow)
        self.history: list[Epoch] = []

    def train(self, examples: int, loss_of: Callable[[np.ndarray], Tensor]) -> float:
        batches = torch.randperm(examples).split(self.schedule.batch_size)
        total, title = torch.zeros((), device=self.device), f"Epoch {len(self.history) + 1}"
        with progress_bar(title, total=examples, unit="pair") as bar:
            for step, batch in enumerate(batches, len(self.history) * len(batches)):
                with mixed_precision(self.device):
                    loss = loss_of(batch.numpy())
                self.optimizer.zero_grad()
                self.scaler.scale(loss).backward()
                self.scaler.unscale_(self.optimizer)
                torch.nn.utils.clip_grad_norm_(self.parameters, GRADIENT_NORM)
                self.scaler.step(self.optimizer)
                self.scaler.update()
                for average, parameter in zip(self.average, self.parameters, strict=False):
                    average.lerp_(parameter.detach(), max(1 - AVERAGE_DECAY, 9 / (10 + step)))
                total += loss.detach() * len(batch)
                bar.update(len(batch))
        return total.item() / examples

    def validate(self, validate: Callable[[], float], training_loss: float) -> None:
        trained = [each.detach().clone() for each in self.parameters]
        candidate = self.average or trained
        _copy(candidate, self.parameters)
        with torch.no_grad(), mixed_precision(self.device):
            loss = validate()
        _copy(trained, self.parameters)
        if not math.isfinite(loss):
            raise ModelError("Training diverged. Start again with a lower learning_rate=.")
        self.history.append(Epoch(training_loss, loss, self.optimizer.param_groups[0]["lr"]))
        if _since_best(self.history) == 0:
            _copy(candidate, self.best)

    def _weights(self) -> dict[str, Tensor]:
        lists = {"weights": self.parameters, "best": self.best, "average": self.average}
        return {f"{name}.{n}": each for name in lists for n, each in enumerate(lists[name])}

    def save(self, path: Path) -> None:
        tensors = self._weights()
        for number, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{number}.{k}": v for k, v in state.items() if v is not None}
        progress = {"history": list(map(asdict, self.history)), "scaler": self.scaler.state_dict()}
        stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        replace_file(path, save(stored, {"progress": json.dumps(progress)}))

    def restore(self, path: Path) -> None:
        try:
            with safe_open(path, "pt") as file:
                progress = json.loads(file.metadata()["progress"])
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            weights = self._weights()
            _copy([tensors.pop(name) for name in weights], list(weights.values()))
        except (SafetensorError, KeyError, TypeError, RuntimeError) as error:
            raise ModelError(f"Cannot resume from {path} ({error}). Delete that file.") from error
        state: dict[int, dict[str, Tensor]] = {}
        for name, tensor in tensors.items():
            _, number, key = name.split(".")
            like = self.parameters[int(number)] if tensor.dim() else tensor
            # A fused optimizer needs its state in the parameter's own memory layout.
            state.setdefault(int(number), {})[key] = torch.empty_like(like).copy_(tensor)
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        if progress["scaler"]:
            self.scaler.load_state_dict(progress["scaler"])
        self.history = [Epoch(**epoch) for epoch in progress["history"]]
