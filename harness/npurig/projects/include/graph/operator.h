// What an OpDef's check functions are given. Only a graph's compiler calls those, so they need only compile.
#pragma once
#include "graph/tensor.h"

#define NPURIG_REFUSED { npurig::refuse("ge::Operator"); abort(); }
namespace ge {
struct TensorDesc {
    Shape GetShape() const NPURIG_REFUSED
    Shape GetOriginShape() const NPURIG_REFUSED
    DataType GetDataType() const NPURIG_REFUSED
    Format GetFormat() const NPURIG_REFUSED
    Format GetOriginFormat() const NPURIG_REFUSED
};

class Operator {
public:
    template <class Key> TensorDesc GetInputDesc(Key) const NPURIG_REFUSED
    template <class Key> TensorDesc GetOutputDesc(Key) const NPURIG_REFUSED
    TensorDesc GetInputDescByName(const char*) const NPURIG_REFUSED
    TensorDesc GetOutputDescByName(const char*) const NPURIG_REFUSED
    template <class Key, class Value> graphStatus GetAttr(Key, Value&) const NPURIG_REFUSED
    std::string GetName() const NPURIG_REFUSED
    graphStatus GetName(AscendString&) const NPURIG_REFUSED
};
}  // namespace ge
#undef NPURIG_REFUSED
