"""`--capture` on tables as the parser of CANN 8.0.RC1 wrote them."""

import shutil
import warnings
from decimal import Decimal

import pytest

from npurig.profiling import to_csv
from npurig_suites.corpus import corpus_cases
from npurig_suites.profiling import test_own_captures as cases
from npurig_suites.profiling.packed import BEGAN_NS, PackedCapture
from npurig_suites.profiling.records import tensor


def exported_in_2024(parent, early_us):
    """The device's start_info is 7 us ahead of the host's, and its counter was read 2 us late."""
    capture = PackedCapture(parent, "310B")
    capture.kernel("Add", 1000, tensors=[tensor([4])])
    start = capture.files["device_0/start_info.0"]
    start["collectionTimeBegin"] = str(int(start["collectionTimeBegin"]) + 7)
    capture.files["device_0/host_start.log.0"] = capture.files["device_0/host_start.log.0"].replace("f: 0", "f: 2000")
    profile, today = capture.read(), Decimal(BEGAN_NS) / 1000 + 1009
    folder = capture.folder / "mindstudio_profiler_output"
    folder.mkdir()
    for table in ("op_summary", "task_time", "api_statistic"):
        text = (
            to_csv(profile, table).replace(",ND,", ",FORMAT_ND,").replace("Add_bin,AI_VECTOR_CORE", "Add,KERNEL_AIVEC")
        )
        for time in (today, today + 20):
            text = text.replace(str(time), str(time - early_us))
        if table == "api_statistic":
            text += "0,acl,aclrtSetDevice" + ",76274795370.4,1" + ",76274795370.4" * 3 + ",0\n"
        (folder / f"{table}_1.csv").write_text(text)
    return shutil.make_archive(parent / "sent", "zip", capture.folder)


def test_what_the_versions_share_is_compared_and_the_rest_is_named(tmp_path):
    with pytest.warns(UserWarning, match="op's name.*start_info.*aclrtSetDevice.*FORMAT_ND"):
        cases.test_tables_are_those_exported_beside_it(tmp_path / exported_in_2024(tmp_path, 9))


def test_a_start_that_neither_clock_explains_fails(tmp_path):
    with pytest.raises(pytest.fail.Exception, match="Task Start Time"):
        cases.test_tables_are_those_exported_beside_it(tmp_path / exported_in_2024(tmp_path, 10))


def test_the_slices_of_the_last_export_are_compared_as_one_table(tmp_path):
    capture = PackedCapture(tmp_path, "310B")
    capture.kernel("Add", 1000)
    capture.kernel("Mul", 2000)
    heading, *rows = to_csv(capture.read(), "op_summary").splitlines(keepends=True)
    folder = capture.folder / "mindstudio_profiler_output"
    folder.mkdir()
    (folder / "op_summary_slice_0_1.csv").write_text(heading + rows[0] * 3)
    for number, row in enumerate(rows):
        (folder / f"op_summary_slice_{number}_{5 + number}.csv").write_text(heading + row)
    cases.test_tables_are_those_exported_beside_it(capture.folder)
    (folder / "op_summary_slice_0_5.csv").write_text(heading + rows[0].replace("Add", "Sub"))
    with pytest.raises(pytest.fail.Exception, match="Op Name is Add"):
        cases.test_tables_are_those_exported_beside_it(capture.folder)


@pytest.mark.parametrize("case", corpus_cases("profiles-950/*"))
def test_a_real_950_capture_passes_with_its_own_hosts_tables(case, tmp_path):
    folder = shutil.copytree(next(case.glob("PROF_*")), tmp_path / "PROF_1")
    folder.chmod(0o755)
    (folder / "mindstudio_profiler_output").mkdir()
    for table in (case / "expected").iterdir():
        shutil.copy(table, folder / f"mindstudio_profiler_output/{table.stem}_1.csv")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        cases.test_capture_has_no_problem(folder)
        cases.test_tables_are_those_exported_beside_it(folder)
