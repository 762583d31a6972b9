"""Which columns hold the inputs, the label, the split and the groups."""

import functools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from mce.data import identifiers
from mce.data.expanded import holds_dates, holds_prose
from mce.data.labels import is_empty
from mce.data.options import DataOptions, mentioned_columns, pairs, shortcut_items
from mce.data.sheet import IMAGES, Sheet, plain_name, some
from mce.data.splits import SPLIT_WORDS, Holdout
from mce.data.vectors import holds_vectors, spread
from mce.errors import InputError, unknown

# The first that the manifest has is taken. `+` joins the two texts of a pair.
LABEL_NAMES = ["label", "gold_label", "target", "class", "y", "labels"]
SPLIT_NAMES = ["split", "partition", "subset"]
GROUP_NAMES = ["group", "place", "spurious"]
INPUT_NAMES = {
    "image": "image img_filename image_path file_name filename file_path filepath file path img",
    "text": "sentence1+sentence2 premise+hypothesis question1+question2 question+sentence "
    "#1_string+#2_string text sentence comment_text review content",
    "table": "",
}
MOST_INPUTS = {"image": 1, "text": 2}
FIELD = re.compile(r"\{([^{}]+)\}")


@dataclass
class Roles:
    """`guessed` holds `label` and `input`, unless the user named them."""

    inputs: list[str] = field(default_factory=list)
    label: str = ""
    split: str | None = None
    groups: list[str] = field(default_factory=list)
    overlapping: list[str] = field(default_factory=list)
    together: list[str] = field(default_factory=list)
    held_out: list[str] = field(default_factory=list)
    identifiers: list[str] = field(default_factory=list)
    guessed: set[str] = field(default_factory=set)


def known_names(options: DataOptions) -> set[str]:
    given = {plain_name(name) for name in mentioned_columns(options) if not name.isdecimal()}
    inputs = re.split(r"[ +]", " ".join(INPUT_NAMES.values()).strip())
    return (given - {"", "none"}) | {*LABEL_NAMES, *SPLIT_NAMES, *GROUP_NAMES, *inputs}


def find_roles(sheet: Sheet, kind: str, options: DataOptions) -> Roles:
    given = _given_columns(sheet, kind, options)
    declared = set(given.pop("categorical", ()))
    sheet.categorical |= declared
    taken = {name for names in given.values() for name in names} | sheet.repeats.keys()
    if kind != "table":  # such as a text's tokens
        taken |= {name for name in sheet.types if sheet.types[name] == "list"} - set(LABEL_NAMES)
    # A column that marks only some examples is no group and no input, unless the user says so.
    marks = named_columns(sheet, shortcut_items(options, "column"))
    taken |= {name for name in marks if is_empty(sheet, name).mean() > 0.5}
    taken |= set(named_columns(sheet, options.get("predictions", ())))
    free = dict.fromkeys(name for name in sheet.columns if name not in taken)

    def take(role: str, usual: Sequence[str], guess: Sequence[str] = ()) -> list[str]:
        choices = (choice.split("+") for choice in usual)
        guessed = next((names for names in choices if set(names) <= free.keys()), list(guess))
        chosen = given.get(role, guessed)
        for name in chosen:
            free.pop(name, None)
        return chosen

    roles = Roles(guessed={"label", "input"} - given.keys())
    roles.overlapping = given.get("overlapping-groups", [])
    roles.together, roles.held_out = given.get("keep-together", []), given.get("holdout", [])
    bare = [] if sheet.has_header else [name for name in free if _holds_splits(sheet, name)]
    roles.split = next(iter(take("split", SPLIT_NAMES, bare[:1])), None)
    from_folders = (
        ["domain"] if list(sheet.columns)[:1] == ["file"] and "domain" in sheet.columns else []
    )
    roles.groups = take("group", GROUP_NAMES, from_folders)
    # A column that only a test file has is no input.
    trained_on = sheet.main.columns
    if kind != "table":
        usual = [name for name in INPUT_NAMES[kind].split() if name.split("+")[0] in trained_on]
        likely = _likely_input(sheet, kind, [name for name in free if name in trained_on])
        roles.inputs = take("input", usual, likely)
    roles.identifiers = [
        name for name in free if name not in declared and _is_identifier(sheet, kind, name)
    ]
    for name in roles.identifiers:
        del free[name]
    if kind == "image" and not roles.inputs:
        ids = [name for name in roles.identifiers if name.endswith("id")]
        roles.inputs = sorted(ids, key=lambda name: not re.search("im(a)?g|file", name))[:1]
    unnamed = [name for name in free if name not in marks]
    label = take("label", LABEL_NAMES, _likely_label(sheet, kind, unnamed, bool(roles.inputs)))
    if not label:
        raise _not_found(sheet, kind, "label")
    roles.label = label[0]
    if "keep-together" not in given:
        skipped = {*declared, *given.get("input", roles.inputs), roles.label, roles.split}
        roles.together = _subjects(sheet, roles, given.get("drop", []), skipped)
    for name in [*roles.identifiers, *given.get("input", ())] if kind == "table" else ():
        if _is_category(sheet, roles, name):
            sheet.categorical.add(name)
            free[name] = None

    if kind == "table":
        wanted = {*free, *roles.groups} - {*roles.held_out, *roles.together}
        wanted -= {"group"} & set(roles.groups)
        wanted = (wanted | set(roles.overlapping)) & trained_on - set(given.get("drop", ()))
        roles.inputs = given.get("input") or [name for name in sheet.columns if name in wanted]
        if not roles.inputs:  # then a column that only looks like a counter must be the input
            named = functools.partial(identifiers.has_identifier_name, sheet)
            roles.inputs = [name for name in roles.identifiers if not named(name)]
            roles.identifiers = list(filter(named, roles.identifiers))
    elif not roles.inputs and len(free) == 1:
        roles.inputs = list(free)
    if not roles.inputs and kind == "table" and roles.identifiers:
        raise InputError(
            f"{sheet.name} has no input, since identifiers are none: {some(roles.identifiers)}. "
            f"If one is a measurement, give --input {roles.identifiers[0]}."
        )
    if not roles.inputs:
        raise _not_found(sheet, kind, "input")
    _refuse_doubles(sheet, [*roles.inputs, roles.label, *roles.groups, roles.split or ""])
    if kind == "table":
        roles.inputs = [
            column
            for name in roles.inputs
            for column in (spread(sheet, name) if holds_vectors(sheet, name) else [name])
        ]
    return roles


def input_columns(
    sheet: Sheet, kind: str, trained: Sequence[str], given: Sequence[str]
) -> list[str]:
    """In new data, the columns that stand for those that a model was trained on."""
    for name in trained:
        vector = name.removesuffix("[0]")
        if name not in sheet.columns and vector in sheet.columns:
            added, width = spread(sheet, vector), sum(n.startswith(f"{vector}[") for n in trained)
            if len(added) not in (0, width):
                raise InputError(
                    f"{vector!r} has {len(added)} numbers a row, and had {width} in training."
                )
            for column in () if added else (f"{vector}[{place}]" for place in range(width)):
                sheet.add(column, sheet.columns[vector])  # every cell is empty
        if kind == "image" and set(map(plain_name, FIELD.findall(name))) <= sheet.columns.keys():
            _fill_pattern(sheet, name)
    options = [list(trained), *(option.split("+") for option in INPUT_NAMES[kind].split())]
    if len(sheet.columns) == 1 or not sheet.has_header:
        options.append(list(sheet.columns))
    for names in [named_columns(sheet, given)] if given else options:
        if len(names) == len(trained) and set(names) <= sheet.columns.keys():
            sheet.require(names)
            sheet.refuse_errors(names)
            _refuse_doubles(sheet, names)
            return names
    missing = [name for name in trained if name not in sheet.columns] or trained
    raise InputError(
        f"{sheet.name} lacks the model's input {missing[0]!r}. Add it, or give --input "
        f"{len(trained)} of its columns, in the order: {some(trained, 100)}."
    )


def named_columns(sheet: Sheet, names: Sequence[str]) -> list[str]:
    """By name, by number from 1, or by a pattern such as `{id}.png`. `none` names no column."""
    chosen, columns = [], list(sheet.columns)
    for given in names:
        name = plain_name(given)
        if name not in sheet.columns and FIELD.search(given):
            _fill_pattern(sheet, given)
            name = given
        if name not in sheet.columns and name.isdecimal() and 1 <= int(name) <= len(columns):
            name = columns[int(name) - 1]
        if name in sheet.columns:
            chosen.append(name)
        elif name != "none":
            error = unknown(f"column of {sheet.name}:", name, columns[:100])
            raise InputError(" ".join([str(error), *_what_was_not_read(sheet)]))
    return list(dict.fromkeys(chosen))


def holdouts(sheet: Sheet, options: DataOptions) -> list[Holdout]:
    """Each `--holdout`. A bare value is a domain's folder."""
    items = [item if "=" in item else f"domain={item}" for item in options.get("holdout", ())]
    held = []
    for left, value in pairs({"holdout": items}, "holdout"):
        split, _, column = left.partition(":")
        if not column or plain_name(left) in sheet.columns:
            split, column = "ood_test", left
        held += [Holdout(split, name, value) for name in named_columns(sheet, [column])]
    return held


def _given_columns(sheet: Sheet, kind: str, options: DataOptions) -> dict[str, list[str]]:
    flags = (
        "input",
        "label",
        "split",
        "group",
        "overlapping-groups",
        "drop",
        "keep-together",
        "categorical",
    )
    given = {flag: named_columns(sheet, options[flag]) for flag in flags if flag in options}
    given["holdout"] = list(dict.fromkeys(column for _, column, _ in holdouts(sheet, options)))
    for flag, most in {"label": 1, "split": 1, "input": MOST_INPUTS.get(kind)}.items():
        if most and len(given.get(flag, ())) > most:
            raise InputError(f"--{flag} takes at most {most} column{'s' * (most > 1)} here.")
    for role, others in (("label", flags[:1] + flags[3:6]), ("input", ("drop",))):
        for flag in others:
            for name in set(given.get(role, ())) & set(given.get(flag, ())):
                raise InputError(f"{name!r} is the {role}. Take it out of --{flag}.")
    return given


def _fill_pattern(sheet: Sheet, pattern: str) -> None:
    pieces = FIELD.split(pattern)
    if len(pieces) > 1:
        parts = [pa.scalar(piece, pa.large_string()) for piece in [*pieces, ""]]
        for place in range(1, len(pieces), 2):
            parts[place] = sheet.columns[named_columns(sheet, [pieces[place]])[0]]
        sheet.add(pattern, pc.binary_join_element_wise(*parts))


def _holds_splits(sheet: Sheet, name: str) -> bool:
    return set(map(plain_name, sheet.start(name))) <= SPLIT_WORDS.keys()


def _is_identifier(sheet: Sheet, kind: str, name: str) -> bool:
    if name in LABEL_NAMES:
        return False
    return identifiers.has_identifier_name(sheet, name) or (
        kind == "table"
        and not holds_vectors(sheet, name)
        and identifiers.names_each_row(sheet, name)
        and not (holds_dates(sheet, name) or holds_prose(sheet, name))
    )


def _is_category(sheet: Sheet, roles: Roles, name: str) -> bool:
    """Says whether a column with an identifier's name holds a few codes, such as five plans."""
    return (
        identifiers.has_identifier_name(sheet, name)
        and name not in roles.together
        and identifiers.holds_codes(sheet, name)
        and not identifiers.is_renamed_copy(sheet, name, roles.label)
    )


def _subjects(
    sheet: Sheet, roles: Roles, dropped: Sequence[str], skipped: Collection[str | None]
) -> list[str]:
    """Returns the columns of subjects. One that was dropped from the inputs is still one."""
    named = [name for name in sheet.columns if identifiers.has_subject_name(sheet, name)]
    ids = [
        name
        for name in (*roles.identifiers, *dropped)
        if name.endswith("id")
        and identifiers.has_identifier_name(sheet, name)
        and not identifiers.holds_codes(sheet, name)
    ]

    def usable(names: list[str]) -> list[str]:
        return [
            name
            for name in names
            if name not in skipped and not identifiers.is_renamed_copy(sheet, name, roles.label)
        ]

    return identifiers.recognise_subjects(sheet, usable(named), usable(ids), roles.split)


def _likely_input(sheet: Sheet, kind: str, free: list[str]) -> list[str]:
    if kind == "image":
        named = [name for name in free if sheet.start(name)[0].lower().endswith(IMAGES)]
        return [*(name for name in free if name in sheet.embedded), *named][:1]
    if sheet.has_header:
        return []
    unnamed = [name for name in free if not sheet.titles.get(name)]
    longest = sorted(unnamed, key=lambda name: len("".join(sheet.start(name))))[::-1]
    # A second text, such as a title, is an input too.
    chosen = longest[:1] + [name for name in longest[1:] if _is_prose(sheet.start(name))][:1]
    return [name for name in unnamed if name in chosen]


def _is_prose(cells: list[str]) -> bool:
    return 2 * len({cell for cell in cells if " " in cell}) > len(cells)


def _likely_label(sheet: Sheet, kind: str, free: list[str], has_input: bool) -> list[str]:
    """With a header, the one column that is left. With none, the last that could be a label."""
    free = [name for name in free if name in sheet.main.columns]
    if sheet.has_header:
        return free if has_input and len(free) == 1 else []
    whole = [name for name in free if kind == "table" or all(sheet.start(name))]
    return (whole or free)[-1:]


def _refuse_doubles(sheet: Sheet, used: Sequence[str]) -> None:
    """Of two columns with one name, the first is used only if the other is a copy."""
    for copy, name in sheet.repeats.items():
        if (
            name in used
            and copy not in used
            and not sheet.columns[name].equals(sheet.columns[copy])
        ):
            raise InputError(
                f"{sheet.name} has two columns called {sheet.titles[copy]!r}, which differ. "
                "Rename one, or choose others with --input."
            )


def _what_was_not_read(sheet: Sheet) -> list[str]:
    notes = [note for note in sheet.notes if "is not read" in note or "has no header" in note]
    notes += filter(None, [sheet.header_hint().strip()])
    if sheet.unread:
        notes.append(f"Not read: {some(sheet.unread)}. --join adds a file's columns.")
    return notes


def _not_found(sheet: Sheet, kind: str, role: str) -> InputError:
    message = f"Which column of {sheet.name} is the {role}? Give --{role} one of: "
    message += f"{some(list(sheet.columns), 40)}."
    if (kind, role) == ("image", "input"):
        message += (
            " None of them names image files. If the paths are made from columns, give a pattern "
            "such as --input 'photos/{patient}_{scan}.png'."
        )
    return InputError(" ".join([message, *_what_was_not_read(sheet)]))
