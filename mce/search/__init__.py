"""Searches: samplers suggest configs, and pruners decide how much training each gets."""
