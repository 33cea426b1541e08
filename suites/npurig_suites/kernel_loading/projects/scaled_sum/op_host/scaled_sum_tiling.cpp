#include "../op_kernel/scaled_sum_struct.h"
#include "register/op_impl_registry.h"

namespace optiling {
struct CompileInfo { uint32_t cores; };

static ge::graphStatus Prepare(gert::TilingParseContext* context)
{
    context->GetCompiledInfo<CompileInfo>()->cores = platform_ascendc::PlatformAscendC(context->GetPlatformInfo()).GetCoreNumAiv();
    return ge::GRAPH_SUCCESS;
}

static ge::graphStatus Tile(gert::TilingContext* context)
{
    const uint32_t length = context->GetInputShape(0)->GetStorageShape().GetShapeSize(), tile = length > 512 ? 512 : 64;
    *context->GetTilingData<ScaledSumTiling>() = {
        length, uint32_t(context->GetIrInputInstanceInfo(0)->GetInstanceNum()), *context->GetAttrs()->GetFloat(0)};
    context->SetBlockDim(std::min((length + tile - 1) / tile, context->GetCompileInfo<CompileInfo>()->cores));
    context->SetNeedAtomic(true);
    const uint64_t type = context->GetInputDesc(0)->GetDataType(), hasBias = context->GetOptionalInputShape(1) != nullptr;
    ASCENDC_TPL_SEL_PARAM(context, type, tile, hasBias);
    return ge::GRAPH_SUCCESS;
}

IMPL_OP_OPTILING(ScaledSum).Tiling(Tile).TilingParse<CompileInfo>(Prepare);
}  // namespace optiling
