"""Fitting I: the correction by a ranking loss, and the two banks."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmsearch.datasets.dataset import Dataset
from mmsearch.encoders.base import DualEncoder
from mmsearch.models.default.visual import Correction, as_bytes
from mmsearch.training.epochs import mixed_precision, seeded

# Few small steps: more fit the training captions' style, and gain nothing on validation data.
STEPS, BATCH, LEARNING_RATE, LOGIT_SCALE = 100, 1024, 1e-4, 100
RIVAL_PHOTOS = 8192
BANK = 4096


def fit_visual(encoder: DualEncoder, data: Dataset, seed: int) -> dict[str, Tensor]:
    """The checkpoint's tensors for I."""
    device = encoder.device
    photos = torch.from_numpy(encoder.cached_images(data.images)).to(device)
    sentences = torch.from_numpy(encoder.cached_sentences(data.sentences)).to(device)
    owners, center = torch.tensor(data.image_index, device=device), sentences.mean(0)
    with seeded(seed, device), torch.enable_grad():
        correction = Correction(encoder.dimension).to(device)
        correction.center.copy_(center)
        optimizer = torch.optim.Adam(correction.parameters(), LEARNING_RATE)
        for _ in range(STEPS):
            batch = torch.randperm(len(sentences))[:BATCH].to(device)
            others = torch.randperm(len(photos))[:RIVAL_PHOTOS].to(device)
            rivals, places = torch.cat([owners[batch], others]).unique(return_inverse=True)
            loss = ranking_loss(correction(sentences[batch]), photos[rivals], places[: len(batch)])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    random = np.random.default_rng(seed)
    with torch.no_grad():
        banks = {
            "sentence_bank": correction(sentences[random.permutation(len(sentences))[:BANK]]),
            "photo_bank": photos[random.permutation(len(photos))[:BANK]],
        }
    tensors = {name: as_bytes(bank.cpu().numpy()) for name, bank in banks.items()}
    return tensors | {f"correction.{k}": v.half() for k, v in correction.state_dict().items()}


def ranking_loss(sentences: Tensor, photos: Tensor, owners: Tensor) -> Tensor:
    """Each sentence must find its photo, and each photo its sentence among the batch."""
    center = photos.mean(0)
    with mixed_precision(photos.device):  # centred, so that half precision keeps the differences
        centered = sentences @ (photos - center).T
    logits = LOGIT_SCALE * (centered.float() + (sentences @ center)[:, None])
    own = torch.arange(len(owners), device=owners.device)
    same_photo = (owners[:, None] == owners) & (own[:, None] != own)
    backwards = logits[:, owners].T.masked_fill(same_photo, -torch.inf)
    return F.cross_entropy(logits, owners) + F.cross_entropy(backwards, own)
