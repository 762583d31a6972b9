"""Holds the training loop, and the parts that feed it."""
