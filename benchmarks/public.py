"""Reads the public data sets that docs/results.md describes, as frames by split.

No frame has a shifted dev split, the domain, or a column that marks the cue.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split

Frames = dict[str, pd.DataFrame]
HIDDEN = ["split", "domain", "hospital", "cue", "place", "source", "duration"]
ADULT = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex "
    "capital_gain capital_loss hours_per_week native_country label"
)


@dataclass
class Case:
    """Is a data set with one domain held out. With a `group`, the worst group is the shift."""

    task: str
    splits: Frames
    domain: str = ""
    group: str = ""
    options: dict[str, Path] = field(default_factory=dict)

    def seen(self, *also: str) -> Frames:
        hidden = [name for name in HIDDEN if name not in also]
        return {
            name: rows.drop(columns=hidden, errors="ignore") for name, rows in self.splits.items()
        }


def by_split(rows: pd.DataFrame) -> Frames:
    wanted = ("train", "id_dev", "id_test", "ood_test")
    if "split" not in rows:
        return cut({"train": rows}, "id_dev", "id_test")
    splits = {name: rows[rows.split == name] for name in wanted if (rows.split == name).any()}
    return cut(splits, *(name for name in ("id_dev", "id_test") if name not in splits))


def cut(splits: Frames, *names: str) -> Frames:
    """Take 15% of the training set for each of these splits."""
    size = round(0.15 * len(splits["train"]))
    for name in names:
        rows = splits["train"]
        splits["train"], splits[name] = train_test_split(
            rows, test_size=size, stratify=rows.label, random_state=0
        )
    return splits


def each_domain(task: str, rows: pd.DataFrame, column: str, **options: Path) -> Iterator[Case]:
    for domain, held_out in rows.groupby(column):
        splits = by_split(rows[rows[column] != domain]) | {"ood_test": held_out}
        yield Case(task, splits, domain, options=options)


def cases(name: str, folder: str) -> list[Case]:
    """List a set's cases. `folder` holds a folder of that name."""
    root = Path(folder, name)
    if name == "waterbirds":
        rows = pd.read_csv(root / "metadata.csv").rename(columns={"y": "label"})
        rows = rows[["img_filename", "label", "place", "split"]]
        splits = cut({"train": rows[rows.split == 0], "id_test": rows[rows.split == 2]}, "id_dev")
        return [Case("image", splits, group="place", options={"images": root})]
    if name == "adult":
        read = {"names": ADULT.split(), "skipinitialspace": True, "comment": "|"}
        train, test = (pd.read_csv(root / f"adult.{part}.gz", **read) for part in ("data", "test"))
        test["label"] = test.label.str.rstrip(".")
        return [Case("table", cut({"train": train, "id_test": test}, "id_dev"), group="sex")]
    if name == "imdb-counterfactual":
        files = {
            "train": "orig/train",
            "id_dev": "orig/dev",
            "id_test": "orig/test",
            "ood_test": "new/test",
        }
        read = {"sep": "\t", "header": 0, "names": ["label", "text"]}
        return [Case("text", {s: pd.read_csv(root / f"{f}.tsv", **read) for s, f in files.items()})]
    if name == "heart-hospitals":
        return list(each_domain("table", pd.read_csv(root / "all.csv"), "hospital"))
    rows = pd.read_csv(next(root.glob("manifest.csv*")), keep_default_na=False)
    task = "image" if "image" in rows else "text" if "text" in rows else "table"
    options = {"images": root} if task == "image" else {}
    if "domain" in rows:
        return list(each_domain(task, rows, "domain", **options))
    return [Case(task, by_split(rows), options=options)]
