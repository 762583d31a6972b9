"""Each kind of file in a store is damaged in turn. It is made again, or named with its fix."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import mce
from mce.training.resume import Checkpoints
from tests.processes import values
from tests.tasks.own_files import write_data
from tests.toy import TOY, Toy

pytestmark = pytest.mark.usefixtures("no_figures")
DAMAGES = {
    "empty": lambda file: file.write_bytes(b""),
    "cut short": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "missing": Path.unlink,
}


def flip(file):
    content = bytearray(file.read_bytes())
    content[-9] ^= 1
    file.write_bytes(content)


@pytest.fixture(autouse=True)
def quick(tmp_path, monkeypatch):
    """Waiting for the disk and making Optuna's database would take most of the time."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    monkeypatch.setattr("mce.report.exports.optuna_database", lambda results: b"")


def kind_of(file):
    """Its path without hashes, numbers and the names of splits."""
    path = re.sub(r"[0-9a-f]{8,16}|\d+", "*", file.relative_to("out").as_posix())
    return re.sub(r"(id|ood)_(dev|test)", "SPLIT", path)


def kinds(*patterns):
    """For each kind of file, all the files of that kind."""
    found = {}
    for pattern in patterns:
        for file in sorted(Path("out").glob(pattern)):
            if file.is_file() and not file.name.startswith("."):
                found.setdefault(kind_of(file), []).append(file)
    return found


def copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target)


def each_damage(found):
    """Starts from the same store every time, and damages all the files of one kind."""
    copy("out", "whole")
    for kind, files in found.items():
        for name, damage in DAMAGES.items():
            copy("whole", "out")
            for file in files:
                damage(file)
            yield f"{kind}, {name}"


class Study:
    """The things that a user does with a study. Each returns what the user gets from it."""

    def __init__(self, cli, *command, data=None):
        self.cli, self.command, self.data = cli, (*command, "--out", "out"), data

    def run(self, *more):
        self._call(*self.command, *more)
        return self._files()

    def report(self):
        self._call("report", "out")
        return self._files()

    def predict(self):
        self._call("predict", "out", "--data", self.data)
        return Path("predictions.csv").read_text()

    def open(self):
        result = mce.open_study("out")
        probabilities = result.model.predict_proba(self.data).tolist()
        return result.verdict, result.results.to_csv(), probabilities

    def mended(self, action):
        """Follows the fix, if the action stops and names one."""
        try:
            return action()
        except mce.InputError as error:
            message = str(error)
        if "Move it away" in message:
            Path(re.search(r"(/\S+) was not written", message)[1]).unlink()
        else:
            assert re.search(r"[Rr]un the study's command again", message), message
            self.mended(self.run)
        return action()

    def _call(self, *command):
        status = self.cli(*command)
        if status == 2:
            raise mce.InputError(self.cli.err)
        assert status == 0, self.cli.out + self.cli.err

    def _files(self):
        (folder,) = Path("out/studies").iterdir()
        pictures = re.findall(r'src="(.*?)"', Path("out/report.html").read_text())
        return values("out"), (folder / "summary.csv").read_text(), pictures


def assert_all_survive(study, found, actions):
    expected = [action() for action in actions]
    for case in each_damage(found):
        for action, result in zip(actions, expected, strict=True):
            assert study.mended(action) == result, f"{action.__name__} with {case}"


def table_study(cli):
    data = write_data(Path(), "table", count=150)
    flags = ("--task", "table", "--preset", "smoke", "--data", data, "--set", "max_steps=2")
    return Study(cli, "sweep", *flags, "--trials", 1, "--seeds", 1, data=data)


@pytest.mark.slow
def test_every_reader_of_a_finished_study(cli):
    study = table_study(cli)
    study.run()
    found = kinds("store/**/*", "model/*", "studies/*/model/*", "results.parquet", "report.html")
    assert len(found) >= 22
    expected = {action: action() for action in (study.predict, study.open, study.report, study.run)}
    for case in each_damage(found):
        copy("out", "damaged")
        for action, result in expected.items():
            assert study.mended(action) == result, f"{action.__name__} with {case}"
            if cli.trained or "Study" in cli.out:  # it has been mended
                copy("damaged", "out")


@pytest.mark.slow
def test_a_study_that_goes_on(cli):
    study = table_study(cli)
    study.run()
    found = kinds("store/**/*", "model/*")
    copy("out", "before")
    expected = study.run("--confirm-seeds", 2), study.predict()
    assert cli("report", "out") == 0 and expected[0] != values("before")
    copy("before", "out")
    for case in each_damage(found):
        assert (study.run("--confirm-seeds", 2), study.predict()) == expected, case


def test_the_files_of_a_users_task_and_metric(cli, monkeypatch):
    monkeypatch.setattr(Toy, "captions", {"id_dev": "Points."})
    monkeypatch.setattr(Toy, "illustrate", lambda self, rows: b"\x89PNG of some points")
    metric = ("--metric", "sklearn.metrics:matthews_corrcoef")
    study = Study(cli, "train", *TOY, *metric, data=pd.DataFrame({"x": [[1, 2, 3]], "mark": 0}))
    study.run()
    found = kinds("store/data/*/*.png", "store/runs/*/*own*", "store/data/*/train/*")
    assert len(found) == 4
    assert_all_survive(study, found, [study.open, study.report, study.run])


def test_the_files_of_an_encoder_and_an_audit(cli):
    data = write_data(Path(), "text", count=90)
    study = Study(cli, "audit", "--task", "text", "--preset", "smoke", "--data", data, data=data)
    study.run()
    found = kinds("model/encoder/tokenizer.json", "studies/*/audit.json", "scores.parquet")
    assert len(found) == 3
    assert_all_survive(study, found, [study.predict, study.open, study.run])

    for damage in (*DAMAGES.values(), flip):
        copy("out/model", "alone")
        damage(Path("alone/encoder/tokenizer.json"))
        with pytest.raises(
            mce.InputError, match=r"tokenizer.json is damaged.*Copy the model again"
        ):
            mce.load("alone")


@pytest.mark.parametrize("folder", ["running/????????????????", "running/bias-*"])
def test_the_files_of_an_interrupted_study(cli, folder, monkeypatch):
    monkeypatch.setattr("mce.artifacts.base.SECONDS_BETWEEN_LIVE_UPDATES", 0)
    study, save = table_study(cli), Checkpoints.save
    study.command += ("--set", "checkpoint_every=1")
    expected = study.run()
    shutil.rmtree("out")

    def save_and_stop(self, progress):
        save(self, progress)
        if Path(self.folder.path).match(folder) and progress.step > 1:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_and_stop)
        assert cli(*study.command) == 130
    found = kinds(f"store/{folder}/*")
    assert len(found) == 2
    for case in each_damage(found):
        assert cli("report", "out") == 0 or "There is no study" in cli.err
        assert study.run() == expected, case


@pytest.mark.parametrize("lost", ["weights", "outputs"])
@pytest.mark.parametrize("damage", [*DAMAGES.values(), flip])
def test_a_damaged_run_never_becomes_the_model(cli, lost, damage):
    study = Study(cli, "train", *TOY, data=pd.DataFrame({"x": [[1, 2, 3]], "mark": 0}))
    study.run()
    expected, good = study.open(), Path("out/model/model.safetensors").read_bytes()
    (file,) = Path("out").glob(f"store/runs/*/*.{lost}.safetensors")
    damage(file)
    study.run()
    assert not cli.trained and Path("out/model/model.safetensors").read_bytes() == good

    shutil.rmtree("out/model")
    shutil.rmtree("out/studies")
    with pytest.raises(mce.InputError, match=f"{file.name} is damaged"):
        study.open()
    study.run()
    assert "is trained again" in cli.out and study.open() == expected


def test_scores_that_cannot_be_worked_out_again_are_trained_again(cli):
    study = Study(cli, "ablate", *TOY, "--method", "mce", "--seeds", 1)
    expected = study.run()
    for file in next(Path("out/store/runs").iterdir()).glob("*.*.*"):
        DAMAGES["cut short"](file)
    assert cli("report", "out") == 2 and "outputs.safetensors is damaged" in cli.err
    assert study.run() == expected and len(cli.trained) == 1


def test_a_lost_suggestion_is_the_same_after_more_seeds(cli, monkeypatch):
    study = Study(cli, "sweep", *TOY, "--trials", 2, "--seeds", 1)
    expected = study.run()
    shutil.rmtree("out/store/searches")
    monkeypatch.delattr("mce.search.sampler.Sampler.ask")
    assert study.run() == expected


def test_with_several_studies_a_damaged_latest_picks_none_of_them(cli):
    for seed in (0, 1):
        cli("train", *TOY, "--seed", seed, "--out", "out")
    latest = Path("out/store/latest").read_text()
    for _ in each_damage(kinds("store/latest")):
        assert cli("report", "out") == 2 and "--study one of" in cli.err and latest in cli.err
        assert cli("report", "out", "--study", latest) == 0


def test_the_receipts_of_wandb(cli, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    cli("ablate", *TOY, "--method", "mce", "--seeds", 1, "--out", "out")
    receipts = {file: file.read_bytes() for file in Path("out/store/wandb").glob("*/*")}
    for file, damage in zip(receipts, DAMAGES.values(), strict=True):
        damage(file)
    assert cli("report", "out") == 0 and "Warning: W&B" not in cli.out
    assert {file: file.read_bytes() for file in receipts} == receipts
    assert len(list(Path("out/wandb").glob("offline-run-*"))) == len(receipts)
