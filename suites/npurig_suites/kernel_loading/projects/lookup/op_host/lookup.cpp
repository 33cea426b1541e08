// An embedding lookup, laid out as msopgen does it. The id `padding_id` gives a row of zeros.
#include "lookup_tiling.h"
#include "register/op_def_registry.h"
#include "tiling/platform/platform_ascendc.h"

static ge::graphStatus Tile(gert::TilingContext* context)
{
    const gert::Shape& table = context->GetInputShape(0)->GetStorageShape();
    if (table.GetDimNum() != 2) {
        printf("the table has %zu axes, and needs 2\n", table.GetDimNum());
        return ge::GRAPH_FAILED;
    }
    const uint32_t count = context->GetInputShape(1)->GetStorageShape().GetShapeSize();
    const uint32_t cores = platform_ascendc::PlatformAscendC(context->GetPlatformInfo()).GetCoreNumAiv();
    const uint32_t perCore = (count + cores - 1) / cores;
    optiling::LookupTiling tiling;
    tiling.set_count(count);
    tiling.set_perCore(perCore);
    tiling.set_width(table.GetDim(1));
    tiling.set_paddingId(*context->GetAttrs()->GetInt(0));
    context->SetBlockDim((count + perCore - 1) / perCore);
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
    return ge::GRAPH_SUCCESS;
}

static ge::graphStatus Infer(gert::InferShapeContext* context)
{
    *context->GetOutputShape(0) = *context->GetInputShape(1);
    context->GetOutputShape(0)->AppendDim(context->GetInputShape(0)->GetDim(1));
    return ge::GRAPH_SUCCESS;
}

namespace ops {
class Lookup : public OpDef {
public:
    explicit Lookup(const char* name) : OpDef(name)
    {
        Input("table").DataType({ge::DT_FLOAT, ge::DT_FLOAT16});
        Input("ids").DataType({ge::DT_INT32, ge::DT_INT64});
        Output("rows").DataType({ge::DT_FLOAT, ge::DT_FLOAT16});
        Attr("padding_id").AttrType(OPTIONAL).Int(-1);
        SetInferShape(Infer);
        AICore().SetTiling(Tile).AddConfig("ascend910b").AddConfig("ascend910_93").AddConfig("ascend950");
    }
};
OP_ADD(Lookup);
}  // namespace ops
