"""The flags, and the options that they give."""

import argparse
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from mce.data.options import FLAGS
from mce.designs.base import Design
from mce.engine.resources import Layout
from mce.errors import InputError
from mce.options import options_of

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


def add_study_flags(parser: argparse.ArgumentParser, design: Design) -> None:
    parser.add_argument("--config", metavar="FILE", help="a study.yaml, under any other flags")
    _add_options(parser, "what to run", design)
    _add_data_flags(parser, FLAGS)
    _add_options(parser, "where to run", Layout())


def _add_options(parser: argparse.ArgumentParser, title: str, defaults: object) -> None:
    add = parser.add_argument_group(title).add_argument
    for name, option in options_of(type(defaults)).items():
        if option.kind is dict and not option.metavar:  # only a script or a file can give it
            continue
        default, more = getattr(defaults, name), dict[str, Any](metavar=option.metavar)
        if option.kind is bool:
            more = {"action": argparse.BooleanOptionalAction}
        elif option.kind in (list, dict):
            more |= {"action": "extend", "nargs": "+"}
        elif option.kind in (int, float):
            more["type"] = option.kind
        shown = " ".join(default) if isinstance(default, list | tuple) else default
        about = f" (default: {shown})" if shown and isinstance(shown, str | int | float) else ""
        add(
            f"--{option.flag}",
            dest=option.keyword,
            help=(option.help + about).replace("%", "%%"),
            **more,
        )


def add_predict_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", help="a study's --out, or the model folder in it")
    add("--study", metavar="ID", help="whose model (default: the last study's to save one)")
    add("--data", action="append", metavar="PATH", help="a manifest, a folder, or one image")
    _add_data_flags(parser, PREDICT_FLAGS)
    add("--out", metavar="PATH", default="predictions.csv", help="a .csv or .parquet file")
    add("--decision-threshold", type=float, metavar="P", help="say the positive label from here up")
    add(
        "--positive", metavar="LABEL", help="that label, unless the study had one or it is 1 or yes"
    )
    add("--gpus-per-worker", type=float, metavar="N", help="0 predicts on the CPU, even with a GPU")
    add("--export", metavar="FILE.pt2", help="write the model for torch.export.load")


def _add_data_flags(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    add = parser.add_argument_group("your own data; a column goes by name or number").add_argument
    for name in names:
        metavar, about, many = FLAGS[name]
        add(f"--{name}", action="extend", nargs="+" if many else 1, metavar=metavar, help=about)


def options(args: argparse.Namespace, design: Design) -> dict[str, Any]:
    """Turn the flags that were given into the keywords of `mce.sweep` and the like."""
    given = {name: value for name, value in vars(args).items() if value is not None}
    for option in options_of(type(design)).values():
        if option.kind is dict and option.keyword in given:
            given[option.keyword] = _pairs(f"--{option.flag}", given[option.keyword])
    if "data" in given:
        given["data"] = _data(given["data"])
    return given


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
