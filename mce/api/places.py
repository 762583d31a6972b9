"""Where results go."""

import os
from pathlib import Path

from mce.engine.session import in_uploaded_copy
from mce.errors import InputError
from mce.spec import digest
from mce.storage import Folder

LASTING = "~/mce"


def resolve_out(out: str) -> Folder:
    """A relative path is taken from `MCE_OUT_ROOT` if that is set, or else the working folder.

    Ray deletes the working folder that `--working-dir` makes, so `~/mce` stands in for it.
    """
    if not out.strip():
        raise InputError("--out is empty. Give a folder, or leave the flag out.")
    root, path = os.environ.get("MCE_OUT_ROOT"), Path(out).expanduser()
    if in_uploaded_copy():
        root = root or LASTING
        if path.is_relative_to(Path.cwd()):
            path = path.relative_to(Path.cwd())
    if "://" in out or path.is_absolute() or not root:
        return Folder.open(out)
    base = Folder.open(root)
    return Folder(base.filesystem, os.path.normpath(f"{base.path}/{path}"))


def wandb_folder(out: Folder) -> Path:
    """W&B needs a local folder, even when the results are in a bucket."""
    return Path(out.path) if out.is_local else Path(LASTING, "wandb", digest(str(out))).expanduser()
