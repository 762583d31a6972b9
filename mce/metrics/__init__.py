"""Stored outputs in, numbers out."""
