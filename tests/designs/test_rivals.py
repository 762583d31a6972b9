"""What makes a comparison fair: equal budgets, the best checkpoint, and shared inferred groups."""

import json
import re

import numpy as np
import pytest

from mce import InputError
from mce.engine.jobs import Failure, Outcome
from mce.methods import get_method, method_names
from mce.spec import twins_of
from mce.storage import Folder
from mce.store.layout import Store
from mce.study import Ablation
from mce.training import trainer
from tests.building import prepare_data
from tests.processes import rows
from tests.toy import TOY

pytestmark = pytest.mark.usefixtures("no_figures")
INFERRING = ["xrm", "group-dro", "group-balanced", "dfr"]


def plan(*methods, **fields):
    return Ablation(tasks=[TOY[1]], preset="smoke", methods=methods, **fields).plan()


def spaces(planned):
    searches = planned.state.searches
    return {
        m: {k: str(v) for k, v in axes.items()} for s in searches for m, axes in s.spaces.items()
    }


def test_trials_give_every_method_the_same_budget_and_the_optimisers_settings():
    trained = [name for name in method_names() if not get_method(name).exact]
    planned = plan(*(name for name in trained if name != "none"), trials=5)
    found = spaces(planned)
    assert sorted(found) == sorted(trained)
    assert {(search.budget, search.seeds) for search in planned.state.searches} == {(5, 2)}
    assert found["none"] == {"lr": "0.02 to 2 (log)", "weight_decay": "1e-05 to 1 (log)"}
    assert all(axes.items() >= found["none"].items() for axes in found.values())
    assert found["jtt"].keys() - found["none"].keys() == {"first_share", "upweight"}


def test_what_the_user_fixes_or_searches_wins():
    stated = {"settings": {"weight_decay": 0, "keep_best": False}, "space": {"none.lr": "1:2"}}
    planned = plan("lff", trials=2, **stated)
    assert spaces(planned)["lff"].keys() == {"lr", "gce_q"}
    assert spaces(planned)["none"] == {"lr": "1 to 2"}
    assert (
        planned.configs.candidate(TOY[1], "lff", {"lr": 0.3}, "ood_dev").settings["keep_best"]
        is None
    )


def test_a_tuned_setting_keeps_its_best_check_on_the_split_that_chose_it():
    planned = plan("jtt", trials=2, select="worst-group")
    rules = ("default", "id_dev", "ood_dev")
    kept = [
        planned.configs.candidate(TOY[1], "jtt", {}, rule).settings["keep_best"] for rule in rules
    ]
    assert kept == [None, "worst-group@id_dev", "worst-group@ood_dev"]


@pytest.mark.parametrize(
    ("settings", "starred"),
    [
        ({}, False),
        ({"keep_best": True}, True),
        ({"keep_best": "nll@id_dev"}, False),
        ({"refit_on": "ood_dev"}, True),
    ],
)
def test_any_use_of_ood_dev_is_starred(settings, starred):
    assert plan("dfr", settings=settings).state.candidates[0].starred == starred


@pytest.mark.parametrize("settings", [{"keep_best": "nll@ood_test"}, {"refit_on": "id_test"}])
def test_nothing_is_chosen_or_fitted_on_a_test_split(settings):
    with pytest.raises(InputError, match="dev split"):
        plan("dfr", settings=settings)


@pytest.mark.parametrize("select", ["accuracy", "sklearn.metrics:zero_one_loss"])
def test_a_run_reports_the_check_that_is_best_by_the_objective(cli, tmp_path, select):
    settings = ("--set", "keep_best=true", "lr=2", "check_every=1", "max_steps=8", "patience=none")
    flags = ("--method", "none", "--select", select, "--out", tmp_path)
    assert cli("train", *TOY, *settings, *flags) == 0
    (record,) = tmp_path.glob("store/runs/*/tested.json")
    curve = [point["ood_dev_accuracy"] for point in json.loads(record.read_text())["curve"]]
    found = {(row["split"], row["metric"]): row["value"] for row in rows(tmp_path)}
    assert curve[-1] < max(curve) == pytest.approx(found["ood_dev", "accuracy"])
    assert curve[int(found["train", "kept_step"]) - 1] == max(curve)


def test_runs_share_one_set_of_inferred_groups(cli, tmp_path, monkeypatch):
    def ablate(*flags):
        fitted.clear()
        settings = ("--set", "infer_groups=true", "twin_trials=2", "subsamples=1", "l1=0.01")
        assert (
            cli("ablate", *TOY, "--method", *INFERRING, *flags, *settings, "--out", tmp_path) == 0
        )
        return fitted.count("twins")

    def fit(self, *arguments, real=trainer.Trainer.fit, **options):
        fitted.append(self._name)
        return real(self, *arguments, **options)

    fitted = []
    monkeypatch.setattr(trainer.Trainer, "fit", fit)
    assert ablate("--seeds", 1) == 2
    (file,) = tmp_path.glob("store/groups/*/groups.safetensors")
    assert "†" not in cli.out
    report = next(tmp_path.glob("studies/*/report.md")).read_text()
    assert re.search(r"xrm .* best worst-inferred-group on id.?.dev .* inferred", report)
    file.write_bytes(file.read_bytes()[:50])
    assert ablate("--seeds", 2) == 2


def test_the_twins_key_follows_what_shapes_them_and_nothing_that_trials_tune():
    def key(method="xrm", params=(), seed=0, **settings):
        planned = plan(method, settings=settings)
        found = planned.configs.settings(TOY[1], method, dict(params))
        return twins_of(planned.configs.spec(TOY[1], method, found, seed)).key

    tuned = {"lr": 0.5, "weight_decay": 0.1, "group_lr": 0.5}
    assert key() == key(params=tuned, seed=3) == key("dfr", infer_groups=True, twin_trials=1)
    others = [key(twin_lr=0.5), key(twin_trials=2), key(max_steps=9), key(dropout=0.5)]
    assert len({key(), *others}) == 5


def test_runs_wait_for_their_groups_and_fail_with_them(tmp_path):
    scheduler = prepare_data(plan("xrm", seeds=2), Store(Folder.open(tmp_path)))
    groups, *others = iter(scheduler.take, [])
    assert groups[0].title.startswith("the inferred groups")
    assert [jobs[0].spec.method for jobs in others] == ["none", "none"]
    scheduler.finish(groups, Outcome(Failure("The twins fell out.")))
    failed = [(run.spec.method, run.cause) for run in scheduler.runs.values()]
    assert failed == [("xrm", "The twins fell out.")] * 2 and not scheduler.waiting


def test_a_dry_run_times_the_methods_that_use_a_dev_split(cli, tmp_path):
    flags = ("--method", "xrm", "dfr", "--set", "refit_on=ood_dev")
    assert cli("ablate", *TOY, *flags, "--dry-run", "--out", tmp_path) == 0, cli.err
    assert re.search(r"^Time .*\d", cli.out, re.MULTILINE)


def test_dfrs_dev_score_is_out_of_fold(cli, tmp_path):
    """With 256 features and hardly a penalty, the layer learns a dev set of noise by heart."""
    rng = np.random.RandomState(0)
    lines = [f"{a},{b},{c},{rng.randint(2)},{rng.randint(2)}" for a, b, c in rng.randn(300, 3)]
    (tmp_path / "noise.csv").write_text("\n".join(["a,b,c,site,label", *lines]))
    data = ("--task", "table", "--data", tmp_path / "noise.csv", "--group", "site")
    settings = ("--preset", "smoke", "--set", "hidden=256", "l1=0.001", "subsamples=1")
    assert cli("train", *data, "--method", "dfr", *settings, "--out", tmp_path / "out") == 0
    found = {(row["split"], row["metric"]): row["value"] for row in rows(tmp_path / "out")}
    assert found["id_dev", "accuracy"] < 0.75
