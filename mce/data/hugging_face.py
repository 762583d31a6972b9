"""What the `datasets` library resolves: its layout of files, its data sets, and the Hub's."""

import sys
import uuid
from collections.abc import Sequence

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


def load_saved(folder: str) -> object:
    """What `save_to_disk` wrote: a data set, or a dict of them by split."""
    import datasets

    try:
        return datasets.load_from_disk(folder)
    except (OSError, ValueError, KeyError, ImportError) as error:
        raise InputError(f"Cannot load {folder} ({first_line(error)}). Save it again.") from error


def files_by_split(names: Sequence[str]) -> dict[str, list[str]]:
    """The split that each of these paths stands for. Empty if they name none.

    The library looks at empty files of the same names, so that a bucket resolves as a disk does.

    >>> files_by_split(["train-00000-of-00001.parquet", "notes.csv", "a-00000-of-00001.parquet"])
    {'train': ['train-00000-of-00001.parquet'], 'a': ['a-00000-of-00001.parquet']}
    """
    import fsspec
    from datasets.data_files import DEFAULT_PATTERNS_ALL, DataFilesPatternsDict, get_data_patterns

    memory, root = fsspec.filesystem("memory"), f"memory:///{uuid.uuid4().hex}"
    # It knows shards with any name for their split only in a folder called data.
    mirror = {name if "/" in name else f"data/{name}": name for name in names}
    memory.pipe({f"{root}/{name}": b"" for name in mirror})
    try:
        patterns = get_data_patterns(root)
        if patterns == DEFAULT_PATTERNS_ALL:
            return {}
        found = DataFilesPatternsDict.from_patterns(patterns).resolve(root)
    except (FileNotFoundError, ValueError):
        return {}
    finally:
        memory.rm(root, recursive=True)
    folder = root.rpartition("/")[2]
    return {
        str(split): [mirror[path.partition(f"{folder}/")[2]] for path in paths]
        for split, paths in found.items()
    }
