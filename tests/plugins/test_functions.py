"""Functions from a notebook, a script or a closure, as models."""

import functools
import importlib
import subprocess
import sys

import cloudpickle
import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell
from torch import nn
from traitlets.config import Config

from mce import InputError, plugins
from mce.plugins import loading
from tests.tasks.own_files import write_data

CELLS = [
    "import dataclasses, enum, functools, logging, typing\n"
    "import numpy as np, torch\nfrom torch import nn",
    "WIDTH = 8\nUNUSED = 1\nSCALES = np.array([1.0, 2.0])\nTAGS = {'a', 'b', 'c'}",
    """
class Kind(enum.Enum):
    PLAIN = 1
class Shape(typing.NamedTuple):
    depth: int = 2
@dataclasses.dataclass
class Options:
    dropout: float = 0.1
    sizes: list = dataclasses.field(default_factory=list)
    kind: Kind = Kind.PLAIN
options = Options(sizes=[3])
options.extra = torch.eye(2).to_sparse(), torch.Tensor.sigmoid, logging.getLogger()
""",
    """
@functools.cache
def activation():
    return nn.ReLU
activation.__wrapped__.slope = 0.3
class Squash(nn.Tanh):
    pass
class Block(nn.Module):
    gain = 1.0
    def __init__(self, size, bias=True):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(size, WIDTH, bias), activation()(), Squash())
    @property
    def shift(self):
        return 0.5
    @torch.no_grad()
    def size(self):
        return len(TAGS)
    def forward(self, x):
        return self.layers(x) * self.gain * float(SCALES[0]) + self.shift
""",
    """
def build(inputs, classes):
    drops = [nn.Dropout(options.dropout) for _ in range(Shape().depth)]
    return nn.Sequential(Block(inputs), *drops, nn.Linear(WIDTH, classes))
""",
]


@pytest.fixture
def notebook(monkeypatch):
    """Runs cells in a new IPython shell, as after a restart, and gives its variables."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setattr(loading, "_functions", {})

    def run(*cells):
        shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}))
        for cell in cells:
            shell.run_cell(cell, store_history=True).raise_error()
        return shell.user_ns

    return run


def name_after(notebook, *cells):
    return plugins.register(notebook(*cells)["build"])


def test_the_name_outlasts_restarts_reruns_and_edits_that_change_nothing(notebook):
    name = name_after(notebook, *CELLS)
    assert name.startswith("function:build_") and plugins.is_import_path(name)
    assert name_after(notebook, "1 + 1", *CELLS, *CELLS[1:], CELLS[3]) == name
    assert (
        name_after(notebook, *CELLS, "import copy; copy.deepcopy((build(3, 2), options))") == name
    )
    assert name_after(notebook, "\n# one cell\n".join(CELLS), "UNUSED = 2") == name


def test_a_script_in_another_process_gives_the_notebooks_name(notebook, tmp_path):
    ending = "from mce import plugins\nprint(plugins.register(build))"
    (tmp_path / "script.py").write_text("\n".join([*CELLS, ending]))
    printed = subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True)
    assert printed.strip() == name_after(notebook, *CELLS)


def test_every_edit_to_what_it_uses_gives_another_name(notebook):
    edits = {
        "nn.Linear(WIDTH, classes)": "nn.Linear(WIDTH, classes, False)",
        "WIDTH = 8": "WIDTH = 9",
        "[1.0, 2.0]": "[1.0, 3.0]",
        "'c'": "'d'",
        "PLAIN = 1": "PLAIN = 2",
        "depth: int = 2": "depth: int = 3",
        "float = 0.1": "float = 0.2",
        "sizes=[3]": "sizes=[4]",
        "return nn.ReLU": "return nn.GELU",
        "Squash(nn.Tanh)": "Squash(nn.Sigmoid)",
        "torch.eye(2)": "-torch.eye(2)",
        "slope = 0.3": "slope = 0.4",
        "gain = 1.0": "gain = 2.0",
        "bias=True": "bias=False",
        "return 0.5": "return 0.6",
        "len(TAGS)": "-len(TAGS)",
        "+ self.shift": "- self.shift",
    }
    names = {name_after(notebook, *CELLS)}
    for old, new in edits.items():
        names.add(name_after(notebook, *(cell.replace(old, new) for cell in CELLS)))
    assert len(names) == 1 + len(edits)


def test_closures_partials_lambdas_and_classes_of_one_name_are_different_choices():
    def with_bias(bias):
        return lambda inputs, classes: nn.Linear(inputs, classes, bias)

    def as_class(bias):
        class Net(nn.Linear):
            def __init__(self, inputs, classes):
                super().__init__(inputs, classes, bias)

        return Net

    def without_source(bias):
        return eval(f"lambda inputs, classes: nn.Linear(inputs, classes, {bias})")

    def as_partial(bias):
        return functools.partial(nn.Linear, bias=bias)

    def on_one_line(bias):
        return (lambda i, c: nn.Linear(i, c, False), lambda i, c: nn.Linear(i, c))[bias]

    for make in (with_bias, as_class, without_source, as_partial, on_one_line):
        plain, biased = plugins.register(make(False)), plugins.register(make(True))
        assert plugins.register(make(False)) == plain
        assert plugins.build_model(plain, 3, 2).bias is None
        assert plugins.build_model(biased, 3, 2).bias is not None


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("shared = nn.ReLU()\nbuild = lambda i, c: shared", "uses shared, a ReLU.*Build it inside"),
        ("import threading\nlock = threading.Lock()\nbuild = lambda i, c: lock", "a lock.*inside"),
        ("build = nn.Linear(3, 2)", "Give a function that builds the model, not a Linear"),
    ],
)
def test_what_cannot_be_hashed_is_refused_with_the_fix(notebook, cell, message):
    with pytest.raises(InputError, match=message):
        name_after(notebook, CELLS[0], cell)


def test_a_local_module_counts_by_its_file_and_must_be_reloaded(notebook, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    file = tmp_path / "my_layers.py"
    file.write_text("from torch import nn\ndef linear(i, c): return nn.Linear(i, c)\n")
    cell = "import my_layers\ndef build(i, c): return my_layers.linear(i, c)"
    before = name_after(notebook, cell)
    module = sys.modules["my_layers"]
    try:
        reads = "import my_layers\nmy_layers.SIZE = {}\nbuild = lambda i, c: my_layers.SIZE"
        assert name_after(notebook, reads.format(1)) != name_after(notebook, reads.format(2))
        assert plugins.register(module.linear) == "my_layers:linear"
        assert str(file) in plugins.uninstalled_code()
        file.write_text(file.read_text().replace("Linear(i, c)", "Linear(i, c, False)"))
        with pytest.raises(InputError, match=r"importlib\.reload\(my_layers\)"):
            name_after(notebook, cell)
        with pytest.raises(InputError, match="edited since"):
            plugins.require_unedited("mce", "my_layers:linear")
        importlib.reload(module)
        assert name_after(notebook, cell) != before
    finally:
        del sys.modules["my_layers"]


def test_a_worker_adopts_it_and_a_later_session_must_pass_it(notebook):
    name = name_after(notebook, *CELLS)
    sent = cloudpickle.dumps(plugins.registered())
    loading._functions.clear()
    with pytest.raises(InputError, match=r"mce\.load\(out, model=build\)"):
        plugins.load_function(name)

    same = notebook(*CELLS)["build"]
    edited = notebook(*CELLS, "WIDTH = 5")["build"]
    assert not plugins.differs(name, same) and plugins.differs(name, edited)
    with plugins.bound({name: edited}):
        assert plugins.build_model(name, 3, 2)[-1].in_features == 5
    assert plugins.registered() == {}

    plugins.adopt(cloudpickle.loads(sent))
    assert plugins.build_model(name, 3, 2)(torch.ones(4, 3)).shape == (4, 2)


def test_only_an_edit_trains_again(notebook, cli, no_figures, tmp_path):
    data = write_data(tmp_path, "table", count=90)

    def trained(*cells):
        flags = ("--task", "table", "--preset", "smoke", "--data", data, "--out", tmp_path / "out")
        assert cli("train", *flags, "--set", f"model={name_after(notebook, *cells)}") == 0
        return len(cli.trained)

    assert [trained(*CELLS), trained(*CELLS), trained(*CELLS, "Block.gain = 3.0")] == [1, 0, 1]
