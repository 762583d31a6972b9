"""Which files hold MNLI, HANS and the word vectors, and where the missing ones are published."""

import re
from collections import defaultdict
from pathlib import PurePosixPath
from typing import NamedTuple

from mce.data.downloads import Download
from mce.data.files import DataFile, data_folder, find_files
from mce.errors import MissingDataError
from mce.remote import DataPath

MNLI = Download(
    "https://cims.nyu.edu/~sbowman/multinli/multinli_1.0.zip",
    "049f507b9e36b1fcb756cfd5aeb3b7a0cfcb84bf023793652987f7e7e0957822",
)
HANS = Download(
    "https://raw.githubusercontent.com/tommccoy1/hans/"
    "7299f6f657089ce06a0f98e7e81f8d0f5b7741ce/heuristics_evaluation_set.txt",
    "c55b62feef9913070e88f38938dc2492018c945ac81f70139346472494124e79",
)
FASTTEXT = Download(
    "https://dl.fbaipublicfiles.com/fasttext/vectors-english/crawl-300d-2M.vec.zip",
    "5bfffffbabdab299d4c9165c47275e8f982807a6eaca37ee1f71d3a79ddb544d",
)
PARTS = ("train", "dev_matched", "dev_mismatched")
NAME = re.compile(
    r"(?:multinli_1\.0_|multi_nli-|glue-|mnli[-_])?(?P<part>train|dev_matched|dev_mismatched)"
    r"(?:-\d+-of-(?P<shards>\d+)(?:-\w+)?|/\d+)?\.(?P<format>jsonl|txt|tsv|parquet)"
)


class Files(NamedTuple):
    parts: dict[str, list[DataFile]]
    hans: DataFile | None
    vectors: DataFile | None
    downloads: list[Download]


def locate(path: str | None, paper: bool) -> Files:
    """Without a folder everything is downloaded, but for the large vectors at a small preset."""
    if path is None:
        parts = {part: [MNLI.file(f"multinli_1.0/multinli_1.0_{part}.jsonl")] for part in PARTS}
        if not paper:
            return Files(parts, HANS.file(), None, [MNLI, HANS])
        return Files(parts, HANS.file(), FASTTEXT.file("crawl-300d-2M.vec"), [MNLI, HANS, FASTTEXT])
    root = data_folder(path)
    files = find_files(root)
    hans = next((f for f in files if re.fullmatch(r"heuristics_evaluation_set\.\w+", f.name)), None)
    candidates = [f for f in files if re.fullmatch(r".*\.vec|glove.*\.txt", f.name)]
    vectors = min(candidates, key=lambda file: "300d" not in file.name, default=None)
    if hans is None and paper:
        return Files(_parts(root, files), HANS.file(), vectors, [HANS])
    return Files(_parts(root, files), hans, vectors, [])


def _parts(root: DataPath, files: list[DataFile]) -> dict[str, list[DataFile]]:
    """The nearest folder's three parts in one format, so that no other data set's file joins."""
    sets: dict[object, dict[str, dict[str, DataFile]]] = defaultdict(lambda: defaultdict(dict))
    shards: dict[DataFile, int] = {}
    for file in files:
        name, folder = file.name, PurePosixPath(str(file)).parent
        if re.fullmatch(r"\d+\.parquet", name):  # PART/0000.parquet
            name, folder = f"{folder.name}/{name}", folder.parent
        match = NAME.fullmatch(name.replace("validation_", "dev_"))
        if match:
            key = (folder, match["format"], name[: match.start("part")])
            sets[key][match["part"]].setdefault(name, file)
            shards[file] = int(match["shards"] or 0)
    best = max(sets.values(), key=len, default={})
    missing = [part for part in PARTS if part not in best]
    if missing:
        raise MissingDataError(
            f"{root} lacks MNLI's {' and '.join(missing)}, as multinli_1.0_{missing[0]}.jsonl, "
            f"GLUE's {missing[0]}.tsv or Hugging Face's Parquet. Put {MNLI.url} there, "
            "or leave out --data to download it."
        )
    found = {part: list(best[part].values()) for part in PARTS}
    for part, pieces in found.items():
        expected = shards[pieces[0]]
        if expected not in (0, len(pieces)):
            raise MissingDataError(
                f"MNLI's {part} comes in {expected} files like {pieces[0]}, "
                f"but there are {len(pieces)}. Get the whole set."
            )
    return found
