"""The HTML report of one run, or of several."""

from npurig.report._merge import merge_reports
from npurig.report._page import write_report

__all__ = ["merge_reports", "write_report"]
