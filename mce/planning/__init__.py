"""The parts from which a design makes its plan. Nothing here reads a store."""

from mce.planning.cells import factorial_cells
from mce.planning.configs import Configs
from mce.planning.datasets import Dataset, data_settings, read_datasets
from mce.planning.overrides import fixed_settings, settings_at
from mce.planning.plan import Plan, make_plan
from mce.planning.searches import make_search
from mce.planning.spaces import equal_ranges, method_ranges, search_spaces, training_ranges

__all__ = [
    "Configs",
    "Dataset",
    "Plan",
    "data_settings",
    "equal_ranges",
    "factorial_cells",
    "fixed_settings",
    "make_plan",
    "make_search",
    "method_ranges",
    "read_datasets",
    "search_spaces",
    "settings_at",
    "training_ranges",
]
