"""The `mce` command, and the same flags for the scripts in `studies/`."""

import argparse
import contextlib
import gc
import sys
import threading
from collections.abc import Callable, Iterator, Sequence

from mce.api.options import data_options, design_with, layout_of, with_file
from mce.cli import flags, help_text, stopping
from mce.designs.ablate import Ablation
from mce.designs.audit import Audit
from mce.designs.auto import Auto
from mce.designs.base import Design
from mce.designs.sweep import Sweep
from mce.designs.train import SingleRun
from mce.errors import InputError

__all__ = ["main", "run_study"]

COMMANDS = {d.command: d for d in (Auto(), SingleRun(), Sweep(), Ablation(), Audit())}


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 when all ran, 1 when runs failed, 2 for bad input."""
    about = "Train models that ignore dataset shortcuts."
    parser = flags.Parser(prog="mce", description=about, epilog=help_text.epilog("mce"))
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, about: str) -> argparse.ArgumentParser:
        epilog = help_text.epilog(name)
        return commands.add_parser(name, help=about, description=about, epilog=epilog)

    for name, design in COMMANDS.items():
        about = (design.__doc__ or "").partition("\n")[0].rstrip(".")
        flags.add_study_flags(add_command(name, about[0].lower() + about[1:]), design)
    report = add_command("report", "rebuild a study's tables, figures and W&B view from its folder")
    report.add_argument("folder", metavar="DIR", help="the study's --out")
    report.add_argument("--study", metavar="ID", help="which study there (default: the latest)")
    about = "label new files with a study's winning model, or export it"
    flags.add_predict_flags(add_command("predict", about))
    status = add_command("status", "list a folder's studies, and show how far each has come")
    clean = add_command("clean", "free the space that no report or saved model needs")
    for command in (status, clean):
        command.add_argument("folder", metavar="DIR", help="the studies' --out")
    clean.add_argument("--yes", action="store_true", help="remove it, and not only list it")

    args = parser.parse_args(argv)
    if args.command in ("status", "clean"):
        return _guarded(lambda: _housekeeping(args))
    if args.command == "predict":
        return _guarded(lambda: _predict(args))
    if args.command == "report":
        return _guarded(lambda: _report(args))
    return _guarded(lambda: _run(COMMANDS[args.command], args))


def run_study(
    study: Design, description: str | None = None, argv: Sequence[str] | None = None
) -> int:
    """Run a script's study on Ray, with the command line on top, and return the exit status."""
    parser = flags.Parser(description=description, epilog=help_text.choices())
    flags.add_study_flags(parser, study)
    args = parser.parse_args(argv)
    return _guarded(lambda: _run(study, args, executor="ray"))


@contextlib.contextmanager
def _loading() -> Iterator[None]:
    """Or the collector would keep scanning torch's objects: as they load, later and at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _run(declared: Design, args: argparse.Namespace, executor: str = "auto") -> int:
    declared, options = with_file(declared, flags.options(args, declared))
    design, layout = design_with(declared, options), layout_of(options, executor)
    # These load torch, so only after the flags have passed.
    with _loading():
        from mce.api import runner
        from mce.report.terminal import make_console

    results, tracebacks, _ = runner.run(design, layout, make_console(), show_tables=True)
    for traceback in tracebacks:
        print(f"\n{traceback}", file=sys.stderr)
    return 1 if results.failures() and not design.dry_run else 0


def _report(args: argparse.Namespace) -> int:
    with _loading():
        from mce.api import runner
        from mce.report.terminal import make_console

    runner.report(args.folder, args.study, make_console())
    return 0


def _housekeeping(args: argparse.Namespace) -> int:
    with _loading():
        from mce.api import housekeeping

    is_status = args.command == "status"
    lines = (
        housekeeping.status(args.folder) if is_status else housekeeping.clean(args.folder, args.yes)
    )
    print("\n".join(lines))
    return 0


def _predict(args: argparse.Namespace) -> int:
    from mce.cli.predict import predict

    data, *more = args.data or [None]
    if more:
        raise InputError("`mce predict` takes one --data. Run it once for each.")
    stated = data_options({name: value for name, value in vars(args).items() if value})
    return predict(
        args.folder,
        data,
        stated,
        args.out,
        args.export,
        args.study,
        args.gpus_per_worker,
        args.decision_threshold,
        args.positive,
    )


def _guarded(command: Callable[[], int]) -> int:
    kept = "Finished runs are stored; the same command goes on from them."
    interrupted, terminated = f"\nInterrupted. {kept}", threading.Event()
    try:
        with stopping.sigterm_interrupts(terminated, last_words=interrupted):
            return command()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(interrupted, file=sys.stderr)
        return stopping.TERMINATED if terminated.is_set() else 130
    except OSError as error:
        print(f"Error: {error}. {kept}", file=sys.stderr)
        return 1
