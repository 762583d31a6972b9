"""The commands in docs/benchmarks.md, on made-up files laid out as each data set is published."""

import re
import shlex
from pathlib import Path

import pytest

from mce.storage import Folder
from mce.store.layout import Store
from tests.data.reading import picture
from tests.tasks.own_files import write_csv

pytestmark = pytest.mark.usefixtures("no_figures")
PAGE = Path(__file__).parents[2] / "docs/benchmarks.md"
IDENTITIES = ["male", "female", "LGBTQ", "christian", "muslim", "other_religions", "black", "white"]


def sentence(number):
    return f'"So the {number}th one is {("dull", "fine")[number % 2]}'


def write_lines(path, rows, between="\t", start=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(start + "".join(between.join(map(str, row)) + "\n" for row in rows))


def waterbirds(root):
    rows = []
    for n in range(60):
        name = f"{n % 5:03}.Some_Bird/Some_Bird_{n:04}.jpg"
        picture(root / name, n)
        split, place = (0, 0, 0, 1, 2)[n // 12], n // 2 % 2
        rows.append({"img_id": n + 1, "img_filename": name, "y": n % 2, "split": split})
        rows[-1] |= {"place": place, "place_filename": f"/o/ocean/{n:08}.jpg"}
    write_csv(root / "metadata.csv", rows)


def celeba(root, as_csv=False):
    names, attributes, partition = [f"{n + 1:06}.jpg" for n in range(60)], [], []
    for n, name in enumerate(names):
        picture(root / ("" if as_csv else "Img") / "img_align_celeba" / name, n)
        attributes.append([name, -1, (-1, 1)[n % 2], (-1, 1)[n // 2 % 2]])
        partition.append([name, (0, 0, 0, 1, 2)[n // 12]])
    header = ["5_o_Clock_Shadow", "Blond_Hair", "Male"]
    if as_csv:
        write_lines(root / "list_attr_celeba.csv", [["image_id", *header], *attributes], ",")
        write_lines(root / "list_eval_partition.csv", [["image_id", "partition"], *partition], ",")
        write_lines(root / "list_bbox_celeba.csv", [["image_id", "x_1"], *partition], ",")
        return
    padded = [[name, *(f"{value:2}" for value in values)] for name, *values in attributes]
    write_lines(root / "Anno/list_attr_celeba.txt", padded, " ", f"60\n{' '.join(header)} \n")
    write_lines(root / "Eval/list_eval_partition.txt", partition, " ")


def civil_comments(root):
    root.mkdir()
    rows = []
    for n in range(100):
        row = {"": n, "id": 9000 + n, "comment_text": f"{sentence(n)},\nyou see"}
        row |= {"split": ("train", "train", "train", "val", "test")[n // 20]}
        row |= {"toxicity": (n % 5 / 10, 0.5 + n % 3 / 6)[n % 2]}
        rows.append(row | {name: (n // 2 + k) % 4 / 3 for k, name in enumerate(IDENTITIES)})
    write_csv(root / "all_data_with_identities.csv", rows)


def camelyon(root):
    rows = []
    for n in range(100):
        patient, node = f"{n // 10:03}", n % 3
        slide = f"patient_{patient}_node_{node}"
        picture(root / f"patches/{slide}/patch_{slide}_x_{n}_y_64.png", n)
        rows.append({"": n, "patient": patient, "node": node, "x_coord": n, "y_coord": 64})
        rows[-1] |= {"tumor": n % 2, "slide": n // 5, "center": n // 20, "split": int(n % 10 > 7)}
    write_csv(root / "metadata.csv", rows)


def pacs(root):
    for n in range(80):
        domain = ("art_painting", "cartoon", "photo", "sketch")[n // 20]
        suffix = "png" if domain == "sketch" else "jpg"
        picture(root / domain / ("dog", "house")[n % 2] / f"pic_{n % 20:03}.{suffix}", n)


def glue(root, header, row, unlabelled, names=("dev", "test"), start=""):
    def rows(first, count):
        return [row(n, sentence(n), f"It is {n}.") for n in range(first, first + count)]

    write_lines(root / "train.tsv", [header] * bool(header) + rows(0, 40), start=start)
    for number, name in enumerate(names):
        if name.startswith("dev"):
            lines = [header] * bool(header) + rows(100 * (number + 1), 10)
        else:
            lines = [unlabelled, *([n, *[sentence(n)] * (len(unlabelled) - 1)] for n in range(9))]
        write_lines(root / f"{name}.tsv", lines, start=start)


def mnli(root):
    header = ["index", "promptID", "pairID", "genre", "sentence1", "sentence2"]
    glue(
        root,
        [*header, "label1", "gold_label"],
        lambda n, a, b: [n, n // 3, f"{n}e", "fiction", a, b, "neutral", ("yes", "no")[n % 2]],
        header,
        ("dev_matched", "dev_mismatched", "test_matched"),
    )


PAIR = ["#1 ID", "#2 ID", "#1 String", "#2 String"]
USUAL = {"train": 34, "id_dev": 10, "id_test": 6}
THREE = {"train": 36, "id_dev": 12, "id_test": 12}
# By the folder that a command names: how it is written, its inputs, its splits and its groups.
LAYOUTS = {
    "waterbird_complete95_forest2water2": (waterbirds, ["img_filename"], THREE, 4),
    "CelebA": (celeba, ["column_1"], THREE, 4),
    "celebA_v1.0": (lambda root: celeba(root, as_csv=True), ["image_id"], THREE, 4),
    "civilcomments_v1.0": (
        civil_comments,
        ["comment_text"],
        {"train": 60, "id_dev": 20, "id_test": 20},
        16,
    ),
    "camelyon17_v1.0": (
        camelyon,
        None,
        {"train": 40, "id_dev": 12, "ood_dev": 20, "id_test": 8, "ood_test": 20},
        0,
    ),
    "PACS": (pacs, ["file"], {"train": 42, "id_dev": 12, "id_test": 6, "ood_test": 20}, 8),
    "CoLA": (
        lambda root: glue(
            root, [], lambda n, a, _: ["gj04", n % 2, "*" * (1 - n % 2), a], ["index", "sentence"]
        ),
        ["column_4"],
        USUAL,
        0,
    ),
    "SST-2": (
        lambda root: glue(
            root, ["sentence", "label"], lambda n, a, _: [a, n % 2], ["index", "sentence"]
        ),
        ["sentence"],
        USUAL,
        0,
    ),
    "QNLI": (
        lambda root: glue(
            root,
            ["index", "question", "sentence", "label"],
            lambda n, a, b: [n, a, b, ("entailment", "not_entailment")[n % 2]],
            ["index", "question", "sentence"],
        ),
        ["question", "sentence"],
        USUAL,
        0,
    ),
    "QQP": (
        lambda root: glue(
            root,
            ["id", "qid1", "qid2", "question1", "question2", "is_duplicate"],
            lambda n, a, b: [n, 2 * n, 2 * n + 1, a, b, n % 2],
            ["id", "question1", "question2"],
        ),
        ["question1", "question2"],
        USUAL,
        0,
    ),
    "MRPC": (
        lambda root: glue(
            root,
            ["Quality", *PAIR],
            lambda n, a, b: [n % 2, 2 * n, 2 * n + 1, a, b],
            ["index", *PAIR],
            start="\ufeff",
        ),
        ["#1_string", "#2_string"],
        USUAL,
        0,
    ),
    "MNLI": (mnli, ["sentence1", "sentence2"], USUAL | {"mismatched": 10}, 0),
}


def documented():
    """By the folder that each names."""
    commands = re.findall(r"^mce train .*", PAGE.read_text().replace("\\\n", ""), re.MULTILINE)
    return {re.search(r"--data (\w+=)?([^ /]+)", line)[2]: shlex.split(line) for line in commands}


@pytest.mark.parametrize("folder", LAYOUTS)
def test_each_trains_by_its_documented_command(cli, tmp_path, monkeypatch, folder):
    write, inputs, splits, groups = LAYOUTS[folder]
    write(tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    short = ("--preset", "smoke", "--method", "none", "--set", "max_steps=1", "--out", "out")
    assert cli(*documented()[folder][1:], *short) == 0, cli.err
    (about,) = Store(Folder.open("out")).study().datasets.values()
    overview = about.overview
    counts = [sum(each) for each in zip(*overview.classes.values(), strict=True)]
    assert dict(zip(overview.splits, counts, strict=True)) == splits
    assert (len(overview.classes), len(overview.groups)) == (2, groups)
    assert inputs is None or overview.columns["input"] == inputs
