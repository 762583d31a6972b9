"""Builds transformers' models and tokenizers: by name, from a folder, or with random weights."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from mce.data.files import DataFile, fingerprint
from mce.errors import InputError
from mce.tasks import hub
from mce.tasks.whole_model import require_whole

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

RANDOM = "random-"
SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
MOST_WORDS = 30_000


def tokenizer(encoder: str, words: Sequence[str]) -> PreTrainedTokenizerBase:
    """Loads an encoder's tokenizer. One with random weights gets the first of `words`."""
    if not encoder.startswith(RANDOM):
        return _pretrained_tokenizer(encoder)
    from transformers import BertTokenizer

    kept = dict.fromkeys([*SPECIAL, *(word.lower() for word in words[:MOST_WORDS])])
    return BertTokenizer(vocab={word: index for index, word in enumerate(kept)})


def tokenize(tokenizer: PreTrainedTokenizerBase, most: int, *texts: list[str]) -> dict[str, Tensor]:
    """Tokenizes sentences or pairs of them, padded to the longest."""
    found = tokenizer(*texts, padding=True, truncation=True, max_length=most)
    if not found["input_ids"][0]:  # empty texts, to which a decoder's tokenizer adds nothing
        found = tokenizer(*texts, padding="max_length", max_length=1)
    return {name: torch.from_numpy(np.array(values)) for name, values in found.items()}


def pretrained(
    auto_class: str, encoder: str, unread: tuple[str, ...] = (), **options: object
) -> PreTrainedModel:
    """Loads a model in float32, and refuses it if it lacks any part but those that are `unread`.

    A folder's weights must be safetensors, since any others are a pickle.
    """
    if hub.is_folder(encoder):
        options["use_safetensors"] = True
    options |= {"dtype": "float32", "ignore_mismatched_sizes": True, "output_loading_info": True}
    model, report = hub.load(auto_class, encoder, **options)
    report["missing_keys"] = {key for key in report["missing_keys"] if not key.startswith(unread)}
    require_whole(hub.locate(encoder)[0], model, report, new_head=auto_class != "AutoModel")
    return model


def build(
    auto_class: str,
    encoder: str,
    config: PreTrainedConfig,
    weights: bool,
    unread: tuple[str, ...] = (),
) -> PreTrainedModel:
    """Builds a model from `config`. Without `weights` it is only the shape, for weights to come."""
    import transformers

    if weights:
        return pretrained(auto_class, encoder, unread, config=config)
    with hub.loading(encoder):
        return getattr(transformers, auto_class).from_config(config, dtype=torch.float32)


def text_classifier(
    encoder: str, classes: int, words: int, saved: str | None = None
) -> PreTrainedModel:
    """Builds a classifier. `saved` is a folder with the configuration that it was trained with."""
    if not encoder.startswith(RANDOM):
        config = read_config(saved) if saved else text_config(encoder)
        config.num_labels = classes
        return build("AutoModelForSequenceClassification", encoder, config, not saved)
    from transformers import BertConfig, BertForSequenceClassification

    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_labels": classes, "vocab_size": words}
    config = BertConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    return BertForSequenceClassification(config)


def text_encoder(encoder: str, words: int, saved: str | None = None) -> PreTrainedModel:
    """Builds the part of a model that gives hidden states. `saved` is as for `text_classifier`."""
    if encoder.startswith(RANDOM):
        return text_classifier(encoder, 2, words).base_model
    config = read_config(saved or encoder)
    # T5's encoder is also published alone, under the same kind of configuration.
    has_halves = config.is_encoder_decoder or config.model_type in ("t5", "mt5", "umt5")
    unread = ("decoder.",) if has_halves else ("pooler.",)
    model = build("AutoModel", encoder, config, not saved, unread)
    return model.get_encoder() if has_halves else model


class TokenReader(nn.Module):
    """Gives an encoder its tokens. The entry `words` is the low-capacity model's."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        tokens = {name: value for name, value in inputs.items() if name != "words"}
        if self.model.config.is_encoder_decoder and hasattr(self.model, "classification_head"):
            return _classify_at_the_end(self.model, tokens["input_ids"], tokens["attention_mask"])
        logits: Tensor = self.model(**tokens).logits
        return logits


def _classify_at_the_end(model: PreTrainedModel, ids: Tensor, mask: Tensor) -> Tensor:
    """Classifies from the last end token, as T5 and BART do.

    Their own `forward` refuses a text that spells out "</s>", and its export does not load.
    """
    config, shifted = model.config, None
    if "t5" in config.model_type:  # BART shifts for itself
        start = torch.full_like(ids[:, :1], config.decoder_start_token_id)
        shifted = torch.cat([start, ids], 1)[:, :-1]
    states = model.base_model(ids, mask, decoder_input_ids=shifted)[0]
    last_end = (mask.cumsum(1) * mask * (ids == config.eos_token_id)).argmax(1)
    rows = torch.arange(ids.shape[0], device=ids.device)
    logits: Tensor = model.classification_head(states[rows, last_end])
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
        found, config = _pretrained_tokenizer(encoder), read_config(encoder).get_text_config()
        _check_fit(encoder, found, config)
        most = found.model_max_length
        most = min(most, getattr(config, "max_position_embeddings", most))
    if tokens > most:
        raise InputError(
            f"{encoder} reads at most {most} tokens, not {tokens}. Lower that setting."
        )


def _check_fit(encoder: str, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig) -> None:
    if getattr(config, "summary_type", None) == "last":
        raise InputError(
            f"{encoder} reads a batch's last position, and mce pads on the right. Choose another."
        )
    if config.is_encoder_decoder and tokenizer.eos_token_id not in tokenizer("a")["input_ids"]:
        raise InputError(
            f"The tokenizer of {encoder} adds no end token. Save the model with its own tokenizer."
        )
    needed = max(tokenizer.vocab_size, tokenizer.pad_token_id + 1)
    if needed > getattr(config, "vocab_size", needed):
        raise InputError(
            f"The tokenizer of {encoder} has {needed:,} tokens, and the model only "
            f"{config.vocab_size:,}. Save the model with its own tokenizer."
        )


def text_config(encoder: str) -> PreTrainedConfig:
    """A decoder classifies from the last token that is not padding, so it must know which is."""
    config = read_config(encoder)
    if _is_decoder(config):
        config.pad_token_id = _pretrained_tokenizer(encoder).pad_token_id
        config.get_text_config().pad_token_id = config.pad_token_id
    return config


@functools.cache
def text_revision(encoder: str) -> int:
    """Returns MNLI's revision, which is 1 for a decoder whose pad id is not its tokenizer's."""
    if encoder in hub.COMMITS or encoder.startswith(RANDOM):
        return 0
    config = read_config(encoder)
    own = getattr(config.get_text_config(), "pad_token_id", None)
    if own is None or not _is_decoder(config):
        return 0
    return int(own != _pretrained_tokenizer(encoder).pad_token_id)


def _is_decoder(config: PreTrainedConfig) -> bool:
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_MASKED_LM_MAPPING

    kind = type(config)
    return kind in MODEL_FOR_CAUSAL_LM_MAPPING and not (
        kind in MODEL_FOR_MASKED_LM_MAPPING or config.is_encoder_decoder
    )


def saved_files(part: PreTrainedTokenizerBase | PreTrainedConfig) -> dict[str, bytes]:
    """Returns the files that a tokenizer or a configuration saves."""
    with tempfile.TemporaryDirectory() as folder:
        part.save_pretrained(folder)
        return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def read_config(encoder: str) -> PreTrainedConfig:
    return hub.load("AutoConfig", encoder)


@functools.cache
def folder_hash(encoder: str) -> str:
    """Hashes a model's folder. A name has no hash."""
    folder = Path(encoder).expanduser()
    files = sorted(path for path in folder.iterdir() if path.is_file()) if folder.is_dir() else []
    return fingerprint(*map(DataFile, files)) if files else ""


@functools.cache
def _pretrained_tokenizer(encoder: str) -> PreTrainedTokenizerBase:
    found = hub.load("AutoTokenizer", encoder)
    if found.pad_token is None:  # a decoder's
        found.pad_token = found.eos_token
    if found.pad_token is None or len(found) <= len(found.all_special_ids):
        raise InputError(
            f"{encoder} has no tokenizer with a vocabulary and a padding token. "
            "Choose an encoder such as BERT, or save its tokenizer in the folder."
        )
    found.padding_side = "right"
    return found
