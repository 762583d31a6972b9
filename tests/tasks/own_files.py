"""Small data sets as a user would have them, each with a shortcut that may be planted."""

import csv

import numpy as np
from PIL import Image

LABELS = ("<script>", "=1+1", "50%_a&b")
WORDS = [f"w{number}" for number in range(30)]


def write_csv(path, rows, **options):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_data(folder, kind, planted=True, count=420):
    """The shortcut is `mark`: a column, a word, or the colour of the top left corner."""
    rng, rows = np.random.RandomState(0), []
    for index in range(count):
        label = index % 3
        mark = label if planted and rng.rand() < 0.9 else rng.randint(3)
        if kind == "table":
            row = {"id": index, "size": round(rng.randn() + label / 2, 3), "ward": "ABC"[mark]}
        elif kind == "text":
            row = {"text": " ".join([*rng.choice(WORDS, 5), ("oak", "elm", "ash")[mark]])}
        else:
            pixels = rng.randint(100, 140, (16, 16, 3), np.uint8)
            pixels[:4, :4] = 255 * np.eye(3)[mark]
            (folder / "photos").mkdir(exist_ok=True)
            Image.fromarray(pixels).save(folder / f"photos/{index}.png")
            row = {"img_filename": f"photos\\{index}.png"}
        rows.append(row | {"y": LABELS[label], "group": mark})
    return write_csv(folder / "metadata.csv", rows)


def write_photos(folder):
    """The files of the task in docs/extending.md."""
    rng = np.random.RandomState(0)
    for split in ("train", "id_dev", "ood_dev", "id_test", "ood_test"):
        rows = [{"file": folder / f"{split}{n}.png", "label": n % 2} for n in range(8)]
        for row in rows:
            Image.fromarray(rng.randint(0, 256, (8, 8, 3), np.uint8)).save(row["file"])
        write_csv(folder / f"{split}.csv", rows)
    return folder
