"""Which cues give the label away, whether they hold elsewhere, and what the models make of them."""

from mce.cues.findings import Finding, Findings, audit

__all__ = ["Finding", "Findings", "audit"]
