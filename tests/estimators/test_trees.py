"""Trees as tensors, against LightGBM's own predictions."""

import lightgbm
import numpy as np
import pytest
import torch

from mce.estimators.forest import DEPTH, Forest


@pytest.mark.parametrize("classes", [2, 3])
def test_the_forest_predicts_as_lightgbm_does(classes):
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=(2000, 3)), rng.integers(12, size=2000)].astype(np.float32)
    x[rng.random(2000) < 0.2, 0] = np.nan
    y = (np.isnan(x[:, 0]) + (x[:, 1] * x[:, 2] > 0) + x[:, 3] % 3).astype(int) % classes
    goal = {"objective": "multiclass", "num_class": 3} if classes > 2 else {"objective": "binary"}
    settings = goal | {"max_depth": DEPTH, "verbosity": -1, "num_threads": 1}
    halves = [lightgbm.Dataset(x[n::2], y[n::2], categorical_feature=[3]) for n in (0, 1)]
    boosters = [lightgbm.train(settings, half, 15) for half in halves]
    x[:50, 1], x[50:100, 3] = np.nan, 40  # training had neither
    expected = np.mean([booster.predict(x, raw_score=True) for booster in boosters], 0)
    loaded = Forest(classes)
    loaded.load_state_dict(Forest.of([b.dump_model() for b in boosters], classes).state_dict())
    logits = loaded(torch.tensor(x)).numpy()
    np.testing.assert_allclose(logits if classes > 2 else logits[:, 1], expected, atol=1e-5)
