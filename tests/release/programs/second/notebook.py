import numpy as np
import pandas as pd
from torch import nn

import mce

rng = np.random.default_rng(0)


def patients(count, agreement):
    """The ward gives the label away for this share of them."""
    dose, marker, chance = rng.normal(size=(3, count))
    recovered = dose * marker + 0.3 * chance > 0
    north = recovered == (rng.random(count) < agreement)
    ward = np.where(north, "north", "south")
    return pd.DataFrame({"dose": dose, "marker": marker, "ward": ward, "recovered": recovered})


collected = patients(3000, agreement=0.95)
collected.head()

mce.audit(collected, task="table", label="recovered", out="recovery")

def build(inputs, classes):
    return nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, classes))


data = {
    "train": collected,
    "ood_dev": patients(300, agreement=0.5),
    "ood_test": patients(1000, agreement=0.5),
}
result = mce.ablate(
    data, task="table", label="recovered", method="mce", model=build, seeds=3, out="recovery"
)
result

rows = result.results.query("split == 'ood_test' and metric == 'accuracy'")
rows.pivot_table("value", index="method", columns="seed")

new = patients(1000, agreement=0.5)
truth = new.pop("recovered")

model = mce.load("recovery", model=build)
predicted = model.predict(new)
print(model.classes, model.predict_proba(new[:1]))
print(f"Right on {np.mean(predicted == truth):.0%} of new patients")
