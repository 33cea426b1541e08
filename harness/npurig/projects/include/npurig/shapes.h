// What the tiling functions of the high-level vector calls share.
#pragma once
#include "graph/tensor.h"
#include "kernel_tiling/vector_tilings.h"
#include "register/tilingdata_base.h"
#include "securec.h"
#include "tiling/platform/platform_ascendc.h"

// An operator's host code sees each struct with accessors. It derives from the plain one, so one function fills both.
#define __npurig_accessors(field)                                    \
    void set_##field(decltype(field) value) { field = value; }       \
    auto get_##field() const { return field; }
#define __npurig_tiling_class(name)                                                                                  \
    struct alignas(8) name : AscendC::tiling::name {                                                                 \
        __npurig_##name(__npurig_accessors, __npurig_accessors, __npurig_accessors, __npurig_accessors,              \
                        __npurig_accessors)                                                                          \
        size_t GetDataSize() const { return sizeof *this; }                                                          \
        void SaveToBuffer(void* to, size_t room) const { npurig::save_tiling(#name, to, room, this, sizeof *this); } \
    };
namespace optiling { __npurig_vector_tilings(__npurig_tiling_class) }

namespace npurig::shapes {
// The plain structs, even after a user's `using namespace optiling`.
#define __npurig_plain_name(name) using AscendC::tiling::name;
__npurig_vector_tilings(__npurig_plain_name)

using u32 = uint32_t;
using Shape = const ge::Shape&;
using Platform = const platform_ascendc::PlatformAscendC&;

inline void require(bool holds, const char* otherwise) { if (!holds) refuse(otherwise); }
inline u32 ceil_div(u32 count, u32 unit) { return (count + unit - 1) / unit; }
inline u32 round_up(u32 count, u32 unit) { return ceil_div(count, unit) * unit; }
inline u32 round_down(u32 count, u32 unit) { return count - count % unit; }

inline bool on_950()
{
    const NpuArch arch = platform_ascendc::PlatformAscendCManager::GetInstance()->GetCurNpuArch();
    require(arch == NpuArch::DAV_2201 || arch == NpuArch::DAV_3510, "this tiling function, except for the 910B and the 950");
    return arch == NpuArch::DAV_3510;
}

// How many elements fill a block of 32 bytes.
inline u32 lanes(u32 width)
{
    require(width && width <= 8, "a tiling for elements of this size");
    return 32 / width;
}

// The first axes of a shape.
template <size_t count> std::array<u32, count> axes(Shape shape)
{
    require(shape.GetDimNum() >= count, "a tiling for a shape with too few axes");
    std::array<u32, count> sizes{};
    for (size_t axis = 0; axis < count; axis++) sizes[axis] = shape.GetDim(axis);
    require(std::count(sizes.begin(), sizes.end(), 0u) == 0, "a tiling for an empty shape");
    return sizes;
}

// A shape as rows, whose length is that of its last axis.
inline std::array<u32, 2> as_rows(Shape shape)
{
    require(shape.GetDimNum() && shape.GetShapeSize() > 0, "a tiling for an empty shape");
    const u32 columns = shape.GetDim(shape.GetDimNum() - 1);
    return {u32(shape.GetShapeSize() / columns), columns};
}

// CANN's own functions are written here, where the short names above are in scope.
namespace exported {}
}  // namespace npurig::shapes

namespace AscendC { using namespace npurig::shapes::exported; }
