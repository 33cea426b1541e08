// programs/devices.py answers these.
#pragma once
#include "acl/acl_base.h"

enum aclrtRunMode { ACL_DEVICE, ACL_HOST };
enum aclrtLastErrLevel { ACL_RT_THREAD_LEVEL };
enum aclrtDevAttr {
    ACL_DEV_ATTR_AICORE_CORE_NUM = 101,
    ACL_DEV_ATTR_CUBE_CORE_NUM = 102,
    ACL_DEV_ATTR_VECTOR_CORE_NUM = 201,
};

NPURIG_ACL(aclInit, (const char* configuration), configuration)
NPURIG_ACL(aclFinalize, ())
NPURIG_ACL(aclrtGetDeviceCount, (uint32_t* count), count)
NPURIG_ACL(aclrtSetDevice, (int32_t device), device)
NPURIG_ACL(aclrtGetDevice, (int32_t* device), device)
NPURIG_ACL(aclrtResetDevice, (int32_t device), device)
NPURIG_ACL(aclrtResetDeviceForce, (int32_t device), device)
NPURIG_ACL(aclrtGetDeviceInfo, (uint32_t device, aclrtDevAttr attribute, int64_t* value), device, attribute, value)
NPURIG_ACL(aclrtGetRunMode, (aclrtRunMode* mode), mode)
NPURIG_ACL(aclrtCreateContext, (aclrtContext* context, int32_t device), context, device)
NPURIG_ACL(aclrtDestroyContext, (aclrtContext context), context)
NPURIG_ACL(aclrtGetCurrentContext, (aclrtContext* context), context)
NPURIG_ACL(aclrtSetCurrentContext, (aclrtContext context), context)
NPURIG_ACL(aclrtGetLastError, (aclrtLastErrLevel))

extern "C" inline const char* aclGetRecentErrMsg()
{
    static thread_local char text[1024];
    return npurig::ask("aclGetRecentErrMsg", text, sizeof text) ? text : nullptr;
}

extern "C" inline const char* aclrtGetSocName()
{
    static char text[64];
    npurig::ask("aclrtGetSocName", text, sizeof text);
    return text;
}
