from mce.engine.resources import Layout
from mce.storage import Folder
from mce.store.layout import Store
from mce.study import Ablation
from tests.building import prepare_data


def prepared(task, out, data=None):
    """A task's smoke data, ready in a new store."""
    plan = Ablation(tasks=[task], methods=["none"], preset="smoke", data=data and str(data)).plan()
    store = Store(Folder.open(out))
    prepare_data(plan, store, Layout(), print)
    return store.data(plan.configs.datasets[task].source.fingerprint)


def recipe_for(classes):
    """One that suits both images and text."""
    common = {"labels": list(map(str, range(classes))), "inputs": ["input"], "weak_steps": 1}
    return common | {"words": [], "side": 32, "content": ""}
