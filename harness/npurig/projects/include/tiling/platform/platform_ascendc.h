// The chip, as tiling code asks about it. platform.py has the figures.
#pragma once
#include "platform/soc_spec.h"

namespace fe { class PlatFormInfos; }

namespace platform_ascendc {
enum class CoreMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, FB, BT, RESERVED };
enum class ReservedSize { RESERVED_SIZE_8K, RESERVED_SIZE_16K, RESERVED_SIZE_32K };
enum class SocVersion {
    ASCEND910, ASCEND910B, ASCEND310P, ASCEND310B, ASCEND950, ASCEND910_55, ASCEND910_95 = ASCEND950,
    AS31XM1, ASCEND031, ASCEND035, ASCEND310, ASCEND610, ASCEND610Lite, ASCEND910_93, BS9SX1A, BS9SX2A,
    HI3796CV300CS, HI3796CV300ES, MC61AM21A, MC62, SD3403, KIRINX90, KIRIN9030, MC32DM11A, ASCEND350,
    RESERVED_VERSION = 99999,
};

class PlatformAscendC {
public:
    explicit PlatformAscendC(fe::PlatFormInfos*) {}
    uint32_t GetCoreNum() const { return figure("GetCoreNumAiv"); }
    uint32_t GetCoreNumAic() const { return figure(__func__); }
    uint32_t GetCoreNumAiv() const { return figure(__func__); }
    uint32_t GetCoreNumVector() const { return figure(__func__); }
    uint32_t GetLibApiWorkSpaceSize() const { return figure(__func__); }
    uint32_t GetVecRegLen() const { return figure(__func__); }
    SocVersion GetSocVersion() const { return SocVersion(figure(__func__)); }
    NpuArch GetCurNpuArch() const { return NpuArch(figure(__func__)); }
    void ReserveLocalMemory(ReservedSize size) { reserved = 8192 << int(size); }

    void GetCoreMemSize(const CoreMemType& memory, uint64_t& size) const
    {
        const char* const names[] = {"L0_A", "L0_B", "L0_C", "L1", "L2", "UB", "HBM", "FB", "BT", "RESERVED"};
        size = figure(names[int(memory)]) - (memory == CoreMemType::UB ? reserved : 0);
    }

    void GetCoreMemBw(const CoreMemType& memory, uint64_t& rate) const
    {
        rate = memory == CoreMemType::L2 ? figure("l2_rate") : memory == CoreMemType::HBM ? figure("ddr_rate") : 0;
    }

    // A block of a mixed kernel has one cube core, and takes a slice for each of its vector cores.
    uint32_t CalcTschNumBlocks(uint32_t slices, uint32_t cubes, uint32_t vectors) const
    {
        const uint32_t per_block = cubes && vectors >= cubes ? vectors / cubes : 1;
        const uint32_t blocks = slices / per_block + (slices % per_block != 0);
        return per_block == 2 && blocks > cubes ? 0 : blocks;
    }
    uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cubes, uint32_t vectors) const
    {
        return CalcTschNumBlocks(slices, cubes, vectors);
    }

private:
    // Asking takes far longer than a whole tiling, so it is done once. `name` is a literal.
    static uint64_t figure(const char* name)
    {
        thread_local struct { const char* name; uint64_t value; } known[32];
        for (auto& each : known) {
            if (!each.name) each = {name, npurig::ask("platform_figure", name)};
            if (each.name == name) return each.value;
        }
        return npurig::ask("platform_figure", name);
    }
    uint32_t reserved = 0;
};

class PlatformAscendCManager {
public:
    static PlatformAscendC* GetInstance(const char* chip = nullptr)
    {
        static PlatformAscendC only(nullptr);
        if (chip) npurig::ask("platform_named", chip);
        return &only;
    }
};
}  // namespace platform_ascendc
