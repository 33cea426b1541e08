// Precompiled, and seen by all of an operator's host code. CANN's headers bring one another in, and real sources count on it.
#include <atomic>
#include <cinttypes>
#include <list>
#include <mutex>
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "register/op_def.h"
#include "graph/utils/type_utils.h"
#include "register/tilingdata_base.h"
#include "securec.h"

namespace AscendC {}
