"""The only code that imports Ray: Tune, Train and Data."""
