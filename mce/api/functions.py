"""A function for each command that runs a study, and `mce.load` and `mce.open_study`."""

import os
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mce.api.options import Function, check_keywords, design_with, layout_of, with_file
from mce.designs.ablate import Ablation
from mce.designs.audit import Audit
from mce.designs.auto import Auto
from mce.designs.base import Design
from mce.designs.sweep import Sweep
from mce.designs.train import SingleRun
from mce.errors import InputError, RunError
from mce.options import Data

if TYPE_CHECKING:
    from mce.api.model import Model
    from mce.api.result import StudyResult


def auto(data: "Data | None" = None, **options: Any) -> "StudyResult":
    """Try plain training and the remedies that suit the data, and choose, as `mce auto` does.

    It needs no groups and no out-of-domain data. It weighs what a remedy gains once the cue fails
    against what it costs in domain, and keeps to any `max_id_loss`.

    >>> import mce, pandas as pd
    >>> frame = pd.DataFrame({"size": range(200), "label": [n >= 100 for n in range(200)]})
    >>> mce.auto(frame, task="table", progress=False).verdict
    'On table, the choice is ...'
    """
    return _run(Auto(), data, options)


def train(data: "Data | None" = None, **options: Any) -> "StudyResult":
    """Train and test one run, as `mce train` does.

    `data` is a path, a pandas frame, or a dict from split to either.

    >>> import mce, pandas as pd
    >>> frame = pd.DataFrame({"size": range(200), "large": [n >= 100 for n in range(200)]})
    >>> result = mce.train(frame, task="table", label="large", preset="smoke", progress=False)
    >>> result.model.classes
    [False, True]
    """
    return _run(SingleRun(), data, options)


def sweep(data: "Data | None" = None, **options: Any) -> "StudyResult":
    """Search settings on a dev split, then test the winner on fresh seeds, as `mce sweep` does.

    >>> import mce
    >>> result = mce.sweep(search={"w": "0.1:2"}, trials=2, seeds=1, preset="smoke", progress=False)
    >>> sorted(set(result.results["phase"]))
    ['confirm', 'search']
    """
    return _run(Sweep(), data, options)


def ablate(data: "Data | None" = None, **options: Any) -> "StudyResult":
    """Compare methods with plain training over seeds, as `mce ablate` does.

    >>> import mce
    >>> result = mce.ablate(task="mnist-patch", method="no-ci", preset="smoke", progress=False)
    >>> sorted(set(result.results["method"]))
    ['no-ci', 'none']
    """
    return _run(Ablation(), data, options)


def audit(data: "Data | None" = None, **options: Any) -> "StudyResult":
    """Find out whether your data has a shortcut, and what it is, as `mce audit` does.

    >>> import mce, pandas as pd
    >>> frame = pd.DataFrame({"ward": ["a", "b"] * 200, "age": range(400), "label": [0, 1] * 200})
    >>> mce.audit(frame, task="table", progress=False).verdict
    'Possible shortcut: the column ward. ...'
    """
    return _run(Audit(), data, options)


def load(
    out: str | os.PathLike[str],
    *,
    study: str | None = None,
    model: Function | None = None,
    low_model: Function | None = None,
    device: str | None = None,
) -> "Model":
    """The model that the last study in `out` saved. `out` may also be its `model` folder.

    `study` is the id of another study in `out`, or the start of one, whose model you want.

    No code is stored. If the study was given functions as `model` or `low_model`, and this
    process has not seen them, give them here again.

    >>> import mce
    >>> _ = mce.train(task="mnist-patch", preset="smoke", out="digits", progress=False)
    >>> mce.load("digits").classes
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    """
    from mce.analysis.winner import find_model
    from mce.api.model import Model
    from mce.api.places import resolve_out
    from mce.model.saved import SavedModel

    functions = {"model": model, "low_model": low_model}
    given = {name: function for name, function in functions.items() if function is not None}
    return Model(SavedModel.build(*find_model(resolve_out(os.fspath(out)), study), device, given))


def open_study(out: str | os.PathLike[str], study: str | None = None) -> "StudyResult":
    """A study's result, read back from `out`: the latest there, or the one with the id `study`.

    >>> import mce
    >>> first = mce.train(task="mnist-patch", preset="smoke", out="digits", progress=False)
    >>> mce.open_study("digits").verdict == first.verdict
    True
    """
    from mce.analysis.results import Results
    from mce.api.places import resolve_out
    from mce.api.result import StudyResult
    from mce.store.layout import Store

    return StudyResult(Results.read(Store(resolve_out(os.fspath(out))), study))


def _run(declared: Design, data: "Data | None", given: Mapping[str, object]) -> "StudyResult":
    options = check_keywords(given, type(declared))
    if data is not None:
        if not options.keys() & {"task", "config"}:
            raise InputError('Say what the data is: task="table", "text" or "image".')
        options["data"] = data
    declared, options = with_file(declared, options)
    design, layout = design_with(declared, options), layout_of(options)

    from mce.api import runner
    from mce.api.notebook import in_notebook, plain_console
    from mce.api.result import StudyResult
    from mce.report.terminal import make_console

    console = plain_console() if in_notebook() else make_console()
    console.quiet = not options.get("progress", True)
    results, tracebacks, warned = runner.run(design, layout, console, show_tables=False)
    failed = results.failures()
    causes = "\n".join([*dict.fromkeys(run.cause for run in failed), *tracebacks])
    if failed and len(failed) == len(results.runs):
        raise RunError(f"Every run failed.\n{causes}")
    result = StudyResult(results, [*warned, *tracebacks], layout.device)
    for warning in result.warnings:
        warnings.warn(warning, stacklevel=3)
    return result
