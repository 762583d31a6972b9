"""The studies and commands that are pinned. Paths start in the unpacked `written.tar.gz`."""

import csv
import re
import runpy
import shlex
from pathlib import Path

import pytest

from mce.cli import run_study
from mce.study import Ablation, Sweep

HERE = Path(__file__).parent
METHODS = [
    *("mce", "no-ci", "no-bp", "adversary", "none", "pretrained-bias", "frozen-low"),
    *("same-capacity", "class-balanced", "group-balanced", "group-dro", "jtt", "lff", "dfr"),
]
GROUPLESS = [name for name in METHODS if name not in ("group-balanced", "group-dro", "dfr")]
# For own data, the adversary's weight has no default.
UNWEIGHTED = [name for name in METHODS if name != "adversary"]
PRESETS = ("smoke", "quick", "paper")


def _ablation(task, preset, methods=METHODS, **fields):
    return Ablation(tasks=[task], preset=preset, methods=methods, **fields)


def studies():
    """MNIST's paper preset is missing, since its key covers the 60,000 digits."""
    found = {}
    for preset in PRESETS:
        for task in ("mnist-background", "mnist-patch", "mnist-split"):
            if preset != "paper":
                found[f"{task} {preset}"] = _ablation(task, preset)
        for task, data in (("table", "table.csv"), ("text", "text.csv"), ("image", "image")):
            found[f"{task} {preset}"] = _ablation(task, preset, UNWEIGHTED, data=data)
        answers = ["mce", "no-ci", "no-bp", "adversary", "none", "pretrained-bias", "group-dro"]
        for task, methods in (("mnli", GROUPLESS), ("imagenet-animals", GROUPLESS)):
            found[f"{task} {preset} files"] = _ablation(task, preset, methods, data=task)
        found[f"vqa-cp {preset} files"] = _ablation("vqa-cp", preset, answers, data="vqa-cp")
        found[f"mnli {preset}"] = _ablation("mnli", preset, GROUPLESS)
        if preset != "paper":
            found[f"vqa-cp {preset}"] = _ablation("vqa-cp", preset, answers)
    own = ["own_methods:Product", "own_methods:Halved"]
    models = {"model": "own_models:build", "low_model": "own_models:linear"}
    table = {"tasks": ["table"], "data": "table.csv"}
    # The release's default. A new study takes `inferred`, and a stored one goes on as it began.
    on_hard = table | {"tune_on": "ood_dev"}
    return found | {
        "imagenet-animals smoke": _ablation("imagenet-animals", "smoke", GROUPLESS),
        "adversary": Ablation(**table, methods=["adversary"], settings={"adversary_weight": 0.05}),
        "pruned": Ablation(**table, methods=["mce"], settings={"prune": 0.01}),
        "pruned by rule": Ablation(**table, methods=["mce"], settings={"prune": "rule"}),
        "optional settings": Ablation(
            **table, methods=["mce", "frozen-low"], settings={"diagonal": True, "smooth_bias": True}
        ),
        "columns": Ablation(**table, methods=["mce"], columns={"input": ["size"], "group": ["3"]}),
        "class folders": _ablation("image", "quick", ["mce"], data="imagenet-animals/train"),
        "own task and methods": _ablation("photos:Photos", "quick", own, data="photos"),
        "own models": _ablation("table", "quick", ["mce"], data="own_models:rows", settings=models),
        "vit folder": _ablation("image", "smoke", ["mce"], data="image", settings={"model": "vit"}),
        "bert folder": _ablation(
            "text", "smoke", ["mce"], data="text.csv", settings={"model": "bert", "max_tokens": 16}
        ),
        "search": Sweep(**on_hard, methods=["mce", "no-ci"], space={"w": "log:0.01:2"}, lag=3),
        "grid search": Sweep(**table, space={"lr": "0.1,0.2"}, sampler="grid", tune_on="id_dev"),
        "pruning search": Sweep(**on_hard, space={"prune": "log:1e-5:0.5"}, select="worst-group"),
        "tuned ablation": Ablation(**on_hard, methods=["mce", "jtt", "group-dro"], trials=3),
    }


def keys(study):
    """The one use of a private name: no command shows a run's key without training the run."""
    plan = study.plan()
    found = {
        a.method: plan.configs.spec(a.dataset, a.method, a.settings, 0).id
        for a in plan.state.candidates
    }
    return found | {"study": plan.state.id, "searches": [s.key for s in plan.state.searches]}


TABLE = "--task table --data table.csv --preset smoke --set hidden=4"
IMAGE = "--task image --data image --preset smoke --set image_size=16"
TEXT = "--task text --data text.csv --preset smoke"
# By its --out, the command that wrote each store. On a table, `--method mce` was the default.
STORES = {
    "sweep": f"sweep {TABLE} --trials 2 --seeds 1 --confirm-seeds 2",
    "pruned": f"train {TABLE} prune=rule --method mce",
    "image": f"train {IMAGE}",
    "text": f"train {TEXT} --method no-ci",
    "own": "ablate --task photos:Photos --data photos --method own_methods:Product "
    "own_methods:Halved --seeds 1 --set max_steps=2",
}
# This one was stopped after its first checkpoint.
INTERRUPTED = f"train {TABLE} checkpoint_every=4 --method mce --out interrupted"
# Of these only the model folder is kept.
MODELS = {
    "vit": f"train {IMAGE} model=vit",
    "resnet": f"train {IMAGE} model=resnet",
    "bert": f"train {TEXT} --set model=bert max_tokens=16",
    "function": f"train {TABLE} model=own_models:build low_model=own_models:linear",
}
# By each saved model, what it labels.
NEW_DATA = dict.fromkeys(["stores/sweep", "stores/pruned", "models/function"], "table.csv")
NEW_DATA |= dict.fromkeys(["stores/image", "models/vit", "models/resnet"], "image")
NEW_DATA |= dict.fromkeys(["stores/text", "models/bert"], "text.csv")

# The docs' commands, with one worker for their four. Then every flag that they leave out.
COMMANDS = [
    "ablate --task table --data table.csv --method mce jtt lff --out results/mine",
    "sweep --task photos:Photos --data photos",
    "sweep --task mnist-patch --search lr=log:0.001:0.1 low_width=16,64,256 --trials 20",
    "ablate --method mce no-ci --trials 8 --seeds 5",
    "train --seed 3 --set w=0.5",
    "ablate --task mnli --preset paper --workers 1",
    "ablate --task imagenet-animals --preset paper --workers 1 --data imagenet-animals",
    "ablate --task vqa-cp --preset paper --workers 1 --data vqa-cp",
    "ablate --task mnist-background --search lr=log:0.003:0.1 --trials 4 --seeds 1 "
    "--confirm-seeds 5 --method mce none class-balanced group-balanced group-dro jtt lff dfr",
    "sweep --task table --data table.csv --input size ward --label y --split none --group group "
    "--method mce,no-ci --set lr=0.1 mce.alpha=0.1 --search no-ci.w=0:1:3 --sampler grid "
    "--tune-on id_dev --select worst-group --all-seeds --lag 3 --workers 1 --gpus-per-worker 0 "
    "--cpus-per-worker 1 --max-concurrent 1 --retries 0",
]
SCRIPTS = ["ablate", "sweep_adversary", "sweep_all", "sweep_alpha", "sweep_pruning", "sweep_w"]
LIBRARY = ["with_own_parts", "with_groups_and_bias", "with_sigmoids", "losses"]


def study_id(output):
    return re.search(r"\b\w+-[0-9a-f]{8}\b", output)[0]


def dry_run(cli, command):
    """The study's id, which is a hash of its runs' keys and its searches'."""
    preset = [] if "--preset" in command else ["--preset", "smoke"]
    assert cli(*shlex.split(command), *preset, "--dry-run") == 0, cli.err
    return study_id(cli.out)


def dry_run_script(name, capsys):
    study = runpy.run_path(str(HERE / f"programs/{name}.py"))["STUDY"]
    assert run_study(study, "A description", ["--preset", "smoke", "--dry-run"]) == 0
    return study_id(capsys.readouterr().out)


def predictions(cli, model):
    """The first rows' labels and probabilities."""
    assert cli("predict", model, "--data", NEW_DATA[model], "--out", "new.csv") == 0, cli.err
    with open("new.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[:8]
    return [{k: float(v) if k.startswith("p(") else v for k, v in row.items()} for row in rows]


def assert_same(found, expected, tolerance=1e-4):
    """Numbers may differ as they do between processors, and a mapping may have gained entries."""
    if isinstance(expected, dict):
        assert found.keys() >= expected.keys()
        for name, value in expected.items():
            assert_same(found[name], value, tolerance)
    elif isinstance(expected, list):
        for ours, theirs in zip(found, expected, strict=True):
            assert_same(ours, theirs, tolerance)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=tolerance, abs=tolerance, nan_ok=True)
    else:
        assert found == expected
