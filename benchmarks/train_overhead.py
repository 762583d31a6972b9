"""The time that Ray Train and Ray Data add to one quick run of `mce`.

python benchmarks/train_overhead.py
"""

import os
import sys
import tempfile

from measure import measure

from mce.storage import Folder
from mce.study.results import Results
from mce.study.store import Store


def main() -> None:
    os.environ["WANDB_MODE"] = "disabled"
    print("layout        whole command  training  the rest")
    for flags in ([], ["--workers", "1"], ["--workers", "2"]):
        with tempfile.TemporaryDirectory() as out, open(os.devnull, "w") as quiet:
            command = [sys.executable, "-m", "mce", "train", "--out", out, *flags]
            whole = measure(command, quiet, interval=None).seconds
            store = Store(Folder.open(out))
            (run,) = Results(store, store.study()).runs.values()
        layout = " ".join(flags) or "no Ray"
        print(f"{layout:<12} {whole:>12.0f} s {run.seconds:>7.0f} s {whole - run.seconds:>7.0f} s")


if __name__ == "__main__":
    main()
