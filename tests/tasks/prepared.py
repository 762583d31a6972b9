from mce.engine.launch import prepare_data
from mce.engine.resources import Layout
from mce.storage import Folder
from mce.study import Ablation
from mce.study.plan import Plan
from mce.study.store import Store


def prepared(task, out, data=None):
    """A task's smoke data, ready in a new store."""
    plan = Plan(Ablation(tasks=[task], methods=["none"], preset="smoke", data=data and str(data)))
    store = Store(Folder.open(out))
    prepare_data(plan, store, Layout(), print)
    return store.data(plan.sources[task].fingerprint)


def recipe_for(classes):
    """One that suits both images and text."""
    common = {"labels": list(map(str, range(classes))), "inputs": ["input"], "weak_steps": 1}
    return common | {"words": [], "side": 32, "content": ""}
