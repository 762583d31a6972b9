"""Turns what an earlier release stored into today's values. No other code knows older formats.

| Format of `model/` | Differs from the next in that |
| --- | --- |
| 1 | It has no checksums for the encoder's files, and no scaling for an image model. |
| 2 | It holds one seed's weights, and so needs no `averaged_seeds`. |
| 3 | Its hash of a user's code leaves out the modules which that code imports. |

A study's record of format 1 has a `kind`, from which its report and its searches' rules followed.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from mce.methods import method_names
from mce.spec import training_key
from mce.store.state import MethodNotes

MODEL_FORMAT = 4
# The baseline of scikit-learn's trees, which is shown until the study is run again.
FIRST_TREES = "trees-1.safetensors"
SECTIONS_OF_KIND = {
    "sweep": ["winner", "search", "tests"],
    "auto": ["comparison", "trade_off", "tests"],
    "ablation": ["comparison", "search_curves", "tests"],
    "run": ["comparison", "tests"],
}
# Format 1 gave every image model ImageNet's scaling, and built torchvision's as if from scratch.
FIRST_SCALING = {
    "mean": [0.485, 0.456, 0.406],
    "deviation": [0.229, 0.224, 0.225],
    "as_published": False,
}


def upgrade_study(record: dict[str, Any]) -> dict[str, Any]:
    """Returns a study's record in today's format."""
    if "format" in record:
        return record
    kind, tasks, candidates = record["kind"], record["tasks"], record["arms"]
    runs = [run for candidate in candidates for run in candidate["runs"]]
    for search in record["searches"]:
        about, methods = tasks[search["task"]], list(search["spaces"])
        given = about["overview"]["splits"] if about.get("overview") else ["id_dev", "ood_dev"]
        splits = [split for split in ("id_dev", "ood_dev") if split in given or about.get("hard")]
        if search["tune_on"] == "inferred":
            splits = ["inferred", *(split for split in splits if split in given)]
        search["splits"] = (
            [search["tune_on"]] if kind == "auto" or search.get("halving") else splits
        )
        search["contests"] = [methods]
        search["pruner"] = "halving" if search.get("halving") else "racing"
        search["pruning"] = "A stopped config fell behind, and cannot win."
        for trial in search["trials"]:
            trial["paused"] = dict(zip((0.25, 0.5), trial.get("early", []), strict=False))
            runs += [*trial["runs"], *trial["paused"].values()]
    for part in (*candidates, *record["searches"]):
        part["dataset"] = part["task"]
    shared = {"scoring": {"evaluation": 1}, "columns": record.get("columns", {})}
    return {
        "method_notes": MethodNotes.of(method_names()),
        **record,
        "datasets": {t: {"task": t, "family": t, **shared, **tasks[t]} for t in tasks},
        "candidates": candidates,
        "sections": SECTIONS_OF_KIND[kind],
        "selector": "best" if record.get("max_id_loss") is None else "saved",
        "tuned_baseline": kind in ("ablation", "auto"),
        "most_runs": len(set(map(training_key, runs))),
    }


def upgrade_cues(record: dict[str, Any]) -> dict[str, Any]:
    """Returns as a table the falls in probability that format 1 stored for each cue."""
    if record.get("format") != 1:
        return record
    header = ["Cue", "Goes with", "Examples tried", "Plain training", "Chosen model"]
    rows = [
        [
            cue["cue"],
            cue["label"],
            str(cue["rows"]),
            *(f"{100 * cue[m]:z.1f}" for m in ("plain", "chosen")),
        ]
        for cue in record["cues"]
    ]
    title = "The fall in a label's probability, in points, when its cue is taken away"
    return {
        "models": record["models"],
        "table": {"title": title, "header": header, "rows": rows, "labels": 2},
    }


def upgrade_model(
    card: Mapping[str, Any], files: Mapping[str, bytes]
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Returns a model's card and its encoder's files in today's format."""
    card, files = dict(card), dict(files)
    if card["format"] == MODEL_FORMAT:
        return card, files
    if card["format"] == 1 and card["spec"]["task"] == "image":
        files["scaling.json"] = json.dumps(FIRST_SCALING).encode()
        card["files"] = sorted({*card["files"], "scaling.json"})
    # A file that had no checksum gets one only if it can be read, so that damage is still found.
    checksums = {
        name: hashlib.sha256(content).hexdigest()
        for name, content in files.items()
        if not name.endswith(".json") or _is_json(content)
    }
    card["checksums"] = checksums | card["checksums"]
    return card | {"format": MODEL_FORMAT, "code_is_exact": False}, files


def _is_json(content: bytes) -> bool:
    try:
        json.loads(content)
    except ValueError:
        return False
    return True
