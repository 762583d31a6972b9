"""Pruners. Each module here but `base` defines one, which a search names by its file."""
