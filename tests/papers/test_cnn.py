import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torchvision import models, transforms

from mmsearch.papers import cnn

CPU = torch.device("cpu")


@torch.no_grad()
def input_of(layer, network, pixels):
    """What torchvision's own network feeds to `layer`, and what it answers."""
    fed = []
    layer.register_forward_pre_hook(lambda _, inputs: fed.append(inputs[0]))
    image = transforms.Normalize(cnn.MEAN, cnn.DEVIATION)(transforms.ToTensor()(pixels.copy()))
    answer = network.eval()(image[None])
    return F.normalize(fed[0])[0].numpy(), answer.argmax().item()


def test_resnet_matches_torchvision_and_knows_an_espresso(sample_photos):
    network, encoder = models.resnet50(), cnn.load_any_encoder("resnet50", CPU)
    weights = cnn.RESNET.file("model.safetensors")
    network.load_state_dict(load_file(weights))
    expected, label = input_of(network.fc, network, encoder.prepare(sample_photos["coffee"]))
    assert label == 967  # ImageNet's espresso
    assert encoder.encode_images([sample_photos["coffee"]])[0] @ expected > 0.99


def test_alexnet_ends_at_fc7(sample_photos):
    network = models.alexnet()  # random weights: this checks the cut, not ImageNet's
    encoder = cnn.Cnn("alexnet", CPU)
    encoder.tuned = network.state_dict()
    expected, _ = input_of(network.classifier[6], network, encoder.prepare(sample_photos["cat"]))
    vector = encoder.encode_images([sample_photos["cat"]])[0]
    assert vector @ expected > 0.999 and np.all(vector >= 0)


@pytest.mark.parametrize("name", ["alexnet", "vgg16"])
def test_the_weights_asked_for_are_torchvisions(name):
    url = cnn.TORCHVISION_URL.format(cnn.ARCHITECTURES[name].weights)
    assert url == models.get_model_weights(name).IMAGENET1K_V1.url
    features = cnn.without_classifier(name)(torch.empty(1, 3, 224, 224, device="meta"))
    assert features.shape == (1, cnn.ARCHITECTURES[name].dimension)
