"""How the time of `mce audit` grows with a table's columns."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import mce
from mce.analysis.winner import find_model
from mce.cues import audit
from mce.model.saved import SavedModel
from mce.storage import Folder

ROWS = 10_000


def table(columns: int) -> pd.DataFrame:
    """Every tenth column holds categories, and the first gives the label away."""
    rng = np.random.default_rng(0)
    values = {
        f"x{index}": rng.normal(size=ROWS).round(3) if index % 10 else rng.choice([*"abcd"], ROWS)
        for index in range(columns)
    }
    return pd.DataFrame({**values, "label": np.isin(values["x0"], ["a", "b"])})


def measure(columns: int) -> tuple[float, float]:
    """CPU seconds of the whole command, and of the part after training."""
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "table.parquet"), Path(folder, "out")
        table(columns).to_parquet(data)
        start = time.process_time()
        result = mce.audit(data, task="table", out=out, progress=False)
        whole = time.process_time() - start
        if "the column x0" not in result.verdict:
            raise SystemExit(f"The audit missed the shortcut: {result.verdict}")
        model, start = SavedModel.build(*find_model(Folder.open(out))), time.process_time()
        audit(model)
        return whole, time.process_time() - start


def main() -> None:
    os.environ["WANDB_MODE"] = "disabled"
    torch.set_num_threads(1)
    measure(10)  # pays for the imports
    narrow, wide = measure(100), measure(1_000)
    for part, few, many in zip(("mce audit", "after training"), narrow, wide, strict=True):
        print(f"{part}: {few:.2f} s for 100 columns, {many:.2f} s for 1,000: {many / few:.1f}×")


if __name__ == "__main__":
    main()
