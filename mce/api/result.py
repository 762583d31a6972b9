"""What a study gives back in Python."""

import functools
import io
from collections.abc import Sequence

import pandas as pd

from mce.analysis.results import Results
from mce.analysis.winner import study_model
from mce.api.model import Model
from mce.api.notebook import plain_console
from mce.model.saved import SavedModel
from mce.report import audit, exports, html
from mce.report.sections import verdicts
from mce.report.terminal import print_audit, print_results
from mce.report.warnings import data_warnings, warning_texts


class StudyResult:
    """A study's numbers, verdict and model. It shows its tables in a notebook, or when printed."""

    def __init__(
        self, results: Results, while_running: Sequence[str] = (), device: str | None = None
    ) -> None:
        self._results, self._audit = results, audit.read_summary(results)
        self._while_running, self._device = while_running, device

    @functools.cached_property
    def warnings(self) -> list[str]:
        """Every warning about the study's data, runs and results."""
        stored = warning_texts if self._audit is None else data_warnings
        return list(dict.fromkeys([*stored(self._results), *self._while_running]))

    @functools.cached_property
    def results(self) -> pd.DataFrame:
        """`results.parquet`: a row for each run, split and metric."""
        return pd.read_parquet(io.BytesIO(exports.results_parquet(self._results)))

    @property
    def verdict(self) -> str:
        """What was found, in a few sentences."""
        if self._audit is not None:
            return self._audit.verdict
        return "\n".join(verdicts(self._results))

    @functools.cached_property
    def model(self) -> Model:
        """This study's winner, even if a later study has saved its own in the same `out`."""
        return Model(
            SavedModel.build(study_model(self._results), self._results.store, self._device)
        )

    def __repr__(self) -> str:
        console = plain_console()
        with console.capture() as printed:
            if self._audit is None:
                print_results(console, self._results)
            else:
                print_audit(console, self._audit.tables, self._audit.verdict)
                console.print(audit.next_text(self._audit))
        return printed.get().strip()

    def _repr_html_(self) -> str:
        return html.fragment(self._results) if self._audit is None else audit.fragment(self._audit)
