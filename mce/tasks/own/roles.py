"""Which columns hold the inputs, the label, the split and the group."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mce.errors import InputError, unknown
from mce.tasks.own.manifest import IMAGES
from mce.tasks.own.partition import SPLIT_WORDS
from mce.tasks.own.sheet import Sheet, plain_name

# The first that the manifest has is taken. `+` joins the two texts of a pair.
NAMES = {
    "label": "label gold_label target class y labels",
    "split": "split partition subset",
    "group": "group place spurious",
    "image": "image img_filename image_path file_name filename file_path filepath file path img",
    "text": "sentence1+sentence2 premise+hypothesis text sentence comment_text review content",
}
IDENTIFIER = re.compile(r"(.*_)?id|idx|index|row|unnamed:_0|_index_level_0_|column_\d+")


class Roles(NamedTuple):
    inputs: list[str]
    label: str
    split: str | None
    groups: list[str]


def known_names(flags: Mapping[str, Sequence[str]]) -> set[str]:
    given = {plain_name(name) for names in flags.values() for name in names if not name.isdecimal()}
    return given | set(re.split(r"[ +]", " ".join(NAMES.values())))


def find_roles(sheet: Sheet, kind: str, flags: Mapping[str, Sequence[str]]) -> Roles:
    given = {role: named_columns(sheet, names) for role, names in flags.items()}
    for role, most in {"label": 1, "split": 1, "input": {"image": 1, "text": 2}.get(kind)}.items():
        if most and len(given.get(role, ())) > most:
            raise InputError(f"--{role} takes at most {most} column{'s' * (most > 1)} here.")
    if given.get("label") and given["label"][0] in given.get("input", []) + given.get("group", []):
        raise InputError(f"{given['label'][0]!r} is the label. Take it out of --input and --group.")
    free = [name for name in sheet.columns if not any(name in names for names in given.values())]

    def take(role: str, guess: list[str]) -> list[str]:
        names = (option.split("+") for option in NAMES.get(role, "").split())
        plain = next((found for found in names if set(found) <= set(free)), guess)
        chosen = given.get("input" if role == kind else role, plain)
        free[:] = [name for name in free if name not in chosen]
        return chosen

    start = {name: sheet.columns[name][:200].to_pylist() for name in free}
    bare = [] if sheet.has_header else free
    split = take(
        "split", [n for n in bare if set(map(plain_name, start[n])) <= SPLIT_WORDS.keys()][:1]
    )
    groups, inputs = take("group", []), given.get("input", [])
    if kind == "image":
        inputs = take(kind, [n for n in free if start[n][0].lower().endswith(IMAGES)][:1])
    elif kind == "text":
        inputs = take(kind, sorted(bare, key=lambda name: len("".join(start[name])))[-1:])
    if not (label := take("label", bare[-1:])):
        raise _not_found(sheet, "label")
    identifiers = [name for name in free if sheet.has_header and IDENTIFIER.fullmatch(name)]
    others = [name for name in free if name not in identifiers]
    if kind == "table" and not inputs:
        inputs = [n for n in sheet.columns if n in others or (n in groups and n != "group")]
        sheet.notes += [f"Not inputs, unless --input names them: {', '.join(identifiers)}."] * bool(
            identifiers
        )
    if not (inputs := inputs or others * (len(others) == 1)):
        raise _not_found(sheet, "input")
    return Roles(inputs, label[0], split[0] if split else None, groups)


def input_columns(
    sheet: Sheet, kind: str, trained: Sequence[str], given: Sequence[str]
) -> list[str]:
    """In new data, the columns that stand for those that a model was trained on."""
    usual = [option.split("+") for option in NAMES.get(kind, "").split()]
    options = [named_columns(sheet, given)] if given else [list(trained), *usual]
    if len(sheet.columns) == 1 or not sheet.has_header:
        options.append(list(sheet.columns))
    for names in options[: 1 if given else None]:
        if len(names) == len(trained) and set(names) <= sheet.columns.keys():
            return names
    missing = [name for name in trained if name not in sheet.columns] or trained
    raise InputError(
        f"{sheet.name} lacks the model's input {missing[0]!r}. Add it, or give --input "
        f"{len(trained)} of its columns, in the order: {', '.join(trained)}."
    )


def named_columns(sheet: Sheet, names: Sequence[str]) -> list[str]:
    """By name, or by number from 1. `none` names no column."""
    found, columns = [], list(sheet.columns)
    for name in map(plain_name, names):
        if name not in columns and name.isdecimal() and 1 <= int(name) <= len(columns):
            name = columns[int(name) - 1]
        if name in columns:
            found.append(name)
        elif name != "none":
            raise unknown(f"column of {sheet.name}:", name, columns[:100])
    return list(dict.fromkeys(found))


def _not_found(sheet: Sheet, role: str) -> InputError:
    columns = ", ".join(name[:40] for name in list(sheet.columns)[:40])
    return InputError(
        f"Which column of {sheet.name} is the {role}? Give --{role} one of: {columns}."
    )
