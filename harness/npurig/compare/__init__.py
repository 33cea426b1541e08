"""Comparison rules, and explanations of how two arrays differ."""

from npurig.compare._check import assert_close, find_mismatch
from npurig.compare._mismatch import Mismatch
from npurig.compare._parse import parse_rule
from npurig.compare._partly_written import PartlyWritten
from npurig.compare._rules import Rule

__all__ = ["Mismatch", "PartlyWritten", "Rule", "assert_close", "find_mismatch", "parse_rule"]
