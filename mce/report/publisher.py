"""Writes a finished study's outputs, of which its design picks some."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rich.console import Console

from mce.analysis import ranking
from mce.analysis.results import Results
from mce.analysis.winner import own_folder, save_model, winning_model
from mce.cues import Sample, audit, failures
from mce.model.files import ModelFiles
from mce.model.saved import SavedModel
from mce.report import audit as audit_report
from mce.report.figure import Picture
from mce.report.files import write_files
from mce.report.proof import measure_flips
from mce.report.terminal import print_audit, print_results
from mce.tasks.source import Source


@dataclass
class Publisher:
    """`sources` are the data sets as they were read, and `warned` the warnings already printed."""

    results: Results
    console: Console
    show_tables: bool = True
    sources: Sequence[Source] = ()
    warned: Sequence[str] = ()
    device: str | None = None
    pictures: list[Picture] = field(default_factory=list)

    def report(self) -> None:
        if self.sources:  # only a study's own command runs its models
            measure_flips(self.results, self.device)
        if self.show_tables:
            print_results(self.console, self.results, self.warned)
        written, out = write_files(self.results), self.results.store.out
        self.pictures = written.pictures
        self.console.print(f"\n{'Report':<8}{out}/report.html\n{'Runs':<8}{out}/results.parquet")
        self.console.print(f"{'More':<8}{written.folder} (Markdown, CSV, LaTeX, figures)")

    def model(self) -> ModelFiles | None:
        """Save the winner, if the study has one, and only one data set."""
        results, store, best = self.results, self.results.store, ranking.winner(self.results)
        if best is None or len(self.sources) > 1:
            return None
        model = winning_model(results, best, self.sources[0].recipe)
        earlier = save_model(store, model)
        by = "the best" if results.state.selector == "best" else "chosen by"
        chosen = f"{best.spec.method}, {model.card.seeds}, {by} {results.objective}"
        self.console.print(f"{'Model':<8}{store.out}/model ({chosen})")
        if earlier is not None:
            kept = own_folder(store.out, earlier)
            self.console.print(
                f"{'':<8}It takes the place of the model of {earlier}, which is in {kept}"
            )
        return model

    def audit(self) -> None:
        results, (source,) = self.results, self.sources
        write_files(results)
        files = self.model()
        assert files is not None
        findings = audit(SavedModel.build(files, results.store, self.device), source.group_names)
        self._print_audit(audit_report.write(results, findings), "scores.parquet")

    def failures(self, settings: Mapping[str, object]) -> None:
        """Audit the predictions in the data. `settings` name the encoder of any pictures."""
        (about,) = self.results.state.datasets.values()
        sample = Sample.of(self.results.store.data(about.data), about.task, settings)
        self._print_audit(audit_report.write_failures(self.results, failures(sample)))

    def _print_audit(self, summary: audit_report.Summary, scores: str = "") -> None:
        if self.show_tables:
            print_audit(self.console, summary.tables, summary.verdict)
        out = self.results.store.out
        self.console.print(
            f"\n{'Audit':<8}{out}/audit.html" + f"\n{'Scores':<8}{out}/{scores}" * bool(scores)
        )
        if self.show_tables:
            self.console.print(audit_report.next_text(summary))
