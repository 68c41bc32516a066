"""The papers' ImageNet networks: AlexNet and VGG16 at fc7, and ResNet-50 after pooling."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from mmsearch.encoders.base import ImageEncoder
from mmsearch.encoders.hub import PinnedModel
from mmsearch.encoders.loading import load_encoder
from mmsearch.errors import MissingExtraError, ModelError
from mmsearch.runtime.devices import DTYPES, blaming_gpu, wide_precision

RESNET = PinnedModel(
    repository="timm/resnet50.a1_in1k",
    revision="767268603ca0cb0bfe326fa87277f19c419566ef",
    sha256={
        "model.safetensors": "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb"
    },
    gigabytes=0.1,
    variable="MMSEARCH_RESNET",
)
TORCHVISION_URL = "https://download.pytorch.org/models/{}.pth"
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Architecture:
    weights: str
    dimension: int


ARCHITECTURES = {
    "alexnet": Architecture("alexnet-owt-7be5be79", 4096),
    "vgg16": Architecture("vgg16-397923af", 4096),
    "resnet50": Architecture("resnet50.a1_in1k-773525d5", 2048),
}
ENCODERS = ("siglip2", *ARCHITECTURES)  # that the papers' recipes train on


class Cnn(ImageEncoder):
    """With `tuned` weights in place of ImageNet's, it has an identity of its own."""

    side = 224

    def __init__(
        self, name: str, device: torch.device, tuned: Mapping[str, Tensor] | None = None
    ) -> None:
        self.architecture, self.device, self.tuned = name, device, tuned
        self.name = f"{name}-tuned" if tuned else name  # which load_any_encoder cannot supply
        self.dimension = ARCHITECTURES[name].dimension
        weights = ARCHITECTURES[name].weights
        if tuned:
            stored = save({key: tensor.contiguous() for key, tensor in tuned.items()})
            weights = f"{self.name}-{hashlib.sha256(stored).hexdigest()[:16]}"
        self.identity = f"{weights}:squash-bilinear"
        self.precision = wide_precision(device)

    def network(self) -> nn.Module:
        """A new float32 copy without its last layer, with dropout and batch statistics frozen."""
        network = without_classifier(self.architecture)
        weights = self.tuned or _pretrained(self.architecture)
        kept = {key: weights[key].clone() for key in network.state_dict()}
        network.load_state_dict(kept, assign=True)
        return network.to(self.device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

    @cached_property
    def _fast_network(self) -> nn.Module:
        return _fold_batch_norms(self.network()).to(DTYPES[self.precision])

    @torch.inference_mode()
    def encode_pixels(self, pixels: np.ndarray) -> np.ndarray:
        with blaming_gpu(self.device):
            inputs = normalise(torch.from_numpy(pixels).to(self.device))
            features = self._fast_network(inputs.to(DTYPES[self.precision]))
        return F.normalize(features.float()).cpu().numpy()


@cache
def load_any_encoder(name: str, device: torch.device) -> ImageEncoder:
    """One of these CNNs, or else what `load_encoder` knows by that name."""
    if name in ARCHITECTURES:
        return Cnn(name, device)
    if name.removesuffix("-tuned") in ARCHITECTURES:
        raise ModelError(
            f"The encoder {name} exists only in the checkpoint that it was fine-tuned with. "
            "Pass that checkpoint as model=, and encode on this machine."
        )
    return load_encoder(name, device)


def normalise(pixels: Tensor) -> Tensor:
    """uint8 [photos, side, side, 3] to what the networks take, [photos, 3, side, side]."""
    mean, deviation = torch.tensor([MEAN, DEVIATION], device=pixels.device)
    return ((pixels / 255 - mean) / deviation).permute(0, 3, 1, 2)


def without_classifier(name: str) -> nn.Module:
    """torchvision's network up to the visual vector, on the meta device: it has no weights yet."""
    try:
        from torchvision.models import get_model
    except ImportError as error:
        raise MissingExtraError(f"The {name} encoder", "train") from error
    with torch.device("meta"):
        network = get_model(name)
    if name == "resnet50":
        network.fc = nn.Identity()
    else:
        del network.classifier[-1]  # what is left ends in fc7 and its ReLU
    return network


def _pretrained(name: str) -> Mapping[str, Tensor]:
    if name == "resnet50":
        return load_file(RESNET.file("model.safetensors"))
    url = TORCHVISION_URL.format(ARCHITECTURES[name].weights)
    try:
        return torch.hub.load_state_dict_from_url(url, check_hash=True, weights_only=True)
    except (OSError, RuntimeError) as error:
        raise ModelError(
            f"Could not download {url} ({error}). Put that file in "
            f"{torch.hub.get_dir()}/checkpoints, or use encoder='resnet50'."
        ) from error


def _fold_batch_norms(network: nn.Module) -> nn.Module:
    for parent in list(network.modules()):
        for (name, layer), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, name, fuse_conv_bn_eval(layer, norm))
                setattr(parent, norm_name, nn.Identity())
    return network
