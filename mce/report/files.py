"""Everything that a study writes under `--out`, beside the store."""

from dataclasses import dataclass

import matplotlib.style

from mce.report import exports, html, markup, tables, verdict
from mce.report.figure import STYLE, Picture
from mce.report.finalist_figures import finalist_figures
from mce.report.search_figures import search_figures
from mce.report.task_tables import group_tables
from mce.report.warnings import warning_texts
from mce.storage import Folder
from mce.study.results import Results
from mce.tasks import OWN_DATA_TASKS


@dataclass(frozen=True)
class Written:
    folder: Folder
    pictures: list[Picture]


def write_files(results: Results) -> Written:
    """Write the study's own folder, and copy its two main files to the top of `--out`."""
    state, out = results.state, results.store.out
    folder = out / "studies" / state.id
    parquet = exports.results_parquet(results)
    for place in (folder, out):  # first, so that nothing below can cost the numbers
        place.write("results.parquet", parquet)
    headline = tables.headline_tables(results)
    paragraphs = [*verdict.verdicts(results), *warning_texts(results)]
    everything = [*headline, *tables.detail_tables(results)]
    folder.write("report.md", markup.markdown(state.name, paragraphs, everything))
    folder.write("tables.tex", markup.latex([*headline, *group_tables(results)]))
    folder.write("summary.csv", exports.summary_csv(results))
    if any(about.group_names for about in state.tasks.values()):
        folder.write("groups.csv", exports.groups_csv(results))
    if state.tasks.keys() & set(OWN_DATA_TASKS):
        folder.write("baselines.csv", exports.baselines_csv(results))
    if state.searches:
        folder.write("optuna.db", exports.optuna_database(results))
    pictures = draw_figures(results)
    for picture in pictures:
        folder.write(f"figures/{picture.name}.png", picture.png)
        folder.write(f"figures/{picture.name}.pdf", picture.pdf)
    page = html.page(results, pictures)
    for place in (folder, out):
        place.write("report.html", page)
    return Written(folder, pictures)


def draw_figures(results: Results) -> list[Picture]:
    searches = results.state.searches
    pictures: list[Picture] = []
    with matplotlib.style.context(STYLE):
        for number, search in enumerate(searches, 1):
            prefix = f"search{number}-" if len(searches) > 1 else ""
            pictures += search_figures(results, search, prefix)
        return [*pictures, *finalist_figures(results)]
