"""Reads a pretrained checkpoint's files, from a folder or from the Hugging Face Hub.

A checkpoint is a folder, a name on the Hub, or `NAME@COMMIT`.
"""

import contextlib
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mce.errors import InputError, first_line

# The presets' models, so that planning a preset needs no network and every user gets the same.
COMMITS = {
    "bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "cross-encoder/nli-MiniLM2-L6-H768": "b95119ce93d3e065de6214e38cd4a97b0f2f2c6d",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/bert_uncased_L-2_H-128_A-2": "30b0a37ccaaa32f332884b96992754e246e48c5f",
    "intfloat/e5-small-v2": "ffb93f3bd4047442299a41ebb6fa998a38507c52",
    "microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19",
}


def is_folder(checkpoint: str) -> bool:
    return Path(checkpoint).expanduser().is_dir()


def locate(checkpoint: str) -> tuple[str, str]:
    """Splits a checkpoint into its path or name, and its revision."""
    if is_folder(checkpoint):
        return Path(checkpoint).expanduser().as_posix(), "main"
    name, _, commit = checkpoint.partition("@")
    return name, commit or "main"


def commit_of(checkpoint: str) -> str | None:
    """Returns the commit to which a study pins a model of the Hub. A folder has none."""
    return None if is_folder(checkpoint) else COMMITS.get(checkpoint) or _ask_for_commit(checkpoint)


@functools.cache
def _ask_for_commit(checkpoint: str) -> str:
    """The Hub's cache keeps each file in a folder that is named after its commit."""
    with loading(checkpoint):
        return _download(checkpoint, "config.json").parent.name


def load(auto_class: str, checkpoint: str, **options: object) -> Any:
    """Calls `from_pretrained` on one of transformers' classes. No code of the model's is run."""
    import transformers

    name, revision = locate(checkpoint)
    with loading(checkpoint):
        return getattr(transformers, auto_class).from_pretrained(
            name, revision=revision, trust_remote_code=False, **options
        )


def optional_json(checkpoint: str, file: str) -> dict[str, Any]:
    """Reads a file that a checkpoint may lack. A Hub that cannot be asked is an error."""
    from huggingface_hub import _CACHED_NO_EXIST, try_to_load_from_cache

    name, revision = locate(checkpoint)
    with loading(checkpoint):
        if is_folder(checkpoint):
            path = Path(name, file)
            return json.loads(path.read_bytes()) if path.exists() else {}
        if try_to_load_from_cache(name, file, revision=revision) is _CACHED_NO_EXIST:
            return {}
        try:
            return dict(json.loads(_download(checkpoint, file).read_bytes()))
        except OSError as error:
            answers = [getattr(cause, "response", None) for cause in _causes(error)]
            if any(answer is not None and answer.status_code == 404 for answer in answers):
                return {}
            raise


@contextlib.contextmanager
def loading(checkpoint: str) -> Iterator[None]:
    """Turns a failure to load into an error that names the way out, and silences transformers.

    It would report a new classification head, which is expected.
    """
    from huggingface_hub.errors import GatedRepoError
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # transformers, timm and safetensors each have their own kinds
        name = locate(checkpoint)[0]
        if any(isinstance(cause, GatedRepoError) for cause in _causes(error)):
            raise InputError(
                f"The model {name!r} is gated. Accept its terms at https://huggingface.co/{name}, "
                "and then run `hf auth login` or set HF_TOKEN on every node."
            ) from error
        fix = (
            "Check the name and the network, or save the model in a folder and give "
            "that to --set. For a frozen encoder, write --set freeze=true model=FOLDER."
        )
        if isinstance(error, ImportError):
            fix = "Install what it needs, on every node."
        elif is_folder(checkpoint):
            fix = "Save the model there again, with transformers' `save_pretrained`."
        raise InputError(f"Cannot load the model {name!r} ({first_line(error)}). {fix}") from error


def _download(checkpoint: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    name, revision = locate(checkpoint)
    return Path(hf_hub_download(name, file, revision=revision))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
