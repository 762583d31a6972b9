"""Any Optuna sampler, as the user gives it: an object, or the import path of what makes one."""

import copy
import inspect
import warnings

import optuna
from optuna.samplers import BaseSampler
from optuna.trial import TrialState

from mce import plugins
from mce.errors import InputError
from mce.search.sampler import ATTEMPTS, Effective, Sampler
from mce.store.state import SearchState, Suggestion, Trial


def sampler_name(given: object) -> str:
    """Names a sampler for a search's key. A hash at the end stands for its options or its code."""
    if isinstance(given, str):
        if not plugins.is_import_path(given):
            return given
        plugins.load_function(given)
        code = plugins.module_hash(given.partition(":")[0])
        return f"{given}_{code[:8]}" if code else given
    if not isinstance(given, BaseSampler):
        raise InputError(
            f"sampler must be a name or an Optuna sampler, not {given!r}. "
            "For example: sampler=optuna.samplers.QMCSampler(seed=0)"
        )
    return f"{type(given).__module__}:{type(given).__name__}_{plugins.fingerprint(given)[:8]}"


def fresh_sampler(given: object) -> BaseSampler | None:
    """One for a search to use up. None for mce's own names."""
    if isinstance(given, BaseSampler):
        return copy.deepcopy(given)
    if not plugins.is_import_path(str(given)):
        return None
    make = plugins.load_function(str(given))
    try:
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            made = make(seed=0) if "seed" in inspect.signature(make).parameters else make()
    except TypeError as error:
        raise InputError(
            f"--sampler {given} cannot be made ({error}). Name a function of yours that makes it."
        ) from error
    if not isinstance(made, BaseSampler):
        raise InputError(f"--sampler {given} gave a {type(made).__name__}, not an Optuna sampler.")
    return made


class CustomSampler(Sampler):
    """Such a sampler has a state, so it is also asked for settings that are only replayed."""

    keeps_state = True

    def __init__(self, search: SearchState, effective: Effective, sampler: BaseSampler) -> None:
        super().__init__(search, effective)
        self.study.sampler = sampler
        # A sampler with nothing left stops its study, which Optuna allows only inside `optimize`.
        self.study.stop = lambda: None  # type: ignore[method-assign]
        self._asked: dict[int, tuple[optuna.Trial, Suggestion]] = {}

    def uses_results(self, number: int) -> bool:
        return number >= self.search.lag

    def tell(self, trial: Trial, value: float | None, seeds: int) -> None:
        if trial.number not in self._asked:
            super().tell(trial, value, seeds)
            return
        asked, suggestion = self._asked.pop(trial.number)
        same = (suggestion.method, suggestion.params) == (trial.method, trial.params)
        if same and value is not None:
            self.study.tell(asked, value)
        else:
            self.study.tell(asked, state=TrialState.FAIL)
            super().tell(trial, value, seeds)

    def ask(self, number: int) -> Suggestion | None:
        if number < len(self.given):
            return self.given[number]
        for _ in range(ATTEMPTS):
            try:
                asked = self.study.ask()
                method, params = self._draw(asked)
            except (ImportError, ValueError) as error:
                raise InputError(
                    f"The sampler {self.search.sampler} cannot suggest a setting: {error}"
                ) from error
            if self._is_new(method, params):
                self._asked[number] = asked, Suggestion(method=method, params=params, origin="own")
                return self._asked[number][1]
            self.study.tell(asked, state=TrialState.FAIL)
        return None
