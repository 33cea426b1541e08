"""Comparison rules, and explanations of how two arrays differ."""

from npurig.compare.check import assert_close, find_mismatch
from npurig.compare.mismatch import Mismatch
from npurig.compare.parse import parse_rule
from npurig.compare.partly_written import PartlyWritten
from npurig.compare.rules import Rule

__all__ = ["Mismatch", "PartlyWritten", "Rule", "assert_close", "find_mismatch", "parse_rule"]
