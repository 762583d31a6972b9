"""Turns what an earlier release stored into today's values. No other code knows older formats.

| Format of `model/` | Differs from the next in that |
| --- | --- |
| 1 | It has no checksums for the encoder's files, and no scaling for an image model. |
| 2 | It holds one seed's weights, and so needs no `averaged_seeds`. |
| 3 | Its hash of a user's code leaves out the modules which that code imports. |
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

MODEL_FORMAT = 4
# Format 1 gave every image model ImageNet's scaling, and built torchvision's as if from scratch.
FIRST_SCALING = {
    "mean": [0.485, 0.456, 0.406],
    "deviation": [0.229, 0.224, 0.225],
    "as_published": False,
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
