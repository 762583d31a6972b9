"""A revision moves the keys of the runs that it covers, and no others."""

import pytest

from mce.methods.mce import MCE
from mce.methods.no_bp import NoBP
from mce.study import Ablation
from tests.processes import values
from tests.toy import TOY, Toy

pytestmark = pytest.mark.usefixtures("no_figures")
ABLATE = ("ablate", *TOY, "--method", "mce", "no-bp", "no-ci", "--seeds", 1)


def test_a_revised_method_is_trained_again_with_its_subclasses(cli, tmp_path, monkeypatch):
    def trained():
        assert cli(*ABLATE, "--out", tmp_path) == 0
        return {spec.method for spec in cli.trained}

    assert trained() == {"mce", "no-bp", "no-ci", "none"}
    first, before = (tmp_path / "store/latest").read_text(), values(tmp_path)
    monkeypatch.setattr(NoBP, "revision", NoBP.revision + 1)
    assert trained() == {"no-bp"}
    monkeypatch.setattr(MCE, "revision", MCE.revision + 1)
    assert trained() == {"mce", "no-bp"}
    assert trained() == set()
    assert cli("report", tmp_path, "--study", first) == 0
    assert values(tmp_path) == before


def test_a_task_revises_only_some_settings(monkeypatch):
    def key(dropout):
        plan = Ablation(tasks=[TOY[1]], methods=["mce"], settings={"dropout": dropout}).plan()
        candidate = plan.state.candidates[0]
        return plan.configs.spec(candidate.dataset, candidate.method, candidate.settings, 0).key

    without, with_dropout = key(0.0), key(0.5)
    monkeypatch.setattr(Toy, "revision", lambda self, settings: int(settings["dropout"] > 0))
    assert key(0.0) == without
    assert key(0.5) != with_dropout


def test_the_paper_preset_takes_a_setting_that_has_no_default(tmp_path):
    data = tmp_path / "table.csv"
    data.write_text("size,label\n" + "".join(f"{n % 7},{n % 2}\n" for n in range(60)))
    study = Ablation(
        tasks=["table"],
        data=str(data),
        preset="paper",
        methods=["adversary"],
        settings={"adversary_weight": 0.05},
    )
    assert study.plan().state.candidates[0].settings["adversary_weight"] == 0.05
