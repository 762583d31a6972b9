"""Says how far a folder's studies have come, and frees what they no longer need."""

from collections import Counter

from pyarrow import fs

from mce.analysis.winner import own_folder
from mce.api.places import resolve_out
from mce.errors import DamagedError, InputError
from mce.model.files import ModelFiles
from mce.report import text
from mce.spec import digest, training_key
from mce.store.heartbeat import running
from mce.store.index import file_sizes
from mce.store.layout import Store
from mce.store.state import StudyState


def status(folder: str) -> list[str]:
    """List each study's state, and a running one's steps. It writes nothing."""
    store, lines = _open(folder), []
    beats, files = running(store), file_sizes(store.root / "runs")
    ended = {
        name.partition("/")[0] for name in files if name.endswith(("/dev.json", "/tested.json"))
    }
    started = set((store.root / "running").names())
    for study in sorted({*store.study_ids(), *beats}):
        try:
            state = store.study(study)
        except InputError:
            lines.append(f"{study}  {'preparing its data' if study in beats else 'damaged'}")
            continue
        runs, beat = _runs(state), beats.get(study)
        word = "finished" if state.finished else "running" if beat else "stopped"
        most = "" if state.finished else "at most "
        total = text.count(state.most_runs, "run")
        line = f"{study}  {word}  {len(runs.keys() & ended)} of {most}{total}"
        line += f", {len(state.errors)} failed" * bool(state.errors)
        if word == "running" and beat and beat.seconds_left is not None:
            line += f", about {text.duration(beat.seconds_left)} left"
        lines.append(line)
        for key in sorted(runs.keys() & started) if word == "running" else ():
            if (live := store.live(key)) is not None:
                lines.append(f"  {runs[key]}: step {live.step:,}")
    return lines


def clean(folder: str, remove: bool) -> list[str]:
    """List what can go, and remove it if asked. A study's command makes it again if it needs it."""
    store = _open(folder)
    for study in running(store):
        raise InputError(f"{study} is running. Clean the folder once it has ended.")
    try:
        states = [store.study(study) for study in store.study_ids()]
    except DamagedError as error:
        raise InputError(f"{error} Until then, mce cannot tell what that study needs.") from None
    runs = {key for state in states for key in _runs(state)}
    runs |= {about.reference for state in states for about in state.datasets.values()}
    data = {digest(about.data) for state in states for about in state.datasets.values()}
    # A study that has yet to save its model takes it from its runs' weights.
    unsaved = (s for s in states if ModelFiles.if_whole(own_folder(store.out, s.id)) is None)
    weights = {
        key
        for state in unsaved
        if len(state.datasets) == 1 or not state.finished
        for key in _runs(state)
    }

    def kind_of(parts: list[str]) -> str | None:
        match parts:
            case ["running" | "paused", _, _, *_]:
                return "checkpoints of unfinished runs"
            case ["runs", key, _] if key not in runs:
                return "runs of no study"
            case ["runs", key, name] if name.endswith("weights.safetensors") and key not in weights:
                return "weights of runs, of which saved models have their own copy"
            case ["data", key, _, *_] if key not in data:
                return "data of no study"
            case ["data", _, "features", _, "splits", *_]:
                return "frozen features"
        return None

    sizes, filesystem = Counter[str](), store.root.filesystem
    for file in filesystem.get_file_info(fs.FileSelector(store.root.path, recursive=True)):
        kind = file.is_file and kind_of(file.path.removeprefix(f"{store.root.path}/").split("/"))
        if kind:
            sizes[kind] += file.size
            if remove:
                filesystem.delete_file(file.path)
    lines = [f"{size / 1e6:>10,.1f} MB  {kind}" for kind, size in sizes.most_common()]
    if not sizes:
        return ["There is nothing to free."]
    total = f"{sizes.total() / 1e6:,.1f} MB"
    return [*lines, f"Freed {total}." if remove else f"To free these {total}, add --yes."]


def _open(folder: str) -> Store:
    store = Store(resolve_out(folder))
    if not store.exists():
        raise InputError(f"There is no study in {store.out}. Give a study's --out folder.")
    return store


def _runs(state: StudyState) -> dict[str, str]:
    """Name each of a study's trainings, by key."""
    names = {}
    for search in state.searches:
        for trial in search.trials:
            for run in (*trial.paused.values(), *trial.runs):
                names[training_key(run)] = f"{search.dataset} {text.name(trial)}, in the search"
    for candidate in state.candidates:
        for seed, run in zip(state.seeds, candidate.runs, strict=True):
            names[training_key(run)] = f"{candidate.dataset} {text.name(candidate)}, seed {seed}"
    return names
