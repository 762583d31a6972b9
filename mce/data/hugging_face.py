"""Reads data sets of the `datasets` library, in memory, on disk or on the Hugging Face Hub."""

import sys
from pathlib import Path
from urllib.parse import unquote

from mce.data.arrow import from_arrow
from mce.data.sheet import Sheet
from mce.errors import InputError, MissingDataError, first_line

HUB = "hf://"
SAVED = ("dataset_dict.json", "state.json")


def is_dataset(data: object) -> bool:
    """Without importing the library, since nobody has a data set until it is imported."""
    return "datasets" in sys.modules and isinstance(data, sys.modules["datasets"].Dataset)


def from_dataset(name: str, dataset: object) -> Sheet:
    return from_arrow(name, dataset.with_format("arrow")[:])  # type: ignore[attr-defined]


def load_from_hub(uri: str) -> object:
    """`hf://OWNER/NAME`, or `hf://OWNER/NAME/CONFIGURATION`. Returns a dict by split."""
    import datasets

    parts = uri.removeprefix(HUB).removeprefix("datasets/").strip("/").split("/", 2)
    try:
        return datasets.load_dataset("/".join(parts[:2]), *parts[2:])
    except Exception as error:  # the library raises many kinds, and so do those that it uses
        raise MissingDataError(
            f"Cannot load {uri} ({' '.join(str(error).split())[:400]}). "
            f"Write {HUB}OWNER/NAME or {HUB}OWNER/NAME/CONFIGURATION."
        ) from error


def download_from_hub(uri: str) -> Path:
    """Fetches `hf://datasets/OWNER/NAME[@REVISION]/FILE` into the Hub's cache."""
    from huggingface_hub import hf_hub_download

    try:
        owner, name, file = uri.removeprefix(HUB).removeprefix("datasets/").split("/", 2)
        name, _, revision = name.partition("@")
        return Path(
            hf_hub_download(
                f"{owner}/{name}", file, repo_type="dataset", revision=unquote(revision) or None
            )
        )
    except Exception as error:  # as in `load_from_hub`
        raise MissingDataError(
            f"Cannot download {uri} ({first_line(error)}). Write {HUB}datasets/OWNER/NAME/FILE."
        ) from error


def load_saved(folder: str) -> object:
    """What `save_to_disk` wrote: a data set, or a dict of them by split."""
    import datasets

    try:
        return datasets.load_from_disk(folder)
    except (OSError, ValueError, KeyError, ImportError) as error:
        raise InputError(f"Cannot load {folder} ({first_line(error)}). Save it again.") from error
