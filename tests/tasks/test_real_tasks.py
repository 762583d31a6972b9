"""What the paper's real tasks share: they run every method, and hold to its protocol."""

import pytest

from mce.methods import method_names
from mce.spec import resolve_settings
from tests.processes import rows
from tests.tasks.vqa_files import write_vqa

BERT = {"optimizer": "adamw", "lr": 5e-5, "schedule": "linear", "warmup": 0.1, "epochs": 3}
PAPER = {
    "mnli": BERT
    | {"encoder": "bert-base-uncased", "batch_size": 256, "max_tokens": 128, "low_lr": 1e-3}
    | {"adam_epsilon": 1e-6, "weight_decay": 0.01, "clip_norm": 1}
    | {"low_hidden": 200, "low_dropout": 0.1},
    "imagenet-animals": {"optimizer": "sgd", "lr": 0.02, "momentum": 0.9, "batch_size": 512}
    | {"epochs": 76, "schedule": "drop", "drop_at": 1 - 10 / 76, "drop_to": 0.006 / 0.02}
    | {"channels": 64, "low_branch": 1, "low_channels": 256},
    "vqa-cp": BERT
    | {"lxmert": "unc-nlp/lxmert-base-uncased", "batch_size": 512, "low_units": 2048}
    | {"prune": "rule"},
}
# w and the adversary's weight, and the learned mixin's h.
TUNED = {
    "mnli": (0.3, 0.16, 0.1),
    "imagenet-animals": (0.3, 0.005, 0.1),
    "vqa-cp": (0.2, 0.007, 0.24),
}
EXTRA_SPLITS = {"mnli": {"hans"}, "imagenet-animals": {"ood_test_5", "ood_test_20"}}
pytestmark = pytest.mark.parametrize("task", PAPER)


def test_the_paper_preset_is_the_papers(task):
    ours, adversary, bias = (
        resolve_settings(task, method, "paper", {})
        for method in ("mce", "adversary", "pretrained-bias")
    )
    expected = PAPER[task] | {"w": 0.2, "alpha": 0.002, "precision": "mixed", "patience": None}
    assert {name: ours[name] for name in expected} == pytest.approx(expected)
    assert ours["max_steps"] > 10**6
    assert (adversary["w"], adversary["adversary_weight"], bias["entropy_weight"]) == TUNED[task]
    assert (bias["combine"], bias["smooth_bias"]) == ("learned-mixin", task == "imagenet-animals")


def test_smoke_runs_every_method(cli, no_figures, tmp_path, task):
    flags = ("--task", task, "--preset", "smoke", "--seeds", 1, "--out", tmp_path)
    if task == "vqa-cp":
        flags += ("--data", write_vqa(tmp_path))
    refused = {"dfr", "linear", "trees"}
    refused |= {"product", "xrm"} if task == "vqa-cp" else {"group-balanced", "group-dro"}
    for method in refused:
        assert cli("ablate", *flags, "--method", method) == 2 and method in cli.err
    methods = sorted(set(method_names()) - refused)
    assert cli("ablate", *flags, "--method", *methods, "--set", "twin_trials=1") == 0
    scored = {
        (row["method"], row["split"]) for row in rows(tmp_path) if row["metric"] == "accuracy"
    }
    splits = {"id_dev", "ood_dev", "id_test", "ood_test", *EXTRA_SPLITS.get(task, ())}
    assert scored == {(method, split) for method in methods for split in splits}


def test_a_dry_run_says_what_the_paper_preset_needs(cli, tmp_path, task):
    flags = ("--task", task, "--preset", "paper", "--out", tmp_path / "out")
    assert cli("ablate", *flags, "--dry-run") == 0
    assert all(word in cli.out for word in ("Needs", "--data", "GPU", "1 worker"))
    assert not (tmp_path / "out").exists()
    assert cli("ablate", *flags, "--data", tmp_path) == 2
    assert "https://" in cli.err
