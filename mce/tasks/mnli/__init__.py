"""Textual entailment (section 4.3)."""

from mce.tasks.mnli.task import MNLI

TASKS = {"mnli": MNLI}
