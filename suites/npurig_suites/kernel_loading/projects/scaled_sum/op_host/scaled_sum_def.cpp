// y = factor * (x[0] + x[1] + ...) + bias, laid out as in ops-nn. The kernel adds each term to y, which starts cleared.
#include "register/op_def_registry.h"

namespace ops {
class ScaledSum : public OpDef {
public:
    explicit ScaledSum(const char* name) : OpDef(name)
    {
        Input("x").ParamType(DYNAMIC).DataTypeList({ge::DT_FLOAT, ge::DT_FLOAT16}).FormatList({ge::FORMAT_ND});
        Input("bias").ParamType(OPTIONAL).Follow("x");
        Output("y").ParamType(REQUIRED).Follow("x").InitValue(0);
        Attr("factor").AttrType(REQUIRED).Float();
        OpAICoreConfig config;
        config.ExtendCfgInfo("opFile.value", "scaled_sum_apt");
        AICore().AddConfig("ascend910b", config).AddConfig("ascend910_93", config).AddConfig("ascend950", config);
    }
};
OP_ADD(ScaledSum);
}  // namespace ops
