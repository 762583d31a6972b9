"""With 100 classes, how few examples of each can a batch hold before a full W overfits it?

Name some of the columns to measure only those. The values of alpha were tried on other images.
"""

import sys
from statistics import fmean
from typing import Any

from digits import Numbers, trainer

from mce.artifacts.base import prepare_process

STEPS, SEEDS, PER_CLASS = 100, 2, (3, 10, 30, 100)
ARMS: dict[str, dict[str, Any]] = {
    "none": {"method": "none"},
    "no-ci": {"method": "no-ci"},
    "mce": {},
    "paper": {"diagonal": False, "alpha": 0.002},
    "diagonal": {"diagonal": True, "alpha": 0.002},
    "diagonal-0.1": {"diagonal": True, "alpha": 0.1},
}


def main(arms: list[str]) -> None:
    prepare_process(threads=1)
    train, test = Numbers(2, 20_000, 0.9), Numbers(2, 5_000, 0.0, part=2)
    print("| Examples a class |", " | ".join(arms), "|")
    for count in PER_CLASS:
        cells = []
        for settings in (ARMS[name] for name in arms):
            common = {"batch_size": 100 * count, "max_steps": STEPS, "fit_examples": 10_000}
            fitted = (trainer(2, seed, **common, **settings).fit(train) for seed in range(SEEDS))
            scores = [100 * model.evaluate(test)["accuracy"] for model in fitted]
            cells.append(f"{fmean(scores):.1f} ({min(scores):.0f} to {max(scores):.0f})")
        print(f"| {count} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(ARMS))
