// What each generated aclrtlaunch_NAME.h has in common. programs/kernels.py declares the functions.
#pragma once
#include "acl/acl_base.h"

#define ACLRT_LAUNCH_KERNEL(kernel) aclrtlaunch_##kernel
