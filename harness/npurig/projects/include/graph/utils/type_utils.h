#pragma once
#include "graph/types.h"

namespace ge {
struct TypeUtils {
    static std::string DataTypeToSerialString(DataType type)
    {
        if (type == DT_BF16) return "DT_BFLOAT16";
#define NPURIG_NAME(name, ...) if (type == name) return #name;
        NPURIG_DATA_TYPES(NPURIG_NAME)
#undef NPURIG_NAME
        return "UNDEFINED";
    }
    static std::string FormatToSerialString(Format format) { return GetFormatName(format); }
    static AscendString DataTypeToAscendString(DataType type) { return DataTypeToSerialString(type).c_str(); }
    static AscendString FormatToAscendString(Format format) { return GetFormatName(format); }

    static Format SerialStringToFormat(const std::string& name)
    {
        for (int each = 0; each < FORMAT_END; each++) {
            if (name == GetFormatName(Format(each))) return Format(each);
        }
        return FORMAT_RESERVED;
    }
    static Format DataFormatToFormat(const std::string& name) { return SerialStringToFormat(name); }

    static bool GetDataTypeLength(DataType type, uint32_t& length)
    {
        if (GetSizeByDataType(type) < 0) return false;
        length = GetSizeByDataType(type);
        return true;
    }
};
}  // namespace ge
