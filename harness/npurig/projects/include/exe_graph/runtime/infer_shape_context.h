#pragma once
#include "exe_graph/runtime/extended_kernel_context.h"

namespace gert {
class InferShapeContext : public ExtendedKernelContext {
public:
    const Shape* GetInputShape(size_t index) const { return shape_of(inputs().at(index)); }
    const Shape* GetRequiredInputShape(size_t index) const { return shape_of(inputs().of(index)); }
    const Shape* GetOptionalInputShape(size_t index) const { return shape_of(inputs().of(index)); }
    const Shape* GetDynamicInputShape(size_t index, size_t member) const { return shape_of(inputs().of(index, member)); }
    Shape* GetOutputShape(size_t index) { return shape_of(outputs().at(index)); }

private:
    static Shape* shape_of(Tensor* tensor) { return tensor ? &tensor->MutableOriginShape() : nullptr; }
};

class InferDataTypeContext : public ExtendedKernelContext {
public:
    ge::DataType GetInputDataType(size_t index) const { return type_of(inputs().at(index)); }
    ge::DataType GetRequiredInputDataType(size_t index) const { return type_of(inputs().of(index)); }
    ge::DataType GetOptionalInputDataType(size_t index) const { return type_of(inputs().of(index)); }
    ge::DataType GetDynamicInputDataType(size_t index, size_t member) const { return type_of(inputs().of(index, member)); }
    ge::DataType GetOutputDataType(size_t index) const { return type_of(outputs().at(index)); }

    ge::graphStatus SetOutputDataType(size_t index, ge::DataType type)
    {
        if (!outputs().at(index)) return ge::GRAPH_FAILED;
        outputs().at(index)->SetDataType(type);
        return ge::GRAPH_SUCCESS;
    }

private:
    static ge::DataType type_of(Tensor* tensor) { return tensor ? tensor->GetDataType() : ge::DT_UNDEFINED; }
};

// Only a graph's compiler infers ranges. Such functions are compiled, and never called.
using TensorRange = Range<Tensor>;
struct InferShapeRangeContext : ExtendedKernelContext {
    const Range<Shape>* GetInputShapeRange(size_t) const { return nullptr; }
    const Range<Shape>* GetRequiredInputShapeRange(size_t) const { return nullptr; }
    const Range<Shape>* GetOptionalInputShapeRange(size_t) const { return nullptr; }
    const Range<Shape>* GetDynamicInputShapeRange(size_t, size_t) const { return nullptr; }
    const TensorRange* GetInputTensorRange(size_t) const { return nullptr; }
    const TensorRange* GetRequiredInputTensorRange(size_t) const { return nullptr; }
    const TensorRange* GetOptionalInputTensorRange(size_t) const { return nullptr; }
    Range<Shape>* GetOutputShapeRange(size_t) { return nullptr; }
};
}  // namespace gert
