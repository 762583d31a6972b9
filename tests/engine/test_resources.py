import pytest

from mce import InputError
from mce.engine.resources import Layout, Nodes

GPU_CLUSTER = [Nodes(0, 0), Nodes(8, 1, number=4)]


@pytest.mark.parametrize(
    ("layout", "cluster", "gpus", "at_once"),
    [
        (Layout(), [Nodes(2, 0)], 0, 2),
        (Layout(workers=2), [Nodes(2, 0)], 0, 1),
        (Layout(max_concurrent=3), [Nodes(16, 0)], 0, 3),
        (Layout(), GPU_CLUSTER, 1, 4),
        (Layout(workers=3), GPU_CLUSTER, 1, 1),
        (Layout(gpus=0.4), GPU_CLUSTER, 0.4, 8),
        (Layout(gpus=0.1), GPU_CLUSTER, 0.1, 32),
        (Layout(gpus=0, cpus=3), GPU_CLUSTER, 0, 8),
    ],
)
def test_runs_at_a_time(layout, cluster, gpus, at_once):
    fitted = layout.fit(cluster)
    assert (fitted.gpus, fitted.at_once) == (gpus, at_once)


@pytest.mark.parametrize("layout", [Layout(workers=5), Layout(cpus=9), Layout(workers=9, gpus=0.4)])
def test_what_could_never_be_scheduled_is_refused(layout):
    with pytest.raises(InputError, match="can hold"):
        layout.fit(GPU_CLUSTER)
