import csv
import re
import shutil
import subprocess
import sys

import optuna
import pandas as pd
import pytest
from markupsafe import escape
from scipy import stats

from mce.analysis.results import Results
from mce.report import html, markup
from mce.report.exports import spreadsheet_text
from mce.report.figure import Picture, render
from mce.report.sections import verdicts
from mce.report.table import Table
from mce.report.wandb import describe
from mce.storage import Folder
from mce.store.layout import Store
from mce.study import Sweep
from tests.processes import rows
from tests.toy import TOY

NASTY = ["<script>x</script>", "=1+1", r"50%_a&b|\input{x}$^~#", "[b]*c*"]


def test_a_grid_gets_the_importance_figure(cli, tmp_path, monkeypatch):
    for module in ("search_figures", "candidate_figures"):
        monkeypatch.setattr(f"mce.report.{module}.render", lambda n, c, _: Picture(n, c, b"", b""))
    grid = ("--search", "lr=0.01:1:2", "w=0.1,1", "--sampler", "grid", "--seeds", 1)
    assert cli("sweep", *TOY, *grid, "--confirm-seeds", 1, "--out", tmp_path) == 0
    assert "(exact, from 4 configs)" in (tmp_path / "report.html").read_text()


def test_a_search_draws_every_figure_and_opens_in_optuna(cli, tmp_path):
    space = ("--search", "w=log:0.01:2", "alpha=log:1e-4:1", "note=<script>x</script>,$a^$,a:b")
    space += ("patience=none,2",)
    assert cli("sweep", *TOY, *space, "--trials", 6, "--out", tmp_path) == 0
    (folder,) = tmp_path.glob("studies/*")
    expected = {"accuracy-w", "accuracy-alpha", "accuracy-note", "accuracy-patience"}
    expected |= {"smoothness", "contour-1"}
    expected |= {"gains", "trade-off", "curves", "front"}
    for kind, magic in (("png", b"\x89PNG"), ("pdf", b"%PDF")):
        drawn = {p.stem for p in folder.glob(f"figures/*.{kind}") if p.read_bytes()[:4] == magic}
        assert drawn == expected
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))

    storage = optuna.storages.RDBStorage(f"sqlite:///{folder}/optuna.db")
    study = optuna.load_study(study_name=None, storage=storage)
    runs = study.trials[3].user_attrs["runs"]
    scores = [
        row["value"]
        for row in rows(tmp_path)
        if row["run_id"] in runs and (row["split"], row["metric"]) == ("ood_dev", "accuracy")
    ]
    assert len(scores) == 2 and study.trials[3].value == pytest.approx(sum(scores) / 2)

    import optuna_dashboard

    statuses = []
    request = {"REQUEST_METHOD": "GET", "PATH_INFO": "/api/studies/1", "wsgi.errors": sys.stderr}
    body = b"".join(
        optuna_dashboard.wsgi(storage)(request, lambda status, *_: statuses.append(status))
    )
    assert statuses == ["200 OK"] and runs[0].encode() in body


@pytest.mark.slow
def test_a_crowded_figure_tells_its_settings_apart_and_shows_its_whole_legend(
    cli, tmp_path, monkeypatch
):
    drawn = {}

    def keep(name, caption, figure):
        drawn[name] = figure
        return render(name, caption, figure)

    monkeypatch.setattr("mce.report.candidate_figures.render", keep)
    monkeypatch.setattr("mce.report.sections.search_figures", lambda *_: [])
    methods = ("mce", "no-ci", "no-bp", "adversary", "same-capacity", "frozen-low", "jtt", "lff")
    search = ("--search", f"note={'a' * 30},{'b' * 30}", "--trials", 2, "--seeds", 1)
    flags = ("--confirm-seeds", 1, "--out", tmp_path)
    assert cli("ablate", *TOY, "--method", *methods, "class-balanced", *search, *flags) == 0
    figure = drawn["trade-off"]
    (legend,) = figure.legends
    looks = [(h.get_color(), h.get_marker(), h.get_fillstyle()) for h in legend.legend_handles]
    assert len(set(looks)) == len(looks) > 9
    figure.draw_without_rendering()
    assert all(figure.bbox.contains(*corner) for corner in legend.get_window_extent().corners())


def test_the_summarys_interval_is_wider_than_scipys_over_the_seeds(cli, tmp_path, no_figures):
    cli("ablate", *TOY, "--method", "mce", "no-ci", "--seeds", 4, "--out", tmp_path)
    scores = {}
    for row in sorted(rows(tmp_path), key=lambda row: row["seed"]):
        if (row["split"], row["metric"]) == ("ood_test", "accuracy"):
            scores.setdefault(row["method"], []).append(row["value"])
    tests = {method: stats.ttest_rel(scores[method], scores["none"]) for method in ("mce", "no-ci")}
    surest = min(tests, key=lambda method: tests[method].pvalue)
    (path,) = tmp_path.glob("studies/*/summary.csv")
    summary = {(r["method"], r["split"]): r for r in csv.DictReader(path.read_text().splitlines())}
    row = summary[surest, "ood_test"]
    interval = [float(row[column]) for column in ("gain_low", "gain_high")]
    low, high = tests[surest].confidence_interval()
    assert interval[0] < low and high < interval[1] and sum(interval) == pytest.approx(low + high)
    assert float(row["p_holm"]) > tests[surest].pvalue
    assert row["seeds"] == "4" and "test examples (301 OOD)" in " ".join(cli.out.split())


def test_intervals_stay_inside_what_a_metric_can_be(cli, tmp_path, monkeypatch):
    drawn = {}

    def keep(name, caption, figure):
        drawn[name] = figure.axes[0]
        return Picture(name, caption, b"", b"")

    monkeypatch.setattr("mce.report.candidate_figures.render", keep)
    flags = ("--method", "mce", "--set", "lr=0.02", "note=<b>", "--out", tmp_path)
    assert cli("ablate", *TOY, *flags) == 0
    (path,) = tmp_path.glob("studies/*/summary.csv")
    summary = pd.read_csv(path)
    assert (summary.low.min(), summary.high.max(), summary.gain_high.max()) == (0, 1, 1)
    assert "(0.0 to 100.0)" in cli.out
    for mean, half in re.findall(r" ([\d.]+) ± ([\d.]+)", cli.out):
        assert 0 <= float(mean) - float(half) <= float(mean) + float(half) <= 100
    assert all(-1e-9 <= end <= 100 + 1e-9 for end in drawn["trade-off"].dataLim.extents)
    assert all(abs(end) <= 100 + 1e-9 for end in drawn["gains"].dataLim.intervalx)

    store = Store(Folder.open(tmp_path))
    results = Results(store, store.study())
    logged = [run.outcome.summary for run in describe.changed_runs(results, {})]
    ends = [v for each in logged for k, v in each.items() if k.endswith(("cy_low", "cy_high"))]
    assert (min(ends), max(ends)) == (0, 1)


def test_the_notebook_view_holds_the_verdict_and_styles_only_itself(cli, tmp_path, no_figures):
    assert cli("sweep", *TOY, "--search", "note=<b>", "--seeds", 1, "--out", tmp_path) == 0
    store = Store(Folder.open(tmp_path))
    results = Results(store, store.study())
    fragment = html.fragment(results)
    assert str(escape("\n".join(verdicts(results)))) in fragment and "Test accuracy on" in fragment
    assert "<b>" not in fragment
    style = re.search(r"<style>(.*)</style>", fragment, re.DOTALL)[1]
    selectors = ",".join(re.findall(r"([^{}]+){", style)).split(",")
    assert all(selector.strip().startswith(".mce-study") for selector in selectors)


def test_report_rebuilds_everything_without_ray(cli, tmp_path):
    cli("train", *TOY, "--out", tmp_path)
    (model,) = tmp_path.glob("studies/*/model")
    shutil.rmtree(model)
    (model.parent / "study.yaml").unlink()
    written = {path: path.read_bytes() for path in tmp_path.glob("studies/**/*.*")}
    shutil.rmtree(tmp_path / "studies")
    code = "import sys; sys.modules['ray'] = None; import mce.cli; sys.exit(mce.cli.main())"
    subprocess.run([sys.executable, "-c", code, "report", tmp_path], check=True)
    assert {path: path.read_bytes() for path in tmp_path.glob("studies/**/*.*")} == written


@pytest.mark.parametrize("runs", [0, 3, 7])
def test_report_works_while_a_study_runs(cli, tmp_path, runs):
    from mce.engine.jobs import build_here
    from mce.engine.resources import Layout
    from tests.building import prepare_data

    plan, store = (
        Sweep(tasks=["tests.toy:Toy"], preset="smoke").plan(),
        Store(Folder.open(tmp_path)),
    )
    store.create()
    schedule = prepare_data(plan, store)
    for _ in range(runs):
        jobs = schedule.take()
        schedule.finish(jobs, build_here(jobs, store, Layout()))
    schedule.save()
    assert cli("report", tmp_path) == 0
    assert f"unfinished ({runs} of" in cli.out
    assert len({row["run_id"] for row in rows(tmp_path)}) == runs


def test_a_narrow_terminal_lists_the_judgements_below_the_table(
    cli, tmp_path, no_figures, monkeypatch
):
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "60"}.items():
        monkeypatch.setenv(name, value)
    assert cli("ablate", *TOY, "--method", "mce", "--out", tmp_path) == 0
    assert "Against none:\n  mce w=0.2: " in cli.out


def test_text_stays_text_in_markdown_and_csv():
    text = markup.markdown("t", [], [Table("t", ["a"], [[cell] for cell in NASTY])])
    assert r"| \<script\>x\</script\> |" in text and r"b\|\\input" in text
    assert [spreadsheet_text(cell) for cell in NASTY[:2]] == [NASTY[0], "'=1+1"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_whatever_is_in_a_cell(tmp_path):
    table = Table(NASTY[2], ["a", "b"], [[cell, "1.0 ± 0.2"] for cell in NASTY], NASTY)
    (tmp_path / "tables.tex").write_text(markup.latex([table]))
    document = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    document += r"\begin{document}\input{tables}\end{document}"
    (tmp_path / "paper.tex").write_text(document)
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0
