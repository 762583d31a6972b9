"""Ablations of factors, held-out domains, and repeating a study from its file."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import scipy

import mce
from mce.analysis.effects import contrasts
from mce.metrics.statistics import Error, estimate
from mce.study import Ablation
from tests.processes import rows, values
from tests.toy import TOY

pytestmark = pytest.mark.usefixtures("no_figures")
CROSSED = ("ablate", *TOY, "--seeds", 3, "--select", "nll", "--vary")
FACTORS = ("w=0.2,1", "lr=0.05,0.1,0.3", "inner_gradient=true,false")


def file(out, name):
    return out / "studies" / (out / "store/latest").read_text() / name


def test_effects_are_those_of_a_least_squares_fit_with_seeds_as_blocks(cli, tmp_path):
    assert cli(*CROSSED, *FACTORS, "--out", tmp_path) == 0, cli.err
    assert "12 cells" in cli.out and "36 to train" in cli.out and len(cli.trained) == 36
    runs = pd.DataFrame(rows(tmp_path)).query("split == 'ood_test' and metric == 'nll'")
    levels = pd.DataFrame(map(json.loads, runs["params"]))
    # Centred dummies make each main effect a mean over the other factors.
    dummies = {"w=1": levels["w"] == 1, "inner_gradient=false": ~levels["inner_gradient"]}
    dummies |= {f"lr={rate}": levels["lr"] == rate for rate in (0.1, 0.3)}
    terms = {name: column - column.mean() for name, column in dummies.items()}
    for a, b in (
        (a, b)
        for a in dummies
        for b in dummies
        if a[0] != b[0] and "wli".index(a[0]) < "wli".index(b[0])
    ):
        terms[f"{a}:{b}"] = terms[a] * terms[b]
    design = np.column_stack([*terms.values(), pd.get_dummies(runs["seed"])]).astype(float)
    fitted = dict(zip(terms, np.linalg.lstsq(design, runs["value"])[0], strict=False))

    effects = pd.read_csv(file(tmp_path, "effects.csv"), dtype={"level": str}).query(
        "split == 'ood_test'"
    )
    assert len(effects) == len(fitted) == 9
    for row in effects.itertuples():
        name = ":".join(
            map("=".join, zip(row.factor.split(":"), row.level.split(":"), strict=True))
        )
        assert (
            row.effect == pytest.approx(fitted[name], abs=1e-9) and row.low < row.effect < row.high
        )

    assert cli(*CROSSED, "w=0.2,1,2", *FACTORS[1:], "--out", tmp_path) == 0
    assert len(cli.trained) == 18 and {spec.settings["w"] for spec in cli.trained} == {2}


def test_intervals_of_effects_cover_and_agree_with_a_repeated_measures_anova():
    rng, factors = np.random.default_rng(0), {"a": ["0", "1"], "b": ["0", "1"]}
    cells = [{"a": a, "b": b} for a in "01" for b in "01"]
    truth, covered = np.array([0.0, 1.0, 3.0, 6.0]), []
    weights = [contrast.weights for contrast in contrasts(factors, cells)]
    assert [w @ truth for w in weights] == [4, 2, 2]
    for _ in range(1000):
        of_examples = rng.normal(0, 0.3, 4)  # shared by every seed
        scores = truth + of_examples + rng.normal(size=(4, 1)) + rng.normal(size=(4, 4))
        effects = [estimate(scores @ w, Error(0.3 * np.linalg.norm(w), np.inf)) for w in weights]
        covered.append([e.low < w @ truth < e.high for e, w in zip(effects, weights, strict=True)])
    assert (np.mean(covered, 0) > 0.94).all() and (np.mean(covered, 0) < 0.985).all()

    by_a = scores.reshape(4, 2, 2).mean(2)
    residuals = by_a - by_a.mean(0) - by_a.mean(1, keepdims=True) + by_a.mean()
    f = 4 * np.square(by_a.mean(0) - by_a.mean()).sum() / (np.square(residuals).sum() / 3)
    effect = estimate(scores @ weights[0], Error(0, np.inf))
    assert effect.margin(scipy.stats.f.sf(f, 1, 3)) == pytest.approx(effect.mean)


def test_cells_share_a_budget_unless_only_methods_vary_or_the_user_says():
    def budgets(**fields):
        cells = Ablation(tasks=["mnist-patch"], **fields).plan().state.candidates
        return {(cell.training.batch_size, cell.training.max_steps) for cell in cells}

    switch = {"inner_classifier": [True, False]}
    assert (
        budgets(vary=switch) == budgets(vary={"method": "mce,no-ci", "w": "0,1"}) == {(1000, 1000)}
    )
    assert budgets(vary=switch, settings={"max_steps": 50}) == {(1000, 50)}
    assert budgets(vary={"w": "0,1"}) == {(1000, 80)}
    assert budgets(vary={"method": "mce,no-ci"}) == {(1000, 80), (100, 1000)}


def test_any_row_can_be_the_reference_and_data_is_a_factor(cli, tmp_path):
    changes = {"plain": {"method": "none"}, "whole": {}, "weaker": {"shortcut_strength": 0.5}}
    options = {"task": "mnist-patch", "preset": "smoke", "seeds": 2, "out": tmp_path}
    mce.ablate(rows=changes, reference="whole", progress=False, **options)
    effects = pd.read_csv(file(tmp_path, "effects.csv"))
    assert set(effects["reference"]) == {"whole"} and set(effects["level"]) == {"plain", "weaker"}
    assert len({spec.data for spec in cli.trained}) == 2 and len(cli.trained) == 6


@pytest.fixture
def sites(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    frame = pd.DataFrame({"x": x, "site": np.array(["a", "b & c", "d"]).repeat(100)})
    frame["y"] = x + 3 * rng.normal(size=300) > 0
    frame.to_csv(tmp_path / "sites.csv", index=False)
    return ("--task", "table", "--data", tmp_path / "sites.csv", "--preset", "smoke", "--seeds", 2)


@pytest.mark.parametrize(
    "command",
    [
        "ablate --method no-ci",
        "ablate --vary split_seed=0,1",
        "sweep --trials 1",
        "auto --trials 1",
    ],
)
def test_each_domain_is_held_out_in_turn(cli, tmp_path, sites, command):
    out = tmp_path / "out"
    assert cli(*command.split(), *sites, "--leave-one-out", "site", "--out", out) == 0, cli.err
    assert {row["holdout"] for row in rows(out)} == {"a", "b & c", "d"}
    summary = pd.read_csv(file(out, "summary.csv")).query(
        "split == 'ood_test' and chosen_by == 'default'"
    )
    means = summary.groupby(["method", "params"])["mean"].mean()
    table = cli.out[cli.out.rindex("Out-of-domain test") :]
    assert "b & c" in table and "Average" in table and f"{100 * means.iloc[0]:.1f}" in table
    assert cli("report", out) == 0 and cli("status", out) == 0 and "finished" in cli.out


def test_a_study_is_repeated_from_its_file(cli, tmp_path, sites):
    flags = (
        "--vary",
        "train_fraction=1,0.5",
        "method=none,no-ci",
        "--set",
        "hidden=4",
        "--drop",
        "site",
    )
    assert cli("ablate", *sites, *flags, "--out", tmp_path / "a") == 0
    config = file(tmp_path / "a", "study.yaml")
    assert cli("ablate", "--config", config, "--out", tmp_path / "b") == 0, cli.err
    assert values(tmp_path / "a") == values(tmp_path / "b")
    assert file(tmp_path / "b", "").name == config.parent.name
    assert cli("sweep", "--config", config) == 2 and "`mce ablate`" in cli.err

    frame = pd.read_csv(sites[3])
    mce.train(frame, task="table", preset="smoke", out=tmp_path / "c", progress=False)
    with pytest.raises(mce.InputError, match="cannot hold this study's data"):
        mce.train(config=file(tmp_path / "c", "study.yaml"))


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_file_names_the_commit_and_the_changes_but_no_credential(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["mce", "--data", "train=s3://key:hunter2@bucket/a.csv"])
    (tmp_path / "notes.txt").write_text("a")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "-m", "a"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    (tmp_path / "notes.txt").write_text("b")
    assert cli("train", *TOY, "--out", "out") == 0
    written = file(tmp_path / "out", "study.yaml").read_text()
    assert subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip() in written
    assert "- notes.txt" in written and "s3://bucket/a.csv" in written and "hunter2" not in written


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--vary w=1", "at least two levels"),
        ("--vary ww=1,2", "Did you mean 'w'"),
        ("--vary w=1,x", "w"),
        ("--vary w=1,2 --set w=3", "--set cannot also fix it"),
        ("--vary w=1,2 --reference w=3", "Unknown level"),
        ("--vary w=1,2 --trials 3", "Leave out --trials"),
        ("--vary w=1,2,3,4,5 lr=1,2,3,4,5 --seeds 1000", "25,000 runs"),
        ("--leave-one-out site", "image, text and table only"),
    ],
)
def test_what_cannot_work_is_refused(cli, tmp_path, flags, message):
    assert cli("ablate", *TOY, *flags.split(), "--out", tmp_path) == 2 and message in cli.err


def test_latex_has_labels_bold_best_values_and_no_sentences(cli, tmp_path):
    assert cli(*CROSSED, *FACTORS[:2], "--out", tmp_path) == 0
    latex = file(tmp_path, "tables.tex").read_text()
    assert r"\label{tab:effects-on-tests-toy-toy}" in latex and r"\textbf{" in latex
    assert "distinguishable" in cli.out and "distinguishable" not in latex
