"""What `--help` ends with. Asking the packages for their tasks and methods would load torch."""

import pkgutil
import textwrap
from pathlib import Path

TASKS = {
    "your own data": "image, text, table",
    "the paper's": "mnist-background, mnist-patch, mnist-split, mnli, imagenet-animals, vqa-cp",
    "Coloured MNIST": "mnist-colour, mnist-colour-0.5, mnist-colour-2, mnist-colour-5",
}
EXAMPLES = {
    "auto": [
        "mce auto --task image --data photos/",
        "mce auto --task table --data loans.csv --group sex --max-id-loss 5",
    ],
    "train": [
        "mce train --task mnist-patch --set w=0.5",
        "mce train --task text --data reviews.csv --input review --label stars",
    ],
    "sweep": [
        "mce sweep --search w=log:0.01:2 --trials 12",
        "mce sweep --task table --data loans.csv --search model=mine:small,mine:large",
    ],
    "ablate": [
        "mce ablate --task mnist-split --method mce no-ci --seeds 5",
        "mce ablate --task mnist-patch --vary w=0.05,0.2,1 inner_classifier=true,false",
        "mce ablate --task table --data loans.csv --group sex --select worst-group",
    ],
    "audit": ["mce audit --task image --data photos/"],
    "status": ["mce status results/sweep"],
    "clean": ["mce clean results/sweep"],
    "report": ["mce report results/sweep"],
    "predict": [
        "mce predict results/ablate --data new.csv --out labels.csv",
        "mce predict results/ablate --export model.pt2",
    ],
}


def epilog(command: str) -> str:
    """For a command, or for `mce` itself."""
    examples = EXAMPLES.get(command) or [each[0] for each in EXAMPLES.values()]
    shown = "\n  ".join(["examples:", *examples])
    return (
        shown if command in ("report", "predict", "status", "clean") else f"{choices()}\n\n{shown}"
    )


def choices() -> str:
    """A method is named after its file."""
    files = pkgutil.iter_modules([str(Path(__file__).parent.parent / "methods")])
    names = [file.name for file in files if file.name not in ("base", "twins", "reference")]
    methods = ", ".join(names).replace("_", "-")
    tasks = [_wrapped(f"{kind}: {names}") for kind, names in TASKS.items()]
    own = _wrapped("or your own, as package.module:Class")
    return "\n".join(["tasks:", *tasks, own, "", "methods:", _wrapped(methods), own])


def _wrapped(text: str) -> str:
    return textwrap.fill(
        text, 78, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
    )
