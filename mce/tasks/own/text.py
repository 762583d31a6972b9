"""One text or a pair: a transformers encoder beside a bag of words."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from pydantic import Field
from torch import Tensor, nn

from mce.data.dataset import Dataset
from mce.data.files import fingerprint
from mce.data.sheet import Sheet
from mce.errors import InputError
from mce.plugins import is_import_path
from mce.tasks import encoders, hub
from mce.tasks.own.data import OwnData
from mce.tasks.own.embedding import Embedding, embedding_of
from mce.tasks.own.layers import TextLayers
from mce.tasks.own.protocol import OwnProtocol
from mce.tasks.own.recipe import CommonRecipe, Encode, Recipe
from mce.tasks.own.task import EncoderConfig, OwnModels, PreparedOwnTask
from mce.tasks.parts import TaskParts
from mce.tasks.source import Prepared, Source
from mce.tasks.word_splitting import split_words
from mce.training.seeds import generator

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

MOST_CHARACTERS, MOST_WORDS, ROWS_COUNTED = 100_000, 20_000, 20_000
PRESETS: dict[str, dict[str, object]] = {
    "smoke": {"model": "random-tiny", "lr": 0.003},
    "quick": {
        "model": "google/bert_uncased_L-2_H-128_A-2",
        "lr": 3e-4,
        "max_tokens": 64,
        "batch_size": 128,
        "max_steps": 250,
        "epochs": 10,
        "check_every": 125,
    },
    "paper": {
        "model": "bert-base-uncased",
        "lr": 5e-5,
        "batch_size": 256,
        "micro_batch_size": 32,
        "precision": "mixed",
        "max_steps": 50_000,
        "epochs": 3,
        "clip_norm": 1.0,
        "check_every": 500,
    },
}
ENCODER = {"model": "intfloat/e5-small-v2", "max_tokens": 256}
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# The share of unknown tokens above which texts are refused. A vocabulary that is learned from the
# training set leaves out every word that occurs once, so it is allowed far more.
MOST_UNKNOWN, MOST_UNKNOWN_IF_LEARNED = 0.2, 0.9
EMBEDDING_FILE = "embedding.json"
IDEOGRAPH = re.compile(r"[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff]")


class TextConfig(EncoderConfig):
    model: str = Field("bert-base-uncased", description="a name, a folder or an import path")
    max_tokens: int = Field(128, ge=8, description="the encoder reads no further")


class TextRecipe(Recipe):
    """`words` are those that the low-capacity model knows, the commonest first.

    With `split_ideographs`, each Chinese character is a word, since no spaces set words apart.
    """

    kind: ClassVar[str] = "text"
    words: list[str]
    split_ideographs: bool = False

    @classmethod
    def learn(cls, common: CommonRecipe, data: Dataset) -> tuple[Self, Encode]:
        rows, counts = _some_rows(data, ROWS_COUNTED), Counter[str]()
        for name in common.inputs:
            for text in data.sheet.columns[name].take(rows).to_pylist():
                counts.update(_words(text[:MOST_CHARACTERS], split_ideographs=True))
        words = [word for word, count in counts.most_common(MOST_WORDS) if count > 1]
        recipe = cls(**dict(common), words=words, split_ideographs=True)
        return recipe, recipe.encode_new(data.sheet, None)

    def sample_texts(self, data: Dataset) -> list[str]:
        rows = _some_rows(data, 1_000)
        texts = [data.sheet.columns[name].take(rows).to_pylist() for name in self.inputs]
        return [" ".join(example) for example in zip(*texts, strict=True)]

    def encode_new(self, sheet: Sheet, images: str | None) -> Encode:
        for name in self.inputs:
            lengths = np.asarray(pc.utf8_length(sheet.columns[name]))
            problem = f"{name!r} is over the limit of {MOST_CHARACTERS:,} characters"
            sheet.refuse(lengths > MOST_CHARACTERS, name, problem, "Shorten it.")
            empty = np.flatnonzero(lengths == 0)
            if len(empty):
                listed = sheet.listing(empty, lambda _: "")
                sheet.notes.append(f"Warning: {name!r} is empty in {listed}.")
        columns = [sheet.columns[name] for name in self.inputs]
        return lambda rows: {f"text{n}": column.take(rows) for n, column in enumerate(columns)}


class Reads(nn.Module):
    """Gives a model its own part of the inputs."""

    def __init__(self, model: nn.Module, *names: str) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, inputs: Mapping[str, Tensor]) -> object:
        found = self.model(*(inputs[name] for name in self.names))
        return getattr(found, "logits", found)


class BagOfWords(nn.Module):
    def __init__(self, words: int, classes: int) -> None:
        super().__init__()
        self.weights = nn.Embedding(
            words, classes, padding_idx=0, _weight=torch.zeros(words, classes)
        )
        self.shift = nn.Parameter(torch.zeros(classes))

    def forward(self, words: Tensor) -> Tensor:
        logits: Tensor = self.weights(words).sum(1) + self.shift
        return logits


@dataclass(frozen=True)
class PreparedText(PreparedOwnTask[dict[str, Tensor]]):
    """`numbers` gives each of the recipe's words its place, from 1."""

    recipe: TextRecipe
    config: TextConfig
    saved: str | None
    tokenizer: "PreTrainedTokenizerBase"
    numbers: Mapping[str, int]
    embedding: Embedding

    def inputs(self, rows: pa.Table) -> dict[str, Tensor]:
        """`words` numbers each distinct known word from 1; a second text's follow the first's."""
        texts = [rows[name].to_pylist() for name in self._stored_columns()]
        bags: list[list[int]] = [[] for _ in range(len(rows))]
        for side, column in enumerate(texts):
            offset = side * len(self.numbers)
            for bag, text in zip(bags, column, strict=True):
                found = _words(text, self.recipe.split_ideographs)
                bag += [offset + self.numbers[word] for word in found if word in self.numbers]
        words = np.zeros((len(bags), max(2, *map(len, bags))), np.int64)
        for row, bag in zip(words, bags, strict=True):
            row[: len(bag)] = bag
        texts[0] = [self.embedding.prompt + text for text in texts[0]]
        tokens = encoders.tokenize(self.tokenizer, self.config.max_tokens, *texts)
        return tokens | {"words": torch.from_numpy(words)}

    def high(self) -> nn.Module:
        name, size = self.config.checkpoint, len(self.tokenizer)
        if is_import_path(name):
            return Reads(self._users_model(name, size), "input_ids", "attention_mask")
        model = encoders.text_classifier(name, len(self.recipe.labels), size, self.saved)
        return encoders.TokenReader(model)

    def encoder(self) -> nn.Module:
        name = self.config.checkpoint
        if is_import_path(name):
            raise InputError("Features of text come from a transformers model. Set one as model.")
        return TextLayers(
            encoders.text_encoder(name, len(self.tokenizer), self.saved), self.embedding
        )

    def low(self) -> nn.Module:
        size = 1 + len(self.numbers) * len(self.recipe.inputs)
        if self.config.low_model is not None:
            return Reads(self._users_model(self.config.low_model, size), "words")
        return Reads(BagOfWords(size, len(self.recipe.labels)), "words")

    def files(self) -> dict[str, bytes]:
        name = _tokenizer_name(self.config.checkpoint, self.saved)
        files = encoders.saved_files(self.tokenizer)
        if not name.startswith(encoders.RANDOM):
            files |= encoders.saved_files(encoders.text_config(name))
        return files | {EMBEDDING_FILE: self.embedding.model_dump_json().encode()}

    def sample_inputs(self, with_low: bool) -> dict[str, Tensor]:
        texts = ["a b c d e", "a b", "c"]
        inputs = self.inputs(pa.table(dict.fromkeys(self._stored_columns(), texts)))
        if not with_low:
            del inputs["words"]
        return inputs

    def _stored_columns(self) -> list[str]:
        return [f"text{n}" for n in range(len(self.recipe.inputs))]


class TextModels(OwnModels):
    Config = TextConfig
    weak_settings: ClassVar[dict[str, object]] = {"model": "random-tiny"}

    def bind(self, prepared: Prepared, settings: Mapping[str, object]) -> PreparedText:
        recipe, config = TextRecipe.model_validate(prepared.recipe), TextConfig.pick(settings)
        name = _tokenizer_name(config.checkpoint, prepared.saved)
        numbers = {word: number for number, word in enumerate(recipe.words, 1)}
        tokenizer = encoders.tokenizer(name, recipe.words)
        embedding = _embedding(config, prepared.saved)
        return PreparedText(recipe, config, prepared.saved, tokenizer, numbers, embedding)

    def check(self, settings: Mapping[str, object]) -> list[str]:
        config = TextConfig.pick(settings)
        if not is_import_path(config.model):
            encoders.check_text_encoder(config.checkpoint, config.max_tokens)
        return []

    def check_data(self, settings: Mapping[str, object], source: Source) -> None:
        task = self.bind(Prepared({}, source.recipe), settings)
        config, tokenizer = task.config, task.tokenizer
        options = {"add_special_tokens": False, "truncation": True, "max_length": config.max_tokens}
        ids = np.concatenate(tokenizer(list(source.texts), **options)["input_ids"])
        # A tokenizer of bytes reads anything, and may give its end token as the unknown one.
        can_fail = len(ids) and tokenizer.unk_token_id != tokenizer.eos_token_id
        unknown = np.mean(ids == tokenizer.unk_token_id) if can_fail else 0
        is_learned = _has_no_tokenizer(config.model)
        if unknown > (MOST_UNKNOWN_IF_LEARNED if is_learned else MOST_UNKNOWN):
            way = f"freeze=true model={MULTILINGUAL}"
            if config.model == MULTILINGUAL:
                way = "freeze=true model=NAME"
            raise InputError(
                f"{config.model} cannot read these texts: {unknown:.0%} of their tokens are "
                f"unknown to its vocabulary. Choose an encoder for their language: --set {way}"
            )

    def weights_hash(self, settings: Mapping[str, object]) -> str:
        """Adds a folder's prompt and pooling, which its name and its subfolders decide."""
        config, files = TextConfig.pick(settings), super().weights_hash(settings)
        embedding = _embedding(config, None) if hub.is_folder(config.model) else Embedding()
        return files if embedding == Embedding() else files + fingerprint(embedding.model_dump())

    def describe(self, settings: Mapping[str, object], source: Source) -> str:
        config = TextConfig.pick(settings)
        name = f"{config.model}, frozen" if config.freeze else config.model
        text = (
            f"{name}, which sees the first {config.max_tokens} tokens of each example "
            f"(--set max_tokens=N). The median one has "
            f"{np.median([len(text) for text in source.texts]):,.0f} characters"
        )
        # What lies between two spaces is at least one token.
        cut = np.mean([len(text.split()) > config.max_tokens for text in source.texts])
        return f"{text}, and at least {cut:.0%} are cut short" if cut >= 0.01 else text


def _has_no_tokenizer(model: str) -> bool:
    """Tells whether a model is a user's or a random one, which reads the training set's words."""
    return is_import_path(model) or model.startswith(encoders.RANDOM)


def _tokenizer_name(model: str, saved: str | None) -> str:
    return encoders.RANDOM if _has_no_tokenizer(model) else saved or model


def _commit_of(model: str) -> str | None:
    return None if _has_no_tokenizer(model) else hub.commit_of(model)


def _embedding(config: TextConfig, saved: str | None) -> Embedding:
    """Returns a model's prompt and pooling. Only features use them, not a classifier's own head."""
    if saved:
        return Embedding.model_validate(hub.optional_json(saved, EMBEDDING_FILE))
    is_stated = config.needs_features and not _has_no_tokenizer(config.model)
    return embedding_of(config.checkpoint) if is_stated else Embedding()


def _some_rows(data: Dataset, count: int) -> np.ndarray:
    return generator(0, "words").permutation(data.splits["train"])[:count]


def _words(text: str, split_ideographs: bool) -> list[str]:
    if split_ideographs:
        text = IDEOGRAPH.sub(r" \g<0> ", text)
    return list(dict.fromkeys(split_words(text.lower())))


TEXT = TaskParts(
    OwnData(TextRecipe),
    TextModels(),
    OwnProtocol(PRESETS, ENCODER, penalty=0.3, commit_of=_commit_of),
)
