"""Every method on five public data sets, with equal budgets and no out-of-domain data for tuning.

    python studies/benchmark.py FOLDER
    python studies/benchmark.py FOLDER --only bar reviews --trials 20

docs/results.md says what FOLDER holds, and where each set comes from.
"""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd

import mce

METHODS = ["mce", "no-ci", "jtt", "lff", "xrm"]
HOSPITALS = ["cleveland", "hungarian", "switzerland", "va"]
SETS = ["bar", "reviews", *HOSPITALS, "adult", "mnist-colour"]
MEASURED = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal"


def declaration(name: str, folder: Path) -> dict[str, Any]:
    """The keywords of `mce.ablate` that are a set's own."""
    if name == "bar":
        return {"task": "image", "data": folder / "bar"}
    if name == "reviews":
        reviews = folder / "sentiment"
        data = {split: reviews / f"orig/{split}.tsv" for split in ("train", "dev", "test")}
        data |= {f"ood_{split}": reviews / f"new/{split}.tsv" for split in ("dev", "test")}
        return {"task": "text", "data": data}
    if name in HOSPITALS:
        return {
            "task": "table",
            "data": pd.concat([patients(folder, each) for each in HOSPITALS], ignore_index=True),
            "holdout": {"hospital": name},
            "select": "balanced-accuracy",
        }
    if name == "adult":
        adult = folder / "adult"
        return {
            "task": "table",
            "data": {"train": adult / "adult.data.gz", "test": adult / "adult.test.gz"},
            "label_map": {"<=50K.": "<=50K", ">50K.": ">50K"},
            "group": 10,
            "select": "worst-group",
            "method": [*METHODS, "group-dro", "dfr"],
        }
    return {"task": name, "data": folder / "mnist", "trials": None, "seeds": None}


def patients(folder: Path, hospital: str) -> pd.DataFrame:
    file = folder / f"heart/processed.{hospital}.data"
    rows = pd.read_csv(file, names=[*MEASURED.split(), "num"], na_values="?")
    return rows.assign(hospital=hospital, label=(rows["num"] > 0).astype(int)).drop(columns="num")


def cells(out: Path, split: str) -> dict[str, str]:
    """By method, `default / tuned`. An arrow marks a distinguishable difference from `none`."""
    study = out / "studies" / (out / "store/latest").read_text()
    summary = pd.read_csv(study / "summary.csv").query(f"split == '{split}'")
    found: dict[str, list[str]] = {}
    for rule in ("default", "id_dev"):
        for row in summary[summary["chosen_by"] == rule].itertuples():
            arrow = (" ↑" if row.gain > 0 else " ↓") if row.p_holm < 0.05 else ""
            found.setdefault(row.method, []).append(f"{100 * row.mean:.1f}{arrow}")
    if (study / "baselines.csv").exists():
        for row in pd.read_csv(study / "baselines.csv").query(f"split == '{split}'").itertuples():
            name = "the commonest label" if row.baseline.startswith("always") else row.baseline
            found[name] = [f"{100 * row.value:.1f}"]
    return {name: " / ".join(values) for name, values in found.items()}


def markdown(columns: dict[str, dict[str, str]]) -> str:
    table = pd.DataFrame(columns).fillna("")
    rows = [["", *columns], ["---"] * (len(columns) + 1), *table.itertuples()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=SETS)
    parser.add_argument("--trials", type=int, default=6, help="settings tried for each method")
    parser.add_argument("--seeds", type=int, default=3, help="seeds on which each is tested")
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--out", type=Path, default=Path("results/benchmark"))
    args = parser.parse_args(arguments)

    names = args.only or SETS
    shared = {"method": METHODS, "tune_on": "id_dev", "trials": args.trials, "seeds": 1}
    shared |= {"confirm_seeds": args.seeds, "preset": args.preset}
    for name in names:
        try:
            mce.ablate(**shared | declaration(name, args.folder), out=args.out.absolute() / name)
        except (mce.InputError, FileNotFoundError) as error:
            parser.exit(2, f"{name}: {error}\n")
    # Adult has no out-of-domain set. Its worst group is what the methods are to mend.
    shifted = {name: "id_test" if name == "adult" else "ood_test" for name in names}
    for title, splits in ("Shifted", shifted), ("In domain", dict.fromkeys(names, "id_test")):
        columns = {name: cells(args.out / name, split) for name, split in splits.items()}
        print(f"\n{title}\n\n{markdown(columns)}")


if __name__ == "__main__":
    main()
