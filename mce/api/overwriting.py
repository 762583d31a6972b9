"""What a command may overwrite: only what mce wrote, and never the command's own input."""

import contextlib
import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pyarrow import fs

from mce.errors import DamagedError, InputError
from mce.model.files import read_card
from mce.ownership import Kind, written_by_mce
from mce.storage import Folder
from mce.store.layout import Store
from mce.store.state import StudyState

REPORT: dict[str, Kind] = {"results.parquet": "results", "report.html": "page"}
OTHERS: dict[str, Kind] = {"scores.parquet": "scores", "audit.html": "page"}
MODEL: dict[str, Kind] = {"model.json": "card", "model.safetensors": "weights"}


def inputs_in(data: object) -> list[Folder]:
    """The places that `--data` names: a path, or those in a list or a mapping, at any depth."""
    if isinstance(data, str | os.PathLike):
        with contextlib.suppress(InputError):  # a user's own task may take any text
            return [Folder.open(data)]
    if isinstance(data, Mapping):
        return inputs_in(list(data.values()))
    if isinstance(data, list | tuple):
        return [place for part in data for place in inputs_in(part)]
    return []


def check_file(file: Folder, kind: Kind, inputs: Sequence[Folder], flag: str = "--out") -> None:
    """Refuse unless a file of this `kind` may be written here. An empty one holds nothing."""
    _check_not_input(file, inputs, flag)
    info = file.filesystem.get_file_info(file.path)
    if info.type == fs.FileType.NotFound or (info.is_file and info.size == 0):
        return
    found = _kind_of(file) if info.is_file else None
    if found is None:
        raise _not_ours(file, flag)
    if found != kind:
        raise InputError(f"{file} holds mce's {found}, which would be lost. Choose another {flag}.")


def check_report(store: Store, state: StudyState, inputs: Sequence[Folder] = ()) -> None:
    """For what every study writes, and `mce report` too."""
    for name, kind in REPORT.items():
        check_file(store.out / name, kind, inputs)
    studies = store.out / "studies"
    own = studies / state.id
    for folder in (store.root, studies, own):
        _check_is_folder(folder)
    _check_not_input(own, inputs, "--out")
    if own.names() and state.id not in store.study_ids():
        is_ours = own.exists("results.parquet") and _kind_of(own / "results.parquet") == "results"
        if not is_ours:
            raise _not_ours(own, "--out")


def check_study(store: Store, state: StudyState, data: object, outputs: Sequence[str]) -> None:
    """For all that a study writes under `--out`, beside the store."""
    inputs = inputs_in(data)
    check_report(store, state, inputs)
    for name in outputs:
        check_file(store.out / name, OTHERS[name], inputs)
    if len(state.datasets) == 1:
        _check_model(store, inputs)


def _check_model(store: Store, inputs: Sequence[Folder]) -> None:
    folder = store.out / "model"
    for place in (folder, folder / "encoder"):
        _check_is_folder(place)
    _check_not_input(folder / "encoder", inputs, "--out")
    for name, kind in MODEL.items():
        check_file(folder / name, kind, inputs)
    with contextlib.suppress(DamagedError):
        read_card(folder)  # refuses a newer format
    # With no card and no study here, the weights are from `Trainer.save` and the encoder a user's.
    if not folder.exists("model.json") and not store.study_ids():
        for name in ("model.safetensors", "encoder"):
            if folder.exists(name):
                raise InputError(
                    f"{folder / name} is not a study's, and would be overwritten. "
                    "Move it away, or choose another --out."
                )


def _kind_of(file: Folder) -> Kind | None:
    return written_by_mce(file.path, lambda: file.filesystem.open_input_file(file.path))


def _check_is_folder(folder: Folder) -> None:
    if folder.filesystem.get_file_info(folder.path).is_file:
        raise InputError(
            f"{folder} is a file, where mce needs a folder. Move it away, or choose another --out."
        )


def _check_not_input(target: Folder, inputs: Sequence[Folder], flag: str) -> None:
    for given in inputs:
        if any(_same(target, place) for place in _with_parents(given)):
            raise InputError(
                f"{given} is this command's input, and would be overwritten. Choose another {flag}."
            )


def _with_parents(place: Folder) -> Iterator[Folder]:
    path = os.path.realpath(place.path) if place.is_local else posixpath.normpath(place.path)
    for each in (Path(path), *Path(path).parents):
        yield Folder(place.filesystem, str(each))


def _same(first: Folder, second: Folder) -> bool:
    if not (first.is_local and second.is_local):
        return str(first) == str(second)
    try:
        return os.path.samefile(first.path, second.path)
    except OSError:
        return False


def _not_ours(place: Folder, flag: str) -> InputError:
    return InputError(
        f"{place} was not written by mce, or is damaged, and would be overwritten. "
        f"Move it away, or choose another {flag}."
    )
