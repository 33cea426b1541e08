"""Reading from a project's build files whether its kernels are compiled with automatic sync."""

import json

import pytest
from click.testing import CliRunner

from npurig.cli import main
from npurig.device.chips import find_chip
from npurig.device.errors import InputError
from npurig.toolchain.build_options import AUTO_SYNC_OFF, NO_FINAL_FLUSH, build_options

KERNEL, TABLE = "norm/my_op/op_kernel/my_op.cpp", "scripts/kernel/binary_config/ascendc_config.json"
OWN, HOST, TOP = "norm/my_op/op_kernel/CMakeLists.txt", "norm/my_op/op_host/CMakeLists.txt", "CMakeLists.txt"
OFF = AUTO_SYNC_OFF


@pytest.fixture
def project(tmp_path):
    def write(files):
        for name, text in {".git": "", KERNEL: "", **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
        return tmp_path / KERNEL

    return write


def table(name="MyOp", units=("ascend910b",), **settings):
    return json.dumps([{"name": name, "compute_units": units, "impl_mode": "", **settings}])


# A file, a text that turns it off on a 910B, and one that does not.
SETTINGS = [
    (TABLE, table(auto_sync=False), table(auto_sync=True)),
    (TABLE, table(auto_sync=False), table("MyOpGrad", auto_sync=False)),
    (TABLE, table(auto_sync=False), table(units=["ascend950"], auto_sync=False)),
    (TABLE, table(auto_sync={"ascend910b": False}), table(auto_sync={"ascend950": False})),
    (OWN, "add_kernel_sources(\n  AUTO_SYNC FALSE  # 关闭\n)", "add_kernel_sources(\n  # AUTO_SYNC false\n)"),
    (
        "norm/my_op/CMakeLists.txt",
        "add_kernel_sources(COMPUTE_UNITS ascend310p ascend910b AUTO_SYNC false)",
        "add_kernel_sources(COMPUTE_UNITS ascend950 AUTO_SYNC false)\nadd_kernel_sources(COMPUTE_UNITS ascend910b)",
    ),
    (
        HOST,
        f"add_ops_compile_options(OP_NAME Other\n OPTIONS {OFF})",
        f"#[[\nadd_ops_compile_options(ALL OPTIONS {OFF})\n]]",
    ),
    (OWN, f'npu_op_kernel_options("" ALL OPTIONS {OFF})', f"npu_op_kernel_options(kernels Other OPTIONS {OFF})"),
    (
        OWN,
        f"ADD_OPS_COMPILE_OPTIONS (MyOp COMPUTE_UNIT Ascend910B OPTIONS {OFF})",
        f"add_ops_compile_options(MyOp COMPUTE_UNIT Ascend310P OPTIONS {OFF})",
    ),
    (
        TOP,
        f"ascendc_library(a STATIC ${{BASE}}/my_op/op_kernel/my_op.cpp)\nascendc_compile_options(a PRIVATE {OFF})",
        f"ascendc_library(a STATIC {KERNEL})\nascendc_library(b STATIC b.cpp)\nascendc_compile_options(b {OFF})",
    ),
    (
        OWN,
        f"file(GLOB ALL *.cpp)\nadd_executable(a ${{ALL}})\ntarget_compile_options(a $<$<CONFIG:Release>:{OFF}>)",
        f"add_executable(a not_my_op.cpp)\ntarget_compile_options(a PRIVATE {OFF})",
    ),
    (TOP, f'set(FLAGS "-O2 {OFF}")\nadd_compile_options(${{FLAGS}})', f'set(FLAGS "-O2 {OFF}")'),
]


@pytest.mark.parametrize(("file", "turns_off", "near_miss"), SETTINGS, ids=range(len(SETTINGS)))
def test_a_setting_and_its_near_miss(project, file, turns_off, near_miss):
    assert build_options(project({file: turns_off}), find_chip("910B")) == (OFF,)
    assert build_options(project({file: near_miss}), find_chip("910B")) == ()


def test_the_table_goes_by_the_operators_type_and_gives_its_options(project):
    options = {"ascend910b": [NO_FINAL_FLUSH]}
    files = {TABLE: table("Mine", auto_sync=False, compile_options=options)}
    kernel = project(files | {"norm/my_op/op_host/my_op_def.cpp": "OP_ADD(Mine);"})
    assert build_options(kernel, find_chip("910B")) == (OFF, NO_FINAL_FLUSH)
    assert build_options(kernel, find_chip("910B"), auto_sync=True) == (NO_FINAL_FLUSH,)


def test_a_damaged_table_is_named(project):
    with pytest.raises(InputError, match=r"ascendc_config\.json: .*auto_sync"):
        build_options(project({TABLE: table(auto_sync="no")}), find_chip("910B"))


@pytest.mark.parametrize(
    ("syncs", "options", "status"),
    [(False, [], 1), (False, ["--auto-sync=on"], 0), (True, [], 0), (True, ["--auto-sync", "OFF"], 1)],
)
def test_kernel_run_follows_the_project_unless_told(project, syncs, options, status):
    text = """using namespace AscendC; extern "C" __global__ __vector__ void k() {
        LocalTensor<float> a(TPosition::VECCALC, 0, 8); Duplicate(a, 1.0f, 8); a.GetValue(0); }"""
    kernel = project({KERNEL: text, TABLE: table(auto_sync=syncs)})
    result = CliRunner().invoke(main, ["kernel", "run", str(kernel), "--entry", "k", "--soc", "910B", *options])
    assert result.exit_code == status, result.output
    assert ("ascendc_config.json says" in result.output) == (not syncs and not options)


@pytest.mark.parametrize(
    ("options", "status"), [([], 1), (["--auto-sync=on"], 0), (["--accept", "my_op.cpp:4: missing-sync: known"], 0)]
)
def test_exec_follows_the_project_too(project, options, status):
    text = """#include "kernel_operator.h"
        __global__ __vector__ void k() { AscendC::LocalTensor<float> a(AscendC::TPosition::VECCALC, 0, 8);
        AscendC::Duplicate(a, 1.0f, 8);
        a.GetValue(0); }
        #include "acl/acl.h"
        int main() { aclrtSetDevice(0); k<<<1, nullptr, nullptr>>>(); aclrtSynchronizeDevice(); }"""
    build = f"add_executable(demo my_op.cpp)\ntarget_compile_options(demo PRIVATE {OFF})"
    result = CliRunner().invoke(main, ["exec", str(project({KERNEL: text, OWN: build})), *options])
    assert result.exit_code == status, result.output
