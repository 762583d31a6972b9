"""What fits a run. A method names its estimator, which is a module here or a user's class."""

from mce.estimators.base import Estimator
from mce.methods import get_method
from mce.plugins import load_named


def estimator_of(method: str) -> Estimator:
    return load_named(__name__, get_method(method).estimator, Estimator)()  # type: ignore[type-abstract]
