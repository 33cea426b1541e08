// The chip, as older tiling code asks about it. platform.py has the answers.
#pragma once
#include "tiling/platform/platform_ascendc.h"

// CANN's header does this too, and real sources count on it.
using std::map;
using std::string;
using std::vector;

namespace fe {
enum class LocalMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, RESERVED };

class PlatFormInfos {
public:
    uint32_t GetCoreNum() const { return platform_ascendc::PlatformAscendC(nullptr).GetCoreNum(); }
    uint32_t GetCoreNumWithLock() const { return GetCoreNum(); }
    uint32_t GetCoreNumByType(const std::string& type) { return number("SoCInfo", type == "VectorCore" ? "vector_core_cnt" : "ai_core_cnt"); }

    void GetLocalMemSize(const LocalMemType& memory, uint64_t& size)
    {
        const char* const keys[] = {"l0_a_size", "l0_b_size", "l0_c_size", "l1_size", "l2_size", "ub_size", "memory_size", ""};
        size = number(memory == LocalMemType::L2 || memory == LocalMemType::HBM ? "SoCInfo" : "AICoreSpec", keys[int(memory)]);
    }

    bool GetPlatformRes(const std::string& section, const std::string& key, std::string& value)
    {
        value = text(section.c_str(), key.c_str());
        return true;
    }
    bool GetPlatformResWithLock(const std::string& section, const std::string& key, std::string& value) { return GetPlatformRes(section, key, value); }

private:
    friend class PlatformInfoManager;
    static uint64_t number(const char* section, const char* key) { return std::stoull(text(section, key)); }
    static std::string text(const char* section, const char* key)
    {
        char room[512] = {};
        npurig::ask("platform_setting", section, key, room);
        return room;
    }
};

struct PlatformInfo {
    struct { std::string short_soc_version; } str_info;
    struct { uint32_t ai_core_cnt, vector_core_cnt; } soc_info;
    struct { uint64_t ub_size, l1_size; } ai_core_spec;
};
struct OptionalInfo { std::string soc_version; };
struct OptionalInfos { std::string GetSocVersion(); };

class PlatformInfoManager {
public:
    static PlatformInfoManager& Instance() { static PlatformInfoManager only; return only; }
    static PlatformInfoManager& GeInstance() { return Instance(); }
    uint32_t InitializePlatformInfo() { return 0; }
    uint32_t GetPlatformInfoWithOutSocVersion(PlatFormInfos&, OptionalInfos&) { return 0; }

    uint32_t GetPlatformInfoWithOutSocVersion(PlatformInfo& chip, OptionalInfo& options)
    {
        const auto number = PlatFormInfos::number;
        options.soc_version = PlatFormInfos::text("version", "SoC_version");
        chip.str_info = {PlatFormInfos::text("version", "Short_SoC_version")};
        chip.soc_info = {uint32_t(number("SoCInfo", "ai_core_cnt")), uint32_t(number("SoCInfo", "vector_core_cnt"))};
        chip.ai_core_spec = {number("AICoreSpec", "ub_size"), number("AICoreSpec", "l1_size")};
        return 0;
    }
};
}  // namespace fe

namespace npurig { inline fe::PlatFormInfos platform_infos; }
