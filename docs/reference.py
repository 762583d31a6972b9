"""Writes reference.md from the docstrings of all that `import mce` offers.

Run it after changing one: python docs/reference.py
"""

import functools
import inspect
import re
import typing
from pathlib import Path

import mce
from mce.api.model import Model
from mce.api.result import StudyResult
from mce.cli import COMMANDS
from mce.data.options import FLAGS
from mce.engine.resources import Layout
from mce.options import options_of

INTRODUCTION = """# Reference

`python docs/reference.py` writes this page from the docstrings, and the tests run its examples.
Each starts from:

```python
import torch
from torch import nn
from mce import MCEHead, MCELoss, StratifiedBatchSampler, Trainer, make_metric
```
"""
KEYWORDS = """## Flags and keywords

In Python, a flag that takes `A=B` takes a dict, as in `holdout={"hospital": "va"}`. The keywords
`model` and `low_model` are short for those two settings, and `progress=False` prints nothing.

| Flag | Keyword | Meaning | Commands |
| --- | --- | --- | --- |
"""
STUDIES = ("auto", "train", "sweep", "ablate", "audit", "load", "open_study")
# These serve mce itself, or another library.
UNLISTED = {
    "MCELoss": ("fit", "fit_one", "identity_classifiers"),
    "StratifiedBatchSampler": ("sampler",),
}


def page() -> str:
    parts = [INTRODUCTION]
    for name in STUDIES:
        parts.append(entry(f"mce.{name}", getattr(mce, name)))
    parts.append(keywords())
    parts += [entry(kind.__name__, kind, called=False) for kind in (StudyResult, Model)]
    for name in sorted(set(mce.__all__) - set(STUDIES)):
        thing = getattr(mce, name)
        is_error = isinstance(thing, type) and issubclass(thing, Exception)
        parts.append(entry(f"mce.{name}", thing, called=not is_error))
    return "\n".join(parts)


def entry(name: str, thing: typing.Any, called: bool = True) -> str:
    parts = [f"## `{name}`\n"]
    if called:
        parts.append(f"`{name}{signature(thing)}`\n")
    parts.append(text(thing))
    if isinstance(thing, type):
        for member_name, member in vars(thing).items():
            if member_name.startswith("_") or member_name in UNLISTED.get(thing.__name__, ()):
                continue
            if isinstance(member, property | functools.cached_property) and member.__doc__:
                parts += [f"### `.{member_name}`\n", text(member)]
            elif inspect.isfunction(member) and member.__doc__:
                parts += [f"### `.{member_name}{signature(member)}`\n", text(member)]
    return "\n".join(parts)


def keywords() -> str:
    rows: dict[str, list[str]] = {}
    for command, design in COMMANDS.items():
        for option in (*options_of(type(design)).values(), *options_of(Layout).values()):
            flag = f"`--{option.flag} {option.metavar}".strip().replace("|", "\\|") + "`"
            flag = flag if option.metavar or option.kind is bool else ""
            rows.setdefault(f"| {flag} | `{option.keyword}` | {option.help}", []).append(command)
    lines = [
        f"{row} | {'all' if len(commands) == len(COMMANDS) else ', '.join(commands)} |"
        for row, commands in rows.items()
    ]
    for name, (metavar, about, _) in FLAGS.items():
        flag = f"`--{name} {metavar}`".replace("|", "\\|")
        lines.append(f"| {flag} | `{name.replace('-', '_')}` | {about} | all |")
    return KEYWORDS + "\n".join(lines) + "\n"


def signature(function: typing.Any) -> str:
    """Without the types, and without `self`."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters))


def text(thing: object) -> str:
    """A docstring as Markdown: each paragraph that starts with `>>>` is code."""
    doc = inspect.cleandoc(thing.__doc__ or "") + "\n"
    return re.sub(r"(?m)^>>> .*\n(.+\n)*", lambda code: f"```pycon\n{code[0]}```\n", doc)


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page())
