"""MNLI: an encoder beside a bag of words with co-attention."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
import torch
from pydantic import Field
from torch import nn

from mce.settings import Settings
from mce.tasks import encoders
from mce.tasks.mnli.co_attention import CoAttention, encode_words
from mce.tasks.mnli.hypothesis_only import derive_hard
from mce.tasks.mnli.pairs import LABELS
from mce.tasks.mnli.protocol import MNLIProtocol
from mce.tasks.mnli.splits import MNLIData, MNLIRecipe
from mce.tasks.mnli.vectors import EncoderVectors, FileVectors
from mce.tasks.parquet import ParquetTable
from mce.tasks.parts import Fit, PreparedTask, TaskModels, TaskParts
from mce.tasks.source import BiasModel, Prepared
from mce.training.examples import Batch
from mce.training.seeds import seeded

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


class PairConfig(Settings):
    encoder: str = Field("bert-base-uncased", min_length=1, description="a name or a folder")
    max_tokens: int = Field(128, ge=8, description="of a pair; the longer sentence is cut first")
    low_hidden: int = Field(200, ge=1, description="width of the low-capacity model's layers")
    low_dropout: float = Field(0.1, ge=0, lt=1, description="before each of its linear layers")


@dataclass(frozen=True)
class PreparedMNLI(PreparedTask):
    """`origin` says where the word `vectors` are from."""

    config: PairConfig
    tokenizer: "PreTrainedTokenizerBase"
    vectors: FileVectors | EncoderVectors
    origin: str

    def about(self) -> dict[str, str]:
        return {"word_vectors": self.origin}

    def decode(self, rows: pa.Table) -> Batch:
        pair = rows["premise"].to_pylist(), rows["hypothesis"].to_pylist()
        most = self.config.max_tokens
        inputs = {
            **encoders.tokenize(self.tokenizer, most, *pair),
            "words": encode_words(*pair, self.vectors, most),
        }
        hans = "heuristic" in rows.column_names
        groups = torch.tensor(rows["heuristic"].to_numpy()) if hans else None
        return Batch(inputs, torch.tensor(rows["label"].to_numpy()), groups)

    def high(self) -> nn.Module:
        encoder = encoders.text_classifier(self.config.encoder, len(LABELS), len(self.tokenizer))
        return encoders.TokenReader(encoder)

    def pair(self, high: nn.Module) -> tuple[nn.Module, nn.Module]:
        size = self.vectors.table.shape[1]
        return high, CoAttention(size, self.config.low_hidden, self.config.low_dropout)

    def labels(self) -> Sequence[str]:
        return LABELS


class MNLIModels(TaskModels):
    Config = PairConfig

    def bind(self, prepared: Prepared, settings: Mapping[str, object]) -> PreparedMNLI:
        config, recipe = PairConfig.pick(settings), MNLIRecipe.model_validate(prepared.recipe)
        words = prepared.side_tables["words"].read()["word"].to_pylist()
        tokenizer = encoders.tokenizer(config.encoder, words)
        if recipe.vectors:
            vectors = FileVectors(prepared.side_tables["vectors"].read())
            return PreparedMNLI(config, tokenizer, vectors, recipe.vectors)
        with seeded(0):
            encoder = encoders.text_classifier(config.encoder, len(LABELS), len(tokenizer))
        own = EncoderVectors(encoder.get_input_embeddings().weight.detach(), tokenizer)
        return PreparedMNLI(config, tokenizer, own, f"the embedding table of {config.encoder}")

    def check(self, settings: Mapping[str, object]) -> list[str]:
        config = PairConfig.pick(settings)
        encoders.check_text_encoder(config.encoder, config.max_tokens)
        return []

    def weights_hash(self, settings: Mapping[str, object]) -> str:
        return encoders.folder_hash(PairConfig.pick(settings).encoder)

    def revision(self, settings: Mapping[str, object]) -> int:
        return encoders.text_revision(PairConfig.pick(settings).encoder)

    def derive(
        self, splits: Mapping[str, ParquetTable], recipe: Mapping[str, object], fit: Fit
    ) -> BiasModel:
        return derive_hard(splits, fit)


MNLI = TaskParts(MNLIData(), MNLIModels(), MNLIProtocol())
