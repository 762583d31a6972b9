"""Whether transformers loaded all of a checkpoint. It fills what is lacking with random numbers."""

import copy
import re
from typing import TYPE_CHECKING, TypedDict

import torch

from mce.errors import InputError

if TYPE_CHECKING:
    from transformers import PreTrainedModel


class LoadingInfo(TypedDict):
    """What `from_pretrained` gives for `output_loading_info`."""

    missing_keys: set[str]
    unexpected_keys: set[str]
    mismatched_keys: set[tuple[str, torch.Size, torch.Size]]


def require_whole(name: str, model: "PreTrainedModel", report: LoadingInfo, new_head: bool) -> None:
    resized = {key for key, *_ in report["mismatched_keys"]}
    random = {key for key in report["missing_keys"] if not key.endswith("num_batches_tracked")}
    random |= resized
    body = "" if model.base_model is model else f"{model.base_model_prefix}."
    if new_head:  # a pooler only serves the head, and many checkpoints leave it out
        random = {key for key in random if key.startswith(body) and ".pooler." not in key}
    if new_head and random:
        random -= _class_tensors(model)
    fix = "Its weights and config.json do not match: save it again, or choose another model."
    if random:
        first = min(random)
        problem = "has another shape" if first in resized else "is missing"
        raise InputError(
            f"{name} does not load whole: {len(random)} of its tensors would be random "
            f"({first} {problem}). {fix}"
        )

    # A checkpoint may hold heads for other tasks, but no more layers of the kinds that are built.
    kinds = {_kind(key, body) for key in model.state_dict() if key.startswith(body)}
    dropped = [key for key in report["unexpected_keys"] if _kind(key, body) in kinds]
    if dropped:
        raise InputError(
            f"{name} does not load whole: {len(dropped)} of its tensors would be dropped "
            f"({min(dropped)} has no layer). {fix}"
        )


def _class_tensors(model: "PreTrainedModel") -> set[str]:
    """Those whose shape follows the number of classes. Some models keep them in their body."""
    config = copy.deepcopy(model.config)
    config.num_labels += 1
    with torch.device("meta"):
        other = type(model)(config).state_dict()
    return {key for key, tensor in model.state_dict().items() if other[key].shape != tensor.shape}


def _kind(key: str, body: str) -> str:
    """A tensor's name without its layer's number."""
    return re.sub(r"\.\d+\.", ".N.", key.removeprefix(body))
