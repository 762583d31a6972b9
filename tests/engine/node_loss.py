"""Losing a node in the middle of a run, however the nodes are made."""

from mce.analysis.results import Results
from mce.storage import Folder
from mce.store.layout import Store
from mce.training.checkpoint import unpack


def checkpointed_step(out):
    running = Store(Folder.open(out)).root / "running"
    for key in running.names():
        if data := (running / key).read("checkpoint.safetensors"):
            return unpack(data, key)["progress"]["step"]
    return 0


def lose_a_node(program, out, replace_node):
    """Fails unless the run ends well, having gone on from its checkpoint and not from the start."""
    program.until(lambda: checkpointed_step(out) >= 20)
    replace_node()
    steps = [checkpointed_step(out)]
    assert "1/1] fixed" not in program.output

    def ended():
        steps.append(checkpointed_step(out) or steps[-1])
        return "1/1] fixed" in program.output

    program.until(ended)
    program.wait()
    assert steps == sorted(steps) and steps[0] < steps[-1]


def only_run(out):
    store = Store(Folder.open(out))
    (run,) = Results(store, store.study()).runs.values()
    return run
