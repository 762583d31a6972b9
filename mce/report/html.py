"""The self-contained HTML report."""

import base64
import shlex
from collections.abc import Mapping, Sequence

import jinja2

from mce.analysis.results import Results
from mce.report import sections, tables, text
from mce.report.figure import Picture
from mce.report.warnings import warning_texts
from mce.store.state import Candidate, StudyState
from mce.tasks.base import DEV_SPLITS


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mce.report", "."),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["image"] = _data_uri
    return environment.get_template(name)


def page(results: Results, pictures: Sequence[Picture]) -> str:
    state, runs = results.state, results.trainings()
    versions = {f"{name} {version}" for run in runs for name, version in run.versions.items()}
    seconds = sum(run.seconds for run in runs)
    return template("page.html").render(
        state=state,
        cost=f"{text.count(len(runs), 'run')}, {text.duration(seconds)} of training",
        verdicts=sections.verdicts(results),
        warnings=warning_texts(results),
        headline=sections.headline_tables(results),
        details=sections.detail_tables(results),
        pictures=pictures,
        samples={dataset: _samples(results, dataset) for dataset in state.datasets},
        versions=", ".join(sorted(versions)) or "none yet",
        commands=dict.fromkeys(repeat_command(state, candidate) for candidate in state.candidates),
    )


def fragment(results: Results) -> str:
    """The verdict and the main tables, for a notebook. Its colours are the page's own."""
    return template("fragment.html").render(
        verdicts=sections.verdicts(results),
        warnings=warning_texts(results),
        tables=[*sections.headline_tables(results), *tables.failure_tables(results)],
    )


def _data_uri(image: bytes) -> str:
    kind = "png" if image.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def _samples(results: Results, dataset: str) -> dict[str, bytes]:
    about = results.state.datasets[dataset]
    folder = results.store.data(about.data).folder
    samples = {}
    for split in DEV_SPLITS:
        png = folder.read(f"{split}.png")
        if png:
            samples[about.captions.get(split, f"Examples from {split}.")] = png
    return samples


def data_flags(state: StudyState, columns: Mapping[str, Sequence[str]]) -> list[str]:
    if not (state.data or state.data_given):
        return []
    flags = ["--data", *(state.data_by_split or [state.data or "YOUR_DATA"])]
    for flag, values in columns.items():
        flags += [f"--{flag}", *values]
    # Only this flag cuts a dev split from a test set, so without it the data would differ.
    may_be_cut = any(about.group_names and not about.hard for about in state.datasets.values())
    if may_be_cut and state.tune_on == "ood_dev":
        flags += ["--tune-on", "ood_dev"]
    return flags


def repeat_command(state: StudyState, candidate: Candidate) -> str:
    command = [
        "mce",
        "train",
        "--task",
        state.datasets[candidate.dataset].task,
        "--method",
        candidate.method,
    ]
    command += ["--preset", state.preset, "--seed", str(state.seeds[0])]
    about = state.datasets[candidate.dataset]
    command += data_flags(state, about.columns)
    of_data = {name: level for name, level in about.levels.items() if name != "split_seed"}
    for name, value in (candidate.changed | of_data).items():
        command += ["--set", f"{name}={'none' if value is None else value}"]
    return shlex.join(command)
