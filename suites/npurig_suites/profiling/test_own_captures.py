"""The captures at or below each `--npu-profile`, as cases."""

import warnings

import pytest

from npurig import InputError
from npurig.profiling import read_profile
from npurig.profiling.archives import on_disk
from npurig.profiling.finding import find_captures, newest_export
from npurig_suites.profiling.older_exporters import OlderExporter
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
    profile = _read(folder)
    if profile.exported:
        pytest.skip("this capture has no raw records to compare its tables with")
    with on_disk(folder) as place:
        _compare_tables(profile, place)


def _compare_tables(profile, folder):
    newest = {table: list(newest_export(folder / "mindstudio_profiler_output", table).values()) for table in TABLES}
    if not any(newest.values()):
        pytest.skip("Huawei's parser has exported no table into this capture")
    # Only the C++ core names the host in this table.
    from_core = any(b"\nhost," in path.read_bytes() for path in newest["api_statistic"])
    tables = [(profile, table, slices, not from_core) for table, slices in newest.items() if slices]
    older = OlderExporter(profile, folder)
    found = [line for table in tables if differences(*table) for line in differences(*table, older)]
    if found:
        pytest.fail("\n".join([f"{len(found)} difference(s), such as:", *found[:20]]), pytrace=False)
    if older.found:
        habits = "; ".join(sorted(older.found))
        warnings.warn(
            f"Compared in what the versions share. An older parser made the tables: it {habits}.", stacklevel=1
        )
    if not any(path.read_bytes().strip().count(b"\n") for slices in newest.values() for path in slices):
        pytest.skip("the tables that Huawei's parser has exported into this capture have no rows")
