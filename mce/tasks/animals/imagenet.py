"""The six classes (appendix A), and their photos in an ImageNet folder."""

import re

from mce.data.files import data_folder, visible
from mce.errors import InputError, MissingDataError
from mce.remote import DataPath

# ImageNet's 1,000 WordNet ids are in depth-first order, so a class's hyponyms are a few runs.
WORDNET = {
    "fish": [("n01440764", "n01498041"), ("n02514041", "n02655020")],
    "insect": [("n02165105", "n02281787")],
    "dog": [("n02085620", "n02113978")],
    "bird": [("n01514668", "n01622779"), ("n01795545", "n01860187"), ("n02002556", "n02058221")],
    "ungulate": [("n02389026", "n02437616")],
    "snake": [("n01728572", "n01756291")],
}
SYNSETS = {"fish": 16, "insect": 27, "dog": 118, "bird": 59, "ungulate": 17, "snake": 17}
CLASSES = tuple(WORDNET)
SUFFIXES = (".jpeg", ".jpg", ".png")
SEARCH_DEPTH = 4  # Kaggle's is ILSVRC/Data/CLS-LOC/train
WHERE = (
    "Get ILSVRC2012_img_train.tar from https://image-net.org/download, which needs an account. "
    "Unpack it, and each tar in it into a folder of its name, as train/n01440764/*.JPEG."
)


def animal_of(wnid: str) -> str | None:
    runs = ((name, *run) for name, spans in WORDNET.items() for run in spans)
    return next((name for name, first, last in runs if first <= wnid <= last), None)


def find_photos(path: str | None) -> tuple[DataPath, dict[str, list[str]]]:
    """The training folder, and the sorted photos of each class in it."""
    if path is None:
        raise MissingDataError(f"imagenet-animals needs --data with ImageNet's photos. {WHERE}")
    root, photos = _training_folder(data_folder(path)), dict[str, list[str]]()
    for name in CLASSES:
        folders = [folder for folder in _synsets(root) if animal_of(folder.name) == name]
        if len(folders) > SYNSETS[name]:
            raise InputError(
                f"{root} has {len(folders)} kinds of {name}, and ILSVRC-2012 has {SYNSETS[name]}. "
                "Give a folder of its 1,000 classes, not the whole of ImageNet."
            )
        photos[name] = [
            f"{inside}/{entry.name}"
            for folder in folders
            for inside in (folder.name, f"{folder.name}/images")  # as Tiny ImageNet has them
            if (root / inside).is_dir()
            for entry in visible(root / inside)
            if entry.name.lower().endswith(SUFFIXES)
        ]
    missing = [f"{name} (such as {WORDNET[name][0][0]})" for name in CLASSES if not photos[name]]
    if missing:
        raise MissingDataError(f"{root} has no photos of {', '.join(missing)}. {WHERE}")
    return root, photos


def _synsets(folder: DataPath) -> list[DataPath]:
    return [e for e in visible(folder) if re.fullmatch(r"n\d{8}", e.name) and e.is_dir()]


def _training_folder(root: DataPath) -> DataPath:
    level = [root]
    for _ in range(SEARCH_DEPTH + 1):
        for folder in level:
            if (folder is root or "train" in folder.name.lower()) and _synsets(folder):
                return folder
        level = [e for f in level if not _synsets(f) for e in visible(f) if e.is_dir()]
    raise MissingDataError(f"{root} has no training folder of ImageNet's classes. {WHERE}")
