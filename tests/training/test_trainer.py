import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from mce import DivergedError, InputError, Trainer
from mce.methods.none import Plain
from mce.training.config import TrainConfig
from mce.training.progress import Progress
from tests.toy import ToyData, flat, high_model, models


def test_it_needs_no_ray_optuna_wandb_or_transformers():
    code = (
        "import sys, mce; assert 'torch' not in sys.modules; mce.Trainer, mce.MCELoss;"
        "assert not {'ray', 'optuna', 'wandb', 'transformers'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("method", ["mce", "no-ci", "none"])
@pytest.mark.parametrize("batch_size", [20, 200], ids=["oversampled", "proportional"])
def test_at_95_to_5_the_prior_counts_once(method, batch_size):
    """With no signal, the right prediction is the prior: neither uniform nor its square."""
    torch.manual_seed(0)
    data = TensorDataset(torch.zeros(1000, 3), (torch.arange(1000) < 50).long())
    settings = {"batch_size": batch_size, "fit_examples": batch_size, "lr": 0.1}
    fitted = Trainer(*models(), method=method, max_steps=150, check_every=150, **settings).fit(data)
    assert fitted.predict(data)[:, 1].mean() == pytest.approx(0.05, abs=0.01)


def test_at_95_to_5_predictions_are_calibrated():
    train, test = (ToyData(2000, 0.5, seed, shares=(0.95, 0.05)) for seed in (0, 1))
    fitted = Trainer(*models(), batch_size=60, max_steps=100, fit_examples=1000).fit(train)
    assert fitted.predict(test)[:, 1].mean() == pytest.approx(0.05, abs=0.015)


class Spread(nn.Linear):
    def forward(self, left, right):
        return super().forward(torch.cat([left, right], 1))


class Whole(nn.Linear):
    def forward(self, batch):
        parts = batch.values() if isinstance(batch, dict) else batch
        return super().forward(torch.cat(list(parts), 1))


@pytest.mark.parametrize("model", [Spread, Whole])
@pytest.mark.parametrize(
    "wrap", [lambda x: (x[:1], x[1:]), lambda x: {"left": x[:1], "right": x[1:]}]
)
def test_tuples_and_dicts_train_like_tensors(model, wrap):
    def train(cls, data):
        torch.manual_seed(0)
        return Trainer(cls(3, 2), cls(3, 2), max_steps=3).fit(data).predict(data)

    wrapped = [(wrap(x), int(y)) for x, y, _ in ToyData()]
    assert torch.equal(train(model, wrapped), train(nn.Linear, ToyData()))


def test_early_stopping_needs_three_stale_checks_in_a_row():
    progress, stopped = Progress(), []
    for nll in (1.0, 0.9999, 1.2, 0.5, 0.4999, 0.6, 0.4997):
        progress.observe(nll, 3e-4)
        stopped.append(progress.converged(TrainConfig()))
    assert stopped == [False] * 6 + [True]


def test_it_stops_early_and_says_so():
    fitted = Trainer(*models(), lr=1e-9, check_every=2).fit(ToyData(), {"dev": ToyData(seed=1)})
    assert (fitted.summary["steps"], fitted.summary["converged"]) == (8, 1)
    assert [point["step"] for point in fitted.history] == [2, 4, 6, 8]
    assert fitted.history[-1]["dev_accuracy"] == fitted.evaluate(ToyData(seed=1))["accuracy"]


def test_the_history_has_the_learning_rate_and_the_validation_loss():
    dev = ToyData(seed=1)
    settings = {"method": "none", "max_steps": 4, "check_every": 2, "lr": 0.1, "schedule": "linear"}
    high = high_model()
    history = Trainer(high, **settings).fit(ToyData(), monitor={"val": dev}).history
    assert [point["lr"] for point in history] == pytest.approx([0.05, 0])
    expected = nn.functional.cross_entropy(high(dev.inputs), dev.labels).item()
    assert history[-1]["val_nll"] == pytest.approx(expected)


def test_a_callback_evaluates_without_changing_the_training_and_stops_it(tmp_path):
    def trainer(steps, folder=None):
        return Trainer(*models(0.2), max_steps=steps, check_every=4, checkpoint_dir=folder)

    dev, nlls, watched = ToyData(seed=1), [], trainer(9, tmp_path)

    def callback(step, history):
        nlls.append(watched.evaluate(dev)["nll"])
        return np.int64(step) == 6 or step

    assert watched.fit(ToyData(), callback=callback).summary["steps"] == 6
    assert nlls[2] == trainer(3).fit(ToyData()).evaluate(dev)["nll"]
    assert torch.equal(watched.predict(dev), trainer(6).fit(ToyData()).predict(dev))
    assert torch.equal(watched.fit(ToyData()).predict(dev), trainer(9).fit(ToyData()).predict(dev))


def test_a_method_may_be_given_as_its_class(tmp_path):
    class Doubled(Plain):
        def loss(self, outputs, targets):
            return 2 * super().loss(outputs, targets)

    data = ToyData()
    Trainer(*models(), method=Doubled, max_steps=3, lr=0.05).fit(data).save(tmp_path / "own")
    Trainer(*models(), method=Plain, max_steps=3, lr=0.1).fit(data).save(tmp_path / "plain")
    own = Trainer(*models(seed=1), method=Doubled).load(tmp_path / "own")
    plain = Trainer(*models(seed=1), method="none").load(tmp_path / "plain")
    torch.testing.assert_close(own.predict(data), plain.predict(data))


def test_it_warns_when_the_inner_problem_degenerates():
    labels = torch.arange(40) % 2
    model = nn.Linear(2, 2)
    model.weight.data = 20 * torch.eye(2)
    with pytest.warns(RuntimeWarning, match="degenerated"):
        fitted = Trainer(model, nn.Linear(2, 2), max_steps=2)
        fitted.fit(TensorDataset(torch.eye(2)[labels], labels))
    assert fitted.summary["degenerate"] == 1


class Augmented(ToyData):
    def __getitem__(self, index):
        inputs, label, _ = super().__getitem__(index)
        return inputs + 0.1 * (torch.rand(3) + random.random() + np.random.rand()), label


def test_augmentation_is_seeded_whoever_loads_it_and_the_callers_state_is_kept():
    def train(workers):
        high, low = models()
        before = torch.get_rng_state(), random.getstate()
        Trainer(high, low, max_steps=3, loader_workers=workers).fit(Augmented())
        assert torch.equal(before[0], torch.get_rng_state()) and before[1] == random.getstate()
        return flat(high)

    assert torch.equal(train(0), train(1))


def test_more_steps_go_on_from_a_finished_run_with_its_optimiser_and_schedule(tmp_path):
    def train(steps, folder):
        return Trainer(
            *models(dropout=0.2),
            max_steps=steps,
            check_every=4,
            checkpoint_dir=folder,
            optimizer=lambda parameters: torch.optim.Adam(parameters, 0.01),
            scheduler=lambda optimizer: torch.optim.lr_scheduler.MultiStepLR(optimizer, [3, 8]),
        ).fit(ToyData())

    train(6, tmp_path)
    resumed, unbroken = train(11, tmp_path), train(11, None)
    assert torch.equal(resumed.predict(ToyData()), unbroken.predict(ToyData()))
    assert resumed.history == unbroken.history


def test_a_checkpoint_of_another_training_is_refused_and_kept(tmp_path):
    Trainer(*models(), max_steps=2, checkpoint_dir=tmp_path).fit(ToyData())
    saved = (tmp_path / "checkpoint.safetensors").read_bytes()
    for settings, data, cause in (({"w": 0.5}, ToyData(), "w"), ({}, ToyData(seed=1), "data")):
        with pytest.raises(InputError, match=f"differs in {cause}\\."):
            Trainer(*models(), max_steps=2, checkpoint_dir=tmp_path, **settings).fit(data)
    assert (tmp_path / "checkpoint.safetensors").read_bytes() == saved


def test_a_second_fit_on_other_data_is_refused_and_changes_nothing():
    data, other = ToyData(), ToyData()
    other.inputs[1] += 1
    fitted = Trainer(*models(), method="frozen-low", max_steps=2).fit(data).fit(data)
    before = fitted.predict(data)
    with pytest.raises(InputError, match="already trained"):
        fitted.fit(other)
    assert torch.equal(fitted.predict(data), before)


def test_a_checkpoint_is_refused_if_any_input_has_changed(tmp_path):
    data = ToyData()
    Trainer(*models(), max_steps=2, checkpoint_dir=tmp_path).fit(data)
    data.inputs[1] += 1
    with pytest.raises(InputError, match="differs in inputs"):
        Trainer(*models(), max_steps=4, checkpoint_dir=tmp_path).fit(data)


@pytest.mark.parametrize("ending", [nn.Softmax(1), nn.Sigmoid()])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_model_that_returns_probabilities_is_refused(ending, precision):
    high, low = models()
    for pair in (nn.Sequential(high, ending), low), (high, nn.Sequential(low, ending)):
        with pytest.raises(InputError, match="returns probabilities"):
            Trainer(*pair, precision=precision).fit(ToyData())


def test_logits_between_zero_and_one_are_not_taken_for_probabilities():
    model = nn.Linear(3, 2)
    model.weight.data, model.bias.data = torch.full((2, 3), 0.01), torch.full((2,), 0.5)
    assert Trainer(model, method="none", max_steps=1).fit(ToyData()).summary["steps"] == 1


def test_a_pickle_is_never_loaded(tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps({"method": "mce"}))
    with pytest.raises(InputError, match="not written by mce"):
        Trainer(*models()).load(tmp_path / "model")


def test_a_replay_gives_the_gradient_of_the_pass_that_made_the_loss():
    """So it must repeat each micro-batch's dropout."""
    high, low = models(dropout=0.5)
    passes = {True: [], False: []}
    high.register_forward_hook(
        lambda module, _, output: passes[torch.is_grad_enabled()].append(output.detach())
    )
    Trainer(high, low, max_steps=1, batch_size=40, micro_batch_size=16).fit(ToyData())
    assert [len(output) for output in passes[True]] == [14, 13, 13]
    assert torch.equal(torch.cat(passes[True]), torch.cat(passes[False][1:4]))
    assert max(map(len, passes[False])) <= 16


def test_batch_norm_sees_each_micro_batch_once_and_no_evaluation():
    norm = nn.BatchNorm1d(3)
    high = nn.Sequential(norm, high_model())
    fitted = Trainer(high, nn.Linear(3, 2), max_steps=2, batch_size=60, micro_batch_size=20)
    fitted.fit(ToyData()).evaluate(ToyData())
    assert norm.num_batches_tracked == 2 * 3


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_stays_near_full_precision(precision):
    def moved(**settings):
        high, low = models()
        before, kinds = flat(high), set()
        high.register_forward_hook(lambda module, _, output: kinds.add(output.dtype))
        Trainer(high, low, max_steps=5, **settings).fit(ToyData())
        return flat(high) - before, kinds

    (full, _), (half, kinds) = moved(), moved(precision=precision)
    assert kinds == {torch.bfloat16 if precision == "bf16" else torch.float16}
    assert torch.cosine_similarity(full, half, 0) > 0.95


def test_the_low_model_has_its_own_learning_rate_and_gradients_are_clipped():
    high, low = models()
    before = flat(high), flat(low)
    Trainer(high, low, max_steps=1, lr=1.0, low_lr=1e-12, clip_norm=1e-3).fit(ToyData())
    assert 0 < (flat(high) - before[0]).norm() <= 1.001e-3
    assert torch.equal(flat(low), before[1])


def test_divergence_is_an_error():
    with pytest.raises(DivergedError, match=r"diverged at step \d+.*learning rate"):
        Trainer(*models(), method="none", lr=1e30).fit(ToyData())


def test_a_terminal_gets_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    Trainer(*models(), max_steps=3).fit(ToyData())
    assert "3/3" in capsys.readouterr().err


INPUTS, LABELS = torch.zeros(600, 3), torch.arange(600) % 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TensorDataset(INPUTS, LABELS * 2), "label 2 of example 1 is out of range"),
        (TensorDataset(INPUTS, LABELS - 1), "label -1 of example 0 is out of range"),
        (TensorDataset(INPUTS, LABELS * 0), "no training examples of class 1"),
        (TensorDataset(INPUTS, LABELS / 2), "whole class numbers"),
        ([(INPUTS[0], "cat")], "whole class numbers"),
        (TensorDataset(INPUTS.index_fill(0, torch.tensor(431), torch.nan), LABELS), "Example 431 "),
        (TensorDataset(INPUTS, INPUTS, LABELS), r"must be a pair"),
        (DataLoader(TensorDataset(INPUTS, LABELS)), "map-style Dataset"),
        ([], "empty"),
    ],
)
def test_bad_data_is_refused_before_the_first_step(data, message):
    high, low = models()
    before = flat(high, low)
    with pytest.raises(InputError, match=message):
        Trainer(high, low).fit(data)
    assert torch.equal(before, flat(high, low))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Trainer(*models(), w=-1), "w=-1 is not allowed"),
        (lambda: Trainer(*models(), device="mps"), "MPS lacks"),
        (lambda: Trainer(*models()).fit([(INPUTS[0], 0, {"group": "a"})]), "Map names"),
        (lambda: Trainer(*models(), method=nn.Linear), "a name or a subclass"),
        (lambda: Trainer(high_model(), low_lr=0.1).fit(ToyData()), "two separate models"),
        (lambda: Trainer(*models(), alhpa=1), "Did you mean 'alpha'"),
        (lambda: Trainer(*models(), method="mec"), "Unknown method 'mec'"),
        (lambda: Trainer(*models()).predict(ToyData()), "Call fit"),
        (lambda: Trainer(high_model()).fit(ToyData()), "needs a low-capacity model"),
        (lambda: Trainer(high_model(), nn.Linear(3, 5)).fit(ToyData()), "shapes are"),
        (
            lambda: Trainer(*models()).fit(ToyData(), labels=ToyData().labels.flip(0)),
            "do not match",
        ),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()
