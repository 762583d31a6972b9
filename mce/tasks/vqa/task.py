"""VQA-CP: LXMERT, with the low-capacity model as a branch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from mce.tasks import encoders
from mce.tasks.parts import PreparedTask, TaskModels, TaskParts
from mce.tasks.source import Prepared
from mce.tasks.vqa.models import RANDOM_SIZES, Lxmert, LxmertSettings
from mce.tasks.vqa.protocol import LEAK, VQAProtocol
from mce.tasks.vqa.regions import StoredRegions
from mce.tasks.vqa.splits import VQAData
from mce.training.examples import Batch

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


@dataclass(frozen=True)
class PreparedVQA(PreparedTask):
    """`type_bias` holds the bias-only model's log odds, by question type and answer."""

    config: LxmertSettings
    tokenizer: "PreTrainedTokenizerBase"
    regions: StoredRegions
    answers: Sequence[str]
    type_bias: Tensor

    def about(self) -> dict[str, str]:
        random = self.config.lxmert.startswith(encoders.RANDOM)
        return {"starting_weights": "random" if random else self.config.lxmert}

    def decode(self, rows: pa.Table) -> Batch:
        texts, most = rows["question"].to_pylist(), self.config.question_tokens
        boxes, features = self.regions.take(rows["image"].to_numpy())
        tokens = encoders.tokenize(self.tokenizer, most, texts)
        answers, scores = (rows[name].combine_chunks() for name in ("answers", "scores"))
        targets = np.zeros((len(rows), len(self.answers)), np.float32)
        targets[answers.value_parent_indices(), answers.flatten()] = scores.flatten()
        return Batch(
            {"tokens": tokens, "boxes": boxes, "features": features},
            torch.from_numpy(targets),
            torch.tensor(rows["answer_type"].to_numpy()),
            self.type_bias[rows["question_type"].to_pylist()],
        )

    def high(self) -> nn.Module:
        sizes = len(self.tokenizer), self.regions.feature_size, len(self.answers)
        return Lxmert(self.config.lxmert, *sizes)

    def pair(self, high: nn.Module) -> tuple[nn.Module, None]:
        assert isinstance(high, Lxmert)
        high.grow_branch(self.config.low_units)
        return high, None

    def labels(self) -> Sequence[str]:
        return self.answers


class VQAModels(TaskModels):
    Config = LxmertSettings
    likelihood = "sigmoid"

    def bind(self, prepared: Prepared, settings: Mapping[str, object]) -> PreparedVQA:
        config, side = LxmertSettings.pick(settings), prepared.side_tables
        return PreparedVQA(
            config,
            encoders.tokenizer(config.lxmert, side["words"].read()["word"].to_pylist()),
            StoredRegions(side["regions"]),
            side["answers"].read()["answer"].to_pylist(),
            torch.tensor(np.stack(side["types"].read()["log_odds"].to_numpy())),
        )

    def check(self, settings: Mapping[str, object]) -> list[str]:
        config = LxmertSettings.pick(settings)
        encoders.check_text_encoder(config.lxmert, config.question_tokens, list(RANDOM_SIZES))
        return [LEAK] if config.lxmert.startswith("unc-nlp/lxmert") else []

    def weights_hash(self, settings: Mapping[str, object]) -> str:
        return encoders.folder_hash(LxmertSettings.pick(settings).lxmert)


VQA = TaskParts(VQAData(), VQAModels(), VQAProtocol())
