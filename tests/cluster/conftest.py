from tests.engine.conftest import unbroken  # noqa: F401  (the local study, as a fixture)
