"""One text or a pair: a transformers encoder beside a bag of words."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from pydantic import Field
from torch import Tensor, nn

from mce.plugins import is_import_path
from mce.tasks import encoders
from mce.tasks.base import Prepared
from mce.tasks.own.sheet import Sheet
from mce.tasks.own.task import Encode, OwnConfig, OwnTask, Recipe, Removal
from mce.tasks.words import split_words
from mce.training.seeds import generator

MOST_CHARACTERS, MOST_WORDS, ROWS_COUNTED = 100_000, 20_000, 20_000
LEAST_USES, WORDS_TRIED = 5, 3_000


class TextConfig(OwnConfig):
    model: str = Field("bert-base-uncased", description="a name, a folder or an import path")
    max_tokens: int = Field(128, ge=8, description="the encoder reads no further")


class Reads(nn.Module):
    """Gives a model its own part of the inputs."""

    def __init__(self, model: nn.Module, *names: str) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, inputs: Mapping[str, Tensor]) -> Any:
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


class TextTask(OwnTask):
    Config = TextConfig
    kind, small = "text", True
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "smoke": {"model": "random-tiny", "lr": 0.003},
        "quick": {"model": "google/bert_uncased_L-2_H-128_A-2", "lr": 3e-4, "max_tokens": 64}
        | {"batch_size": 128, "max_steps": 250, "epochs": 10, "check_every": 125},
        "paper": {"lr": 5e-5, "batch_size": 256, "micro_batch_size": 32, "precision": "mixed"}
        | {"max_steps": 50_000, "epochs": 3, "clip_norm": 1.0, "check_every": 500},
    }
    tokenizer: Any
    numbers: dict[str, int]

    def learn(self, sheet: Sheet, recipe: Recipe, train: np.ndarray) -> Recipe:
        rows, counts = generator(0, "words").permutation(train)[:ROWS_COUNTED], Counter[str]()
        for name in recipe["inputs"]:
            for text in sheet.columns[name].take(rows).to_pylist():
                counts.update(_words(text[:MOST_CHARACTERS]))
        return {"words": [word for word, count in counts.most_common(MOST_WORDS) if count > 1]}

    def encoder(self, sheet: Sheet, recipe: Recipe) -> Encode:
        for name in recipe["inputs"]:
            lengths = np.asarray(pc.utf8_length(sheet.columns[name]))
            problem = f"{name!r} is over the limit of {MOST_CHARACTERS:,} characters"
            sheet.refuse(lengths > MOST_CHARACTERS, name, problem, "Shorten it.")
            if len(empty := np.flatnonzero(lengths == 0)):
                sheet.notes.append(
                    f"Warning: {name!r} is empty in {sheet.listing(empty, lambda _: '')}."
                )
        columns = [sheet.columns[name] for name in recipe["inputs"]]
        return lambda rows: {f"text{n}": column.take(rows) for n, column in enumerate(columns)}

    def check(self, settings: Mapping[str, Any]) -> None:
        if not is_import_path(settings["model"]):
            encoders.check_text_encoder(settings["model"], settings["max_tokens"])

    def revision(self, settings: Mapping[str, Any]) -> int:
        name = settings["model"]
        return 0 if is_import_path(name) else encoders.text_revision(name)

    def open(self, prepared: Prepared, config: TextConfig) -> Self:
        opened, words = super().open(prepared, config), prepared.recipe["words"]
        opened.tokenizer = encoders.tokenizer(opened._tokenizer_name(), words)
        opened.numbers = {word: number for number, word in enumerate(words, 1)}
        return opened

    def inputs(self, rows: pa.Table) -> dict[str, Tensor]:
        """`words` numbers each distinct known word from 1; a second text's follow the first's."""
        texts = [rows[f"text{n}"].to_pylist() for n in range(len(self.recipe["inputs"]))]
        bags = [
            [
                side * len(self.numbers) + self.numbers[word]
                for side, text in enumerate(example)
                for word in _words(text)
                if word in self.numbers
            ]
            for example in zip(*texts, strict=True)
        ]
        words = np.zeros((len(bags), max(2, *map(len, bags))), np.int64)
        for row, bag in zip(words, bags, strict=True):
            row[: len(bag)] = bag
        tokens = encoders.tokenize(self.tokenizer, self.config.max_tokens, *texts)
        return tokens | {"words": torch.from_numpy(words)}

    def high(self, config: TextConfig) -> nn.Module:
        if (own := self.own_model(config.model, len(self.tokenizer))) is not None:
            return Reads(own, "input_ids", "attention_mask")
        classes, saved = len(self.recipe["labels"]), self.recipe.get("saved")
        model = encoders.text_classifier(config.model, classes, len(self.tokenizer), saved)
        return encoders.TokenReader(model)

    def low(self, config: TextConfig) -> nn.Module:
        size = 1 + len(self.numbers) * len(self.recipe["inputs"])
        own = self.own_model(config.low_model, size)
        return Reads(own or BagOfWords(size, len(self.recipe["labels"])), "words")

    def files(self) -> dict[str, bytes]:
        name = self._tokenizer_name()
        files = encoders.saved_files(self.tokenizer)
        if not name.startswith(encoders.RANDOM):
            files |= encoders.saved_files(encoders.text_config(name))
        return files

    def removals(self, inputs: Mapping[str, Tensor]) -> Iterator[Removal]:
        words, names = inputs["words"], self.recipe["inputs"]
        uses = Counter(words[words > 0].tolist())
        for number, count in uses.most_common(WORDS_TRIED):
            if count >= LEAST_USES:
                rows = (words == number).any(1).nonzero()[:, 0]
                side, place = divmod(number - 1, len(self.numbers))
                name = f"the word “{self.recipe['words'][place]}”" + f" in {names[side]}" * (
                    len(names) > 1
                )
                yield Removal(
                    name, rows.numpy(), [{"words": words[rows] * (words[rows] != number)}]
                )

    def sample_inputs(self, pruned: bool) -> dict[str, Tensor]:
        texts = ["a b c d e", "a b", "c"]
        inputs = self.inputs(
            pa.table({f"text{n}": texts for n in range(len(self.recipe["inputs"]))})
        )
        return {name: tensor for name, tensor in inputs.items() if pruned or name != "words"}

    def show(self, row: dict[str, Any]) -> str:
        texts = (row[f"text{n}"] for n in range(len(self.recipe["inputs"])))
        return "\n\n".join(text[:400] + "…" * (len(text) > 400) for text in texts)

    def _tokenizer_name(self) -> str:
        """A user's own model gets the tokenizer of a random one: the training set's words."""
        if is_import_path(name := self.config.model) or name.startswith(encoders.RANDOM):
            return encoders.RANDOM
        return str(self.recipe.get("saved") or name)


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(split_words(text.lower())))
