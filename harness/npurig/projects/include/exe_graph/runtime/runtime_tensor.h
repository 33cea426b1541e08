#pragma once
#include "exe_graph/runtime/shape.h"

namespace gert {
class StorageFormat {
public:
    ge::Format GetOriginFormat() const { return original; }
    ge::Format GetStorageFormat() const { return stored; }
    void SetOriginFormat(ge::Format format) { original = format; }
    void SetStorageFormat(ge::Format format) { stored = format; }
    bool operator==(const StorageFormat& other) const { return original == other.original && stored == other.stored; }
    bool operator!=(const StorageFormat& other) const { return !(*this == other); }

private:
    ge::Format original = ge::FORMAT_ND, stored = ge::FORMAT_ND;
};

class CompileTimeTensorDesc {
public:
    ge::DataType GetDataType() const { return type; }
    const StorageFormat& GetFormat() const { return format; }
    ge::Format GetOriginFormat() const { return format.GetOriginFormat(); }
    ge::Format GetStorageFormat() const { return format.GetStorageFormat(); }
    void SetDataType(ge::DataType value) { type = value; }
    void SetOriginFormat(ge::Format value) { format.SetOriginFormat(value); }
    void SetStorageFormat(ge::Format value) { format.SetStorageFormat(value); }
    bool IsExist() const { return true; }

private:
    ge::DataType type = ge::DT_UNDEFINED;
    StorageFormat format;
};

// Its data is null, unless the operator declares that it depends on the values.
class Tensor : public CompileTimeTensorDesc {
public:
    const StorageShape& GetShape() const { return shape; }
    StorageShape& GetShape() { return shape; }
    const Shape& GetOriginShape() const { return shape.GetOriginShape(); }
    const Shape& GetStorageShape() const { return shape.GetStorageShape(); }
    Shape& MutableOriginShape() { return shape.MutableOriginShape(); }
    Shape& MutableStorageShape() { return shape.MutableStorageShape(); }
    int64_t GetShapeSize() const { return GetStorageShape().GetShapeSize(); }
    size_t GetSize() const { return ge::GetSizeInBytes(GetShapeSize(), GetDataType()); }
    void* GetAddr() const { return npurig_data; }
    template <class T> const T* GetData() const { return (const T*)npurig_data; }
    template <class T> T* GetData() { return (T*)npurig_data; }

    void* npurig_data = nullptr;

private:
    StorageShape shape;
};
}  // namespace gert
