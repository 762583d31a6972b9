"""The one training loop, and the parts that feed it."""
