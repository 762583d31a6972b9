"""The files in a user's folder, without the system's own and without mce's results."""

from collections.abc import Iterator

from mce.data.files import visible
from mce.remote import DataPath

LITTER = ("thumbs.db", "desktop.ini")
# What a study writes beside its store.
RESULTS = (
    *("store", "studies", "model", "wandb"),
    *("report.html", "audit.html", "results.parquet", "scores.parquet"),
)


def walk(folder: DataPath) -> Iterator[str]:
    """The paths from here of a folder's files, and then of its subfolders'."""
    entries, subfolders = visible(folder), []
    names = {entry.name for entry in entries}
    is_an_out = "store" in names and (folder / "store" / "format.json").is_file()
    for entry in entries:
        name = entry.name
        if name.lower() in LITTER or name.startswith("~$") or (is_an_out and name in RESULTS):
            continue
        if entry.is_dir():
            subfolders.append(entry)
        else:
            yield name
    for subfolder in subfolders:
        yield from (f"{subfolder.name}/{name}" for name in walk(subfolder))
