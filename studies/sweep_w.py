"""Which weight w on the low-capacity model's own loss is best out of domain?

    python studies/sweep_w.py --dry-run
    ray job submit -- python studies/sweep_w.py --preset paper

Copy this file to declare a study of your own. Every field is also a flag: see --help.
"""

from mce.cli import run_study
from mce.study import Sweep

STUDY = Sweep(
    name="sweep_w",
    tasks=["mnist-background"],
    methods=["mce"],
    space={"w": "log:0.01:2"},  # the paper's w = 0.2 first, then six points over the range
    preset="quick",
)

if __name__ == "__main__":
    raise SystemExit(run_study(STUDY, __doc__.splitlines()[0]))
