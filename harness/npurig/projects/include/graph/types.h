// Element types, formats and statuses.
#pragma once
#include "npurig/enums.h"

#define NPURIG_PLAIN(name, number, ...) C_##name = number,
enum C_DataType { NPURIG_DATA_TYPES(NPURIG_PLAIN) C_DT_MAX };
enum C_Format { NPURIG_FORMATS(NPURIG_PLAIN) C_FORMAT_END, C_FORMAT_MAX = 0xff };
#undef NPURIG_PLAIN

namespace ge {
using char_t = char;
using float32_t = float;
using float64_t = double;
using graphStatus = uint32_t;
using Status = uint32_t;

constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF, SUCCESS = 0, FAILED = 0xFFFFFFFF;
constexpr graphStatus GRAPH_PARAM_INVALID = 50331649, GRAPH_PARAM_OUT_OF_RANGE = 50331644, GRAPH_NULL_PTR = 50331538;
constexpr graphStatus GRAPH_NOT_CHANGED = 1343242304, GRAPH_ADD_OVERFLOW = 50331428, GRAPH_MUL_OVERFLOW = 50331427;
constexpr int64_t SHAPE_RANGE_LOWER_LIMIT = 0, UNKNOWN_DIM = -1, UNKNOWN_DIM_NUM = -2;
inline const std::vector<int64_t> UNKNOWN_SHAPE = {UNKNOWN_DIM}, UNKNOWN_RANK = {UNKNOWN_DIM_NUM};
constexpr int32_t kDataTypeSizeBitOffset = 1000;
constexpr uint32_t kBitNumOfOneByte = 8;

#define NPURIG_VALUE(name, number, ...) name = number,
enum DataType { NPURIG_DATA_TYPES(NPURIG_VALUE) DT_MAX };
enum Format { NPURIG_FORMATS(NPURIG_VALUE) FORMAT_END, FORMAT_MAX = 0xff };
#undef NPURIG_VALUE

// In bytes. For a type that is narrower than a byte, it is `kDataTypeSizeBitOffset` and its bits.
inline int GetSizeByDataType(DataType type)
{
#define NPURIG_SIZE(name, number, bits) if (type == name) return !bits ? -1 : bits % 8 ? kDataTypeSizeBitOffset + bits : bits / 8;
    NPURIG_DATA_TYPES(NPURIG_SIZE)
#undef NPURIG_SIZE
    return -1;
}

inline int64_t GetSizeInBytes(int64_t count, DataType type)
{
    const int size = GetSizeByDataType(type);
    if (count < 0 || size < 0) return -1;
    return size > kDataTypeSizeBitOffset ? (count * (size - kDataTypeSizeBitOffset) + 7) / 8 : count * size;
}

inline const char* GetFormatName(Format format)
{
#define NPURIG_NAME(name, number) if ((format & 0xff) == name) return #name + sizeof "FORMAT";
    NPURIG_FORMATS(NPURIG_NAME)
#undef NPURIG_NAME
    return "UNKNOWN";
}

inline int32_t GetPrimaryFormat(int32_t format) { return format & 0xff; }
inline int32_t GetSubFormat(int32_t format) { return format >> 8 & 0xffff; }
inline bool HasSubFormat(int32_t format) { return GetSubFormat(format); }

template <class A, class B, class Result> bool MulOverflow(A a, B b, Result& result) { return __builtin_mul_overflow(a, b, &result); }
template <class A, class B, class Result> bool AddOverflow(A a, B b, Result& result) { return __builtin_add_overflow(a, b, &result); }

class AscendString {
public:
    AscendString(const char* text = "") : text(text ? text : "") {}
    const char* GetString() const { return text.c_str(); }
    size_t GetLength() const { return text.size(); }
    bool operator==(const AscendString& other) const { return text == other.text; }
    bool operator!=(const AscendString& other) const { return text != other.text; }
    bool operator<(const AscendString& other) const { return text < other.text; }

private:
    std::string text;
};
}  // namespace ge
