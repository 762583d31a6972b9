"""Studies from a program of the user's, on real Ray."""

import sys
from pathlib import Path

import pytest

from tests.processes import run

pytestmark = [pytest.mark.ray, pytest.mark.slow]


def test_a_script_runs_studies_twice_and_then_on_its_own_ray(tmp_path):
    rows = "".join(f"{number},{number % 2}\n" for number in range(200))
    (tmp_path / "rows.csv").write_text("size,label\n" + rows)
    program = Path(__file__).with_name("program.py")
    no_token = {"RAY_AUTH_TOKEN": None, "RAY_AUTH_MODE": None}
    output = run(
        sys.executable, program, "rows.csv", cwd=tmp_path, WANDB_MODE="disabled", **no_token
    )
    assert output.count("[1/1] fixed") == 3 and "\nTraceback" not in output
