"""LXMERT, and the low-capacity branch of appendix B.2.1."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import torch
from pydantic import Field
from torch import Tensor, nn

from mce.errors import InputError
from mce.settings import Settings
from mce.tasks import encoders

if TYPE_CHECKING:
    from transformers import LxmertModel

_SMALL = {"num_attention_heads": 2, "l_layers": 1, "r_layers": 1, "x_layers": 1}
_SMALL_AND_PLAIN = _SMALL | {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
# Changes to transformers' default configuration, which is that of the published model.
RANDOM_SIZES: dict[str, Mapping[str, float]] = {
    "tiny": _SMALL | {"hidden_size": 16, "intermediate_size": 32},
    "small": _SMALL_AND_PLAIN
    | {"hidden_size": 48, "intermediate_size": 96, "initializer_range": 0.1},
    "base": {"vocab_size": 30_522},
}


class LxmertSettings(Settings):
    lxmert: str = Field("unc-nlp/lxmert-base-uncased", min_length=1, description="a name or folder")
    question_tokens: int = Field(20, ge=3, le=512, description="a longer question is cut")
    low_units: int = Field(2048, ge=1, description="width of the low-capacity model's layer")


class Lxmert(nn.Module):
    """With a `branch`, it returns both heads' logits from one pass."""

    def __init__(self, name: str, words: int, feature_size: int, answers: int) -> None:
        super().__init__()
        self.encoder = _encoder(name, words, feature_size)
        size = self.encoder.config.hidden_size
        self.head = nn.Sequential(
            nn.Linear(size, 2 * size),
            nn.GELU(),
            nn.LayerNorm(2 * size, eps=1e-12),
            nn.Linear(2 * size, answers),
        )
        self.answers = answers
        self.branch: nn.Module | None = None

    def grow_branch(self, units: int) -> None:
        size = 3 * self.encoder.config.hidden_size
        self.branch = nn.Sequential(
            nn.Linear(size, units), nn.ReLU(), nn.Linear(units, self.answers)
        )

    def states(self, tokens: dict[str, Tensor], boxes: Tensor, features: Tensor) -> list[Tensor]:
        """Of both together; and of the question and the image alone, before any cross-attention."""
        config = self.encoder.config
        found = self.encoder(
            **tokens, visual_feats=features.float(), visual_pos=boxes, output_hidden_states=True
        )
        question = found.language_hidden_states[config.l_layers - 1][:, 0]
        return [
            found.pooled_output,
            question,
            found.vision_hidden_states[config.r_layers - 1].mean(1),
        ]

    def forward(
        self, tokens: dict[str, Tensor], boxes: Tensor, features: Tensor
    ) -> Tensor | tuple[Tensor, Tensor]:
        both, question, image = self.states(tokens, boxes, features)
        if self.branch is None:
            return self.head(both)
        return self.head(both), self.branch(torch.cat([question, image, question * image], 1))


def _encoder(name: str, words: int, feature_size: int) -> "LxmertModel":
    from transformers import LxmertConfig, LxmertModel

    if name.startswith(encoders.RANDOM):
        sizes = {"vocab_size": words, **RANDOM_SIZES[name.removeprefix(encoders.RANDOM)]}
        return LxmertModel(LxmertConfig(visual_feat_dim=feature_size, **sizes))
    encoder = encoders.pretrained("AutoModel", name)
    if not isinstance(encoder, LxmertModel):
        raise InputError(f"{name} is not an LXMERT. Name one with --set lxmert=NAME.")
    expected = encoder.config.visual_feat_dim
    if expected != feature_size:
        raise InputError(
            f"{name} reads {expected} features a region, and the data has {feature_size}. "
            "Give bottom-up features as --data, or use --set lxmert=random-small."
        )
    return encoder
