"""What `train("default", ...)` takes as keyword arguments."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    epochs: int = 8
    batch_size: int = 192
    learning_rate: float = 0.003
    units: int = 256
    dropout: float = 0.1
    min_count: int = 5
    real_repeats: int = 2
    photo_noise: float = 0.5
    stand_in_noise: float = 1.0
