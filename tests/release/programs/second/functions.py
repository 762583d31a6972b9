"""The Python of docs/python.md and docs/statistics.md, under the smoke preset."""

import optuna
import pandas as pd

import mce

small = {"task": "table", "label": "y", "preset": "smoke", "progress": False}
frame = pd.read_csv("table.csv")
new_frame = frame[:5].drop(columns="y")

result = mce.sweep(frame, search={"w": "log:0.01:2"}, out="loans", **small)
verdict, results, labels = result.verdict, result.results, result.model.predict(new_frame)
reopened = mce.open_study("loans")
probabilities = mce.load("loans").predict_proba("table.csv")


def cost(y_true, y_pred):
    return ((y_true != y_pred) * (1 + 4 * (y_true == "=1+1"))).mean()


by_cost = mce.ablate(
    "table.csv",
    method=["mce", "class-balanced"],
    metrics=["sklearn.metrics:matthews_corrcoef"],
    select=mce.make_metric(cost, greater_is_better=False),
    **small,
)
sampled = mce.sweep(
    {"train": frame[:60], "test": frame[60:]},
    settings={"lr": 0.1, "mce.alpha": 0.1},
    search={"w": [0.1, 1.0]},
    sampler=optuna.samplers.RandomSampler(seed=1),
    halving=True,
    max_id_loss=5,
    average_seeds=True,
    **small,
)
