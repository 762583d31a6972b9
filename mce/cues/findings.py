"""An audit from start to end: find the cues in the training data, then look into the best."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from mce.cues.column_pairs import PairFinder
from mce.cues.columns import ColumnFinder
from mce.cues.cues import Cue, CueFinder, Holders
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
from mce.store.data import StoredData
from mce.store.features import StoredFeatures
from mce.tasks import get_task
from mce.tasks.own.data import OwnData
from mce.tasks.own.layers import EDGE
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
    `marks` say which rows have a cue that no flag can name.
    """

    cue: Cue
    echoes: list[Cue]
    label: str
    tally: Tally
    counts: dict[str, int]
    leaning: Leaning | None
    elsewhere: list[Elsewhere]
    in_tests: list[Elsewhere]
    examples: list[Example]
    marks: pa.Table | None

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
    dominant_columns: list[str]
    weak: WeakModel


class Sample(NamedTuple):
    """Holds a user's prepared data, and the stored features of its pictures, if there are any."""

    data: StoredData
    recipe: Recipe
    features: StoredFeatures | None

    @classmethod
    def of(cls, data: StoredData, task: str, settings: Mapping[str, object]) -> Self:
        parts = get_task(task)
        assert isinstance(parts.data, OwnData)
        recipe = parts.data.recipe_type.model_validate(data.require().recipe)
        return cls(data, recipe, data.features(parts, settings) if task == "image" else None)

    @property
    def tables(self) -> dict[str, ParquetTable]:
        return self.data.tables(self.data.require().files)

    def rows(self, split: str) -> pa.Table:
        """Read a split, or a fixed sample of a large one.

        The tests need one row of each subject.
        """
        table, subjects = self.tables[split], self.data.subjects(split)
        chosen = generator(0, "audit").permutation(len(table))
        if subjects is not None:
            chosen = chosen[np.sort(np.unique(subjects[chosen], return_index=True)[1])]
        return self.take(split, np.sort(chosen[: ROWS_READ[self.recipe.kind]]))

    def take(self, split: str, chosen: np.ndarray) -> pa.Table:
        rows = self.tables[split].take(chosen)
        if (
            self.features is not None
            and (edges := self.features.table(split).take(chosen, [EDGE])).num_columns
        ):
            rows = rows.append_column(EDGE, edges[EDGE])
        return rows.combine_chunks()

    def finder(self, train: pa.Table) -> CueFinder:
        recipe = self.recipe
        if isinstance(recipe, TableRecipe):
            names, parts = zip(*recipe.parts, strict=True)
            return PairFinder(ColumnFinder(names, recipe.columns, train, parts), train)
        is_text = recipe.kind == "text"
        return WordFinder(recipe.inputs, train, recipe.labels) if is_text else PictureFinder(train)


def audit(model: SavedModel, group_names: Sequence[str] = ()) -> Findings:
    sample = Sample.of(model.data, model.card.spec.task, model.card.spec.settings)
    recipe, tables = sample.recipe, sample.tables
    splits = {name: sample.rows(name) for name in CONSULTED if name in tables}
    tests = {name: sample.rows(name) for name in tables if name not in splits}
    finder, labels = sample.finder(splits["train"]), splits["train"]["label"].to_numpy()
    holders = finder.find(finder.cues, splits["train"])
    matches = search(finder.cues, holders, labels, len(recipe.labels), finder.tried)
    places = Places(splits, recipe.labels, group_names)
    best = shortlist(_candidates(matches[:CONSIDERED], finder, splits, places), labels)
    cues = [candidate.match.cue for candidate in best]
    in_tests = {split: finder.find(cues, rows) for split, rows in tests.items()}
    dominant = (m.cue.column for m in matches if m.tally.explained >= DOMINANT)
    return Findings(
        listed=[
            _look_into(
                candidate, model, finder, splits, tests, {s: next(h) for s, h in in_tests.items()}
            )
            for candidate in best
        ],
        tried=finder.tried,
        beyond_chance=len(matches),
        removal=finder.removal,
        sampled={
            name: len(rows)
            for name, rows in (splits | tests).items()
            if len(rows) < len(tables[name])
        },
        inputs=recipe.inputs,
        dominant_columns=list(dict.fromkeys(filter(None, dominant))),
        weak=weak_model(
            model, tables, sample.take, finder, [candidate.match for candidate in best]
        ),
    )


def marks(splits: Mapping[str, pa.Table], holders: Mapping[str, Holders]) -> pa.Table:
    """Say of each row that was read whether it has a cue, in the form that `--join` takes."""
    parts = []
    for split, rows in splits.items():
        has = np.isin(np.arange(len(rows)), holders[split].having).astype(np.int8)
        parts.append(pa.table({"manifest": rows["in"], "row": rows["row"], "cue": has}))
    return pa.concat_tables(parts)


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
    in_tests: dict[str, Holders],
) -> Finding:
    cue, label, tally, counts = candidate.match
    names, holders = model.own_task.recipe.labels, candidate.holders
    failing = [each.place for each in candidate.elsewhere if each.fails and not each.is_group]
    shown = {split: (splits[split], holders[split].having) for split in (*failing, *splits)}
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
        marks=None if cue.flags else marks(splits | tests, {**holders, **in_tests}),
    )
