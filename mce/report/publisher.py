"""Writes a finished study's outputs, of which its design picks some."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rich.console import Console

from mce.analysis import ranking
from mce.analysis.results import Results
from mce.analysis.winner import model_of, own_folder, save_model, winning_model
from mce.cues import audit
from mce.cues.reliance import Reliance, measure_reliance, store_reliance, stored_reliance
from mce.model.files import ModelFiles
from mce.model.saved import SavedModel
from mce.report import audit as audit_report
from mce.report.figure import Picture
from mce.report.files import write_files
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
        by = "the best" if results.state.max_id_loss is None else "chosen by"
        chosen = f"{best.spec.method}, {model.card.seeds}, {by} {results.objective}"
        self.console.print(f"{'Model':<8}{store.out}/model ({chosen})")
        if earlier is not None:
            kept = own_folder(store.out, earlier)
            self.console.print(
                f"{'':<8}It takes the place of the model of {earlier}, which is in {kept}"
            )
        return model

    def reliance(self) -> None:
        """Measure how much plain training and the chosen model rely on each of the data's cues."""
        results, store, (source, *others) = self.results, self.results.store, self.sources
        choice = ranking.limited_choice(results, next(iter(results.state.datasets)))
        if choice is None or others or source.overview is None:
            return
        runs = [
            ranking.best_seed(results, candidate) for candidate in (choice.plain, choice.winner)
        ]
        stored, names = stored_reliance(store, results.state.id), [run.spec.id for run in runs]
        if stored is not None and stored.models == names:
            return
        self.console.print(
            f"{'Audit':<8}finding the cues in the data, and what the models make of them"
        )
        distinct = dict(zip(names, runs, strict=True)).values()
        models = [SavedModel.build(model_of(results, run), store, self.device) for run in distinct]
        cues = measure_reliance(models[0], models[-1], source.group_names)
        store_reliance(store, results.state.id, Reliance(models=names, cues=cues))

    def audit(self) -> None:
        results, out, (source,) = self.results, self.results.store.out, self.sources
        write_files(results)
        files = self.model()
        assert files is not None
        findings = audit(SavedModel.build(files, results.store, self.device), source.group_names)
        summary = audit_report.write(results, findings, source.train_groups > 0)
        if self.show_tables:
            print_audit(self.console, summary.tables, summary.verdict)
        self.console.print(f"\n{'Audit':<8}{out}/audit.html\n{'Scores':<8}{out}/scores.parquet")
        if self.show_tables:
            self.console.print(audit_report.next_text(summary))
