import sys

import pytest

from tests.processes import run

SMOKE_SWEEP = (sys.executable, "studies/sweep_w.py", "--preset", "smoke")


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """The smoke sweep on an embedded Ray: its folder and what it printed."""
    out = tmp_path_factory.mktemp("unbroken")
    return out, run(*SMOKE_SWEEP, "--out", out)
