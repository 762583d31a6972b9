"""What is pinned of commit a4e9552. Paths start in `written.tar.gz` and `second.tar.gz`."""

from tests.release.cases import IMAGE, TABLE, TEXT

FROZEN_TEXT = f"{TEXT} --set freeze=true model=bert max_tokens=16"
# By its --out, the command that wrote each store.
STORES = {
    "frozen": f"ablate {FROZEN_TEXT} --method no-ci product",
    "frozen-image": f"train {IMAGE} freeze=true model=vit",
    "auto": f"auto {TABLE} --tune-on inferred --average-seeds",
    "auto-groups": f"auto {TABLE} --group group --method group-dro --trials 1",
    "halved": f"sweep {TABLE} --halving --trials 3 --metric sklearn.metrics:matthews_corrcoef",
    "audit": f"audit {TABLE}",
}
# Of these only the model folder is kept.
MODELS = {
    "from-head": f"train {IMAGE} from_head=true model=vit",
    "frozen-resnet": f"train {IMAGE} freeze=true model=resnet low_layer=1 low_weight=0.5",
    "averaged-heads": f"ablate {FROZEN_TEXT} --method no-ci --average-seeds",
    "function": f"train {TABLE} model=own_models:build",
}
# By each saved model, what it labels.
NEW_DATA = dict.fromkeys(["auto", "auto-groups", "halved", "audit", "function"], "table.csv")
NEW_DATA |= dict.fromkeys(["frozen", "averaged-heads"], "text.csv")
NEW_DATA |= dict.fromkeys(["frozen-image", "from-head", "frozen-resnet"], "image")

# The flags that this release's docs added.
COMMANDS = [
    "auto --task table --data table.csv --select balanced-accuracy --max-id-loss 5",
    "auto --task table --data adult.data --group 10 --max-id-loss 6 --average-seeds --trials 2",
    "auto --task mnist-patch --method mce lff --search alpha=log:0.001:1 --set lr=0.02 --all-seeds",
    "sweep --search low_weight=0.25,0.5,0.75,1 --sampler grid",
    "sweep --sampler optuna.samplers:QMCSampler --minutes 5 --halving",
    "sweep --no-halving --tune-on inferred --set keep_best=true",
    "ablate --task mnist-colour --method lff xrm dfr product --select f1",
    "sweep --task image --data image --set freeze=true model=vit --search low_layer=0,1,2,3",
    "train --task image --data image --set from_head=true augment=true model=vit",
    "train --task table --data train=table.csv --label y --drop id --keep-together id "
    "--holdout ward=A --header yes --metric sklearn.metrics:matthews_corrcoef",
]
