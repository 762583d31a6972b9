"""A task's data as values: before it is prepared, and after."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
from torch import Tensor

from mce.data.downloads import Download
from mce.data.labels import Label
from mce.data.overview import Overview
from mce.data.splits import SPLITS
from mce.errors import InputError
from mce.tasks.parquet import ParquetTable

# Yields a table in parts. A string among them is a note for the reports.
Builder = Callable[[], Iterable[pa.Table | str]]


@dataclass(frozen=True)
class Source:
    """A task's data before it is prepared.

    `fingerprint` must change whenever the examples do. Each split is a function that yields
    Arrow tables with an integer `label` column. Every split but `train` and the two dev splits
    is a test split. `labels` names the classes, if they are not just their numbers.

    `side_tables` are prepared first. The models get them with `recipe`, which is JSON. With
    `derives`, the out-of-domain splits are left to the bias-only model. `streamed` data goes
    through Ray Data even without `--workers`.

    `train_groups` counts the pairs of label and group in `train`, if its batches have groups.
    `group_names` name the metrics `group_N_accuracy`. `hard` says that the out-of-domain splits
    are only a weak model's errors.
    """

    fingerprint: str
    splits: Mapping[str, Builder]
    description: str
    classes: int
    side_tables: Mapping[str, Builder] = field(default_factory=dict)
    recipe: Mapping[str, object] = field(default_factory=dict)
    downloads: Sequence[Download] = ()
    derives: bool = False
    streamed: bool = False
    train_groups: int = 0
    group_names: Sequence[str] = ()
    hard: bool = False
    notes: Sequence[str] = ()
    labels: Sequence[Label] = ()
    # The rest is for the tasks image, text and table. See `Recipe`.
    overview: Overview | None = None
    shortcuts: Sequence[str] = ()
    input_sizes: Sequence[int] = ()
    texts: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in SPLITS:
            derived = self.derives and name.startswith("ood")
            if name not in self.splits and not derived:
                raise InputError(f"The task has no {name} split. It needs {', '.join(SPLITS)}.")


class Prepared(NamedTuple):
    """What a source left in the store besides its splits.

    For a saved model, `saved` is the folder with its tokenizer and configuration.
    """

    side_tables: Mapping[str, ParquetTable]
    recipe: Mapping[str, object]
    saved: str | None = None


class BiasModel(NamedTuple):
    """A bias-only model's log q on each split, and new splits as (parent split, its rows)."""

    log_q: dict[str, Tensor]
    subsets: dict[str, tuple[str, Tensor]]
    notes: list[str]
