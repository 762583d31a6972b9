"""A pretrained model as an encoder: from a batch of inputs to one vector for each of its layers."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn

from mce.errors import InputError

if TYPE_CHECKING:
    from transformers import PreTrainedModel

# `layerK` comes after K quarters of the model. `layer0` is an image's colours or a text's tokens.
EARLIER = ("layer0", "layer1", "layer2", "layer3")
LAST = "last"
LAYERS = (*EARLIER, LAST)
GRID = 8
HEADS = (nn.Linear, nn.Conv2d)


class TextLayers(nn.Module):
    """Each layer is averaged over the tokens."""

    def __init__(self, model: "PreTrainedModel") -> None:
        super().__init__()
        self.model = model.get_encoder() if model.config.is_encoder_decoder else model

    def forward(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        tokens = {name: value for name, value in inputs.items() if name != "words"}
        found = self.model(**tokens, output_hidden_states=True)
        depth = len(found.hidden_states) - 1
        states = {name: found.hidden_states[depth * k // 4] for k, name in enumerate(EARLIER)}
        states[LAST] = found.last_hidden_state
        mask = tokens["attention_mask"][..., None]
        return {name: (s * mask).sum(1) / mask.sum(1).clamp(1) for name, s in states.items()}


class ImageLayers(nn.Module):
    """Takes bytes, N×S×S×3, as the `classifier` does, whichever library that comes from.

    The last layer is its pooled output, or else the input of its head. The others are averaged
    over positions.
    """

    def __init__(self, classifier: nn.Module, side: int) -> None:
        super().__init__()
        self.classifier = classifier
        self.places = _places(classifier, torch.zeros(2, side, side, 3, dtype=torch.uint8))

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        colours = nn.functional.adaptive_avg_pool2d(images.permute(0, 3, 1, 2) / 255, GRID)
        found = {EARLIER[0]: colours.flatten(1)}

        def keep(layer: str, module: nn.Module, given: tuple[Tensor], output: object) -> None:
            if layer != LAST:
                states = _first(output)
            elif isinstance(module, HEADS):
                states = given[0]
            else:
                states = _pooled(output)
            found[layer] = _averaged(states)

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
    """For each layer, the name of the module to listen to. They are found by running the model."""
    dimensions: dict[str, int] = {}  # in the order in which the modules finish
    pooling: list[str] = []

    def note(name: str, module: nn.Module, given: object, output: object) -> None:
        dimensions[name] = getattr(_first(output), "ndim", 0)
        if _pooled(output) is not None:
            pooling.append(name)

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
    return places | {LAST: (pooling or heads)[-1]}


def _pooled(output: object) -> Tensor:
    """A transformers model's summary of the image. DINOv2's head also reads the patches' mean."""
    return cast(Tensor, getattr(output, "pooler_output", None))


def _first(output: object) -> Tensor:
    return cast(Tensor, output[0] if isinstance(output, tuple | list) and output else output)


def _averaged(states: Tensor) -> Tensor:
    """From N×C, N×T×C, N×C×H×W or N×H×W×C, to N×C."""
    if states.ndim == 4 and states.shape[2] == states.shape[3]:
        return states.mean((2, 3))
    return states if states.ndim == 2 else states.flatten(1, -2).mean(1)
