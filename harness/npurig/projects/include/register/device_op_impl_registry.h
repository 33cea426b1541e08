// A tiling that can run on the device's own CPU too. Here it is always the host's that runs.
#pragma once
#include "register/op_impl_registry.h"

#define DEVICE_IMPL_OP_OPTILING(type) IMPL_OP(type on the device)
