"""An encoder's layers are those that its own library computes."""

import pytest
import torch
from torch import nn
from torchvision import models
from transformers import Dinov2Config, Dinov2ForImageClassification

from mce.tasks import get_task
from mce.tasks.encoders import text_encoder
from mce.tasks.images import cropped_and_flipped, normalised
from mce.tasks.own.embedding import Embedding
from mce.tasks.own.image import Normalised
from mce.tasks.own.layers import LAYERS, ImageLayers, TextLayers
from mce.tasks.source import Prepared
from tests.tasks import checkpoints


def images(side):
    return torch.randint(256, (2, side, side, 3), dtype=torch.uint8)


def test_a_resnets_layers_are_its_stages():
    model, batch = models.resnet18().eval(), images(32)
    found = ImageLayers(Normalised(model), 32).eval()(batch)
    states = nn.Sequential(model.conv1, model.bn1, model.relu, model.maxpool)(normalised(batch))
    for stage, name in zip(("layer1", "layer2", "layer3", "layer4"), LAYERS[1:], strict=True):
        states = getattr(model, stage)(states)
        torch.testing.assert_close(found[name], states.mean((2, 3)))
    cells = batch.view(2, 8, 4, 8, 4, 3).float().mean((2, 4)) / 255
    torch.testing.assert_close(found["layer0"], cells.permute(0, 3, 1, 2).flatten(1))


@pytest.mark.parametrize(
    ("name", "widths"), [("swin_t", [96, 192, 384, 768]), ("squeezenet1_1", [128, 256, 512, 512])]
)
def test_channels_are_found_wherever_they_stand(name, widths):
    found = ImageLayers(Normalised(models.get_model(name)), 64).eval()(images(64))
    assert [found[layer].shape for layer in LAYERS[1:]] == [(2, width) for width in widths]


@pytest.mark.parametrize("write", [checkpoints.vit, checkpoints.timm_vit])
def test_the_last_layer_is_what_the_head_reads(write, tmp_path):
    write(tmp_path)
    recipe = {"labels": ["a", "b"], "inputs": ["x"], "weak_steps": 1, "side": 32, "content": ""}
    settings = {"model": str(tmp_path), "image_size": 32}
    encoder = get_task("image").models.bind(Prepared({}, recipe), settings).encoder().eval()
    head = [module for module in encoder.modules() if isinstance(module, nn.Linear)][-1]
    batch = images(32)
    torch.testing.assert_close(head(encoder(batch)["last"]), encoder.classifier(batch))


def test_dinov2s_last_layer_is_its_class_token():
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 4, "image_size": 28}
    model, batch = Dinov2ForImageClassification(Dinov2Config(**sizes)).eval(), images(28)
    found = ImageLayers(Normalised(model), 28).eval()(batch)
    own = model.dinov2(normalised(batch), output_hidden_states=True)
    torch.testing.assert_close(found["last"], own.last_hidden_state[:, 0])
    torch.testing.assert_close(found["layer2"], own.hidden_states[2].mean(1))


@pytest.mark.parametrize("write", [checkpoints.decoder, checkpoints.t5])
def test_padding_changes_no_layer_of_a_text(write, tmp_path):
    write(tmp_path)
    encoder = TextLayers(text_encoder(str(tmp_path), 0), Embedding()).eval()
    ids, mask = torch.tensor([[5, 6, 7, 0, 0]]), torch.tensor([[1, 1, 1, 0, 0]])
    padded = encoder({"input_ids": ids, "attention_mask": mask})
    torch.testing.assert_close(
        padded, encoder({"input_ids": ids[:, :3], "attention_mask": mask[:, :3]})
    )
    torch.testing.assert_close(padded["last"], encoder.model(ids[:, :3]).last_hidden_state.mean(1))


@pytest.mark.parametrize("name", ["resnet18", "swin_t", "squeezenet1_1", "pooled in a list"])
def test_the_edge_is_the_mean_of_the_last_grids_outer_cells(name):
    if name == "pooled in a list":
        body = nn.Sequential(nn.Conv2d(3, 5, 32, 32), nn.ReLU())
        model = nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(5, 2))
    else:
        model = models.get_model(name).eval()
        body = getattr(model, "features", None) or nn.Sequential(*[*model.children()][:-2])
    batch = images(128)
    grid = body(normalised(batch))
    grid = grid.permute(0, 3, 1, 2) if name == "swin_t" else grid
    side = grid.shape[2]
    outer = grid.sum((2, 3)) - grid[:, :, 1:-1, 1:-1].sum((2, 3))
    found = ImageLayers(Normalised(model), 128).eval()(batch)["edge"]
    torch.testing.assert_close(found, outer / (4 * side - 4))


def test_augmentation_shows_at_least_half_of_each_image_either_way_round():
    torch.manual_seed(0)
    ramp = torch.linspace(0, 1, 64).expand(200, 3, 64, 64)
    crops = cropped_and_flipped(ramp)
    spans = crops[:, 0, 0, -1] - crops[:, 0, 0, 0]
    assert 0.5**0.5 - 0.01 < spans.abs().min() < 0.72 and 0.98 < spans.abs().max() <= 1
    assert 80 < (spans < 0).sum() < 120
