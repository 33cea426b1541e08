// Where an operator's functions are registered. Several registrations of one operator add up.
#pragma once
#include "exe_graph/runtime/infer_shape_context.h"
#include "exe_graph/runtime/tiling_context.h"

namespace npurig {
struct Functions {
    ge::graphStatus (*infer_shape)(gert::InferShapeContext*);
    ge::graphStatus (*infer_type)(gert::InferDataTypeContext*);
    ge::graphStatus (*tile)(gert::TilingContext*);
    ge::graphStatus (*parse)(gert::TilingParseContext*);
    void* (*new_compile_info)();
    // One bit for each declared input, or output.
    uint64_t values_needed, shapes_computed;
};
Functions& functions_of(const char* type);
}  // namespace npurig

namespace gert {
enum TilingPlacement { TILING_ON_HOST, TILING_ON_AICPU };

class OpImplRegisterV2 {
public:
    using InferShapeKernelFunc = decltype(npurig::Functions::infer_shape);
    using InferDataTypeKernelFunc = decltype(npurig::Functions::infer_type);
    using TilingKernelFunc = decltype(npurig::Functions::tile);
    using TilingParseFunc = decltype(npurig::Functions::parse);
    using KernelFunc = ge::graphStatus (*)(KernelContext*);
    using Indices = std::initializer_list<int32_t>;

    explicit OpImplRegisterV2(const char* type) : own(&npurig::functions_of(type)) {}
    OpImplRegisterV2& InferShape(InferShapeKernelFunc function) { return own->infer_shape = function, *this; }
    OpImplRegisterV2& InferDataType(InferDataTypeKernelFunc function) { return own->infer_type = function, *this; }
    OpImplRegisterV2& Tiling(TilingKernelFunc function, size_t = 0) { return own->tile = function, *this; }
    OpImplRegisterV2& InputsDataDependency(Indices inputs) { return mark(own->values_needed, inputs); }
    OpImplRegisterV2& TilingInputsDataDependency(Indices inputs, std::initializer_list<TilingPlacement> = {}) { return mark(own->values_needed, inputs); }
    OpImplRegisterV2& OutputShapeDependOnCompute(Indices outputs) { return mark(own->shapes_computed, outputs); }

    template <class T> OpImplRegisterV2& TilingParse(KernelFunc function) { return TilingParse<T>((TilingParseFunc)function); }
    template <class T> OpImplRegisterV2& TilingParse(TilingParseFunc function)
    {
        own->parse = function;
        own->new_compile_info = []() -> void* { return new T(); };
        return *this;
    }

    OpImplRegisterV2& InferOutDataTypeSameWithFirstInput()
    {
        return InferDataType([](InferDataTypeContext* context) {
            for (size_t index = 0; index < context->GetComputeNodeOutputNum(); index++) context->SetOutputDataType(index, context->GetInputDataType(0));
            return ge::GRAPH_SUCCESS;
        });
    }

    // These serve a graph's compiler.
    template <class Function> OpImplRegisterV2& InferShapeRange(Function) { return *this; }
    template <class Function> OpImplRegisterV2& GenSimplifiedKey(Function) { return *this; }
    template <class... Arguments> OpImplRegisterV2& PrivateAttr(Arguments...) { return *this; }
    OpImplRegisterV2& HostInputs(Indices) { return *this; }
    OpImplRegisterV2& NullableOutputs(Indices) { return *this; }

private:
    OpImplRegisterV2& mark(uint64_t& bits, Indices indices)
    {
        for (int32_t index : indices) bits |= uint64_t(1) << index;
        return *this;
    }
    npurig::Functions* own;
};
}  // namespace gert

#define NPURIG_PASTE(a, b) a##b
#define NPURIG_UNIQUE(name, number) NPURIG_PASTE(name, number)
#define IMPL_OP(type) static gert::OpImplRegisterV2 NPURIG_UNIQUE(npurig_registered_, __COUNTER__) = gert::OpImplRegisterV2(#type)
#define IMPL_OP_INFERSHAPE IMPL_OP
#define IMPL_OP_OPTILING IMPL_OP
