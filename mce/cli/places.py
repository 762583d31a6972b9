"""Where results go."""

import os
from pathlib import Path

from mce.engine.session import in_uploaded_copy
from mce.errors import InputError
from mce.storage import Folder
from mce.study.spec import digest


def lasting_root() -> Path:
    return Path(os.environ.get("MCE_HOME") or "~/mce").expanduser().absolute()


def resolve_out(out: str) -> Folder:
    """Ray deletes the copy that `--working-dir` makes, so results are kept out of it."""
    if not out.strip():
        raise InputError("--out is empty. Give a folder, or leave the flag out.")
    if "://" in out or not in_uploaded_copy():
        return Folder.open(out)
    path = Path(out).expanduser()
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return Folder.open(os.path.normpath(lasting_root() / path))


def wandb_folder(out: Folder) -> Path:
    """W&B needs a local folder, even when the results are in a bucket."""
    return Path(out.path) if out.is_local else lasting_root() / "wandb" / digest(str(out))
