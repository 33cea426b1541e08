#pragma once
#include "exe_graph/runtime/extended_kernel_context.h"
#include "npurig/tiling_fields.h"
#include "platform/platform_info.h"

namespace gert {
class TilingData {
public:
    void Init(size_t bytes, void* room) { capacity = bytes, size = 0, data = (char*)room; }
    size_t GetCapacity() const { return capacity; }
    size_t GetDataSize() const { return size; }
    void SetDataSize(size_t bytes) { size = bytes; }
    void* GetData() { return data; }
    const void* GetData() const { return data; }
    void* Expand(size_t bytes) { return size + bytes > capacity ? nullptr : data + std::exchange(size, size + bytes); }
    template <class T> ge::graphStatus Append(const T& value) { return Append(&value, 1); }

    template <class T> ge::graphStatus Append(const T* values, size_t count)
    {
        void* room = Expand(count * sizeof(T));
        if (!room) return ge::GRAPH_FAILED;
        memcpy(room, values, count * sizeof(T));
        return ge::GRAPH_SUCCESS;
    }

private:
    size_t capacity, size;
    char* data;
};

template <class T> TilingData& operator<<(TilingData& data, const T& value)
{
    data.Append(value);
    return data;
}

struct Dim3 {
    Dim3(uint32_t x, uint32_t y = 1, uint32_t z = 1) : x(x), y(y), z(z) {}
    uint32_t x, y, z;
};

struct TilingParseContext : ExtendedKernelContext {
    const char* GetCompiledJson() const { return "{}"; }
    template <class T> T* GetCompiledInfo() { return (T*)npurig_compile_info; }
    fe::PlatFormInfos* GetPlatformInfo() const { return &npurig::platform_infos; }

    void* npurig_compile_info;
};

class TilingContext : public ExtendedKernelContext {
public:
    const StorageShape* GetInputShape(size_t index) const { return shape_of(inputs().at(index)); }
    const StorageShape* GetRequiredInputShape(size_t index) const { return shape_of(inputs().of(index)); }
    const StorageShape* GetOptionalInputShape(size_t index) const { return shape_of(inputs().of(index)); }
    const StorageShape* GetDynamicInputShape(size_t index, size_t member) const { return shape_of(inputs().of(index, member)); }
    const StorageShape* GetOutputShape(size_t index) const { return shape_of(outputs().at(index)); }
    template <class T = void> const T* GetCompileInfo() const { return (const T*)npurig_compile_info; }
    fe::PlatFormInfos* GetPlatformInfo() const { return &npurig::platform_infos; }
    int32_t GetDeterministic() const { return npurig_deterministic; }
    int32_t GetDeterministicLevel() const { return npurig_deterministic; }

    // Every tensor is contiguous, and none is a view.
#define NPURIG_NO_VIEW(Kind, ...)                                       \
    bool Kind##IsView(__VA_ARGS__) const { return false; }              \
    const Stride* Get##Kind##Stride(__VA_ARGS__) const { return nullptr; } \
    int64_t Get##Kind##Offset(__VA_ARGS__) const { return -1; }
    NPURIG_NO_VIEW(Input, size_t)
    NPURIG_NO_VIEW(RequiredInput, size_t)
    NPURIG_NO_VIEW(OptionalInput, size_t)
    NPURIG_NO_VIEW(DynamicInput, size_t, size_t)
    NPURIG_NO_VIEW(Output, size_t)
#undef NPURIG_NO_VIEW

#define NPURIG_RESULT(Name, member)                                                   \
    ge::graphStatus Set##Name(decltype(npurig_result.member) value)                   \
    {                                                                                 \
        npurig_result.member = value;                                                 \
        return ge::GRAPH_SUCCESS;                                                     \
    }                                                                                 \
    auto Get##Name() const { return npurig_result.member; }

    struct {
        uint64_t key;
        uint32_t blocks, aicpu_blocks, schedule_mode, local_memory;
        int32_t condition;
        bool clears_outputs;
        size_t workspace_count, workspaces[16];
        TilingData data;
    } npurig_result;
    const void* npurig_compile_info;
    bool npurig_deterministic;

    NPURIG_RESULT(TilingKey, key)
    NPURIG_RESULT(BlockDim, blocks)
    NPURIG_RESULT(SimdNumBlocks, blocks)
    NPURIG_RESULT(AicpuBlockDim, aicpu_blocks)
    NPURIG_RESULT(AicpuNumBlocks, aicpu_blocks)
    NPURIG_RESULT(ScheduleMode, schedule_mode)
    NPURIG_RESULT(LocalMemorySize, local_memory)
    NPURIG_RESULT(DynUBufSize, local_memory)
    NPURIG_RESULT(TilingCond, condition)
    NPURIG_RESULT(NeedAtomic, clears_outputs)
#undef NPURIG_RESULT
    bool NeedAtomic() const { return npurig_result.clears_outputs; }
    size_t GetWorkspaceNum() const { return npurig_result.workspace_count; }
    TilingData* GetRawTilingData() { return &npurig_result.data; }

    size_t* GetWorkspaceSizes(size_t count)
    {
        if (count > std::size(npurig_result.workspaces)) return nullptr;
        npurig_result.workspace_count = count;
        return npurig_result.workspaces;
    }

    template <class T> T* GetTilingData()
    {
        if (sizeof(T) > npurig_result.data.GetCapacity()) return nullptr;
        npurig_result.data.SetDataSize(sizeof(T));
        npurig::note_tiling<T>(npurig_result.data.GetData());
        return (T*)npurig_result.data.GetData();
    }

private:
    static const StorageShape* shape_of(const Tensor* tensor) { return tensor ? &tensor->GetShape() : nullptr; }
};
}  // namespace gert
