// The shape that the host functions of the high-level API take.
#pragma once
#include <cstdint>
#include <vector>
#include "graph/types.h"

namespace ge {
class Shape {
public:
    Shape() = default;
    explicit Shape(const std::vector<int64_t>& dims) : dims(dims) {}
    size_t GetDimNum() const { return dims.size() == 1 && dims[0] == -2 ? 0 : dims.size(); }
    int64_t GetDim(size_t index) const { return index < dims.size() ? dims[index] : 0; }
    std::vector<int64_t> GetDims() const { return dims; }

    uint32_t SetDim(size_t index, int64_t size)
    {
        if (index >= dims.size()) return 0xFFFFFFFF;
        dims[index] = size;
        return 0;
    }

    // It is 0 with no dimensions, and -1 if one is unknown.
    int64_t GetShapeSize() const
    {
        int64_t size = !dims.empty();
        for (int64_t each : dims) {
            if (each < 0) return -1;
            size *= each;
        }
        return size;
    }

private:
    std::vector<int64_t> dims;
};
}  // namespace ge

namespace AscendC {
using TensorShape = ge::Shape;
using TensorDataType = ge::DataType;
}  // namespace AscendC
