"""Writes and reads `study.yaml`: a study's options, and where and with what code it ran."""

import contextlib
import hashlib
import os
import platform
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from mce.designs.base import Design
from mce.errors import InputError, first_line
from mce.options import options_of
from mce.storage import Folder, without_credentials

FORMAT = 1
NOT_STORED = ("out", "dry_run")


def study_yaml(design: Design, provenance: Mapping[str, Any]) -> str:
    """Options that a file cannot hold, such as a data frame, are listed under `missing`."""
    declared = options_of(type(design)).items()
    options = {o.keyword: getattr(design, name) for name, o in declared if name not in NOT_STORED}
    options |= {flag.replace("-", "_"): values for flag, values in design.columns.items()}
    stored, missing = {}, []
    for keyword, value in options.items():
        try:
            stored[keyword] = _storable(value)
        except TypeError:
            missing.append(keyword)
    stored = {k: v for k, v in stored.items() if v is not None and v not in ([], {}, "")}
    about = {"format": FORMAT, "command": design.command, "name": design.name}
    content = about | stored | {"missing": missing, "provenance": dict(provenance)}
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def read_study_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read the file's keywords, beside its `command`, its `name` and those that are `missing`."""
    file = Folder.open(path)
    try:
        content = yaml.safe_load(file.parent.read(file.path.rpartition("/")[2]) or b"")
    except (yaml.YAMLError, OSError) as error:
        raise InputError(f"Cannot read {file} as YAML: {first_line(error)}.") from error
    if not isinstance(content, dict):
        raise InputError(f"{file} is missing, or holds no `keyword: value`. Give a study.yaml.")
    if content.pop("format", FORMAT) != FORMAT:
        raise InputError(f"{file} has a format that this mce does not read. Upgrade mce.")
    content.pop("provenance", None)
    return {str(keyword): value for keyword, value in content.items()}


def provenance() -> dict[str, Any]:
    """Describe the command, the working folder's git state, the versions and this machine."""
    import torch

    from mce.artifacts.run import versions

    about: dict[str, Any] = {"command": shlex.join(map(without_credentials, sys.argv))}
    with contextlib.suppress(OSError, subprocess.SubprocessError):  # no git, or no repository
        about["commit"] = _git("rev-parse", "HEAD").decode().strip()
        untracked = _git("ls-files", "-z", "--others", "--exclude-standard", "--", "*.py")
        tracked = _git("diff", "-z", "--name-only", "--relative", "HEAD")
        if names := sorted(filter(None, os.fsdecode(tracked + untracked).split("\0"))):
            digest = hashlib.sha256(_git("diff", "--no-ext-diff", "HEAD"))
            for name in filter(None, os.fsdecode(untracked).split("\0")):
                digest.update(Path(name).read_bytes())
            about |= {"changed_files": names[:200], "changes_sha256": digest.hexdigest()}
    gpus = f", {torch.cuda.device_count()} GPU(s)" if torch.cuda.device_count() else ""
    hardware = f"{platform.platform()}, {os.cpu_count()} CPU(s){gpus}"
    return about | {"versions": versions(), "hardware": hardware}


def _git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], capture_output=True, check=True, timeout=20).stdout


def _storable(value: object) -> object:
    if isinstance(value, str | os.PathLike):
        return without_credentials(os.fspath(value))
    if isinstance(value, Mapping):
        return {str(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(item) for item in value]
    if not isinstance(value, bool | int | float | None):
        raise TypeError(value)
    return value
