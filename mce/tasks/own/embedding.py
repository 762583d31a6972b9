"""Says how a text encoder makes one vector of a text: with which prompt, and which pooling."""

import functools
import re
from collections.abc import Callable

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from mce.errors import InputError
from mce.tasks import hub

# e5 states its prompt only in its model card.
E5 = re.compile(r"(.*/)?(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?/?")


def mean_of_tokens(states: Tensor, mask: Tensor) -> Tensor:
    """Averages N×T×C states over the tokens, with the weights in `mask`, N×T×1."""
    return (states * mask).sum(1) / mask.sum(1).clamp(1)


# By sentence-transformers' names. Padding is on the right.
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda states, mask: states[:, 0],
    "max": lambda states, mask: states.where(mask > 0, states[:, :1]).amax(1),
    "mean": mean_of_tokens,
    "mean_sqrt_len": lambda states, mask: (states * mask).sum(1) / mask.sum(1).clamp(1).sqrt(),
    "weightedmean": lambda states, mask: mean_of_tokens(states, mask * mask.cumsum(1)),
    "lasttoken": lambda s, mask: (s * mask * (mask.cumsum(1) == mask.sum(1, keepdim=True))).sum(1),
}


class Embedding(BaseModel):
    """The `prompt` goes before each text. The vectors of several `poolings` are joined."""

    model_config = ConfigDict(frozen=True)

    prompt: str = ""
    poolings: tuple[str, ...] = ("mean",)

    def pool(self, states: Tensor, mask: Tensor) -> Tensor:
        return torch.cat([POOLINGS[name](states, mask) for name in self.poolings], 1)


@functools.cache
def embedding_of(checkpoint: str) -> Embedding:
    """Reads what a checkpoint's sentence-transformers files state, if it has any."""
    name = hub.locate(checkpoint)[0]
    prompt = "query: " if E5.fullmatch(name) else ""
    if name in hub.COMMITS:  # these are known to take the mean, so the Hub need not be asked
        return Embedding(prompt=prompt)

    pooling = hub.optional_json(checkpoint, "1_Pooling/config.json")
    switched_on = [key for key, on in pooling.items() if key.startswith("pooling_mode_") and on]
    modes = pooling.get("pooling_mode") or switched_on or "mean"
    modes = [modes] if isinstance(modes, str) else modes
    modes = [re.sub(r"^pooling_mode_|_tokens?$", "", mode) for mode in modes]
    for mode in set(modes) - POOLINGS.keys():
        raise InputError(f"{name} pools its tokens by {mode!r}, which mce lacks. Choose another.")

    stated = hub.optional_json(checkpoint, "config_sentence_transformers.json")
    prompts = {use.lower(): text for use, text in (stated.get("prompts") or {}).items()}
    default = (stated.get("default_prompt_name") or "").lower()
    prompt = prompts.get("classification") or prompts.get(default) or prompt
    return Embedding(prompt=prompt, poolings=tuple(modes))
