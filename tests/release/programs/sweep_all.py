"""One search over the methods, each with its own parameters.

    python studies/sweep_all.py --dry-run
    ray job submit -- python studies/sweep_all.py --preset paper

Copy this file to declare a study of your own. Every field is also a flag: see --help.
"""

from mce.cli import run_study
from mce.study import Sweep

STUDY = Sweep(
    name="sweep_all",
    tasks=["mnist-background"],
    methods=["mce", "no-ci", "no-bp", "adversary"],
    # A range applies to the methods that have the setting. "mce.w" would apply to one.
    space={"w": "log:0.01:2", "alpha": "log:1e-4:0.1", "adversary_weight": "log:0.002:0.3"},
    preset="quick",
)

if __name__ == "__main__":
    raise SystemExit(run_study(STUDY, __doc__.splitlines()[0]))
