// The classes through which host code asks for a Matmul's plan. npurig/matmul_plan.h makes it.
#pragma once
#include "npurig/matmul_plan.h"
#include "register/tilingdata_base.h"
#include "tiling/platform/platform_ascendc.h"

namespace optiling {
#define NPURIG_FIELD(name) TILING_DATA_FIELD_DEF(int32_t, name)
BEGIN_TILING_DATA_DEF(TCubeTiling) NPURIG_CUBE_TILING_FIELDS(NPURIG_FIELD) END_TILING_DATA_DEF
#undef NPURIG_FIELD
}  // namespace optiling

namespace matmul_tiling {
constexpr int32_t UINT8_BYTES = 1, INT8_BYTES = 1, FP16_BYTES = 2, FP32_BYTES = 4;
constexpr int32_t C0_SIZE = 16, C0_BYTE_SIZE = 32, BITS_PER_BYTE = 8;
enum class DataType : int32_t {
    DT_FLOAT, DT_FLOAT16, DT_INT8, DT_INT32, DT_UINT8, DT_INT16 = 6, DT_UINT16, DT_UINT32, DT_INT64, DT_UINT64,
    DT_DOUBLE, DT_BOOL, DT_BF16 = 27, DT_UNDEFINED, DT_INT4, DT_BFLOAT16 = 33, DT_HIFLOAT8, DT_FLOAT8_E4M3FN,
    DT_FLOAT8_E5M2, DT_FLOAT4_E2M1, DT_FLOAT8_E8M0, DT_FLOAT4_E1M2, DT_MAX,
};
enum class TPosition : int32_t { GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, SPM, TSCM, MAX, LCM = VECCALC, SHM = SPM };
enum class CubeFormat : int32_t { ND, NZ, ZN, ZZ, NN, ND_ALIGN, SCALAR, VECTOR, COLUMN_MAJOR, ROW_MAJOR = ND };
enum class MatrixTraverse : int32_t { NOSET, FIRSTM, FIRSTN };
enum class MatrixMadType : int32_t { NORMAL, HF32 };
enum class DequantType : int32_t { SCALAR, TENSOR };
enum class ScheduleType : int32_t { INNER_PRODUCT, OUTER_PRODUCT, N_BUFFER_33 };
struct SysTilingTempBufSize { int32_t ubSize = 0, l1Size = 0, l0cSize = 0; };
struct PlatformInfo { platform_ascendc::SocVersion socVersion; uint64_t l1Size = 0, l0CSize = 0, ubSize = 0, l0ASize = 0, l0BSize = 0; };

struct MatmulConfigParams {
    MatmulConfigParams(int32_t type = 1, bool cachesUb = false, ScheduleType schedule = ScheduleType::INNER_PRODUCT,
        MatrixTraverse order = MatrixTraverse::NOSET, bool convertsInVectors = false)
        : mmConfigType(type), enableL1CacheUB(cachesUb), scheduleType(schedule), traverse(order), enVecND2NZ(convertsInVectors) {}
    int32_t mmConfigType;
    bool enableL1CacheUB;
    ScheduleType scheduleType;
    MatrixTraverse traverse;
    bool enVecND2NZ;
};

// Every call gives 0, or -1 for what it cannot do.
class MatmulApiTilingBase {
public:
    // With no platform, it plans for a 910B.
    MatmulApiTilingBase() { use({platform_ascendc::SocVersion::ASCEND910B, (512 << 10) - 256, 128 << 10, (192 << 10) - 256, 64 << 10, 64 << 10}); }
    explicit MatmulApiTilingBase(const PlatformInfo& platform) { use(platform); }
    explicit MatmulApiTilingBase(const platform_ascendc::PlatformAscendC& platform)
    {
        using Memory = platform_ascendc::CoreMemType;
        const auto size = [&](Memory memory) { uint64_t bytes; platform.GetCoreMemSize(memory, bytes); return bytes; };
        use({platform.GetSocVersion(), size(Memory::L1), size(Memory::L0_C), size(Memory::UB), size(Memory::L0_A), size(Memory::L0_B)});
    }
    virtual ~MatmulApiTilingBase() = default;

    int32_t SetAType(TPosition position, CubeFormat format, DataType type, bool transposed = false)
    {
        wish.a_in_l1 = position == TPosition::TSCM, wish.a_bits = bits_of(type);
        wish.m_is_inner = transposed != (format == CubeFormat::COLUMN_MAJOR);
        return 0;
    }
    int32_t SetBType(TPosition position, CubeFormat format, DataType type, bool transposed = false)
    {
        wish.b_in_l1 = position == TPosition::TSCM, wish.b_bits = bits_of(type);
        wish.n_is_inner = transposed == (format == CubeFormat::COLUMN_MAJOR);
        return 0;
    }
    int32_t SetCType(TPosition position, CubeFormat, DataType type)
    {
        wish.c_in_ub = position >= TPosition::VECIN && position <= TPosition::VECCALC, wish.c_bits = bits_of(type);
        return 0;
    }
    int32_t SetBiasType(TPosition, CubeFormat, DataType type) { return wish.bias_bits = bits_of(type), 0; }
    int32_t SetDequantType(DequantType type) { return wish.has_scales = type == DequantType::TENSOR, 0; }
    int32_t EnableBias(bool has_bias = false) { return wish.has_bias = has_bias, 0; }
    int32_t SetBias(bool has_bias = false) { return EnableBias(has_bias); }
    int32_t SetTraverse(MatrixTraverse order) { return plan.iterateOrder = order == MatrixTraverse::FIRSTN, 0; }
    int32_t SetMadType(MatrixMadType) { return 0; }
    // Huawei's planner heeds neither of these.
    int32_t SetDoubleBuffer(bool, bool, bool, bool, bool = true, bool = true) { return 0; }
    int32_t SetSplitRange(int32_t = -1, int32_t = -1, int32_t = -1, int32_t = -1, int32_t = -1, int32_t = -1) { return 0; }

    void SetMatmulConfigParams(int32_t type = 1, bool cachesUb = false, ScheduleType schedule = ScheduleType::INNER_PRODUCT,
        MatrixTraverse order = MatrixTraverse::NOSET, bool = false)
    {
        is_outer_product = schedule == ScheduleType::OUTER_PRODUCT, wish.keeps_a = schedule == ScheduleType::N_BUFFER_33;
        SetTraverse(order);
    }
    void SetMatmulConfigParams(const MatmulConfigParams& p) { SetMatmulConfigParams(p.mmConfigType, false, p.scheduleType, p.traverse); }

    int32_t SetOrgShape(int32_t m, int32_t n, int32_t k) { return SetOrgShape(m, n, k, k); }
    int32_t SetOrgShape(int32_t m, int32_t n, int32_t ka, int32_t kb)
    {
        return wish.m.whole = m, wish.n.whole = n, wish.k.whole = ka, whole_kb = kb, 0;
    }
    int32_t SetShape(int32_t m, int32_t n, int32_t k)
    {
        if (wish.m.whole == -1 && wish.n.whole == -1 && wish.k.whole == -1) SetOrgShape(m, n, k);
        return wish.m.size = m, wish.n.size = n, wish.k.size = k, 0;
    }
    // As in Huawei's planner, baseK is checked and then chosen freely.
    int32_t SetFixSplit(int32_t m = -1, int32_t n = -1, int32_t k = -1)
    {
        const auto is_sound = [](int32_t base, int64_t unit) { return base == -1 || (base > 0 && base % unit == 0); };
        if (!m || !n || !k || !is_sound(m, 16)) return -1;
        if (m != -1) wish.m.base = m;
        if (!is_sound(n, 16)) return -1;
        if (n != -1) wish.n.base = n;
        return is_sound(k, std::max<int64_t>(32 / wish.a_bits * 8, 1)) ? 0 : -1;
    }
    int32_t SetBufferSpace(int32_t l1 = -1, int32_t l0c = -1, int32_t ub = -1, int32_t bias_table = -1)
    {
        const std::pair<int32_t, int64_t*> limits[] = {{l1, &wish.l1}, {l0c, &wish.l0c}, {ub, &wish.ub}, {bias_table, &wish.bias_table}};
        for (const auto& [asked, room] : limits) if (asked < -1 || asked > *room) return -1;
        for (const auto& [asked, room] : limits) if (asked != -1) *room = asked / 32 * 32;
        return 0;
    }

    int32_t SetALayout(int32_t b, int32_t s, int32_t n, int32_t g, int32_t d) { return set_layout(&plan.ALayoutInfoB, {b, s, n, g, d}); }
    int32_t SetBLayout(int32_t b, int32_t s, int32_t n, int32_t g, int32_t d) { return set_layout(&plan.BLayoutInfoB, {b, s, n, g, d}); }
    int32_t SetCLayout(int32_t b, int32_t s, int32_t n, int32_t g, int32_t d) { return set_layout(&plan.CLayoutInfoB, {b, s, n, g, d}); }
    int32_t SetBatchNum(int32_t count) { return count > 0 ? (plan.BatchNum = count, 0) : -1; }
    int32_t SetBatchInfoForNormal(int32_t count_a, int32_t count_b, int32_t m, int32_t n, int32_t k)
    {
        if (std::min({count_a, count_b, m, n, k}) <= 0) return -1;
        is_normal_batch = true;
        SetALayout(count_a, m, 1, 1, k), SetBLayout(count_b, n, 1, 1, k);
        return SetCLayout(std::max(count_a, count_b), m, 1, 1, n);
    }

    int32_t GetBaseM() const { return wish.m.base > 0 ? wish.m.base : plan.baseM ? plan.baseM : -1; }
    int32_t GetBaseN() const { return wish.n.base > 0 ? wish.n.base : plan.baseN ? plan.baseN : -1; }
    int32_t GetBaseK() const { return plan.baseK ? plan.baseK : -1; }
    bool EnableL1BankConflictOptimise() { return false; }

    int64_t GetTiling(::TCubeTiling& tiling) { return compute() ? (tiling = plan, 0) : -1; }
    int64_t GetTiling(optiling::TCubeTiling& tiling) { return compute() ? (std::memcpy((void*)&tiling, &plan, sizeof plan), 0) : -1; }

protected:
    npurig::matmul::Wish wish;
    ::TCubeTiling plan;
    int32_t parts(const npurig::matmul::Axis& axis, int32_t share) const
    {
        return share ? npurig::matmul::pieces(axis.size == -1 ? axis.whole : axis.size, share) : 0;
    }

private:
    int32_t whole_kb = -1;
    bool is_outer_product = false, is_normal_batch = false, has_split_cores = true;

    void use(const PlatformInfo& chip)
    {
        using platform_ascendc::SocVersion;
        wish.l1 = chip.l1Size, wish.l0a = chip.l0ASize, wish.l0b = chip.l0BSize, wish.l0c = chip.l0CSize, wish.ub = chip.ubSize;
        wish.bias_table = chip.socVersion == SocVersion::ASCEND950 ? 4096 : 1024;
        has_split_cores = chip.socVersion != SocVersion::ASCEND310P && chip.socVersion != SocVersion::ASCEND310B && chip.socVersion != SocVersion::ASCEND910;
    }

    static int64_t bits_of(DataType type)
    {
        using T = DataType;
        if (type == T::DT_INT4 || type == T::DT_FLOAT4_E2M1 || type == T::DT_FLOAT4_E1M2) return 4;
        if (type == T::DT_FLOAT || type == T::DT_INT32 || type == T::DT_UINT32) return 32;
        if (type == T::DT_INT64 || type == T::DT_UINT64 || type == T::DT_DOUBLE) return 64;
        return type == T::DT_FLOAT16 || type == T::DT_BF16 || type == T::DT_BFLOAT16 || type == T::DT_INT16 || type == T::DT_UINT16 ? 16 : 8;
    }

    static int32_t set_layout(int32_t* fields, const std::array<int32_t, 5>& axes)
    {
        return std::memcpy(fields, axes.data(), sizeof axes), 0;
    }

    bool compute()
    {
        using npurig::matmul::round_up;
        if (!has_split_cores) npurig::refuse("the Matmul planner for this chip");
        npurig::matmul::Wish full = wish;
        for (auto* axis : {&full.m, &full.n, &full.k}) if (axis->size == -1) axis->size = axis->whole;
        full.k.unit = std::max<int64_t>(16, 256 / std::min(full.a_bits, full.b_bits));
        full.m.unit = wish.m_is_inner ? full.k.unit : 16;
        full.n.unit = std::max<int64_t>(wish.n_is_inner ? full.k.unit : 16, 256 / full.c_bits);
        // An outer product keeps two tiles in L0C.
        if (is_outer_product) full.l0c /= 2;
        if (!npurig::matmul::make_plan(full, plan)) return false;
        if (is_outer_product && !pair_tiles(full)) return false;
        plan.M = full.m.whole, plan.N = full.n.whole, plan.Ka = full.k.whole, plan.Kb = whole_kb, plan.isBias = full.has_bias;
        plan.batchM = plan.batchN = plan.singleBatchM = plan.singleBatchN = 1;
        if (!plan.BatchNum) return true;
        // A batch lies in L1 as a whole, unless its layout is NORMAL.
        const int64_t one = npurig::matmul::cached(full, round_up(plan.singleCoreM, full.m.unit), round_up(plan.singleCoreN, full.n.unit),
            round_up(plan.singleCoreK, full.k.unit)) + npurig::matmul::extras(full, round_up(plan.singleCoreN, 16));
        plan.shareL1Size = std::min(full.l1, std::max<int64_t>(plan.shareL1Size, one * plan.BatchNum));
        return is_normal_batch || one * plan.BatchNum <= full.l1;
    }

    // Two tiles along the axis that moves second, which needs all of K in L1.
    bool pair_tiles(const npurig::matmul::Wish& full)
    {
        const bool along_m = plan.iterateOrder;
        const int64_t more = npurig::matmul::cached(full, along_m ? plan.baseM : 0, along_m ? 0 : plan.baseN, plan.baseK) * plan.stepKa;
        if (int64_t(plan.stepKa) * plan.baseK < plan.singleCoreK || plan.shareL1Size + more > full.l1) return false;
        (along_m ? plan.stepM : plan.stepN) = 2, (along_m ? plan.depthA1 : plan.depthB1) *= 2;
        plan.shareL1Size += more, plan.shareL0CSize *= 2;
        return true;
    }
};

struct MatmulApiTiling : MatmulApiTilingBase { using MatmulApiTilingBase::MatmulApiTilingBase; };

struct BatchMatmulTiling : MatmulApiTilingBase {
    using MatmulApiTilingBase::MatmulApiTilingBase;
    int32_t GetCoreNum(int32_t& cores, int32_t& down, int32_t& across, int32_t& batches_down, int32_t& batches_across)
    {
        cores = plan.usedCoreNum, batches_down = batches_across = 1;
        return down = parts({wish.m.whole}, plan.singleCoreM), across = parts({wish.n.whole}, plan.singleCoreN), 0;
    }
};

struct MultiCoreMatmulTiling : MatmulApiTilingBase {
    using MatmulApiTilingBase::MatmulApiTilingBase;
    int32_t SetDim(int32_t cores) { return wish.cores = cores, 0; }
    void EnableMultiCoreSplitK(bool splits) { wish.splits_k = splits; }
    void SetSplitK(bool splits) { wish.splits_k = splits; }
    int32_t SetSingleShape(int32_t m = -1, int32_t n = -1, int32_t k = -1) { return set(&Axis::share, m, n, k); }
    int32_t SetAlignSplit(int32_t m, int32_t n, int32_t k) { return set(&Axis::share_unit, m, n, k); }
    int32_t SetSingleRange(int32_t most_m = -1, int32_t most_n = -1, int32_t most_k = -1, int32_t least_m = -1, int32_t least_n = -1, int32_t least_k = -1)
    {
        return set(&Axis::most_share, most_m, most_n, most_k), set(&Axis::least_share, least_m, least_n, least_k);
    }
    int32_t GetSingleShape(int32_t& m, int32_t& n, int32_t& k) { return m = plan.singleCoreM, n = plan.singleCoreN, k = plan.singleCoreK, 0; }
    int32_t GetCoreNum(int32_t& cores, int32_t& down, int32_t& across)
    {
        return cores = plan.usedCoreNum, down = parts(wish.m, plan.singleCoreM), across = parts(wish.n, plan.singleCoreN), 0;
    }

private:
    using Axis = npurig::matmul::Axis;
    int32_t set(int64_t Axis::*field, int32_t m, int32_t n, int32_t k)
    {
        if (m > 0) wish.m.*field = m;
        if (n > 0) wish.n.*field = n;
        if (k > 0) wish.k.*field = k;
        return 0;
    }
};
}  // namespace matmul_tiling

inline int32_t MatmulGetTmpBufSizeV2(::TCubeTiling& tiling, matmul_tiling::SysTilingTempBufSize& sizes)
{
    sizes.l1Size = std::max(sizes.l1Size, tiling.shareL1Size), sizes.l0cSize = std::max(sizes.l0cSize, tiling.shareL0CSize);
    sizes.ubSize = std::max({sizes.ubSize, tiling.shareUbSize, 2 * tiling.transLength});
    return 0;
}
inline int32_t MatmulGetTmpBufSize(optiling::TCubeTiling& tiling, matmul_tiling::SysTilingTempBufSize& sizes)
{
    ::TCubeTiling plain;
    std::memcpy((void*)&plain, &tiling, sizeof plain);
    return MatmulGetTmpBufSizeV2(plain, sizes);
}
constexpr auto MultiCoreMatmulGetTmpBufSize = MatmulGetTmpBufSize, BatchMatmulGetTmpBufSize = MatmulGetTmpBufSize;
constexpr auto MultiCoreMatmulGetTmpBufSizeV2 = MatmulGetTmpBufSizeV2, BatchMatmulGetTmpBufSizeV2 = MatmulGetTmpBufSizeV2;
