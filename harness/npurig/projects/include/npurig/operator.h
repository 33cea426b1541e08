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

// As in CANN's matmul_tiling_base.h, so a tiling that takes its size gets 8.
namespace matmul_tiling { using half = double; }

// GCC's library takes signed numbers here, and clang's does not.
namespace std {
constexpr int __gcd(int a, int b) { return b ? __gcd(b, a % b) : a; }
constexpr long __gcd(long a, long b) { return b ? __gcd(b, a % b) : a; }
constexpr long long __gcd(long long a, long long b) { return b ? __gcd(b, a % b) : a; }
}  // namespace std
