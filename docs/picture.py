"""Draws shortcut.png, the README's picture, from a finished quick sweep.

After `make sweep`: python docs/picture.py results/sweep_w
"""

import io
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

from mce.analysis.results import ID, OOD, Results
from mce.report.figure import COLOURS, GREY
from mce.storage import Folder
from mce.store.layout import Store

ROWS = {
    "id_dev": (ID, "As in training: the colour gives the digit away"),
    "ood_dev": (OOD, "In use: the colour means nothing"),
}


def draw(out: str) -> None:
    results = Results.read(Store(Folder.open(out)), "sweep_w")
    ((task, about),) = results.state.datasets.items()
    models = {"MCE": results.default(task, "mce"), "Plain training": results.default(task)}
    figure, rows = plt.subplots(2, 2, figsize=(8, 3.4), width_ratios=(4, 3), layout="constrained")
    for (left, right), (shown, (split, title)) in zip(rows, ROWS.items(), strict=True):
        sheet = results.store.data(about.data).folder.read(f"{shown}.png")
        digits = Image.open(io.BytesIO(sheet))
        left.imshow(digits.crop((0, 0, digits.width, 3 * digits.width // 10)))
        left.set_title(title, loc="left", fontsize=11)
        left.axis("off")
        scores = [100 * results.estimate(each, split).mean for each in models.values()]
        bars = right.barh(list(models), scores, color=[COLOURS[0], GREY], height=0.6)
        right.bar_label(bars, fmt="%.0f%% right", padding=4)
        right.set(xlim=(0, 135), xticks=[])
        right.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(Path(__file__).with_name("shortcut.png"), dpi=110)


if __name__ == "__main__":
    draw(sys.argv[1])
