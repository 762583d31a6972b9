"""How small can the inner penalty α be before training stops being smooth?

    python studies/sweep_alpha.py --dry-run
    ray job submit -- python studies/sweep_alpha.py --preset paper

Copy this file to declare a study of your own. Every field is also a flag: see --help.
"""

from mce.cli import run_study
from mce.study import Sweep

STUDY = Sweep(
    name="sweep_alpha",
    tasks=["mnist-background"],
    methods=["mce"],
    space={"alpha": "log:1e-5:1"},  # the report adds smoothness and failed solves
    preset="quick",
)

if __name__ == "__main__":
    raise SystemExit(run_study(STUDY, __doc__.splitlines()[0]))
