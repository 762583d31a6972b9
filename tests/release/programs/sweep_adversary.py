"""The adversary has no universal default: search w and its weight together.

    python studies/sweep_adversary.py --dry-run
    ray job submit -- python studies/sweep_adversary.py --preset paper

Copy this file to declare a study of your own. Every field is also a flag: see --help.
"""

from mce.cli import run_study
from mce.study import Sweep

STUDY = Sweep(
    name="sweep_adversary",
    tasks=["mnist-background"],
    methods=["adversary"],
    space={"w": "log:0.01:2", "adversary_weight": "log:0.002:0.3"},
    preset="quick",
)

if __name__ == "__main__":
    raise SystemExit(run_study(STUDY, __doc__.splitlines()[0]))
