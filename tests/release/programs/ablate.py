"""The paper's Table 1: its six methods on the three MNIST tasks. --trials N tunes each.

    python studies/ablate.py --dry-run
    ray job submit -- python studies/ablate.py --preset paper

Copy this file to declare a study of your own. Every field is also a flag: see --help.
"""

from mce.cli import run_study
from mce.study import Ablation

STUDY = Ablation(
    name="ablate",
    tasks=["mnist-background", "mnist-patch", "mnist-split"],
    methods=["mce", "no-ci", "no-bp", "adversary", "none", "pretrained-bias"],
    preset="quick",
)

if __name__ == "__main__":
    raise SystemExit(run_study(STUDY, __doc__.splitlines()[0]))
