"""Names the cue's column to `mce auto` on Waterbirds and beer-concept.

python benchmarks/named.py FOLDER OUT
"""

import sys
from dataclasses import replace
from pathlib import Path

from auto import scores, study
from public import cases


def main(folder: str, out: str) -> None:
    for name, column, marked in (
        ("waterbirds", "place", None),
        ("waterbirds", "place", 100),
        ("beer-concept", "cue", None),
    ):
        (case,) = cases(name, folder)
        given = dict(case.splits)
        if marked:
            kept = given["train"].sample(marked, random_state=0)[column].astype(str)
            given = {split: rows.assign(**{column: kept}) for split, rows in given.items()}
        options = {"shortcut": f"column:{column}", "group": "none"}
        _, predicted = study(replace(case, splits=given), Path(out, name), column, **options)
        figures = [
            f"{figure:.1f}" for labels in predicted.values() for figure in scores(case, labels)[:2]
        ]
        print(f"| {name} | {marked or 'all'} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
