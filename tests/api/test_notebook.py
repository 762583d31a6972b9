"""docs/notebook.ipynb, in a real Jupyter kernel and on real Ray."""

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
    _, audit, fix, proof, _ = (cell.outputs for cell in notebook.cells if cell.cell_type == "code")

    assert "--shortcut column:year" in audit[-1].data["text/plain"]
    assert "trained to ignore the column year" in fix[-1].data["text/html"]
    printed = "".join(output.get("text", "") for output in fix)
    assert printed.startswith("Study") and "[4/4] fixed" in printed
    assert "\x1b" not in printed + fix[-1].data["text/plain"]
    errors = [output.text for output in (*fix, *proof) if output.get("name") == "stderr"]
    assert all("UserWarning: " in text and "ray" not in text.lower().split() for text in errors)
    assert proof[-1].text.startswith("0 of 392")
