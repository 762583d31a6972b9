"""What a model of a user's data has to beat: the commonest label, the weak model, and trees."""

import torch

from mce.artifacts.trees import stored_trees
from mce.metrics.predictions import Predictions
from mce.store.data import StoredData
from mce.store.upgrade import FIRST_TREES
from mce.training.examples import rows_of

WEAK, TREES = "the weak model alone", "gradient-boosted trees"


def baselines(data: StoredData, balanced: bool) -> dict[str, dict[str, Predictions]]:
    """Give their predictions by name and split. If `balanced`, the class prior is divided out."""
    ready, bias = data.require(), data.bias_model()
    tables, classes = data.tables(ready.files), ready.recipe["labels"]
    assert isinstance(classes, list)
    known = {split: table.read(["label", "group"]) for split, table in tables.items()}
    counts = torch.tensor(known["train"]["label"].to_numpy()).bincount(minlength=len(classes))
    prior = (counts / counts.sum()).log()
    log_q = {
        f"always “{classes[int(counts.argmax())]}”": {
            split: prior.expand(len(rows), -1) for split, rows in known.items()
        }
    }
    if bias is not None:
        log_q[WEAK] = bias.log_q
    if trees := stored_trees(data) or stored_trees(data, FIRST_TREES):
        log_q[TREES] = trees
    for name in log_q.keys() & {WEAK, TREES} if balanced else ():
        log_q[name] = {split: (q - prior).log_softmax(1) for split, q in log_q[name].items()}

    found: dict[str, dict[str, Predictions]] = {name: {} for name in log_q}
    for split in known.keys() - {"train"}:
        rows, members = known[split], data.members(split)
        labels = torch.tensor(rows["label"].to_numpy())
        groups = torch.tensor(rows["group"].to_numpy()) if "group" in rows.column_names else labels
        for name, scores in log_q.items():
            found[name][split] = Predictions(scores[split], labels, groups=groups, members=members)
    for splits in found.values():
        for split, (parent, chosen) in data.subsets().items():
            splits[split] = rows_of(splits[parent], chosen)
    return found
