"""The flags, and the options that they give."""

import argparse
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, cast

from mce.api.options import AnyOptions
from mce.data.options import FLAGS
from mce.errors import InputError
from mce.study.declaration import PRESETS, SAMPLERS, SELECTIONS, Study

WITH_GROUPS = "worst-group if there are groups, else accuracy"
HALVING = {True: "on", False: "off", "quick": "under --preset quick"}
PREDICT_FLAGS = ("input", "images", "header", "join", "on")


class Parser(argparse.ArgumentParser):
    """One line for a mistake, and no abbreviations: `--seed` must never pass for `--seeds`."""

    def __init__(self, **options: Any) -> None:
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(allow_abbrev=False, formatter_class=layout, **options)

    def parse_args(self, args: Sequence[str] | None = None) -> argparse.Namespace:  # type: ignore[override]
        """A space in front keeps the `-1=no` of `--label-map` from passing for a flag."""
        given = sys.argv[1:] if args is None else args
        return super().parse_args([re.sub(r"^(?=-[\d.]*=)", " ", arg) for arg in given])

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {message}. See `{self.prog} --help`.\n")


def add_study_flags(parser: argparse.ArgumentParser, study: Study) -> None:
    single, auto = study.kind == "run", study.kind == "auto"
    add = parser.add_argument_group("what to run").add_argument
    for flag, names in (("task", study.tasks), ("method", study.methods)):
        about = f"{'one name' if single else 'one or more'} (default: {' '.join(names)})"
        if auto and flag == "method":
            about = "the remedies to try (default: those that suit the data)"
        if not names:
            about = "image, text or table" if flag == "task" else "default: mce; on a table, none"
        add(f"--{flag}", action="extend", nargs="+", metavar="NAME", help=about)
    add("--preset", metavar="|".join(PRESETS), help=f"data and budgets (default: {study.preset})")
    add("--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE",
        help="change a setting; METHOD.KEY=VALUE changes it for one method")  # fmt: skip
    add("--data", action="extend", nargs="+", metavar="[SPLIT=]PATH",
        help="a file or folder, or one a split; may be s3://, gs:// or hf://")  # fmt: skip
    add("--out", metavar="PATH", help=f"folder, s3:// or gs:// (default: results/{study.name})")
    add("--dry-run", action="store_true", help="show the plan, what is stored and the time")
    add("--select", metavar="METRIC", help=f"what picks the winner: {', '.join(SELECTIONS)}, "
        f"or your own (default: {study.select or WITH_GROUPS})")  # fmt: skip
    add("--metric", dest="metrics", action="extend", nargs="+", metavar="MODULE:FUNCTION",
        help="a metric of your own, f(y_true, y_pred)")  # fmt: skip
    add("--positive", metavar="LABEL", help="the class that a binary metric is about")
    add("--tune-on", metavar="ood_dev|inferred|id_dev",
        help="the dev split that picks it (default: ood_dev, or without one inferred)")  # fmt: skip
    if single:
        add("--seed", type=int, metavar="N", help="default: 0")
    else:
        add("--seeds", type=int, metavar="N", help="seeds for each setting")
        add("--max-id-loss", type=float, metavar="POINTS", help="the most that the winner may "
            "lose in domain (default: 2 for auto and inferred, else no limit)")  # fmt: skip
        add("--average-seeds", action="store_true", default=None,
            help="save a model that averages all the tested seeds' predictions")  # fmt: skip
        add = parser.add_argument_group("search").add_argument
        each = "for each method" if auto else "in each search"
        add("--trials", type=int, metavar="N", help=f"settings to try {each}")
        add("--search", action="extend", nargs="+", default=[], metavar="KEY=RANGE",
            help="search a setting over LOW:HIGH, log:LOW:HIGH or A,B,C")  # fmt: skip
        add("--confirm-seeds", type=int, metavar="N", help="seeds for tested runs, if not --seeds")
        add("--all-seeds", action="store_true", default=None,
            help="give every seed even to settings that fall behind")  # fmt: skip
    if not (single or auto):
        add("--sampler", metavar="|".join(SAMPLERS), help="or MODULE:CLASS, for any of "
            f"Optuna's (default: {study.sampler})")  # fmt: skip
        add("--halving", action=argparse.BooleanOptionalAction,
            help=f"stop poor settings part-way (default: {HALVING[study.halving]})")  # fmt: skip
        if study.kind == "sweep":
            add("--minutes", type=float, metavar="M", help="try as many settings as end in time")
        add("--lag", type=int, metavar="N", help="settings that TPE may have in flight")
    _add_data_flags(parser, FLAGS)
    add = parser.add_argument_group("where to run").add_argument
    add("--workers", type=int, metavar="N", help="make each run a Ray Train job of N workers")
    add("--gpus-per-worker", type=float, metavar="X", help="0 to 1 (default: 1 if there are GPUs)")
    add("--cpus-per-worker", type=int, default=1, metavar="N", help="threads and data readers")
    add("--max-concurrent", type=int, metavar="N", help="most runs at a time")
    add("--retries", type=int, default=3, metavar="N", help="after a lost worker (default: 3)")


def add_predict_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", help="a study's --out, or the model folder in it")
    add("--study", metavar="ID", help="whose model (default: the last study's to save one)")
    add("--data", action="append", metavar="PATH", help="a manifest, a folder, or one image")
    _add_data_flags(parser, PREDICT_FLAGS)
    add("--out", metavar="PATH", default="predictions.csv", help="a .csv or .parquet file")
    add("--gpus-per-worker", type=float, metavar="N", help="0 predicts on the CPU, even with a GPU")
    add("--export", metavar="FILE.pt2", help="write the model for torch.export.load")


def _add_data_flags(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    add = parser.add_argument_group("your own data; a column goes by name or number").add_argument
    for name in names:
        metavar, about, many = FLAGS[name]
        add(f"--{name}", action="extend", nargs="+" if many else 1, metavar=metavar, help=about)


def options(args: argparse.Namespace) -> AnyOptions:
    """The flags that were given, as the keywords of `mce.sweep` and the like."""
    given = {name: value for name, value in vars(args).items() if value is not None}
    given["settings"] = _pairs("--set", given.pop("set"))
    given["search"] = _pairs("--search", given.get("search", []))
    if "data" in given:
        given["data"] = _data(given["data"])
    return cast(AnyOptions, given)


def _data(items: list[str]) -> str | dict[str, list[str]]:
    """A path that exists stays a path, whatever it holds. So does a URI."""
    by_split: dict[str, list[str]] = {}
    for item in items:
        named = None if os.path.exists(item) else re.fullmatch(r"([\w-]+)=(.+)", item)
        split, path = named.groups() if named else ("", item)
        by_split.setdefault(split, []).append(path)
    bare = by_split.get("", [])
    if len(bare) > 1:
        raise InputError(
            f"--data has {len(bare)} paths with no split. Say what each is, as in "
            f"--data train={bare[0]} test={bare[1]}."
        )
    return bare[0] if list(by_split) == [""] else by_split


def _pairs(flag: str, items: list[str]) -> dict[str, str]:
    pairs = {}
    for item in items:
        key, equals, value = (part.strip() for part in item.partition("="))
        if not (key and equals):
            raise InputError(f"{flag} takes KEY=VALUE with no spaces, not {item!r}.")
        pairs[key] = value
    return pairs
