"""docs/notebook.ipynb, in a real Jupyter kernel and on real Ray."""

import re

import nbclient
import nbformat
import pytest

from tests.processes import ROOT, environment

pytestmark = [pytest.mark.ray, pytest.mark.slow]


def test_the_notebook_goes_from_a_frame_to_predictions(tmp_path):
    notebook = nbformat.read(ROOT / "docs/notebook.ipynb", as_version=4)
    client = nbclient.NotebookClient(notebook, timeout=600)
    client.execute(cwd=tmp_path, env=environment(WANDB_MODE="disabled"))
    nbformat.write(notebook, tmp_path / "executed.ipynb")
    _, audit, ablation, _, prediction = (
        cell.outputs for cell in notebook.cells if cell.cell_type == "code"
    )

    assert "Possible shortcut: the column ward." in audit[-1].data["text/html"]
    assert "beats plain training" in ablation[-1].data["text/html"]
    printed = "".join(output.get("text", "") for output in ablation)
    assert printed.startswith("Study") and "[6/6] fixed" in printed
    assert "\x1b" not in printed + ablation[-1].data["text/plain"]
    errors = [output.text for output in (*ablation, *prediction) if output.get("name") == "stderr"]
    assert all("UserWarning: " in text and "ray" not in text.lower().split() for text in errors)
    assert int(re.search(r"Right on (\d+)%", prediction[-1].text)[1]) >= 70
