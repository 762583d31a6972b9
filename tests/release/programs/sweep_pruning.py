"""Which threshold for answer pruning is best? A new threshold trains nothing.

    python studies/sweep_pruning.py --dry-run
    python studies/sweep_pruning.py --search w=log:0.01:2    # together with w

Copy this file to declare a study of your own. Every field is also a flag: see --help.
"""

from mce.cli import run_study
from mce.study import Sweep

STUDY = Sweep(
    name="sweep_pruning",
    tasks=["vqa-cp"],
    methods=["mce"],
    space={"prune": "log:1e-5:0.5"},  # the report adds how often the right answer is pruned
    trials=20,
    preset="quick",
)

if __name__ == "__main__":
    raise SystemExit(run_study(STUDY, __doc__.splitlines()[0]))
