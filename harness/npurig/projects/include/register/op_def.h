// An OpDef only notes what it is told, as JSON. definition.py makes sense of it.
#pragma once
#include "register/op_impl_registry.h"

namespace ge { class Operator; }

namespace npurig {
std::string json(const char* text);
std::string json(long double number);
template <class T> std::string json(const std::vector<T>& values)
{
    std::string text;
    for (T value : values) text += (text.empty() ? "" : ",") + json(value);
    return "[" + text + "]";
}

// A JSON object. Its members keep the order in which they were first named.
class Notes {
public:
    void set(const char* key, const std::string& value);
    Notes& child(const char* key);
    std::string text() const;

private:
    std::vector<std::pair<std::string, std::shared_ptr<Notes>>> members;
    std::string value;
};
}  // namespace npurig

// Each class below is a `Notes` with methods of its own, and no more data.
#define NPURIG_NOTES(Class, method, key, value) Class& method { return set(key, npurig::json(value)), *this; }
#define NPURIG_IGNORES(Class, name) template <class... Arguments> Class& name(Arguments...) { return *this; }

namespace ops {
enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC, VIRTUAL };
enum class FormatCheckOption { DEFAULT, STRICT };
enum class DependScope { ALL, TILING };
enum class FollowType { ALL, DTYPE, FORMAT, SHAPE };
enum class CommentSection { CATEGORY, BRIEF, CONSTRAINTS, RESTRICTIONS, SEE, THIRDPARTYFWKCOMPAT };
enum class ScalarType { UINT64, INT64, UINT32, INT32, UINT16, INT16, UINT8, INT8, FLOAT32, FLOAT16 };

struct ScalarVar {
    ScalarVar(ScalarType, long double value) : value(value) {}
    operator long double() const { return value; }
    long double value;
};

struct OpParamDef : npurig::Notes {
    NPURIG_NOTES(OpParamDef, ParamType(Option kind), "kind", kind)
    NPURIG_NOTES(OpParamDef, DataType(std::vector<ge::DataType> types), "dtypes", types)
    NPURIG_NOTES(OpParamDef, DataTypeList(std::vector<ge::DataType> types), "any_dtype", types)
    NPURIG_NOTES(OpParamDef, Format(std::vector<ge::Format> formats), "formats", formats)
    NPURIG_NOTES(OpParamDef, FormatList(std::vector<ge::Format> formats), "any_format", formats)
    NPURIG_NOTES(OpParamDef, ValueDepend(Option, DependScope = DependScope::ALL), "value_depend", 1)
    NPURIG_NOTES(OpParamDef, Scalar(), "scalar", "scalar")
    NPURIG_NOTES(OpParamDef, ScalarList(), "scalar", "list")
    NPURIG_NOTES(OpParamDef, To(ge::DataType type), "to", type)
    NPURIG_NOTES(OpParamDef, To(const char* name), "to", name)
    NPURIG_NOTES(OpParamDef, InitValue(uint64_t value), "initial", value)
    NPURIG_NOTES(OpParamDef, InitValue(const ScalarVar& value), "initial", value)
    NPURIG_NOTES(OpParamDef, InitValue(const std::vector<ScalarVar>& values), "initial", values)
    NPURIG_NOTES(OpParamDef, OutputShapeDependOnCompute(), "shape_is_computed", 1)
    OpParamDef& Follow(const char* name, FollowType what = FollowType::ALL)
    {
        set("follows", npurig::json(name));
        return set("follows_in", npurig::json(int(what))), *this;
    }
    OpParamDef& UnknownShapeFormat(const std::vector<ge::Format>&) { return *this; }
    OpParamDef& DataTypeForBinQuery(const std::vector<ge::DataType>&) { return *this; }
    OpParamDef& FormatForBinQuery(const std::vector<ge::Format>&) { return *this; }
    NPURIG_IGNORES(OpParamDef, AutoContiguous)
    NPURIG_IGNORES(OpParamDef, IgnoreContiguous)
    NPURIG_IGNORES(OpParamDef, Version)
    NPURIG_IGNORES(OpParamDef, Comment)
};

struct OpAttrDef : npurig::Notes {
#define NPURIG_KIND(Kind, ...)                     \
    NPURIG_NOTES(OpAttrDef, Kind(), "type", #Kind) \
    OpAttrDef& Kind(__VA_ARGS__ value) { return set("default", npurig::json(value)), Kind(); }
    NPURIG_KIND(Bool, bool)
    NPURIG_KIND(Int, int64_t)
    NPURIG_KIND(Float, float)
    NPURIG_KIND(String, const char*)
    NPURIG_KIND(ListBool, std::vector<bool>)
    NPURIG_KIND(ListInt, std::vector<int64_t>)
    NPURIG_KIND(ListFloat, std::vector<float>)
    NPURIG_KIND(ListListInt, std::vector<std::vector<int64_t>>)
#undef NPURIG_KIND
    NPURIG_NOTES(OpAttrDef, AttrType(Option kind), "kind", kind)
    NPURIG_IGNORES(OpAttrDef, Version)
    NPURIG_IGNORES(OpAttrDef, Comment)
};

struct OpAICoreConfig : npurig::Notes {
    OpAICoreConfig(const char* = nullptr) {}
    OpParamDef& Input(const char* name) { return static_cast<OpParamDef&>(child("inputs").child(name)); }
    OpParamDef& Output(const char* name) { return static_cast<OpParamDef&>(child("outputs").child(name)); }
    OpAICoreConfig& ExtendCfgInfo(const char* key, const char* value) { return child("settings").set(key, npurig::json(value)), *this; }
    NPURIG_IGNORES(OpAICoreConfig, DynamicCompileStaticFlag)
    NPURIG_IGNORES(OpAICoreConfig, DynamicFormatFlag)
    NPURIG_IGNORES(OpAICoreConfig, DynamicRankSupportFlag)
    NPURIG_IGNORES(OpAICoreConfig, DynamicShapeSupportFlag)
    NPURIG_IGNORES(OpAICoreConfig, NeedCheckSupportFlag)
    NPURIG_IGNORES(OpAICoreConfig, PrecisionReduceFlag)
};

class OpAICoreDef {
public:
    OpAICoreDef(npurig::Notes& notes, npurig::Functions& functions) : notes(notes), functions(functions) {}
    OpAICoreDef& SetTiling(gert::OpImplRegisterV2::TilingKernelFunc function) { return functions.tile = function, *this; }
    OpAICoreDef& LaunchWithZeroEleOutputTensors(bool does) { return notes.set("launches_when_empty", npurig::json(does)), *this; }
    OpAICoreDef& AddConfig(const char* chip, const OpAICoreConfig& config = {}) { return notes.child("chips").set(chip, config.text()), *this; }
    std::nullptr_t GetCheckSupport() { return nullptr; }
    std::nullptr_t GetOpSelectFormat() { return nullptr; }
    std::nullptr_t GetOpSupportInfo() { return nullptr; }
    std::nullptr_t GetOpSpecInfo() { return nullptr; }
    std::nullptr_t GetParamGeneralize() { return nullptr; }
    NPURIG_IGNORES(OpAICoreDef, SetCheckSupport)
    NPURIG_IGNORES(OpAICoreDef, SetOpSelectFormat)
    NPURIG_IGNORES(OpAICoreDef, SetOpSupportInfo)
    NPURIG_IGNORES(OpAICoreDef, SetOpSpecInfo)
    NPURIG_IGNORES(OpAICoreDef, SetParamGeneralize)

private:
    npurig::Notes& notes;
    npurig::Functions& functions;
};

class OpDef : public npurig::Notes {
public:
    explicit OpDef(const char* type) : npurig_functions(npurig::functions_of(type)), npurig_core(*this, npurig_functions) {}
    OpParamDef& Input(const char* name) { return static_cast<OpParamDef&>(child("inputs").child(name)); }
    OpParamDef& Output(const char* name) { return static_cast<OpParamDef&>(child("outputs").child(name)); }
    OpAttrDef& Attr(const char* name) { return static_cast<OpAttrDef&>(child("attributes").child(name)); }
    OpAICoreDef& AICore() { return npurig_core; }
    OpDef& SetInferShape(gert::OpImplRegisterV2::InferShapeKernelFunc function) { return npurig_functions.infer_shape = function, *this; }
    OpDef& SetInferDataType(gert::OpImplRegisterV2::InferDataTypeKernelFunc function) { return npurig_functions.infer_type = function, *this; }
    NPURIG_IGNORES(OpDef, SetInferShapeRange)
    NPURIG_IGNORES(OpDef, FormatMatchMode)
    NPURIG_IGNORES(OpDef, EnableFallBack)
    NPURIG_IGNORES(OpDef, Comment)

private:
    npurig::Functions& npurig_functions;
    OpAICoreDef npurig_core;
};
}  // namespace ops

#undef NPURIG_NOTES
#undef NPURIG_IGNORES

// These serve a graph's compiler.
#define FUNC_CHECK_SUPPORTED "check_supported"
#define FUNC_OP_SELECT_FORMAT "op_select_format"
#define FUNC_GET_OP_SUPPORT_INFO "get_op_support_info"
#define FUNC_GET_SPECIFIC_INFO "get_op_specific_info"
namespace optiling {
struct OpCheckFuncHelper { template <class... Arguments> OpCheckFuncHelper(Arguments...) {} };
}  // namespace optiling

namespace npurig {
// The OpDef is made later, once the globals that it may use have been.
int add_operator(const char* type, ops::OpDef* (*make)(const char*));
int add_config(const char* type, const char* chip, ops::OpAICoreConfig (*make)());
}  // namespace npurig

#define OP_ADD(type, ...) \
    static int NPURIG_UNIQUE(npurig_added_, __COUNTER__) = npurig::add_operator(#type, [](const char* name) -> ::ops::OpDef* { return new type(name); })
#define REGISTER_OP_AICORE_CONFIG(type, chip, ...) \
    static int NPURIG_UNIQUE(npurig_added_, __COUNTER__) = npurig::add_config(#type, #chip, __VA_ARGS__)
