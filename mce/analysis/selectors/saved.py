"""Stands by the choice that a study's saved model records, whatever rule made it."""

import contextlib

from mce.analysis.results import Results
from mce.analysis.selectors.trade_off import Scale, TradeOff
from mce.errors import DamagedError
from mce.model.files import read_card
from mce.store.records import Run
from mce.store.state import Candidate


class Saved(TradeOff):
    def pick(self, scale: Scale, candidates: list[Candidate]) -> Candidate:
        run_id = self._saved_run()
        saved = (candidate for candidate in candidates if run_id in candidate.runs)
        return next(saved, None) or super().pick(scale, candidates)

    def best_seed(self, results: Results, candidate: Candidate, split: str) -> Run:
        run_id = self._saved_run()
        is_saved = run_id in candidate.runs
        return results.runs[run_id] if is_saved else super().best_seed(results, candidate, split)

    def _saved_run(self) -> str:
        with contextlib.suppress(DamagedError):
            card = read_card(self.store.out / "studies" / self.state.id / "model")
            return card.spec.id if card else ""
        return ""
