"""Runs `mce auto` on public data, beside plain training and scikit-learn.

    python benchmarks/auto.py FOLDER [SET ...] [--out OUT]

docs/results.md says what FOLDER holds, and shows the table that this prints.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from public import Case, cases
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import mce
from mce.analysis import ranking
from mce.analysis.results import Results
from mce.report import text
from mce.storage import Folder
from mce.store.layout import Store
from mce.store.scorer import read_outputs
from mce.tasks import get_task
from mce.tasks.own.heads import as_vectors

Labels = dict[str, np.ndarray]
DEVELOPMENT = (
    "waterbirds",
    "bar",
    "beer-concept",
    "imdb-counterfactual",
    "adult",
    "heart-hospitals",
)
RUN_ONCE = ("pacs", "amazon-domains", "diabetes-readmission", "bank-by-year", "wine-colour")


def study(case: Case, out: Path, *seen: str, **options: str) -> tuple[Results, dict[str, Labels]]:
    """Return the results, and the labels that the choice and plain training give by split."""
    mce.auto(case.seen(*seen), task=case.task, out=out, progress=False, **case.options, **options)
    results = Results.read(Store(Folder.open(out)))
    choice, predicted = ranking.weighed_choice(results, case.task), {}
    assert choice is not None
    classes = np.array(mce.load(out).classes)
    for name, candidate in (("auto", choice.winner), ("plain", choice.plain)):
        run = ranking.best_seed(results, candidate)
        outputs = read_outputs(results.store.run_folder(run.spec.key), run)
        predicted[name] = {split: classes[p.high.argmax(1)] for split, p in outputs.items()}
    return results, predicted


def scikit_learn(case: Case, results: Results) -> Labels:
    """Take the better on dev of a tuned logistic regression and boosted trees, both balanced."""
    labels = {split: rows.label.to_numpy() for split, rows in case.splits.items()}
    spec, words = (
        next(iter(results.runs.values())).spec,
        make_column_selector(dtype_exclude="number"),
    )
    trees = HistGradientBoostingClassifier(class_weight="balanced", random_state=0)
    if case.task == "table":
        inputs = {split: rows.drop(columns="label") for split, rows in case.seen().items()}
        numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
        scaled = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), words), remainder=numbers
        )
        codes = OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-1, max_categories=255
        )
        trees.set_params(categorical_features=list(range(len(words(inputs["train"])))) or None)
        trees = make_pipeline(
            make_column_transformer((codes, words), remainder="passthrough"), trees
        )
    else:
        features = results.store.data(spec.data).features(get_task(spec.task), spec.settings)
        assert features is not None
        inputs = {s: as_vectors(features.table(s).read(["last"])["last"]).numpy() for s in labels}
        scaled = StandardScaler()
    linear = LogisticRegression(class_weight="balanced", max_iter=1000)
    tuned = GridSearchCV(linear, {"C": np.logspace(-4, 1, 6)}, scoring="balanced_accuracy")
    fits = [m.fit(inputs["train"], labels["train"]) for m in (make_pipeline(scaled, tuned), trees)]
    best = max(
        fits, key=lambda m: balanced_accuracy_score(labels["id_dev"], m.predict(inputs["id_dev"]))
    )
    return {split: best.predict(inputs[split]) for split in labels if split.endswith("test")}


def scores(case: Case, predicted: Labels, draws: int = 500) -> tuple[float, float, np.ndarray]:
    """Give the in-domain and the shifted score, and the latter on resamples of its examples."""
    shifted = "id_test" if case.group else "ood_test"

    def right(split: str) -> "pd.api.typing.SeriesGroupBy":
        rows = case.splits[split]
        by = [rows[name].to_numpy() for name in ("label", case.group) if name]
        return pd.Series(predicted[split] == rows.label.to_numpy()).groupby(by)

    inside, combine, rng = (
        right("id_test").mean(),
        np.min if case.group else np.mean,
        np.random.default_rng(0),
    )
    if case.group:  # each class's groups count as they do in training
        shares = case.splits["train"].groupby("label")[case.group].value_counts(normalize=True)
        inside = (inside * shares.sort_index().to_numpy()).groupby(level=0).sum()
    drawn = [rng.choice(hits.to_numpy(), (draws, len(hits))).mean(1) for _, hits in right(shifted)]
    return 100 * inside.mean(), 100 * combine(right(shifted).mean()), 100 * combine(drawn, axis=0)


def measure(name: str, folder: str, out: Path) -> pd.Series:
    rows, errors, choices, started = [], [], [], time.monotonic()
    for case in cases(name, folder):
        results, predicted = study(case, out / name)
        predicted["scikit-learn"] = scikit_learn(case, results)
        scored = {who: scores(case, labels) for who, labels in predicted.items()}
        rows.append(
            {
                f"{kind}: {who}": scored[who][n]
                for n, kind in enumerate(("ID", "shifted"))
                for who in scored
            }
        )
        errors.append(np.var(scored["auto"][2] - scored["scikit-learn"][2]))
        choices.append(text.name(ranking.winning_candidate(results) or results.state.candidates[0]))
    row = pd.DataFrame(rows).mean()
    row["± of the lead"] = 1.96 * np.sqrt(sum(errors)) / len(errors)
    print(name, choices, f"{time.monotonic() - started:.0f} s", row.round(1).tolist(), flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("sets", nargs="*", default=[*DEVELOPMENT, *RUN_ONCE])
    parser.add_argument("--out", type=Path, default="results/benchmark-auto")
    args = parser.parse_args()
    table = pd.DataFrame({name: measure(name, args.folder, args.out) for name in args.sets}).T
    table["lead"] = table["shifted: auto"] - table["shifted: scikit-learn"]
    for title, names in (("mean", args.sets), ("mean of those run once", RUN_ONCE)):
        if set(names) <= set(args.sets):
            table.loc[title] = table.loc[list(names)].mean()
            table.loc[title, "± of the lead"] = np.nan
    print(table.round(1).to_string())
    if "adult" in args.sets:
        (case,) = cases("adult", args.folder)
        labels = study(case, args.out / "adult-told", group="sex")[1]["auto"]
        overall = 100 * np.mean(labels["id_test"] == case.splits["id_test"].label)
        print(f"Adult, told the sexes: {scores(case, labels)[1]:.1f} worst, {overall:.1f} overall")


if __name__ == "__main__":
    main()
