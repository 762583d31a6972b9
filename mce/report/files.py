"""Everything that a study writes under `--out`, beside the store."""

from dataclasses import dataclass

from mce.analysis.results import Results
from mce.report import exports, html, markup, sections
from mce.report.figure import Picture
from mce.report.sections import draw_figures
from mce.report.task_tables import group_tables
from mce.report.warnings import warning_texts
from mce.storage import Folder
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
    headline = sections.headline_tables(results)
    paragraphs = [*sections.verdicts(results), *warning_texts(results)]
    everything = [*headline, *sections.detail_tables(results)]
    folder.write("report.md", markup.markdown(state.name, paragraphs, everything))
    folder.write("tables.tex", markup.latex([*headline, *group_tables(results)]))
    folder.write("summary.csv", exports.summary_csv(results))
    if any(about.group_names for about in state.datasets.values()):
        folder.write("groups.csv", exports.groups_csv(results))
    if any(about.task in OWN_DATA_TASKS for about in state.datasets.values()):
        folder.write("baselines.csv", exports.baselines_csv(results))
    if state.factors:
        folder.write("effects.csv", exports.effects_csv(results))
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
