"""Findings: each detector is a function that reads a Run, and says at which line some trouble began."""

from tinygrad_edu.debug.findings.dtypes import dtype_drift
from tinygrad_edu.debug.findings.finding import Finding
from tinygrad_edu.debug.run import Run

__all__ = ["Finding", "diagnose"]

_DETECTORS = [dtype_drift]


def diagnose(run: Run) -> list[Finding]:
    return [finding for detector in _DETECTORS for finding in detector(run)]
