"""The HTML report of one run, or of several."""

from npurig.report.merge import merge_reports
from npurig.report.page import write_report

__all__ = ["merge_reports", "write_report"]
