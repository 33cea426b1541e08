// What every context says of the call. A plain index counts the tensors that are present, and the gaps that a generated
// aclnn function leaves for absent ones. The Required, Optional and Dynamic forms count those that are declared.
#pragma once
#include "exe_graph/runtime/runtime_attrs.h"

namespace gert {
struct AnchorInstanceInfo {
    size_t GetInstanceStart() const { return npurig_start; }
    size_t GetInstanceNum() const { return npurig_count; }
    size_t npurig_start, npurig_count;
};
}  // namespace gert

namespace npurig {
// A call's inputs, or its outputs.
struct Tensors {
    std::vector<gert::Tensor> slots;
    std::vector<size_t> gaps;
    std::vector<gert::AnchorInstanceInfo> declared;

    gert::Tensor* at(size_t index) const;
    gert::Tensor* described(size_t index) const;  // a gap has a description, though no tensor
    gert::Tensor* of(size_t declaration, size_t member = 0) const;
    const gert::AnchorInstanceInfo* place(size_t declaration) const;
};
}  // namespace npurig

namespace gert {
struct ComputeNodeInfo {
    const char* GetNodeType() const { return npurig_type; }
    const char* GetNodeName() const { return npurig_type; }
    size_t GetInputsNum() const { return npurig_inputs.slots.size(); }
    size_t GetOutputsNum() const { return npurig_outputs.slots.size(); }
    size_t GetIrInputsNum() const { return npurig_inputs.declared.size(); }
    size_t GetIrOutputsNum() const { return npurig_outputs.declared.size(); }
    const AnchorInstanceInfo* GetInputInstanceInfo(size_t index) const { return npurig_inputs.place(index); }
    const AnchorInstanceInfo* GetOutputInstanceInfo(size_t index) const { return npurig_outputs.place(index); }
    const CompileTimeTensorDesc* GetInputTdInfo(size_t index) const { return npurig_inputs.described(index); }
    const CompileTimeTensorDesc* GetOutputTdInfo(size_t index) const { return npurig_outputs.described(index); }
    const RuntimeAttrs* GetAttrs() const { return &npurig_attributes; }

    const char* npurig_type;
    npurig::Tensors npurig_inputs, npurig_outputs;
    RuntimeAttrs npurig_attributes;
};

struct KernelContext {
    const ComputeNodeInfo* npurig_node;
};

class ExtendedKernelContext : public KernelContext {
public:
    const ComputeNodeInfo* GetComputeNodeInfo() const { return npurig_node; }
    const char* GetNodeType() const { return npurig_node->GetNodeType(); }
    const char* GetNodeName() const { return npurig_node->GetNodeName(); }
    const RuntimeAttrs* GetAttrs() const { return npurig_node->GetAttrs(); }
    size_t GetComputeNodeInputNum() const { return npurig_node->GetInputsNum(); }
    size_t GetComputeNodeOutputNum() const { return npurig_node->GetOutputsNum(); }
    const AnchorInstanceInfo* GetIrInputInstanceInfo(size_t index) const { return inputs().place(index); }
    const AnchorInstanceInfo* GetIrOutputInstanceInfo(size_t index) const { return outputs().place(index); }
    const CompileTimeTensorDesc* GetInputDesc(size_t index) const { return inputs().described(index); }
    const CompileTimeTensorDesc* GetRequiredInputDesc(size_t index) const { return inputs().of(index); }
    const CompileTimeTensorDesc* GetOptionalInputDesc(size_t index) const { return inputs().of(index); }
    const CompileTimeTensorDesc* GetDynamicInputDesc(size_t index, size_t member) const { return inputs().of(index, member); }
    const CompileTimeTensorDesc* GetOutputDesc(size_t index) const { return outputs().described(index); }
    const Tensor* GetInputTensor(size_t index) const { return inputs().at(index); }
    const Tensor* GetRequiredInputTensor(size_t index) const { return inputs().of(index); }
    const Tensor* GetOptionalInputTensor(size_t index) const { return inputs().of(index); }
    const Tensor* GetDynamicInputTensor(size_t index, size_t member) const { return inputs().of(index, member); }

protected:
    const npurig::Tensors& inputs() const { return npurig_node->npurig_inputs; }
    const npurig::Tensors& outputs() const { return npurig_node->npurig_outputs; }
};
}  // namespace gert
