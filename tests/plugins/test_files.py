"""An edit to any local module that a user's code imports trains anew, and no other edit does."""

import importlib
import sys
from pathlib import Path

import optuna
import pandas as pd
import pytest
from optuna.samplers import GridSampler, QMCSampler, RandomSampler, TPESampler

import mce
from mce import InputError, plugins
from mce.search.custom_sampler import sampler_name
from tests.tasks.own_files import write_data

FILES = {
    "my_model.py": "import my_layers\ndef build(i, c):\n    return my_layers.net(i, c)\n",
    "my_layers.py": "from torch import nn\nfrom my_kit.parts import top\n"
    "def net(i, c):\n    import my_lazy\n"
    "    return nn.Sequential(nn.Linear(i, 4), nn.ReLU(), nn.Linear(4, c))\n",
    "my_lazy.py": "import importlib\nimportlib.import_module('my_named')\n",
    "my_named.py": "import my_layers\n",
    "my_kit/__init__.py": "",
    "my_kit/parts/top.py": "from .. import beside\nfrom .below import SIZE\n",
    "my_kit/parts/below.py": "SIZE = 1\n",
    "my_kit/beside.py": "SIZE = 2\n",
}
UNUSED = {"my_kit/unused.py": "SIZE = 3\n", "my_script.py": "import my_model\n"}


def restart():
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]
    importlib.invalidate_caches()


def edit(name):
    Path(name).write_text(Path(name).read_text() + "EDITED = True\n")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name, text in (FILES | UNUSED).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    yield
    restart()


def in_a_script(text):
    scope = {"__name__": "__main__"}
    exec(text, scope)
    return plugins.register(scope["build"])


@pytest.mark.parametrize(
    "identity",
    [
        lambda: plugins.functions_hash("my_model:build"),
        lambda: in_a_script(
            "from my_model import build as inner\nbuild = lambda i, c: inner(i, c)"
        ),
        lambda: in_a_script(
            "def build(i, c):\n    import my_model\n    return my_model.build(i, c)"
        ),
    ],
)
@pytest.mark.parametrize("name", FILES | UNUSED)
def test_exactly_the_imported_files_count(identity, name):
    before = identity()
    importlib.import_module("my_lazy")
    assert identity() == before
    edit(name)
    restart()
    assert (identity() != before) == (name in FILES)


def test_an_imported_module_must_be_reloaded_and_is_sent_to_workers(tmp_path):
    before = plugins.functions_hash("my_model:build")
    sent = {Path(path).name for path in plugins.uninstalled_code() if str(tmp_path) in path}
    assert sent == {"my_model.py", "my_layers.py", "my_lazy.py", "my_named.py", "my_kit"}
    edit("my_layers.py")
    assert plugins.functions_hash("my_model:build") == before
    with pytest.raises(InputError, match=r"importlib\.reload\(my_layers\)"):
        plugins.require_unedited("my_model:build")
    importlib.reload(sys.modules["my_layers"])
    assert plugins.functions_hash("my_model:build") != before


def test_an_edit_trains_anew_and_the_saved_model_is_refused_until_then(cli, no_figures, tmp_path):
    data = write_data(tmp_path, "table", count=90)
    command = ("train", "--task", "table", "--data", data, "--preset", "smoke", "--out", "out")
    command += ("--set", "model=my_model:build")
    assert cli(*command) == 0
    expected = mce.load("out").predict_proba(pd.read_csv(data))

    Path("my_layers.py").write_text(FILES["my_layers.py"].replace("ReLU", "Sigmoid"))
    restart()
    assert cli("predict", "out", "--data", data) == 2 and "has been edited since" in cli.err
    with pytest.warns(UserWarning, match="not the one that was trained"):
        mce.load("out", model=plugins.load_function("my_model:build"))
    assert cli(*command) == 0 and len(cli.trained) == 1
    assert abs(mce.load("out").predict_proba(pd.read_csv(data)) - expected).max() > 0.01


@pytest.mark.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
def test_two_samplers_with_different_options_are_two_searches():
    def names():
        samplers = [RandomSampler(), RandomSampler(seed=1), RandomSampler(seed=2)]
        samplers += [TPESampler(seed=1), TPESampler(seed=1, n_startup_trials=3)]
        samplers += [GridSampler({"w": [0.5]}), GridSampler({"w": [0.9]})]
        samplers += [QMCSampler(seed=1), QMCSampler(seed=1, qmc_type="halton")]
        return [sampler_name(sampler) for sampler in samplers]

    assert names() == names() and len(set(names())) == 9
    before = sampler_name("my_model:build")
    edit("my_layers.py")
    restart()
    assert sampler_name("my_model:build") != before
