#include "register/tilingdata_base.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(LookupTiling)
TILING_DATA_FIELD_DEF(uint32_t, count);
TILING_DATA_FIELD_DEF(uint32_t, perCore);
TILING_DATA_FIELD_DEF(uint32_t, width);
TILING_DATA_FIELD_DEF(int64_t, paddingId);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Lookup, LookupTiling)
}  // namespace optiling
