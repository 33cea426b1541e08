"""The table against Huawei's headers, which NPURIG_ACL_HEADERS names: include folders, separated as in PATH."""

import ctypes
import os
from dataclasses import replace
from pathlib import Path

import pytest

import npurig
from npurig.cann import declarations
from npurig.cann.abi import check_abi


@pytest.fixture
def headers():
    if not os.environ.get("NPURIG_ACL_HEADERS"):
        pytest.skip("needs Huawei's headers: set NPURIG_ACL_HEADERS to the folder that holds acl/acl.h")
    return [Path(each) for each in os.environ["NPURIG_ACL_HEADERS"].split(os.pathsep)]


def test_the_table_agrees_with_the_headers(headers):
    report = check_abi(headers)
    assert report.wrong == ()
    everywhere = {
        name
        for name, each in declarations.FUNCTIONS.items()
        if each.since == "8.1" and each.libraries != ("libnnopbase.so",)  # the torch-npu wheel lacks that header
    }
    structs = set(declarations.STRUCTS) - {"dim3"}  # newer than the wheel, and so pinned
    assert everywhere | structs | set(declarations.ENUMS) <= set(report.checked)


@pytest.mark.parametrize(
    ("function", "position", "planted"),
    [
        ("aclrtSetStreamFailureMode", 1, "uint32_t"),
        ("aclrtGetDeviceCount", 0, "uint64_t*"),
        ("aclrtSetDevice", 0, "uint32_t"),
        ("aclrtMalloc", 0, "void*"),
    ],
)
def test_a_planted_wrong_width_in_a_signature_fails(headers, monkeypatch, function, position, planted):
    parameters = list(declarations.FUNCTIONS[function].parameters)
    parameters[position] = planted
    monkeypatch.setitem(
        declarations.FUNCTIONS, function, replace(declarations.FUNCTIONS[function], parameters=tuple(parameters))
    )
    (wrong,) = check_abi(headers).wrong
    assert wrong.startswith(f"{function} is not")


def test_planted_types_constants_and_structs_fail(headers, monkeypatch):
    class Short(ctypes.Structure):
        _fields_ = (("type", ctypes.c_int32), ("value", ctypes.c_uint32))

    monkeypatch.setitem(declarations.SCALARS, "size_t", ctypes.c_uint32)
    monkeypatch.setitem(declarations.SCALARS, "double", ctypes.c_int64)
    monkeypatch.setitem(declarations.CONSTANTS, "ACL_BF16", 26)
    monkeypatch.setitem(declarations.STRUCTS, "aclrtBinaryLoadOption", Short)
    culprits = {wrong.split()[0] for wrong in check_abi(headers).wrong}
    assert culprits == {"size_t", "double", "ACL_BF16", "aclrtBinaryLoadOption", "aclrtBinaryLoadOption.value"}


def test_an_operator_s_header_is_found_and_checked(tmp_path):
    (tmp_path / "acl").mkdir()
    (tmp_path / "aclnnop").mkdir()
    (tmp_path / "acl/acl.h").write_text("#include <stdint.h>\ntypedef int aclnnStatus; typedef void *aclrtStream;")
    (tmp_path / "aclnnop/any.h").write_text("struct aclOpExecutor; int aclnnAdd(void *, int, aclOpExecutor *, void *);")
    report = check_abi([tmp_path])
    assert [wrong.split()[0] for wrong in report.wrong] == ["aclnnAdd"]
    assert "aclInit" in report.uncovered


def test_a_check_that_cannot_run_is_no_pass(tmp_path):
    with pytest.raises(npurig.BackendUnavailableError, match=r"there is no acl/acl\.h"):
        check_abi([tmp_path])
    (tmp_path / "acl").mkdir()
    (tmp_path / "acl/acl.h").write_text('#include "absent.h"')
    with pytest.raises(npurig.BackendUnavailableError, match=r"(?s)does not compile.*absent\.h"):
        check_abi([tmp_path])
