"""Builds torchvision's classifiers, from scratch or from their published weights."""

from torch import nn

from mce.errors import InputError, first_line
from mce.tasks.images import Scaling


def names() -> list[str]:
    from torchvision import models

    found: list[str] = models.list_models(module=models)
    return found


def preprocessing(name: str) -> tuple[Scaling, int]:
    """Returns the published weights' scaling and side."""
    from torchvision import models

    transform = models.get_model_weights(name).DEFAULT.transforms()
    return Scaling(tuple(transform.mean), tuple(transform.std)), transform.crop_size[0]


def build(name: str, classes: int, side: int, as_published: bool) -> nn.Module:
    """Builds a model with random weights. `as_published` makes it ready for `load_published`."""
    from torchvision import models

    options: dict[str, int | bool] = {}
    if name.startswith("vit_"):
        options["image_size"] = side
    if name in ("googlenet", "inception_v3"):
        options["transform_input"], options["init_weights"] = as_published, not as_published
        # No loss reads the auxiliary heads, and Inception's fails under 299 pixels. GoogLeNet's
        # stay when it starts from scratch, as they are in such runs' stored weights.
        options["aux_logits"] = name == "googlenet" and not as_published
    model: nn.Module = models.get_model(name, weights=None, num_classes=classes, **options)
    return model


def load_published(model: nn.Module, name: str, side: int) -> None:
    """Loads all but the head. torchvision reads the file, since some have an older layout."""
    from torchvision import models

    try:
        published = models.get_model(name, weights="DEFAULT", progress=False)
    except Exception as error:  # a damaged file may raise anything
        raise InputError(
            f"Cannot load torchvision's weights for {name} ({first_line(error)}). Check the "
            "network, delete any damaged file in torch's hub/checkpoints folder, or use "
            "--set pretrained=false."
        ) from error
    if name == "inception_v3":
        published.AuxLogits = None
    state = published.state_dict()
    if name.startswith("vit_"):
        state = models.vision_transformer.interpolate_embeddings(side, published.patch_size, state)
    layers = [item for item in model.named_modules() if isinstance(item[1], nn.Linear | nn.Conv2d)]
    place, head = layers[-1]
    if head.weight.shape != state[f"{place}.weight"].shape:
        state.update(head.state_dict(prefix=f"{place}."))
    model.load_state_dict(state)
