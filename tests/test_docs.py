"""The docs' examples run, and their tables are complete."""

import doctest
import itertools
import re
import runpy
import sys

import pytest
import torch
from PIL import Image

from mce.methods import method_names
from mce.spec import setting_fields
from mce.tasks import built_in_tasks
from tests.processes import ROOT, rows


def example(page):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return code


def test_the_readme_example_is_short_and_beats_plain_training(capsys):
    code = example("README.md")
    assert len(code.splitlines()) <= 15
    for variant in (code, code.replace("max_steps", "method='none', max_steps")):
        torch.manual_seed(0)
        exec(variant, {})
    ours, plain = map(float, capsys.readouterr().out.split())
    assert ours > 0.85 and plain < 0.7


def test_the_example_task_trains(cli, no_figures, tmp_path, monkeypatch):
    (tmp_path / "photos.py").write_text(example("docs/extending.md"))
    for index in range(8):
        Image.new("RGB", (40, 32), (index * 30, 0, 0)).save(tmp_path / f"{index}.png")
    listing = "file,label\n" + "".join(f"{tmp_path}/{i}.png,{i % 2}\n" for i in range(8))
    for split in ("train", "id_dev", "ood_dev", "id_test", "ood_test"):
        (tmp_path / f"{split}.csv").write_text(listing)
    monkeypatch.syspath_prepend(tmp_path)
    flags = ("--data", tmp_path, "--set", "max_steps=2", "--out", tmp_path / "out")
    assert cli("train", "--task", "photos:Photos", *flags) == 0
    assert "ood_test" in {row["split"] for row in rows(tmp_path / "out")}
    del sys.modules["photos"]


def test_the_example_method_beats_plain_training(tmp_path, monkeypatch, capsys):
    (code,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
    (tmp_path / "experts.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    torch.manual_seed(0)
    exec(example("README.md").replace("max_steps", "method='experts:Experts', max_steps"), {})
    assert float(capsys.readouterr().out) > 0.7  # plain training stays under that, as tested above
    del sys.modules["experts"]


def test_every_setting_is_listed_with_its_default():
    page = (ROOT / "docs/settings.md").read_text()
    for task, method in itertools.product(built_in_tasks(), method_names()):
        for name, field in setting_fields(task, method).items():
            default = "required" if field.is_required() else f"`{str(field.default).lower()}`"
            assert f"| `{name}` | {default} |" in page


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for path, anchor in re.findall(r"\]\(([\w./]+)#?([\w-]*)\)", page.read_text()):
            linked = (page.parent / path).read_text(errors="replace")  # it may be a picture
            headings = re.findall(r"^#+ (.*)", linked, re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert not anchor or anchor in anchors


def test_the_reference_is_that_of_the_docstrings():
    written = runpy.run_path(ROOT / "docs/reference.py")["page"]()
    assert (ROOT / "docs/reference.md").read_text() == written, "Run python docs/reference.py"


@pytest.mark.parametrize(
    "entry",
    [part for part in (ROOT / "docs/reference.md").read_text().split("\n## ") if ">>>" in part],
    ids=lambda entry: entry.partition("\n")[0].strip("`"),
)
def test_the_examples_of_the_reference_run(entry, cli, no_figures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    start = {}
    exec(example("docs/reference.md"), start)
    examples = doctest.DocTestParser().get_doctest(entry.replace("```\n", "\n"), start, "", None, 0)
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS, verbose=False)
    assert not runner.run(examples, out=report.append).failed, "".join(report)
