"""Captures from real cards, decoded and compared with every table that Huawei's parser exports for each."""

import pytest

from npurig.profiling import read_profile, to_csv
from npurig_suites.corpus import corpus_cases
from npurig_suites.profiling.tables import TABLES, differences


@pytest.mark.parametrize("case", corpus_cases("profiles*/*"))
def test_tables_are_huaweis(case):
    profile = read_profile(case)
    for table in TABLES:
        expected = case / "expected" / f"{table}.csv"
        if expected.exists():
            assert not differences(profile, table, [expected], python_path=profile.family == "310B")
        else:  # Huawei's parser writes no file for an empty table
            assert len(to_csv(profile, table).splitlines()) == 1
