"""Successive halving, time budgets and users' samplers."""

import json
import random
import shutil

import optuna
import pytest
import torch

import mce
from benchmarks.seeding import search_state
from mce.engine import pace
from mce.metrics.standard import accuracy
from mce.search.pruners.base import Standings
from mce.search.pruners.halving import RUNGS, most_at_rungs
from mce.search.search import Search
from mce.space import Axis
from mce.storage import Folder
from mce.store.layout import Store
from mce.training.learner import Learner
from tests.processes import rows, values
from tests.toy import ToyData, flat, models

pytestmark = pytest.mark.usefixtures("no_figures")
TOY = ("--task", "tests.toy:Toy", "--set", "max_steps=16", "check_every=5", "--confirm-seeds", 1)
SHORT = ("sweep", "--task", "tests.toy:Toy", "--preset", "smoke", "--seeds", 1)
SHORT += ("--set", "max_steps=2")


def scores(value):
    return {"ood_dev": value, "id_dev": value}


def closeness(trial, _):
    return scores(-abs(trial.params["w"] - 0.7))


def halving(state, whole, early):
    def outcome(trial, seed, share):
        return whole(trial, seed) if share == 1 else early(trial, RUNGS.index(share))

    state.pruner = "halving"
    return Search(Standings(state, accuracy), outcome)


def trials(out):
    return Store(Folder.open(out)).study().searches[0].trials


def test_a_third_go_on_from_each_rung_and_the_best_wins():
    asked = set()

    def outcome(trial, seed):
        asked.add((trial.number, "whole", seed))
        return closeness(trial, seed)

    def early(trial, rung):
        asked.add((trial.number, "early", rung))
        return closeness(trial, rung)

    search = halving(search_state("random", 27, seeds=2), outcome, early)
    search.advance()
    stages = [("early", 0), ("early", 1), ("whole", 0), ("whole", 1)]
    counts = [sum(each[1:] == stage for each in asked) for stage in stages]
    assert search.finished and counts == most_at_rungs(27, 1) == [27, 9, 3, 2]
    assert search.best("ood_dev") is min(
        search.state.trials, key=lambda t: abs(t.params["w"] - 0.7)
    )


def test_a_method_that_starts_slowly_is_not_stopped_for_it():
    state = search_state("tpe", 10, seeds=2)
    state.spaces["none"], state.defaults["none"] = {"w": Axis(low=0, high=1)}, {"w": 0.5}

    def curve(slow, quick):
        return lambda trial, _: scores(
            trial.params["w"] / 100 + (trial.method == "mce") * slow + quick
        )

    search = halving(state, curve(0.2, 0.6), curve(-0.4, 0.6))
    search.advance()
    assert search.best("ood_dev").method == "mce"


@pytest.mark.parametrize("shuffle", range(3))
def test_the_order_in_which_runs_end_changes_nothing(shuffle):
    asked, done, rng = set(), set(), random.Random(shuffle)

    def when_done(kind):
        def outcome(trial, index):
            asked.add((kind, trial.number, index))
            return closeness(trial, index) if (kind, trial.number, index) in done else None

        return outcome

    search = halving(search_state(trials=12, seeds=3), when_done("whole"), when_done("early"))
    search.advance()
    while not search.finished:
        done.add(rng.choice(sorted(asked - done)))
        search.advance()
    expected = halving(search_state(trials=12, seeds=3), closeness, closeness)
    expected.advance()
    assert search.state.trials == expected.state.trials


def test_a_setting_that_fails_early_cannot_win():
    def early(trial, rung):
        return {} if trial.number in (0, 3) else closeness(trial, rung)

    search = halving(search_state(trials=8, seeds=2), closeness, early)
    search.advance()
    assert [t.number for t in search.state.trials if t.state == "failed"] == [0, 3]
    assert search.finished and search.best("ood_dev").state == "complete"


@pytest.mark.filterwarnings("ignore:On training data")
@pytest.mark.parametrize("method", ["mce", "jtt"])
def test_a_paused_training_goes_on_to_the_unbroken_one(tmp_path, method):
    def trained(folder, pause_at=None):
        high, low = models(dropout=0.2)
        settings = {"max_steps": 20, "warmup": 0.3, "schedule": "linear", "check_every": 4}
        trainer = mce.Trainer(
            high, low, method=method, checkpoint_dir=tmp_path / folder, batch_size=64, **settings
        )
        return trainer.fit(ToyData(), pause_at=pause_at).summary["steps"], flat(high)

    steps, unbroken = trained("unbroken")
    assert trained("paused", 0.25)[0] == steps - 15
    assert torch.equal(trained("paused")[1], unbroken)


def test_a_quick_sweep_trains_no_step_twice_and_a_rerun_trains_nothing(cli, tmp_path, monkeypatch):
    steps, step = [], Learner.step
    monkeypatch.setattr(Learner, "step", lambda *given: steps.append(1) or step(*given))
    assert cli("sweep", *TOY, "--halving", "--out", tmp_path / "halved") == 0
    tested = [spec for spec in cli.trained if spec.seed == 0]
    assert len(steps) - 16 * len(tested) == 8 * 4 + 3 * 4 + 2 * 8 + 2 * 16
    assert "stopped at 25% of its steps" in cli.out
    assert not list((tmp_path / "halved/store/paused").iterdir())
    assert {row["phase"] for row in rows(tmp_path / "halved")} == {"halving", "search", "confirm"}

    winners = [trial.params["w"] for trial in trials(tmp_path / "halved") if trial.runs]
    assert cli("sweep", *TOY, "--halving", "--out", tmp_path / "halved") == 0 and not cli.trained
    assert cli("report", tmp_path / "halved") == 0

    grid = ("--sampler", "grid", "--search", "w=" + ",".join(map(str, winners)))
    assert cli("sweep", *TOY, *grid, "--out", tmp_path / "whole") == 0
    halved, whole = values(tmp_path / "halved"), values(tmp_path / "whole")
    continued = {key: value for key, value in halved.items() if key[1] == "search"}
    assert continued and continued.items() <= whole.items()


def test_more_trials_go_on_and_a_stored_promotion_is_replayed(cli, tmp_path):
    command = (*SHORT, "--halving", "--out", tmp_path)
    assert cli(*command, "--trials", 4) == 0
    first = [trial.params for trial in trials(tmp_path)]
    (file,) = tmp_path.glob("store/searches/*/rung-0-of-4.json")
    stored = json.loads(file.read_text())
    others = sorted(set(stored["among"]) - set(stored["going_on"]))
    file.write_text(json.dumps(stored | {"going_on": others}))
    assert cli(*command, "--trials", 4) == 0
    assert [trial.number for trial in trials(tmp_path) if trial.state == "complete"] == others
    assert cli(*command, "--trials", 6) == 0
    assert [trial.params for trial in trials(tmp_path)][:4] == first
    assert sum(spec.pause_at == 0.25 for spec in cli.trained) == 2


def test_a_time_budget_ends_the_search_and_that_is_replayed(cli, tmp_path, monkeypatch):
    def clock():
        return 60.0 * len(cli.trained)  # a minute a run

    monkeypatch.setattr(pace, "time", type("Clock", (), {"monotonic": staticmethod(clock)}))
    assert cli(*SHORT, "--minutes", 12, "--out", tmp_path) == 0
    count = len(trials(tmp_path))
    assert count > 4 and 8 <= len(cli.trained) <= 12
    assert cli(*SHORT, "--minutes", 12, "--out", tmp_path) == 0 and not cli.trained
    assert cli(*SHORT, "--minutes", 13, "--out", tmp_path) == 0 and len(trials(tmp_path)) > count


def test_the_time_left_follows_the_work_done(monkeypatch):
    monkeypatch.setattr(pace, "time", type("Clock", (), {"monotonic": staticmethod(lambda: 100.0)}))
    kept = pace.Pace()
    kept.work_left = 5
    assert kept.seconds_left() is None
    kept.begin(slots=2)
    kept.count(work=1, seconds=60.0)
    assert kept.seconds_left() == 30 * 5


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_an_optuna_sampler_suggests_and_an_interruption_changes_nothing(cli, tmp_path):
    options = {"task": "tests.toy:Toy", "preset": "smoke", "seeds": 1, "progress": False}
    options |= {"search": {"w": "0:1"}, "settings": {"max_steps": 2}}
    sampler = optuna.samplers.RandomSampler(seed=5)
    for count in (2, 4):
        mce.sweep(sampler=sampler, trials=count, out=tmp_path, **options)
    study = optuna.create_study(sampler=sampler)
    expected = [study.ask().suggest_float("w", 0, 1) for _ in range(3)]
    assert [t.params["w"] for t in trials(tmp_path)] == pytest.approx([0.2, *expected], abs=5e-3)

    shutil.rmtree(tmp_path / "store/searches")
    mce.sweep(
        sampler=optuna.samplers.GridSampler({"w": [0.5, 0.9]}), trials=9, out=tmp_path, **options
    )
    assert sorted(trial.params["w"] for trial in trials(tmp_path)) == [0.2, 0.5, 0.9]


def test_a_sampler_by_its_import_path(cli, tmp_path):
    flags = ("--sampler", "optuna.samplers:QMCSampler", "--trials", 4, "--halving")
    assert cli(*SHORT, *flags, "--out", tmp_path) == 0, cli.err
    assert [trial.origin for trial in trials(tmp_path)] == ["default", "own", "own", "own"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--sampler optuna.samplers:GridSampler", "Name a function of yours"),
        ("--sampler fractions:Fraction", "not an Optuna sampler"),
        ("--minutes 0", "above zero"),
        ("--halving --all-seeds", "--all-seeds"),
    ],
)
def test_what_cannot_work_is_refused(cli, tmp_path, flags, message):
    assert cli(*SHORT, *flags.split(), "--out", tmp_path) == 2 and message in cli.err


def test_searching_keep_best_on_inferred_trains_the_reference(cli, tmp_path):
    search = ("--search", "keep_best=accuracy@inferred,accuracy@id_dev", "--trials", 3)
    assert cli(*SHORT, *search, "--sampler", "grid", "--out", tmp_path) == 0, cli.out
    assert cli.trained[0].method == "reference"
