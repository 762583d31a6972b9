import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame(cli, no_figures, tmp_path, monkeypatch):
    """Rows whose label follows `size`. Studies run in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    size = rng.normal(size=300)
    ward = rng.choice(["north", "south"], 300)
    return pd.DataFrame({"size": size, "ward": ward, "label": np.where(size > 0, 20, 3)})
