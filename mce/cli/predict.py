"""`mce predict`: label new files with a saved model, or export it."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import torch

from mce.analysis.winner import find_model
from mce.api.overwriting import check_file, inputs_in
from mce.api.places import resolve_out
from mce.data.options import DataOptions
from mce.errors import InputError
from mce.model.export import exported
from mce.model.prediction import predict_own_data
from mce.model.saved import SavedModel
from mce.report import exports, text
from mce.report.terminal import make_console
from mce.storage import Folder


def predict(
    location: str,
    data: str | None,
    stated: DataOptions,
    out: str,
    export: str | None,
    study: str | None,
    gpus: float | None = None,
    threshold: float | None = None,
    positive: str | None = None,
) -> int:
    if data is None and export is None:
        raise InputError("Give --data to label files, or --export to write the model for torch.")
    # Both are checked before either is written.
    if export is not None:
        export_folder, export_name = _place(export, (".pt2",), "model.pt2")
        check_file(export_folder / export_name, "export", inputs_in(data), "--export")
    if data is not None:
        folder, name = _place(out, (".csv", ".parquet"), "predictions.csv")
        check_file(folder / name, "predictions", inputs_in(data))
    console = make_console()
    model = SavedModel.build(
        *find_model(resolve_out(location), study), "cpu" if export or gpus == 0 else None
    )
    spec, labels = model.card.spec, model.own_task.recipe.labels
    model.decide(torch.zeros(0, len(labels)), threshold, positive)  # refuses before the long work
    console.print(
        f"{'Model':<8}{spec.method}, {model.card.seeds}, chosen by {model.card.chosen_by}"
    )
    if export is not None:
        export_folder.write(export_name, exported(model))
        console.print(f"{'Export':<8}{export_folder}/{export_name}")
    if data is None:
        return 0

    sheet, files, probabilities = predict_own_data(model, data, stated)
    where = {"manifest": pa.array(sheet.files).take(sheet.part_of), "row": sheet.rows}
    if files is not None:
        where["file"] = files
    table = pa.table(
        where
        | {
            "prediction": pa.array(labels).take(
                model.decide(probabilities, threshold, positive).numpy()
            )
        }
        | {f"p({label})": probabilities[:, index].numpy() for index, label in enumerate(labels)}
    )
    folder.write(
        name, exports.table_csv(table) if name.endswith(".csv") else exports.parquet(table)
    )
    for note in sheet.notes:
        console.print(f"{'Data':<8}{note}")
    console.print(f"{'Labels':<8}{text.count(len(table), 'row')} in {folder}/{name}")
    return 0


def _place(path: str, suffixes: Sequence[str], default: str) -> tuple[Folder, str]:
    """A path with no suffix is a folder."""
    folder, name = resolve_out(path), default
    target = Path(folder.path)
    is_folder = target.is_dir() if folder.is_local else "/" not in folder.path
    if target.suffix and not is_folder:
        if not target.name.endswith(tuple(suffixes)):
            raise InputError(f"{folder} must end in {' or '.join(suffixes)}, or be a folder.")
        folder, name = Folder(folder.filesystem, str(target.parent)), target.name
    folder.require_writable("path")
    return folder, name
