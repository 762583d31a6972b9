"""What a VQA data set consists of, and the published one under `--data`."""

import functools
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from mce.data.files import DataFile, data_folder, find_files, fingerprint
from mce.errors import MissingDataError
from mce.tasks.vqa.questions import Question, read_questions, read_vocabulary
from mce.tasks.vqa.regions import FEATURES_URL, Regions, read_regions

VQA_CP_URL = "https://computing.ece.vt.edu/~aish/vqacp/"
WHERE = (
    "Get vqacp_v2_{train,test}_{questions,annotations}.json from VQA-CP's authors (their address, "
    f"{VQA_CP_URL}, is reported dead), and the features {FEATURES_URL.format('{train,val}')}."
)
KINDS = ("questions", "annotations")
LAYOUTS = {
    "VQA-CP v2": [f"vqacp_v2_{part}_{kind}.json" for part in ("train", "test") for kind in KINDS],
    "VQA v2, whose validation set is not out of domain": [
        name
        for part in ("train2014", "val2014")
        for name in (
            f"v2_openended_mscoco_{part}_questions.json",
            f"v2_mscoco_{part}_annotations.json",
        )
    ],
}


@dataclass(frozen=True)
class Corpus:
    """`answers` gives the candidates, if they are not to be counted from the training set."""

    name: str
    fingerprint: str
    train: Callable[[], list[Question]]
    test: Callable[[], list[Question]]
    regions: Callable[[Collection[int]], Iterable[Regions]]
    answers: Callable[[], list[str]] | None = None


def published_corpus(path: str | None) -> Corpus:
    if path is None:
        raise MissingDataError(f"vqa-cp needs --data at the paper preset. {WHERE}")
    root = data_folder(path)
    files: dict[str, DataFile] = {}
    for file in find_files(root):
        files.setdefault(file.name, file)
    # One file of VQA-CP's means that VQA-CP is meant, even beside a whole VQA v2.
    name = next((n for n, names in LAYOUTS.items() if files.keys() & names), "VQA-CP v2")
    features = [f for n, f in files.items() if re.search(r"\.tsv(\.\d+)?$", n) and "test" not in n]
    missing = [wanted for wanted in LAYOUTS[name] if wanted not in files]
    halves = {"train2014_obj36.tsv", "val2014_obj36.tsv"}
    if not features or halves & files.keys():
        missing += sorted(halves - files.keys())
    if missing:
        raise MissingDataError(f"{root} lacks {', '.join(missing)}. {WHERE}")
    json, answers = [files[n] for n in LAYOUTS[name]], files.get("trainval_label2ans.json")
    return Corpus(
        name,
        fingerprint(*json, *features, answers),
        functools.partial(read_questions, *json[:2]),
        functools.partial(read_questions, *json[2:]),
        functools.partial(read_regions, features),
        functools.partial(read_vocabulary, answers) if answers else None,
    )
