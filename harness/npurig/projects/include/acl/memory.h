// programs/memory.py and programs/copies.py answer these.
#pragma once
#include "acl/acl_base.h"

enum aclrtMemMallocPolicy {
    ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY, ACL_MEM_MALLOC_NORMAL_ONLY,
    ACL_MEM_MALLOC_HUGE_FIRST_P2P, ACL_MEM_MALLOC_HUGE_ONLY_P2P, ACL_MEM_MALLOC_NORMAL_ONLY_P2P,
    ACL_MEM_TYPE_LOW_BAND_WIDTH = 0x100, ACL_MEM_TYPE_HIGH_BAND_WIDTH = 0x1000,
};
enum aclrtMemcpyKind {
    ACL_MEMCPY_HOST_TO_HOST, ACL_MEMCPY_HOST_TO_DEVICE, ACL_MEMCPY_DEVICE_TO_HOST, ACL_MEMCPY_DEVICE_TO_DEVICE,
    ACL_MEMCPY_DEFAULT,
};

NPURIG_ACL(aclrtMalloc, (void** address, size_t size, aclrtMemMallocPolicy), address, size)
NPURIG_ACL(aclrtMallocHost, (void** address, size_t size), address, size)
NPURIG_ACL(aclrtFree, (void* address), address)
NPURIG_ACL(aclrtFreeHost, (void* address), address)
NPURIG_ACL(aclrtMemcpy, (void* to, size_t room, const void* from, size_t count, aclrtMemcpyKind), to, room, from, count)
NPURIG_ACL(aclrtMemcpyAsync, (void* to, size_t room, const void* from, size_t count, aclrtMemcpyKind kind, aclrtStream stream),
           to, room, from, count, kind, stream)
NPURIG_ACL(aclrtMemset, (void* to, size_t room, int32_t value, size_t count), to, room, value, count)
NPURIG_ACL(aclrtMemsetAsync, (void* to, size_t room, int32_t value, size_t count, aclrtStream stream),
           to, room, value, count, stream)

inline aclError aclrtMallocAlign32(void** address, size_t size, aclrtMemMallocPolicy policy)
{
    return aclrtMalloc(address, size, policy);
}
