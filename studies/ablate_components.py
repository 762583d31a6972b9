"""Which parts of the paper's method matter? Each row changes one, on the Patch task.

    python studies/ablate_components.py --dry-run
    ray job submit -- python studies/ablate_components.py --preset paper

Copy this file to declare a study of your own. Every field but `rows` is also a flag: see --help.
"""

from mce.cli import run_study
from mce.study import Ablation

STUDY = Ablation(
    name="ablate_components",
    tasks=["mnist-patch"],
    methods=["mce"],
    rows={
        "whole method": {},  # the others are compared with the first
        "w = 0": {"w": 0},
        "no inner classifier": {"inner_classifier": False},
        "no inner gradient": {"inner_gradient": False},
        "no stratified batches": {"stratify": False},
        "narrow weak model": {"low_width": 8},
    },
    preset="quick",
)

if __name__ == "__main__":
    raise SystemExit(run_study(STUDY, __doc__.splitlines()[0]))
