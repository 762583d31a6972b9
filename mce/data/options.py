"""The data options: the flags by which a user describes their data. They win over any guess."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from mce.errors import InputError

# By flag, the values that it was given.
DataOptions: TypeAlias = Mapping[str, Sequence[str]]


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
    "categorical": Flag("COLUMN", "read these columns, or the label, as categories"),
    "shortcut": Flag("column:NAME|words:A,B", "what must not decide the prediction"),
    "holdout": Flag("COLUMN=VALUE", "rows for ood_test; SPLIT:COLUMN=VALUE for another split"),
    "keep-together": Flag("COLUMN", "the subjects, each kept in one split; none has none"),
    "label-map": Flag("OLD=NEW", "rename or merge labels; OLD= leaves those rows out"),
    "split-map": Flag("OLD=SPLIT", "what the values of the split column stand for"),
    "split-seed": Flag("N", "the seed of the splits that are drawn (default: 0)", many=False),
    "threshold": Flag("[COLUMN=]X", "make the label, or that column, 1 from X up and else 0"),
    "join": Flag("FILE", "add the columns of other files"),
    "on": Flag("COLUMN[=THEIRS]", "the key of --join", many=False),
    "images": Flag("FOLDER", "where the images are", many=False),
    "header": Flag("yes|no|ROW", "whether a row names the columns, or which one does", many=False),
}


# Only an audit gives these.
OF_AN_AUDIT = ("predictions", "positive")


def single(options: DataOptions, flag: str) -> str | None:
    values = options.get(flag, ())
    if len(values) > 1:
        raise InputError(f"--{flag} takes one value, not {len(values)}.")
    return values[0] if values else None


def split_seed(options: DataOptions) -> int:
    seed = single(options, "split-seed") or "0"
    if not seed.isdecimal():
        raise InputError(f"--split-seed takes a whole number from 0, not {seed!r}.")
    return int(seed)


def header_row(options: DataOptions) -> bool | int | None:
    """Returns whether the files have a header, or its row from 1, if the user has said."""
    answer = single(options, "header")
    if answer is None:
        return None
    if answer.isdecimal() and int(answer) > 0:
        return int(answer)
    if answer.lower() not in ("yes", "no", "true", "false"):
        raise InputError(f"--header takes yes, no or a row's number from 1, not {answer!r}.")
    return answer.lower() in ("yes", "true")


def pairs(options: DataOptions, flag: str, keys: Collection[str] = ()) -> list[tuple[str, str]]:
    """Each `A=B`. Where A or B holds `=` itself, A is the one of `keys` that it starts with.

    >>> pairs({"label-map": ["<=50K.=<=50K"]}, "label-map", keys=["<=50K."])
    [('<=50K.', '<=50K')]
    """
    split = []
    for item in options.get(flag, ()):
        cuts = [
            (item[: m.start()].strip(), item[m.end() :].strip()) for m in re.finditer("=", item)
        ]
        if not cuts:
            raise InputError(f"--{flag} takes {FLAGS[flag].metavar}, not {item!r}.")
        split.append(next((cut for cut in reversed(cuts) if cut[0] in keys), cuts[0]))
    return split


def shortcut_items(options: DataOptions, kind: str) -> list[str]:
    """List the names that `--shortcut` gives after `column:`, or the words after `words:`."""
    items = []
    for item in options.get("shortcut", ()):
        given, _, names = (part.strip() for part in item.partition(":"))
        if given not in ("column", "words") or not names.strip(", "):
            raise InputError(f"--shortcut takes column:NAME or words:A,B,..., not {item!r}.")
        if given == kind:
            items += names.lower().split(",") if kind == "words" else [names]
    return list(dict.fromkeys(filter(None, map(str.strip, items))))


def mentioned_columns(options: DataOptions) -> list[str]:
    names = [
        name for flag in FLAGS if FLAGS[flag].metavar == "COLUMN" for name in options.get(flag, ())
    ]
    names += [*shortcut_items(options, "column"), *options.get("predictions", ())]
    for item in options.get("holdout", ()):
        names.append(item.partition("=")[0].rpartition(":")[2] if "=" in item else "domain")
    return names
