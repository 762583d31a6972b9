"""Selectors. Each module here defines one, which a study names by its file."""

from mce.analysis.selectors.best import Selector
from mce.plugins import load_named
from mce.store.layout import Store
from mce.store.state import StudyState


def selector_of(state: StudyState, dataset: str, store: Store) -> Selector:
    return load_named(__name__, state.selector, Selector)(state, dataset, store)
