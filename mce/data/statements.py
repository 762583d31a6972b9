"""What the user has stated about their data. Each statement is a flag, and wins over any guess."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from mce.errors import InputError

# By flag, the values that it was given.
Statements: TypeAlias = Mapping[str, Sequence[str]]


class Flag(NamedTuple):
    metavar: str
    help: str
    many: bool = True


FLAGS = {
    "input": Flag("COLUMN", "the inputs; for images, also a pattern such as 'photos/{id}.png'"),
    "label": Flag("COLUMN", "the label"),
    "split": Flag("COLUMN", "train, val or test; none draws the splits"),
    "group": Flag("COLUMN", "the attributes that make groups; none has no groups"),
    "overlapping-groups": Flag("COLUMN", "report a group for each yes-or-no column and label"),
    "drop": Flag("COLUMN", "columns to leave out"),
    "holdout": Flag("COLUMN=VALUE", "rows for ood_test; SPLIT:COLUMN=VALUE for another split"),
    "keep-together": Flag("COLUMN", "keep the rows of each subject in one split"),
    "label-map": Flag("OLD=NEW", "rename or merge labels; OLD= leaves those rows out"),
    "split-map": Flag("OLD=SPLIT", "what the values of the split column stand for"),
    "threshold": Flag("[COLUMN=]X", "make the label, or that column, 1 from X up and else 0"),
    "join": Flag("FILE", "add the columns of other files"),
    "on": Flag("COLUMN[=THEIRS]", "the key of --join", many=False),
    "images": Flag("FOLDER", "where the images are", many=False),
    "header": Flag("yes|no", "whether the first row names the columns", many=False),
}


def single(stated: Statements, flag: str) -> str | None:
    values = stated.get(flag, ())
    if len(values) > 1:
        raise InputError(f"--{flag} takes one value, not {len(values)}.")
    return values[0] if values else None


def has_header(stated: Statements) -> bool | None:
    answer = single(stated, "header")
    if answer is None:
        return None
    if answer.lower() not in ("yes", "no", "true", "false"):
        raise InputError(f"--header takes yes or no, not {answer!r}.")
    return answer.lower() in ("yes", "true")


def pairs(stated: Statements, flag: str, keys: Collection[str] = ()) -> list[tuple[str, str]]:
    """Each `A=B`. Where A or B holds `=` itself, A is the one of `keys` that it starts with.

    >>> pairs({"label-map": ["<=50K.=<=50K"]}, "label-map", keys=["<=50K."])
    [('<=50K.', '<=50K')]
    """
    found = []
    for item in stated.get(flag, ()):
        cuts = [
            (item[: m.start()].strip(), item[m.end() :].strip()) for m in re.finditer("=", item)
        ]
        if not cuts:
            raise InputError(f"--{flag} takes {FLAGS[flag].metavar}, not {item!r}.")
        found.append(next((cut for cut in reversed(cuts) if cut[0] in keys), cuts[0]))
    return found


def mentioned_columns(stated: Statements) -> list[str]:
    names = [
        name for flag in FLAGS if FLAGS[flag].metavar == "COLUMN" for name in stated.get(flag, ())
    ]
    for item in stated.get("holdout", ()):
        names.append(item.partition("=")[0].rpartition(":")[2] if "=" in item else "domain")
    return names
