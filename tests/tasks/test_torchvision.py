"""torchvision's classifiers load from files laid out as the published ones are."""

import re
from collections import OrderedDict
from pathlib import Path

import pytest
import torch
from torch import nn
from torchvision import models

from mce.errors import InputError
from mce.tasks import get_task
from mce.tasks.base import Prepared
from mce.tasks.images import normalised
from mce.tasks.own.torchvision_models import preprocessing
from tests.tasks.checkpoints import photos
from tests.tasks.prepared import recipe_for

# The smallest of each family, and a side that it takes.
FAMILIES = {
    "alexnet": 64,
    "convnext_tiny": 32,
    "densenet121": 32,
    "efficientnet_b0": 32,
    "googlenet": 32,
    "inception_v3": 80,
    "maxvit_t": 224,
    "mnasnet1_0": 32,
    "mobilenet_v2": 32,
    "mobilenet_v3_small": 32,
    "regnet_y_400mf": 32,
    "resnet18": 32,
    "shufflenet_v2_x0_5": 32,
    "squeezenet1_1": 32,
    "swin_t": 32,
    "vgg11": 32,
    "vit_b_32": 224,
}
CLASSES = 3


@pytest.fixture(autouse=True)
def torch_home(tmp_path, monkeypatch):
    """torch looks here first, and a file that is not here is not fetched."""

    def no_network(url, *args, **options):
        raise OSError("no route to host")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", no_network)
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.manual_seed(0)


@pytest.fixture
def quick_initialisation(monkeypatch):
    """Large tensors stay empty until they are loaded: drawing them is most of a test's time."""

    def fill(tensor, *args, **options):
        return tensor.detach().normal_(0, 0.01) if tensor.numel() < 20_000 else tensor

    for name in (
        "kaiming_uniform_",
        "kaiming_normal_",
        "trunc_normal_",
        "xavier_uniform_",
        "normal_",
    ):
        monkeypatch.setattr(nn.init, name, fill)


def noise(shape):
    """Its rows overlap in memory, so that the file is small, and each sums to about 0."""
    width = shape[1:].numel()
    values = torch.randn(shape[0] + width).diff() / width**0.5
    return values.as_strided((shape[0], width), (1, 1)).view(shape)


def file_of(name):
    url = models.get_model_weights(name).DEFAULT.url
    return Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])


def publish(name):
    """The old files' names and versions are those that torchvision's own loaders translate."""
    options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    state = models.get_model(name, **options).state_dict()
    file = OrderedDict()
    for key, tensor in state.items():
        if tensor.is_floating_point() and tensor.ndim > 1:
            tensor = noise(tensor.shape)
        elif tensor.is_floating_point():  # unlike a new model's ones and zeros
            tensor = tensor + 0.1 * torch.rand(len(tensor))
        key = re.sub(r"(denselayer\d+\.(?:norm|conv))([12])", r"\1.\2", key)
        if name.startswith("vit"):
            key = key.replace("mlp.0.", "mlp.linear_1.").replace("mlp.3.", "mlp.linear_2.")
        if not (name.startswith(("densenet", "inception")) and "num_batches" in key):
            file[key] = tensor
    if name == "mnasnet1_0":
        file._metadata = state._metadata | {"": {"version": 1}}
    torch.save(file, file_of(name))


def ours(name, side, pretrained=True):
    settings = {"model": name, "pretrained": pretrained, "image_size": side}
    return get_task("image").models.bind(Prepared({}, recipe_for(CLASSES)), settings).high()


def head_and_features(model, inputs):
    """The last layer that runs, and what it is given."""
    seen = []
    for place, layer in model.named_modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            layer.register_forward_pre_hook(lambda _, args, at=place: seen.append((at, args[0])))
    with torch.no_grad():
        model.eval()(inputs)
    return seen[-1]


def test_no_family_is_left_out():
    def family(name):
        return models.get_model_builder(name).__module__

    assert set(map(family, FAMILIES)) == set(map(family, models.list_models(module=models)))


@pytest.mark.parametrize(("name", "side"), FAMILIES.items())
def test_all_but_the_head_is_as_torchvision_loads_it(quick_initialisation, name, side):
    publish(name)
    weights = models.get_model_weights(name).DEFAULT
    oracle, model, images = models.get_model(name, weights=weights), ours(name, side), photos(side)

    given = []
    model.model.register_forward_pre_hook(lambda _, args: given.append(args[0]))
    _, found = head_and_features(model, images)
    transform = weights.transforms(crop_size=side, resize_size=side)
    torch.testing.assert_close(given[0], transform(images.permute(0, 3, 1, 2)))
    # The same pixels to the last digit, since random attention magnifies rounding errors.
    head, expected = head_and_features(oracle, given[0])
    assert not torch.equal(expected[0], expected[1])
    torch.testing.assert_close(found, expected)

    theirs = {k: v for k, v in oracle.state_dict().items() if not k.startswith("AuxLogits")}
    state = model.model.state_dict()
    assert state.keys() == theirs.keys()
    changed = {key for key, tensor in state.items() if not torch.equal(tensor, theirs[key])}
    assert changed == {key for key in state if key.startswith(f"{head}.")}
    with torch.no_grad():
        assert model.train()(images).shape == (2, CLASSES)


def test_a_vit_takes_another_side(quick_initialisation):
    publish("vit_b_32")
    published = torch.load(file_of("vit_b_32"), mmap=True)["encoder.pos_embedding"][0]
    model = ours("vit_b_32", 64)
    positions = model.model.encoder.pos_embedding[0]
    # The class token, and the corners of the 7×7 grid.
    torch.testing.assert_close(positions, published[[0, 1, 7, 43, 49]])
    assert model(photos(64)).shape == (2, CLASSES)


def test_weights_with_their_own_scaling_get_it():
    images = photos(16)
    for name in models.list_models(module=models):
        transform = models.get_model_weights(name).DEFAULT.transforms(crop_size=16, resize_size=16)
        expected = transform(images.permute(0, 3, 1, 2))
        torch.testing.assert_close(normalised(images, preprocessing(name)[0]), expected)


@pytest.mark.parametrize("content", [None, b"cut short", "another model's"])
def test_weights_that_do_not_load_are_refused(content):
    file = file_of("squeezenet1_1")
    if isinstance(content, bytes):
        file.write_bytes(content)
    elif content:
        torch.save(models.squeezenet1_0().state_dict(), file)
    with pytest.raises(InputError, match="Cannot load torchvision's weights for squeezenet1_1"):
        ours("squeezenet1_1", 32)


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "side"), FAMILIES.items())
def test_each_family_takes_a_gpus_layout_of_pixels_in_half_precision(name, side):
    model, images = ours(name, side, pretrained=False).cuda(), photos(side).cuda()
    with torch.autocast("cuda", torch.float16):
        logits = model.train()(images)
    logits.float().sum().backward()
    assert logits.shape == (2, CLASSES) and logits.isfinite().all()
    assert next(model.parameters()).grad is not None
