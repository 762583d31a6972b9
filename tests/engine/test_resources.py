import pytest

from mce import InputError
from mce.engine.resources import Autoscaling, Capacity, Layout, Nodes

NO_CPU = Nodes(0, 0)
GPU_CLUSTER = Capacity(NO_CPU, [Nodes(8, 1, number=4)])
SCALED_TO_NOTHING = Capacity(NO_CPU, [], Autoscaling([Nodes(8, 1, number=4)], most_workers=4))
# Up to three of each type, but four workers in all.
TWO_TYPES = Capacity(NO_CPU, [], Autoscaling([Nodes(8, 1, 3), Nodes(32, 0, 3)], most_workers=4))


@pytest.mark.parametrize(
    ("layout", "cluster", "gpus", "at_once"),
    [
        (Layout(), Capacity(Nodes(2, 0)), 0, 2),
        (Layout(workers=2), Capacity(Nodes(2, 0)), 0, 1),
        (Layout(max_concurrent=3), Capacity(Nodes(16, 0)), 0, 3),
        (Layout(), GPU_CLUSTER, 1, 4),
        (Layout(workers=3), GPU_CLUSTER, 1, 1),
        (Layout(gpus=0.4), GPU_CLUSTER, 0.4, 8),
        (Layout(gpus=0.1), GPU_CLUSTER, 0.1, 32),
        (Layout(gpus=0, cpus=3), GPU_CLUSTER, 0, 8),
        (Layout(), SCALED_TO_NOTHING, 1, 4),
        (Layout(), SCALED_TO_NOTHING._replace(workers=[Nodes(8, 1)]), 1, 4),
        (Layout(), SCALED_TO_NOTHING._replace(head=Nodes(4, 0)), 1, 4),
        (Layout(), TWO_TYPES, 1, 3),
        (Layout(gpus=0), TWO_TYPES, 0, 3 * 32 + 8),
        (Layout(), Capacity(Nodes(0, 2), [Nodes(4, 0)]), 0, 4),
    ],
)
def test_runs_at_a_time(layout, cluster, gpus, at_once):
    fitted = layout.fit(cluster)
    assert (fitted.gpus, fitted.at_once) == (gpus, at_once)


@pytest.mark.parametrize("cluster", [GPU_CLUSTER, SCALED_TO_NOTHING])
@pytest.mark.parametrize("layout", [Layout(workers=5), Layout(cpus=9), Layout(workers=9, gpus=0.4)])
def test_what_could_never_be_scheduled_is_refused(layout, cluster):
    with pytest.raises(InputError, match=r"4 node\(s\) of 8 CPU\(s\) and 1 GPU\(s\)\) can hold"):
        layout.fit(cluster)


def test_a_cluster_that_has_lost_its_nodes_is_still_asked_for_one_place():
    emptied = Layout().fit(GPU_CLUSTER).on(Capacity(NO_CPU))
    assert (emptied.gpus, emptied.most_runs, emptied.at_once) == (1, 0, 1)
