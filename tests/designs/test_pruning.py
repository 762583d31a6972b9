import json

from tests.processes import rows
from tests.toy import TOY


def test_twenty_thresholds_over_three_seeds_train_three_runs(cli, tmp_path):
    flags = ("--search", "prune=log:0.01:0.6", "--trials", 20, "--seeds", 3, "--all-seeds")
    assert cli("sweep", *TOY, *flags, "--confirm-seeds", 1, "--out", tmp_path) == 0
    assert sorted(spec.seed for spec in cli.trained) == [0, 0, 10**6, 10**6 + 1, 10**6 + 2]
    assert "at most 5 to train" in cli.out
    searched = [row for row in rows(tmp_path) if row["phase"] == "search"]
    assert len({row["run_id"] for row in searched}) == 60
    lost = sorted(
        (json.loads(row["params"])["prune"], row["value"])
        for row in searched
        if (row["seed"], row["split"], row["metric"]) == (10**6, "ood_dev", "wrongly_pruned")
    )
    rates = [rate for threshold, rate in lost if threshold <= 0.5]
    assert len(lost) == 19 and rates == sorted(rates) and rates[0] < rates[-1]
    assert list(tmp_path.glob("studies/*/figures/accuracy-prune.png"))


def test_the_rule_is_set_on_id_dev_and_trains_nothing(cli, no_figures, tmp_path):
    assert cli("train", *TOY, "--out", tmp_path) == 0
    plain = {row["split"]: row["value"] for row in rows(tmp_path) if row["metric"] == "accuracy"}
    assert cli("train", *TOY, "--set", "prune=rule", "--out", tmp_path) == 0
    assert not cli.trained and "With and without pruning" in cli.out
    found = {(row["split"], row["metric"]): row["value"] for row in rows(tmp_path)}
    assert found["id_dev", "wrongly_pruned"] == 0 < found["id_dev", "threshold"]
    assert {split: found[split, "unpruned_accuracy"] for split in plain} == plain
