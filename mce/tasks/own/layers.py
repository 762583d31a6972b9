"""Turns a pretrained model into an encoder, which gives one vector an example for each layer."""

import functools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn

from mce.errors import InputError
from mce.tasks.own.embedding import Embedding, mean_of_tokens

if TYPE_CHECKING:
    from transformers import PreTrainedModel

# `layerK` comes after K quarters of the model. `layer0` is an image's colours or a text's tokens.
EARLIER = ("layer0", "layer1", "layer2", "layer3")
LAST = "last"
LAYERS = (*EARLIER, LAST)
# An image also has this view: the mean of the last layer's outermost ring of patches or cells.
EDGE = "edge"
GRID = 8
HEADS = (nn.Linear, nn.Conv2d)


class TextLayers(nn.Module):
    """Pools the last layer as the `embedding` says, and averages the others over the tokens."""

    def __init__(self, model: "PreTrainedModel", embedding: Embedding) -> None:
        super().__init__()
        self.model, self.embedding = model, embedding

    def forward(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        tokens = {name: value for name, value in inputs.items() if name != "words"}
        found = self.model(**tokens, output_hidden_states=True)
        depth = len(found.hidden_states) - 1
        states = {name: found.hidden_states[depth * k // 4] for k, name in enumerate(EARLIER)}
        mask = tokens["attention_mask"][..., None]
        means = {name: mean_of_tokens(layer, mask) for name, layer in states.items()}
        return means | {LAST: self.embedding.pool(found.last_hidden_state, mask)}


class ImageLayers(nn.Module):
    """Takes bytes, N×S×S×3, as the `classifier` does, whichever library that comes from.

    The last layer is its pooled output, or else the input of its head. The others are averaged
    over positions. torchvision's and users' models report no hidden states, so hooks read them.
    """

    def __init__(self, classifier: nn.Module, side: int) -> None:
        super().__init__()
        self.classifier = classifier
        self.places = _places(classifier, torch.zeros(2, side, side, 3, dtype=torch.uint8))

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        colours = nn.functional.adaptive_avg_pool2d(images.permute(0, 3, 1, 2) / 255, GRID)
        found = {EARLIER[0]: colours.flatten(1)}

        def keep(layer: str, module: nn.Module, given: tuple[Tensor], output: object) -> None:
            if layer == LAST:
                states = given[0] if isinstance(module, HEADS) else _pooled(output)
            else:
                states = getattr(output, "last_hidden_state", _first(output))
            found[layer] = _edge(states) if layer == EDGE else _averaged(states)

        hooks = [
            self.classifier.get_submodule(place).register_forward_hook(
                functools.partial(keep, name)
            )
            for name, place in self.places.items()
        ]
        try:
            self.classifier(images)
        finally:
            for hook in hooks:
                hook.remove()
        return found


@torch.no_grad()
def _places(classifier: nn.Module, images: Tensor) -> dict[str, str]:
    """Runs the model to find, for each layer, the name of the module whose output it is."""
    dimensions: dict[str, int] = {}  # in the order in which the modules finish
    pooling: list[str] = []
    backbones: list[str] = []
    grids: set[str] = set()

    def note(name: str, module: nn.Module, given: object, output: object) -> None:
        dimensions[name] = getattr(_first(output), "ndim", 0)
        if _pooled(output) is not None:
            pooling.append(name)
        if getattr(output, "last_hidden_state", None) is not None:
            backbones.append(name)
        if dimensions[name] > 2 and _positions(_first(output)).shape[1] > 1:
            grids.add(name)

    modules = dict(classifier.named_modules())
    hooks = [m.register_forward_hook(functools.partial(note, name)) for name, m in modules.items()]
    was_training = classifier.training
    classifier.eval()(images)
    classifier.train(was_training)
    for hook in hooks:
        hook.remove()

    heads = [name for name in dimensions if isinstance(modules[name], HEADS)]
    lists = [name for name, m in modules.items() if isinstance(m, nn.Sequential | nn.ModuleList)]
    outermost = {name for name in lists if not any(name.startswith(f"{o}.") for o in lists)}
    spatial = [name for name, count in dimensions.items() if count > 2]
    blocks = [name for name in spatial if name.rpartition(".")[0] in outermost]
    if len(blocks) < 4:  # it keeps its blocks in no list
        blocks = spatial
    if not heads or not blocks:
        raise InputError("To be frozen, a model needs hidden layers and then a linear head.")
    places = {EARLIER[k]: blocks[max(0, len(blocks) * k // 4 - 1)] for k in (1, 2, 3)}
    body = list(dimensions)[: list(dimensions).index(heads[-1])]
    cells = [name for name in blocks if name in body and name in grids]
    return places | {LAST: (pooling or heads)[-1], EDGE: (backbones or cells or blocks)[-1]}


def _pooled(output: object) -> Tensor:
    """Returns a transformers model's summary of the image, such as DINOv2's class token."""
    return cast(Tensor, getattr(output, "pooler_output", None))


def _first(output: object) -> Tensor:
    return cast(Tensor, output[0] if isinstance(output, tuple | list) and output else output)


def _positions(states: Tensor) -> Tensor:
    """Reshapes N×T×C, N×C×H×W or N×H×W×C to N×positions×C."""
    if states.ndim == 4 and states.shape[2] == states.shape[3]:
        states = states.permute(0, 2, 3, 1)
    return states.flatten(1, -2)


def _averaged(states: Tensor) -> Tensor:
    return states if states.ndim == 2 else _positions(states).mean(1)


def _edge(states: Tensor) -> Tensor:
    """Averages the outermost ring of the square grid, which follows any class or register token."""
    positions = _positions(states)
    side = math.isqrt(positions.shape[1])
    ring = [n for n in range(side**2) if {n // side, n % side} & {0, side - 1}]
    return positions[:, -(side**2) :][:, ring].mean(1)
