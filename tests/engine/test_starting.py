"""Starting Ray on a busy machine, and GPUs that Ray counts but torch cannot use."""

import sys
from unittest import mock

import pytest

from mce.engine import session
from tests.processes import run

TIMED_OUT = Exception("The current node timed out during startup.")
ON_A_FALSE_GPU = """
import ray, mce
ray.init("local", num_gpus=1, include_dashboard=False)
mce.train(task="tests.toy:Toy", preset="smoke", out=OUT)
"""


def test_a_slow_start_is_tried_again_and_then_explained(monkeypatch):
    monkeypatch.setattr(session, "_init", init := mock.Mock(side_effect=[TIMED_OUT, None]))
    session._start({})
    assert init.call_count == 2
    init.side_effect = TIMED_OUT
    with pytest.raises(OSError, match=r"did not start in 3 attempts .*timed out.* too busy"):
        session._start({})


@pytest.mark.ray
@pytest.mark.slow
def test_a_cluster_whose_gpu_torch_cannot_use_trains_on_cpus(tmp_path):
    program = ON_A_FALSE_GPU.replace("OUT", repr(str(tmp_path)))
    output = run(sys.executable, "-c", program, CUDA_VISIBLE_DEVICES="99")
    assert "torch cannot train on" in output and "Layout  1 CPU a run" in output
