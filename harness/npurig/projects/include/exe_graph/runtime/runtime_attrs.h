// Attributes are found by position, and nothing checks the type that is asked for.
#pragma once
#include "exe_graph/runtime/runtime_tensor.h"

namespace gert {
class ContinuousVector {
public:
    ContinuousVector(void* elements, size_t count) : elements(elements), count(count) {}
    size_t GetSize() const { return count; }
    size_t GetCapacity() const { return count; }
    const void* GetData() const { return elements; }
    void* MutableData() { return elements; }

private:
    void* elements;
    size_t count;
};

template <class T> struct TypedContinuousVector : ContinuousVector {
    const T* GetData() const { return (const T*)ContinuousVector::GetData(); }
    T* MutableData() { return (T*)ContinuousVector::MutableData(); }
};

struct ContinuousVectorVector : TypedContinuousVector<const ContinuousVector*> {
    const ContinuousVector* Get(size_t index) const { return GetData()[index]; }
};

struct RuntimeAttrs {
    size_t GetAttrNum() const { return npurig_values.size(); }
    template <class T> const T* GetAttrPointer(size_t index) const { return index < GetAttrNum() ? (const T*)npurig_values[index] : nullptr; }
    const bool* GetBool(size_t index) const { return GetAttrPointer<bool>(index); }
    const int64_t* GetInt(size_t index) const { return GetAttrPointer<int64_t>(index); }
    const float* GetFloat(size_t index) const { return GetAttrPointer<float>(index); }
    const char* GetStr(size_t index) const { return GetAttrPointer<char>(index); }
    auto GetListInt(size_t index) const { return GetAttrPointer<TypedContinuousVector<int64_t>>(index); }
    auto GetListFloat(size_t index) const { return GetAttrPointer<TypedContinuousVector<float>>(index); }
    auto GetListListInt(size_t index) const { return GetAttrPointer<ContinuousVectorVector>(index); }

    std::vector<const void*> npurig_values;
};
}  // namespace gert
