// Packing a kernel's template arguments into a tiling key. template_keys.py unpacks it, by the kernel's own declaration.
#pragma once
#include "npurig/template_constants.h"

constexpr uint64_t INVALID_TILING_KEY = ~uint64_t(0);

namespace npurig {
struct TemplateParameter {
    const char* name;
    int bits;
    // Of an integer: how its values are listed, and then the list. The key holds an index into them.
    std::vector<uint64_t> values;
};
uint64_t tiling_key(const std::vector<TemplateParameter>& parameters, std::initializer_list<uint64_t> arguments);
}  // namespace npurig

#define ASCENDC_TPL_BOOL_DECL(name, ...) npurig::TemplateParameter{#name, 1}
#define ASCENDC_TPL_UINT_DECL(name, bits, ...) npurig::TemplateParameter{#name, bits, {__VA_ARGS__}}
#define ASCENDC_TPL_DTYPE_DECL(name, ...) npurig::TemplateParameter{#name, 8}
#define ASCENDC_TPL_DATATYPE_DECL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_FORMAT_DECL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_KERNEL_TYPE_DECL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_ARGS_DECL(type, ...) static std::vector<npurig::TemplateParameter> g_tilingDeclareParams{__VA_ARGS__}
#define ASCENDC_TPL_SEL(...)
#define GET_TPL_TILING_KEY(...) npurig::tiling_key(g_tilingDeclareParams, {__VA_ARGS__})
#define ASCENDC_TPL_SEL_PARAM(context, ...) context->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))
