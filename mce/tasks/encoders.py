"""Transformers' models and tokenizers: by name, from a folder, or with random weights."""

import contextlib
import functools
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mce.errors import InputError
from mce.tasks.files import DataFile, fingerprint

RANDOM = "random-"
SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
MOST_WORDS = 30_000


def tokenizer(encoder: str, words: Sequence[str]) -> Any:
    """The encoder's own. One with random weights has none, and gets the first of `words`."""
    if not encoder.startswith(RANDOM):
        return _pretrained_tokenizer(encoder)
    from transformers import BertTokenizer

    kept = dict.fromkeys([*SPECIAL, *(word.lower() for word in words[:MOST_WORDS])])
    return BertTokenizer(vocab={word: index for index, word in enumerate(kept)})


def tokenize(tokenizer: Any, most: int, *texts: list[str]) -> dict[str, Tensor]:
    """Sentences or pairs of them, padded to the longest."""
    found = tokenizer(*texts, padding=True, truncation=True, max_length=most)
    return {name: torch.from_numpy(np.array(values)) for name, values in found.items()}


def pretrained(auto_class: str, encoder: str, **options: Any) -> Any:
    """In float32. A folder's weights must be safetensors, since any others are a pickle."""
    import transformers

    if Path(encoder).expanduser().is_dir():
        encoder, options["use_safetensors"] = str(Path(encoder).expanduser()), True
    with _loading(encoder):
        loader = getattr(transformers, auto_class)
        return loader.from_pretrained(encoder, dtype="float32", trust_remote_code=False, **options)


def classifier(auto_class: str, encoder: str, classes: int, saved: str | None = None) -> Any:
    """With a new head. From a `saved` configuration it is only the shape, for weights to come."""
    if saved is None:
        return pretrained(auto_class, encoder, num_labels=classes, ignore_mismatched_sizes=True)
    import transformers

    config = _config(saved)
    config.num_labels = classes
    return getattr(transformers, auto_class).from_config(config, dtype=torch.float32)


def text_classifier(encoder: str, classes: int, words: int, saved: str | None = None) -> Any:
    if not encoder.startswith(RANDOM):
        return classifier("AutoModelForSequenceClassification", encoder, classes, saved)
    from transformers import BertConfig, BertForSequenceClassification

    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_labels": classes, "vocab_size": words}
    config = BertConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    return BertForSequenceClassification(config)


class TokenReader(nn.Module):
    """Gives an encoder its tokens. The entry `words` is the low-capacity model's."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Mapping[str, Any]) -> Tensor:
        logits: Tensor = self.model(**{k: v for k, v in inputs.items() if k != "words"}).logits
        return logits


def check_folder(encoder: str) -> None:
    folder = Path(encoder).expanduser()
    if folder.is_dir() and not any(folder.glob("*.safetensors")):
        raise InputError(
            f"The folder {encoder} has no safetensors weights, and mce loads no pickles. "
            "Save the model there with transformers' `save_pretrained`."
        )


def check_text_encoder(encoder: str, tokens: int, random_sizes: Sequence[str] = ("tiny",)) -> None:
    names, most = [RANDOM + size for size in random_sizes], 512
    if encoder.startswith(RANDOM) and encoder not in names:
        raise InputError(f"There is no encoder {encoder}. Random ones are: {', '.join(names)}.")
    if encoder not in names:
        check_folder(encoder)
        most = _pretrained_tokenizer(encoder).model_max_length
        most = min(most, getattr(_config(encoder), "max_position_embeddings", most))
    if tokens > most:
        raise InputError(
            f"{encoder} reads at most {most} tokens, not {tokens}. Lower that setting."
        )


def saved_files(part: Any) -> dict[str, bytes]:
    """Of a tokenizer or a configuration."""
    with tempfile.TemporaryDirectory() as folder:
        part.save_pretrained(folder)
        return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def config_files(encoder: str) -> dict[str, bytes]:
    return saved_files(_config(encoder))


def _config(encoder: str) -> Any:
    from transformers import AutoConfig

    with _loading(encoder):
        return AutoConfig.from_pretrained(_expanded(encoder), trust_remote_code=False)


@functools.cache
def folder_hash(encoder: str) -> str:
    """Empty for a name."""
    folder = Path(encoder).expanduser()
    files = sorted(path for path in folder.iterdir() if path.is_file()) if folder.is_dir() else []
    return fingerprint(*map(DataFile, files)) if files else ""


@functools.cache
def _pretrained_tokenizer(encoder: str) -> Any:
    from transformers import AutoTokenizer

    with _loading(encoder):
        found = AutoTokenizer.from_pretrained(_expanded(encoder), trust_remote_code=False)
    if found.pad_token is None or len(found) <= len(found.all_special_ids):
        raise InputError(
            f"{encoder} has no tokenizer with a vocabulary and a padding token. "
            "Choose an encoder such as BERT, or save its tokenizer in the folder."
        )
    found.padding_side = "right"
    return found


def _expanded(encoder: str) -> str:
    return Path(encoder).expanduser().as_posix()


@contextlib.contextmanager
def _loading(encoder: str) -> Iterator[None]:
    """Quietly, because a new classification head is expected and would be reported."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the model {encoder!r} ({str(error).strip().splitlines()[0]}). "
            "Check the name and the network, or --set a folder in its place."
        ) from error
