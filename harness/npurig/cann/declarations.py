"""Every CANN function, constant and struct that the backend uses. `_abi` checks all of it against Huawei's headers.

`OUT` marks a result: the binding provides the variable and returns its value.
"""

from __future__ import annotations

import ctypes
import re
from dataclasses import dataclass
from typing import Any

from npurig.device.errors import NotModelledError

# For each group of functions, the libraries that may hold it: CANN 8.5 split libascendcl.so.
_RUNTIME = ("libacl_rt.so", "libascendcl.so")
_MODELS = ("libacl_mdl.so", "libascendcl.so")
_PROFILER = ("libmsprofiler.so", "libascendcl.so")
_DESCRIPTORS = ("libnnopbase.so",)
_COMPILER = ("libacl_rtc.so",)

_DECLARATIONS = {
    (_RUNTIME, "8.1"): """
        aclError aclInit(const char *configPath);
        aclError aclFinalize();
        const char *aclGetRecentErrMsg();
        const char *aclrtGetSocName();
        aclError aclrtGetDeviceCount(OUT uint32_t *count);
        aclError aclrtSetDevice(int32_t deviceId);
        aclError aclrtResetDevice(int32_t deviceId);
        aclError aclrtGetCurrentContext(OUT aclrtContext *context);
        aclError aclrtSetCurrentContext(aclrtContext context);
        aclError aclrtSetOpExecuteTimeOut(uint32_t seconds);

        aclError aclrtCreateStream(OUT aclrtStream *stream);
        aclError aclrtSetStreamFailureMode(aclrtStream stream, uint64_t mode);
        aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t milliseconds);
        aclError aclrtDestroyStream(aclrtStream stream);
        aclError aclrtCreateEventExWithFlag(OUT aclrtEvent *event, uint32_t flag);
        aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream);
        aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event);
        aclError aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t milliseconds);
        aclError aclrtDestroyEvent(aclrtEvent event);

        aclError aclrtMalloc(OUT void **address, size_t size, aclrtMemMallocPolicy policy);
        aclError aclrtFree(void *address);
        aclError aclrtMemcpy(void *target, size_t room, const void *source, size_t count, aclrtMemcpyKind kind);
        aclError aclrtMemcpyAsync(void *target, size_t room, const void *source, size_t count, aclrtMemcpyKind kind,
                                  aclrtStream stream);
        aclError aclrtMemsetAsync(void *target, size_t room, int32_t value, size_t count, aclrtStream stream);

        aclError aclrtBinaryLoadFromFile(const char *path, aclrtBinaryLoadOptions *options, OUT aclrtBinHandle *binary);
        aclError aclrtBinaryGetFunction(aclrtBinHandle binary, const char *name, OUT aclrtFuncHandle *function);
        aclError aclrtBinaryGetFunctionByEntry(aclrtBinHandle binary, uint64_t key, OUT aclrtFuncHandle *function);
        aclError aclrtBinaryUnLoad(aclrtBinHandle binary);
        aclError aclrtKernelArgsInit(aclrtFuncHandle function, OUT aclrtArgsHandle *arguments);
        aclError aclrtKernelArgsAppend(aclrtArgsHandle arguments, void *value, size_t size,
                                       OUT aclrtParamHandle *parameter);
        aclError aclrtKernelArgsFinalize(aclrtArgsHandle arguments);
        aclError aclrtLaunchKernelWithConfig(aclrtFuncHandle function, uint32_t blocks, aclrtStream stream,
                                             aclrtLaunchKernelCfg *config, aclrtArgsHandle arguments, void *reserved);

        aclDataBuffer *aclCreateDataBuffer(void *address, size_t size);
        aclError aclDestroyDataBuffer(const aclDataBuffer *buffer);
    """,
    (_RUNTIME, "8.5"): """
        aclError aclrtGetPhyDevIdByLogicDevId(int32_t deviceId, OUT int32_t *physicalId);
        aclError aclrtBinaryLoadFromData(const void *data, size_t size, const aclrtBinaryLoadOptions *options,
                                         OUT aclrtBinHandle *binary);
    """,
    (_RUNTIME, "9.1"): """
        aclError aclrtLaunchKernelWithArgsArray(void *function, uint32_t blocks, aclrtStream stream,
                                                aclrtLaunchKernelCfg *config, void **arguments);
    """,
    (_RUNTIME, "9.2"): """
        aclError aclrtLaunchSIMTKernelWithArgsArray(void *function, dim3 grid, dim3 threads, size_t dynamicUb,
                                                    aclrtStream stream, aclrtLaunchKernelCfg *config, void **arguments);
    """,
    (_MODELS, "8.1"): """
        aclError aclmdlLoadFromMem(const void *data, size_t size, OUT uint32_t *model);
        aclError aclmdlUnload(uint32_t model);
        aclmdlDataset *aclmdlCreateDataset();
        aclError aclmdlAddDatasetBuffer(aclmdlDataset *dataset, aclDataBuffer *buffer);
        aclError aclmdlDestroyDataset(const aclmdlDataset *dataset);
        aclError aclmdlExecuteAsync(uint32_t model, const aclmdlDataset *inputs, aclmdlDataset *outputs,
                                    aclrtStream stream);
    """,
    (_PROFILER, "8.1"): """
        aclError aclprofInit(const char *folder, size_t length);
        aclprofConfig *aclprofCreateConfig(uint32_t *devices, uint32_t count, aclprofAicoreMetrics metrics,
                                           const aclprofAicoreEvents *events, uint64_t kinds);
        aclError aclprofStart(const aclprofConfig *config);
        aclError aclprofStop(const aclprofConfig *config);
        aclError aclprofDestroyConfig(const aclprofConfig *config);
        aclError aclprofFinalize();
    """,
    (_DESCRIPTORS, "8.1"): """
        aclTensor *aclCreateTensor(const int64_t *shape, uint64_t rank, aclDataType dtype, const int64_t *strides,
                                   int64_t offset, aclFormat format, const int64_t *storageShape, uint64_t storageRank,
                                   void *address);
        aclScalar *aclCreateScalar(void *value, aclDataType dtype);
        aclIntArray *aclCreateIntArray(const int64_t *values, uint64_t count);
        aclFloatArray *aclCreateFloatArray(const float *values, uint64_t count);
        aclBoolArray *aclCreateBoolArray(const bool *values, uint64_t count);
        aclTensorList *aclCreateTensorList(const aclTensor *const *members, uint64_t count);
        aclScalarList *aclCreateScalarList(const aclScalar *const *members, uint64_t count);
        aclnnStatus aclDestroyTensor(const aclTensor *tensor);
        aclnnStatus aclDestroyScalar(const aclScalar *scalar);
        aclnnStatus aclDestroyIntArray(const aclIntArray *array);
        aclnnStatus aclDestroyFloatArray(const aclFloatArray *array);
        aclnnStatus aclDestroyBoolArray(const aclBoolArray *array);
        aclnnStatus aclDestroyTensorList(const aclTensorList *list);
        aclnnStatus aclDestroyScalarList(const aclScalarList *list);
        aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor *executor);
        aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor *executor);
    """,
    (_COMPILER, "8.5"): """
        aclError aclrtcCreateProg(OUT aclrtcProg *program, const char *source, const char *name, int count,
                                  const char **headers, const char **headerNames);
        aclError aclrtcCompileProg(aclrtcProg program, int count, const char **options);
        aclError aclrtcGetBinDataSize(aclrtcProg program, OUT size_t *size);
        aclError aclrtcGetBinData(aclrtcProg program, char *data);
        aclError aclrtcGetCompileLogSize(aclrtcProg program, OUT size_t *size);
        aclError aclrtcGetCompileLog(aclrtcProg program, char *log);
        aclError aclrtcDestroyProg(aclrtcProg *program);
    """,
    (_COMPILER, "9.1"): """
        aclError aclrtcAddNameExpr(aclrtcProg program, const char *expression);
        aclError aclrtcGetLoweredName(aclrtcProg program, const char *expression, OUT const char **name);
    """,
}

STATUSES = ("aclError", "aclnnStatus")
ENUMS = ("aclDataType", "aclFormat", "aclrtMemMallocPolicy", "aclrtMemcpyKind", "aclprofAicoreMetrics")
HANDLES = tuple(f"aclrt{kind}" for kind in ("Context", "Stream", "Event", "cProg"))
HANDLES += tuple(f"aclrt{kind}Handle" for kind in ("Bin", "Func", "Args", "Param"))

SCALARS: dict[str, Any] = {
    **{f"{sign}int{bits}_t": getattr(ctypes, f"c_{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "int": ctypes.c_int,
    "size_t": ctypes.c_size_t,
    "bool": ctypes.c_bool,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    **dict.fromkeys((*STATUSES, *ENUMS), ctypes.c_int32),
    **dict.fromkeys(HANDLES, ctypes.c_void_p),
}

_DTYPES = {
    "float32": ("ACL_FLOAT", 0),
    "float16": ("ACL_FLOAT16", 1),
    "int8": ("ACL_INT8", 2),
    "int32": ("ACL_INT32", 3),
    "uint8": ("ACL_UINT8", 4),
    "int16": ("ACL_INT16", 6),
    "uint16": ("ACL_UINT16", 7),
    "uint32": ("ACL_UINT32", 8),
    "int64": ("ACL_INT64", 9),
    "uint64": ("ACL_UINT64", 10),
    "float64": ("ACL_DOUBLE", 11),
    "bool": ("ACL_BOOL", 12),
    "complex64": ("ACL_COMPLEX64", 16),
    "complex128": ("ACL_COMPLEX128", 17),
    "bfloat16": ("ACL_BF16", 27),
    "float8_e5m2": ("ACL_FLOAT8_E5M2", 35),
    "float8_e4m3fn": ("ACL_FLOAT8_E4M3FN", 36),
}
DTYPE_CODES = {dtype: code for dtype, (_, code) in _DTYPES.items()}
FORMAT_CODES = {"NCHW": 0, "NHWC": 1, "ND": 2, "NC1HWC0": 3, "FRACTAL_Z": 4, "NDHWC": 27, "FRACTAL_NZ": 29}
FORMAT_CODES |= {"NCDHW": 30, "NC": 35, "NCL": 47}

CONSTANTS = {
    **dict(_DTYPES.values()),
    **{f"ACL_FORMAT_{name}": code for name, code in FORMAT_CODES.items()},
    "ACL_MEM_MALLOC_HUGE_FIRST": 0,
    "ACL_MEMCPY_HOST_TO_DEVICE": 1,
    "ACL_MEMCPY_DEVICE_TO_HOST": 2,
    "ACL_MEMCPY_DEVICE_TO_DEVICE": 3,
    "ACL_STOP_ON_FAILURE": 1,
    "ACL_EVENT_SYNC": 1,
    "ACL_RT_BINARY_LOAD_OPT_MAGIC": 2,
    "ACL_RT_BINARY_MAGIC_ELF_AICORE": 0x43554245,
    "ACL_RT_BINARY_MAGIC_ELF_VECTOR_CORE": 0x41415246,
    "ACL_RT_BINARY_MAGIC_ELF_CUBE_CORE": 0x41494343,
    "ACL_RT_LAUNCH_KERNEL_ATTR_DYN_UBUF_SIZE": 2,
    "ACL_AICORE_PIPE_UTILIZATION": 1,
    "ACL_PROF_ACL_API": 1,
    "ACL_PROF_TASK_TIME": 2,
    "ACL_PROF_AICORE_METRICS": 4,
    "ACL_ERROR_INVALID_PARAM": 100000,
    "ACL_ERROR_OP_NOT_FOUND": 100024,
    "ACL_ERROR_RT_FEATURE_NOT_SUPPORT": 207000,
}


class LoadOption(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int32), ("value", ctypes.c_uint32 * 4))


class LoadOptions(ctypes.Structure):
    _fields_ = (("options", ctypes.POINTER(LoadOption)), ("numOpt", ctypes.c_size_t))


class LaunchAttribute(ctypes.Structure):
    _fields_ = (("id", ctypes.c_int32), ("value", ctypes.c_uint32 * 4))


class LaunchConfig(ctypes.Structure):
    _fields_ = (("attrs", ctypes.POINTER(LaunchAttribute)), ("numAttrs", ctypes.c_size_t))


class Dim3(ctypes.Structure):
    _fields_ = (("x", ctypes.c_uint32), ("y", ctypes.c_uint32), ("z", ctypes.c_uint32))


STRUCTS: dict[str, type[ctypes.Structure]] = {
    "aclrtLaunchKernelAttr": LaunchAttribute,
    "aclrtLaunchKernelCfg": LaunchConfig,
    "dim3": Dim3,
    "aclrtBinaryLoadOption": LoadOption,
    "aclrtBinaryLoadOptions": LoadOptions,
}


@dataclass(frozen=True)
class Declaration:
    """Types are spelt with no `const` and no spaces."""

    name: str
    result: str
    parameters: tuple[str, ...]
    outputs: frozenset[int] = frozenset()
    """The positions of the parameters that are results."""
    libraries: tuple[str, ...] = ()
    since: str = "8.1"


def ctype_of(spelling: str) -> Any:
    """A pointer to anything but numbers, pointers or a struct of ours is a plain address."""
    pointee = spelling.removesuffix("*")
    if spelling == "dim3":
        return Dim3
    if pointee == spelling:
        if spelling not in SCALARS:
            raise NotModelledError(f"the CANN backend cannot pass an argument of type {spelling}")
        return SCALARS[spelling]
    if pointee == "char":
        return ctypes.c_char_p
    if pointee in STRUCTS:
        return ctypes.POINTER(STRUCTS[pointee])
    return ctypes.POINTER(ctype_of(pointee)) if pointee in SCALARS or "*" in pointee else ctypes.c_void_p


def operator_declarations(symbol: str, parameters: tuple[str, ...]) -> tuple[Declaration, Declaration]:
    """The two phases of an aclnn operator."""
    results = frozenset({len(parameters), len(parameters) + 1})
    return (
        Declaration(f"{symbol}GetWorkspaceSize", "aclnnStatus", (*parameters, "uint64_t*", "aclOpExecutor**"), results),
        Declaration(symbol, "aclnnStatus", ("void*", "uint64_t", "aclOpExecutor*", "aclrtStream")),
    )


def _parse(text: str, libraries: tuple[str, ...], since: str) -> Declaration:
    head, _, inside = text.strip().removesuffix(")").partition("(")
    named = [head, *filter(None, inside.split(","))]
    result, *parameters = (re.sub(r"\b(const|OUT)\b|\w+$|\s", "", each) for each in named)
    outputs = frozenset(index for index, each in enumerate(named[1:]) if each.split()[0] == "OUT")
    return Declaration(re.split(r"\W", head)[-1], result, tuple(parameters), outputs, libraries, since)


FUNCTIONS: dict[str, Declaration] = {
    declaration.name: declaration
    for group, block in _DECLARATIONS.items()
    for declaration in (_parse(text, *group) for text in block.split(";")[:-1])
}
