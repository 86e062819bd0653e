"""Ask and tell; the journal; running simulators."""

from botorch_feasible.study.study import Study

__all__ = ["Study"]
