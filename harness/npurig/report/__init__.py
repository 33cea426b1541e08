"""The HTML report of a run."""

from npurig.report._page import write_report

__all__ = ["write_report"]
