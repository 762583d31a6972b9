"""Which cues give the label away, whether they hold elsewhere, and what the models make of them."""

from mce.cues.errors import Failures, failures
from mce.cues.findings import Finding, Findings, Sample, audit

__all__ = ["Failures", "Finding", "Findings", "Sample", "audit", "failures"]
