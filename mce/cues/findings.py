"""An audit from start to end: find the cues in the training data, then look into the best."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mce.cues.columns import ColumnFinder
from mce.cues.cues import Cue, CueFinder
from mce.cues.examples import Example, examples_of
from mce.cues.pictures import PictureFinder
from mce.cues.places import CONSULTED, Elsewhere, Places
from mce.cues.removal import Leaning, leaning
from mce.cues.search import Match, search
from mce.cues.shortlist import CONSIDERED, DOMINANT, SLIGHT, Candidate, shortlist
from mce.cues.tally import Tally
from mce.cues.weak_model import WeakModel, weak_model
from mce.cues.words import WordFinder
from mce.model.saved import SavedModel
from mce.tasks.own.recipe import Recipe
from mce.tasks.own.table import TableRecipe
from mce.tasks.parquet import ParquetTable
from mce.training.seeds import generator

ROWS_READ = {"table": 50_000, "text": 20_000, "image": 5_000}


@dataclass(frozen=True)
class Finding:
    """A cue and the label that it goes with. `tally` and `counts`, by label, are from training.

    `echoes` are cues in other columns that say the same. `leaning` is on all of them together.
    `elsewhere` is in the dev splits and the groups. `in_tests` is only shown, and decides nothing.
    """

    cue: Cue
    echoes: list[Cue]
    label: str
    tally: Tally
    counts: dict[str, int]
    leaning: Leaning
    elsewhere: list[Elsewhere]
    in_tests: list[Elsewhere]
    examples: list[Example]

    @property
    def failures(self) -> list[Elsewhere]:
        return [each for each in self.elsewhere if each.fails]

    @property
    def fails_in_a_split(self) -> bool:
        return any(not each.is_group for each in self.failures)

    @property
    def dominant(self) -> bool:
        return self.tally.explained >= DOMINANT

    @property
    def unmeasured(self) -> bool:
        return self.cue.unmeasured and self.tally.explained >= SLIGHT

    @property
    def suspect(self) -> bool:
        return bool(self.failures) or self.unmeasured or self.dominant


@dataclass(frozen=True)
class Findings:
    """Of the cues `tried`, so many are `beyond_chance`, and the best of those are `listed`.

    `removal` says how a cue is taken away. Of the splits in `sampled`, only so many rows were read.
    """

    listed: list[Finding]
    tried: int
    beyond_chance: int
    removal: str
    sampled: dict[str, int]
    inputs: list[str]
    weak: WeakModel


class Shortlisted(NamedTuple):
    """The `best` of the `matches` beyond chance, and the rows in which they were sought."""

    finder: CueFinder
    splits: dict[str, pa.Table]
    matches: list[Match]
    best: list[Candidate]


def shortlisted(model: SavedModel, group_names: Sequence[str]) -> Shortlisted:
    """Find and rank the cues in the model's data, without reading a test split."""
    recipe, tables = model.own_task.recipe, model.data.tables(model.data.require().files)
    splits = {name: read_rows(recipe, tables[name]) for name in CONSULTED if name in tables}
    train, labels = splits["train"], splits["train"]["label"].to_numpy()
    finder = finder_for(recipe, train)
    matches = search(finder.cues, finder.find(finder.cues, train), labels, len(recipe.labels))
    places = Places(splits, recipe.labels, group_names)
    best = shortlist(_candidates(matches[:CONSIDERED], finder, splits, places), labels)
    return Shortlisted(finder, splits, matches, best)


def audit(model: SavedModel, group_names: Sequence[str] = ()) -> Findings:
    finder, splits, matches, best = shortlisted(model, group_names)
    tables = model.data.tables(model.data.require().files)
    recipe = model.own_task.recipe
    tests = {name: read_rows(recipe, table) for name, table in tables.items() if name not in splits}
    return Findings(
        listed=[_look_into(candidate, model, finder, splits, tests) for candidate in best],
        tried=len(finder.cues),
        beyond_chance=len(matches),
        removal=finder.removal,
        sampled={
            name: len(rows)
            for name, rows in (splits | tests).items()
            if len(rows) < len(tables[name])
        },
        inputs=recipe.inputs,
        weak=weak_model(model, tables, finder, [candidate.match for candidate in best]),
    )


def read_rows(recipe: Recipe, table: ParquetTable) -> pa.Table:
    """Read a split, or a fixed sample of a large one. The tests need one row of each subject."""
    chosen, subjects = generator(0, "audit").permutation(len(table)), table.read(["subject"])
    if subjects.num_columns:
        _, first = np.unique(subjects["subject"].to_numpy()[chosen], return_index=True)
        chosen = chosen[np.sort(first)]
    return table.take(np.sort(chosen[: ROWS_READ[recipe.kind]])).combine_chunks()


def finder_for(recipe: Recipe, train: pa.Table) -> CueFinder:
    if isinstance(recipe, TableRecipe):
        return ColumnFinder(recipe.inputs, recipe.columns, train)
    return WordFinder(recipe.inputs, train) if recipe.kind == "text" else PictureFinder(train)


def _candidates(
    matches: list[Match], finder: CueFinder, splits: dict[str, pa.Table], places: Places
) -> Iterator[Candidate]:
    cues = [match.cue for match in matches]
    by_split = {split: finder.find(cues, rows) for split, rows in splits.items()}
    for match in matches:
        holders = {split: next(found) for split, found in by_split.items()}
        yield Candidate(match, holders, places.compare(holders, match.label, match.tally))


def _look_into(
    candidate: Candidate,
    model: SavedModel,
    finder: CueFinder,
    splits: dict[str, pa.Table],
    tests: dict[str, pa.Table],
) -> Finding:
    cue, label, tally, counts = candidate.match
    names, holders = model.own_task.recipe.labels, candidate.holders
    failing = [each.place for each in candidate.elsewhere if each.fails and not each.is_group]
    shown = {split: (splits[split], holders[split].having) for split in (*failing, *splits)}
    in_tests = {split: next(finder.find([cue], rows)) for split, rows in tests.items()}
    return Finding(
        cue=cue,
        echoes=candidate.echoes,
        label=names[label],
        tally=tally,
        counts=dict(zip(names, counts.tolist(), strict=True)),
        leaning=leaning(model, finder, [cue, *candidate.echoes], label, splits, holders),
        elsewhere=candidate.elsewhere,
        in_tests=Places(tests, names, ()).compare(in_tests, label, tally),
        examples=examples_of(finder, cue, label, shown, names),
    )
