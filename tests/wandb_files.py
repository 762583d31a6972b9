"""W&B's offline files, read back with W&B's own reader."""

import json
import subprocess
import sys
from pathlib import Path


def run_folders(out):
    return sorted(Path(out).glob("wandb/offline-run-*"))


def read_run(folder):
    """The run's own record, and its logged rows."""
    (file,) = folder.glob("*.wandb")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", str(file)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    records = [json.loads(line) for line in lines.splitlines()]
    run = [record["run"] for record in records if record["type"] == "run"][-1]
    history = [record["history"] for record in records if record["type"] == "history"]
    return run, [row.get("item", row) for row in history]
