import sys

import pytest

from tests.processes import run

SMOKE_SWEEP = (sys.executable, "studies/sweep_w.py", "--preset", "smoke")


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """The smoke sweep on an embedded Ray, as on Apple silicon: its folder and what it printed."""
    out, (python, *script) = tmp_path_factory.mktemp("unbroken"), SMOKE_SWEEP
    return out, run(python, "tests/engine/apple_silicon.py", *script, "--out", out)
