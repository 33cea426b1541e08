"""The captures at or below each `--npu-profile`, as cases."""

import pytest

from npurig import InputError
from npurig.profiling import read_profile
from npurig.profiling.folder import find_captures
from npurig_suites.profiling.tables import TABLES, differences

pytestmark = pytest.mark.npu_own_files


def pytest_generate_tests(metafunc):
    given = metafunc.config.getoption("npu_profile", None) or []
    paths = dict.fromkeys(path for each in given for path in _captures(each))
    skip = pytest.mark.skip(reason="give your own captures with --capture (in pytest, --npu-profile)")
    cases = [pytest.param(path, id=path.name) for path in paths]
    metafunc.parametrize("folder", cases or [pytest.param(None, id="none", marks=skip)])


def _captures(path):
    try:
        return find_captures(path)
    except InputError:
        return [path]  # its cases fail with the reason


def _read(folder):
    try:
        return read_profile(folder)
    except InputError as error:
        reason = str(error)
    pytest.fail(reason, pytrace=False)


def test_capture_has_no_problem(folder):
    if problems := _read(folder).check():
        pytest.fail("\n".join(map(str, problems)), pytrace=False)


def test_tables_are_those_exported_beside_it(folder):
    newest = {table: max(folder.glob(f"mindstudio_profiler_output/{table}_*.csv"), default=None) for table in TABLES}
    profile = _read(folder)
    if not any(newest.values()):
        pytest.skip("Huawei's parser has exported no table into this capture")
    # Only the C++ core names the host in this table.
    from_core = newest["api_statistic"] and b"\nhost," in newest["api_statistic"].read_bytes()
    found = [
        line for table, path in newest.items() if path for line in differences(profile, table, path, not from_core)
    ]
    if found:
        pytest.fail("\n".join([f"{len(found)} difference(s), such as:", *found[:20]]), pytrace=False)
    if not any(path and path.read_bytes().strip().count(b"\n") for path in newest.values()):
        pytest.skip("the tables that Huawei's parser has exported into this capture have no rows")
