"""The signatures that the torch-npu wheel's headers lack, and that the ABI check therefore cannot reach in CI.

Each was read in Huawei's branches 8.5.0, 9.0.0, 9.1.0 and master, and is the same in all that have it. Change a pin
only against those headers, never to match the table. Nothing here goes through the table's parser.
"""

import ctypes

import pytest

from npurig.cann import declarations
from npurig.cann.abi import operator_declarations

TENSOR, EXECUTOR, PROGRAM = "aclTensor*", "aclOpExecutor*", "aclrtcProg"

# The result comes first, then the parameters. From opbase, include/nnopbase/aclnn/acl_meta.h.
DESCRIPTORS = {
    "aclCreateTensor": f"{TENSOR} int64_t* uint64_t aclDataType int64_t* int64_t aclFormat int64_t* uint64_t void*",
    "aclCreateScalar": "aclScalar* void* aclDataType",
    "aclCreateIntArray": "aclIntArray* int64_t* uint64_t",
    "aclCreateFloatArray": "aclFloatArray* float* uint64_t",
    "aclCreateBoolArray": "aclBoolArray* bool* uint64_t",
    "aclCreateTensorList": "aclTensorList* aclTensor** uint64_t",
    "aclCreateScalarList": "aclScalarList* aclScalar** uint64_t",
    "aclDestroyTensor": "aclnnStatus aclTensor*",
    "aclDestroyScalar": "aclnnStatus aclScalar*",
    "aclDestroyIntArray": "aclnnStatus aclIntArray*",
    "aclDestroyFloatArray": "aclnnStatus aclFloatArray*",
    "aclDestroyBoolArray": "aclnnStatus aclBoolArray*",
    "aclDestroyTensorList": "aclnnStatus aclTensorList*",
    "aclDestroyScalarList": "aclnnStatus aclScalarList*",
    "aclSetAclOpExecutorRepeatable": f"aclnnStatus {EXECUTOR}",
    "aclDestroyAclOpExecutor": f"aclnnStatus {EXECUTOR}",
}
# From asc-devkit, acl_rt_compile.h.
COMPILER = {
    "aclrtcCreateProg": f"aclError {PROGRAM}* char* char* int char** char**",
    "aclrtcCompileProg": f"aclError {PROGRAM} int char**",
    "aclrtcGetBinDataSize": f"aclError {PROGRAM} size_t*",
    "aclrtcGetBinData": f"aclError {PROGRAM} char*",
    "aclrtcGetCompileLogSize": f"aclError {PROGRAM} size_t*",
    "aclrtcGetCompileLog": f"aclError {PROGRAM} char*",
    "aclrtcDestroyProg": f"aclError {PROGRAM}*",
    "aclrtcAddNameExpr": f"aclError {PROGRAM} char*",
    "aclrtcGetLoweredName": f"aclError {PROGRAM} char* char**",
}
# Each operator's own parameters. From its op_api header: aclnnAdd's is in ops-math, and the rest are in ops-nn.
OPERATORS = {
    "aclnnAdd": f"{TENSOR} {TENSOR} aclScalar* {TENSOR}",
    "aclnnFastGelu": f"{TENSOR} {TENSOR}",
    "aclnnFastGeluBackward": f"{TENSOR} {TENSOR} {TENSOR}",
    "aclnnEmbedding": f"{TENSOR} {TENSOR} {TENSOR}",
    "aclnnGatherV2": f"{TENSOR} int64_t {TENSOR} {TENSOR}",
    "aclnnInplaceIndexCopy": f"{TENSOR} int64_t {TENSOR} {TENSOR}",
    "aclnnEmbeddingBag": f"{TENSOR} {TENSOR} {TENSOR} bool int64_t bool {TENSOR} bool int64_t "
    f"{TENSOR} {TENSOR} {TENSOR} {TENSOR}",
    "aclnnEmbeddingDenseBackward": f"{TENSOR} {TENSOR} uint64_t uint64_t bool {TENSOR}",
}
PINS = {
    **DESCRIPTORS,
    **COMPILER,
    **{f"{name}GetWorkspaceSize": f"aclnnStatus {own} uint64_t* {EXECUTOR}*" for name, own in OPERATORS.items()},
    **dict.fromkeys(OPERATORS, f"aclnnStatus void* uint64_t {EXECUTOR} aclrtStream"),
}


@pytest.fixture(scope="module")
def declared():
    """Everything that npurig declares outside the libraries whose headers the wheel has."""
    in_the_wheel = {"libascendcl.so"}
    functions = [each for each in declarations.FUNCTIONS.values() if in_the_wheel.isdisjoint(each.libraries)]
    return {each.name: each for each in (*functions, *operator_declarations())}


def test_every_function_that_the_wheel_lacks_is_pinned(declared):
    assert declared.keys() == PINS.keys()


@pytest.mark.parametrize("name", PINS)
def test_a_signature_is_as_in_huawei_s_header(declared, name):
    assert [declared[name].result, *declared[name].parameters] == PINS[name].split()


def test_the_simt_launch_which_is_newer_than_the_wheel_is_as_in_huawei_s_header():
    launch = declarations.FUNCTIONS["aclrtLaunchSIMTKernelWithArgsArray"]
    pin = "aclError void* dim3 dim3 size_t aclrtStream aclrtLaunchKernelCfg* void**"
    assert [launch.result, *launch.parameters] == pin.split()
    assert list(declarations.STRUCTS["dim3"]._fields_) == [(axis, ctypes.c_uint32) for axis in "xyz"]
