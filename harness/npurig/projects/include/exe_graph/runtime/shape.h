#pragma once
#include "graph/types.h"

namespace gert {
struct Shape {
    static constexpr size_t kMaxDimNum = 25;
    static constexpr int64_t kInvalidDimValue = INT64_MIN;

    Shape() {}
    Shape(const std::initializer_list<int64_t>& sizes) { for (int64_t size : sizes) AppendDim(size); }
    bool operator==(const Shape& other) const { return rank == other.rank && !memcmp(dims, other.dims, rank * sizeof *dims); }
    bool operator!=(const Shape& other) const { return !(*this == other); }
    const int64_t& operator[](size_t axis) const { return dims[axis]; }
    int64_t& operator[](size_t axis) { return dims[axis]; }

    bool IsScalar() const { return !rank; }
    void SetScalar() { rank = 0; }
    size_t GetDimNum() const { return rank; }
    void SetDimNum(size_t count) { rank = count; }
    int64_t GetDim(size_t axis) const { return axis < kMaxDimNum ? dims[axis] : kInvalidDimValue; }

    // As in CANN, this takes in the axes before `axis`, but not `axis` itself.
    void SetDim(size_t axis, int64_t size)
    {
        if (axis >= kMaxDimNum) return;
        dims[axis] = size;
        if (rank < axis) rank = axis;
    }

    Shape& AppendDim(int64_t size)
    {
        if (rank < kMaxDimNum) dims[rank++] = size;
        return *this;
    }

    int64_t GetShapeSize() const
    {
        int64_t count = 1;
        for (size_t axis = 0; axis < rank; axis++) {
            if (ge::MulOverflow(count, dims[axis], count)) return kInvalidDimValue;
        }
        return count;
    }

private:
    size_t rank = 0;
    int64_t dims[kMaxDimNum] = {};
};

struct Stride : Shape {
    using Shape::Shape;
    int64_t GetStride(size_t axis) const { return GetDim(axis); }
    void SetStride(size_t axis, int64_t stride) { SetDim(axis, stride); }
    Stride& AppendStride(int64_t stride) { return static_cast<Stride&>(AppendDim(stride)); }
};

struct StorageShape {
    StorageShape() {}
    StorageShape(const std::initializer_list<int64_t>& original, const std::initializer_list<int64_t>& stored)
        : original(original), stored(stored) {}
    bool operator==(const StorageShape& other) const { return original == other.original && stored == other.stored; }
    bool operator!=(const StorageShape& other) const { return !(*this == other); }
    const Shape& GetShape() const { return original; }
    const Shape& GetOriginShape() const { return original; }
    const Shape& GetStorageShape() const { return stored; }
    Shape& MutableShape() { return original; }
    Shape& MutableOriginShape() { return original; }
    Shape& MutableStorageShape() { return stored; }

private:
    Shape original, stored;
};

template <class T> class Range {
public:
    Range(T* both = nullptr) : least(both), most(both) {}
    Range(T* least, T* most) : least(least), most(most) {}
    void SetMin(T* value) { least = value; }
    void SetMax(T* value) { most = value; }
    T* GetMin() const { return least; }
    T* GetMax() const { return most; }

private:
    T *least, *most;
};
}  // namespace gert
