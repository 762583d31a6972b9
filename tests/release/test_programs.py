"""The programs and commands that the release's README and docs show still work."""

import runpy
from pathlib import Path

import pytest
import torch

import mce
from tests.processes import rows
from tests.release import cases

pytestmark = pytest.mark.usefixtures("no_figures", "no_estimate", "written")


def test_the_readme_program(programs, capsys):
    torch.manual_seed(0)
    runpy.run_path(str(programs / "readme.py"))
    assert float(capsys.readouterr().out) > 0.85


@pytest.mark.parametrize("name", cases.LIBRARY)
def test_the_trainer_and_the_loss(name, expected):
    import library

    cases.assert_same(getattr(library, name)(), expected["library"][name], 1e-3)


def test_the_errors():
    import library

    with pytest.raises(ValueError) as refused:
        mce.Trainer(*library.models(), method="no such method")
    assert isinstance(refused.value, mce.InputError)
    with pytest.raises(mce.DivergedError):
        mce.Trainer(torch.nn.Linear(3, 2), method="none", lr=1e38).fit(library.points())


@pytest.mark.parametrize("command", cases.COMMANDS)
def test_a_command_plans_the_same_study(cli, command, expected):
    """Unless it has a revised method. To search as the release did, fix what --trials adds."""
    given = command
    if command.startswith("ablate --method mce no-ci --trials"):
        given += " --set lr=0.01 weight_decay=0 keep_best=false"
    same = cases.dry_run(cli, given) == expected["commands"][command]
    assert same == ("lff" not in command)


@pytest.mark.parametrize("name", cases.SCRIPTS)
def test_a_declaration_plans_the_same_study(name, capsys, expected):
    assert cases.dry_run_script(name, capsys) == expected["scripts"][name]


def test_from_a_table_to_predictions(cli):
    data = "--task table --data adult.data --group 10 --preset smoke"
    assert cli(*f"audit {data}".split()) == 0
    assert {"audit.html", "scores.parquet"} <= {f.name for f in Path("results/audit").iterdir()}
    choice = "--method mce group-dro dfr --tune-on id_dev --select worst-group --seeds 1"
    assert cli(*f"ablate {data} {choice} --out results/adult".split()) == 0
    outputs = "--out predictions.csv --export adult.pt2"
    assert cli(*f"predict results/adult --data adult.test {outputs}".split()) == 0
    assert len(Path("predictions.csv").read_text().splitlines()) == 21
    # Of the 11 columns, one counts the rows.
    assert torch.export.load("adult.pt2").module()(torch.ones(3, 10)).shape == (3, 2)


def test_predicting_from_a_renamed_column(cli):
    Path("new.csv").write_text("body,id\nw1 oak,1\nw2 elm,2\n")
    assert cli("predict", "stores/text", "--data", "new.csv", "--input", "body") == 0
    assert len(Path("predictions.csv").read_text().splitlines()) == 3


def test_an_own_task_and_own_methods_train_as_before(cli):
    def losses(out):
        return {(r["run_id"], r["split"]): r["value"] for r in rows(out) if r["metric"] == "nll"}

    assert cli(*cases.STORES["own"].split(), "--out", "again") == 0
    assert len(cli.trained) == 3
    cases.assert_same(losses("again"), losses("stores/own"), 1e-3)
