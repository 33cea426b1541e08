// Scratch sizes of Sort and TopK, and TopK's tiling.
#pragma once
#include "npurig/shapes.h"

namespace AscendC {
enum class SortType { RADIX_SORT, MERGE_SORT };
struct SortConfig { SortType type = SortType::RADIX_SORT; bool isDescend = false, hasSrcIndex = false, hasDstIndex = false; };
enum class TopKMode { TOPK_NORMAL, TOPK_NSMALL };
enum class TopKAlgo { RADIX_SELECT, MERGE_SORT };
enum class TopKOrder { UNSET, LARGEST, SMALLEST };
struct TopKConfig { TopKAlgo algo = TopKAlgo::MERGE_SORT; TopKOrder order = TopKOrder::UNSET; bool sorted = true; };
}  // namespace AscendC

namespace npurig::shapes {
// The bits that pick one word out of each of the first `count` records, where a record has `words`.
inline u32 picks(int count, int words, int most)
{
    u32 bits = 0;
    for (int record = 0; record < std::min(count, most); record++) bits |= 1u << record * words;
    return bits;
}
}  // namespace npurig::shapes

namespace npurig::shapes::exported {
inline u32 GetConcatTmpSize(Platform, u32, u32) { return on_950(), 0; }
inline u32 GetSortTmpSize(Platform, u32 count, u32) { return on_950(), 8 * count; }

inline void GetSortMaxMinTmpSize(
    Shape shape, ge::DataType key, ge::DataType index, bool reuses, const AscendC::SortConfig& config, u32& most, u32& least)
{
    if (!on_950()) return;  // as Huawei's does
    const u32 count = shape.GetShapeSize(), width = ge::GetSizeByDataType(key);
    const bool numbers = config.hasDstIndex && !config.hasSrcIndex;
    const u32 copies = reuses ? 0 : width + (config.hasSrcIndex ? ge::GetSizeByDataType(index) : 0);
    const u32 each = width == 1 ? (numbers ? 5 : 7) : (numbers ? 11 : 7) + copies;
    most = least = config.type == AscendC::SortType::MERGE_SORT ? 8 * count : 512 + each * round_up(count, 32);
}

inline bool GetTopKMaxMinTmpSize(
    Platform, int32_t inner, int32_t rows, bool, bool indexed, AscendC::TopKMode mode, bool largest, u32, u32& most, u32& least)
{
    const u32 index = indexed ? 0 : 4;
    if (mode == AscendC::TopKMode::TOPK_NORMAL) least = (16 + index) * inner;
    else least = (8 + index) * inner * rows + (on_950() ? 0 : 64 + (largest ? 0 : 4 * inner * rows));
    most = least;
    return true;
}

inline bool GetTopKMaxMinTmpSize(int32_t inner, int32_t rows, int32_t k, bool reuses, bool indexed, AscendC::TopKMode mode,
                                 bool largest, ge::DataType type, const AscendC::TopKConfig& config, u32& most, u32& least)
{
    if (!on_950() || inner % 32 || k < 1 || k > inner) return false;
    const u32 width = ge::GetSizeByDataType(type);
    const bool is_unsigned = type == ge::DT_UINT8 || type == ge::DT_UINT16 || type == ge::DT_UINT32 || type == ge::DT_UINT64;
    least = width * (width == 8 ? std::max(inner, 256) : inner) + std::max(4 * inner, 512);
    if (!reuses && !(is_unsigned && largest)) least += width * inner;
    if (!indexed) least += 4 * inner * (mode == AscendC::TopKMode::TOPK_NORMAL ? 1 : rows);
    if (config.sorted) least += 512 + (width == 1 ? 7 : 11 + width) * round_up(k, 32);
    most = least;
    return true;
}

inline bool TopKTilingFunc(Platform, int32_t inner, int32_t rows, int32_t k, u32 width, bool indexed,
                           AscendC::TopKMode mode, bool largest, TopkTiling& t)
{
    t = {};
    if (!width) return false;
    // Offsets and sizes are in elements of `width` bytes.
    const int32_t record = 8 / width, all = t.allDataSize = inner * rows;
    if (mode == AscendC::TopKMode::TOPK_NORMAL) {
        t.innerDataSize = inner * record, t.sortRepeat = inner / 32;
        t.kAlignFourBytes = round_up(k, 8), t.kAlignTwoBytes = round_up(k, 16);
        t.maskOffset = rows * (width == 2 ? t.kAlignTwoBytes : t.kAlignFourBytes);
        t.maskVreducev2FourBytes = 2 * k, t.maskVreducev2TwoBytes = 4 * k;
        t.tmpLocalSize = inner * (indexed ? 16 : 20) / width, t.srcIndexOffset = indexed ? 0 : inner * 16 / width;
        if (on_950()) return true;
        t.mrgSortRepeat = t.copyUbToUbBlockCount = inner / 4;
        t.mrgSortSrc1offset = t.mrgSortTwoQueueSrc1Offset = record;
        t.mrgSortSrc2offset = 2 * record, t.mrgSortSrc3offset = 3 * record;
        t.mrgFourQueueTailPara1 = 2 * inner, t.mrgFourQueueTailPara2 = 4 / width;
        return true;
    }
    t.tmpLocalSize = t.innerDataSize = all * record, t.maskOffset = rows * k;
    if (!on_950()) {
        t.kAlignFourBytes = round_up(k, 8), t.topkMrgSrc1MaskSizeOffset = t.innerDataSize + (largest ? 0 : all);
        t.tmpLocalSize = t.topkMrgSrc1MaskSizeOffset + 64 / width, t.topkNSmallSrcIndexOffset = indexed ? 0 : t.tmpLocalSize;
        t.vreduceIdxMask0 = picks(k, 2, 16) << 1, t.vreduceIdxMask1 = picks(k - 16, 2, 16) << 1;
        uint16_t* const of_halves[] = {&t.vreducehalfValMask0, &t.vreducehalfValMask1, &t.vreducehalfValMask2, &t.vreducehalfValMask3,
                                       &t.vreducehalfValMask4, &t.vreducehalfValMask5, &t.vreducehalfValMask6, &t.vreducehalfValMask7};
        if (width == 4) t.vreduceValMask0 = picks(k, 2, 16), t.vreduceValMask1 = picks(k - 16, 2, 16);
        else for (int part = 0; part < 8; part++) *of_halves[part] = picks(k - 4 * part, 4, 4);
    }
    if (!indexed) t.tmpLocalSize += all * 4 / width;
    return true;
}
}  // namespace npurig::shapes::exported

namespace AscendC {
// Callers leave out the namespace, which the config brings in. That lookup does not follow a using-directive.
using npurig::shapes::exported::GetSortMaxMinTmpSize;
}  // namespace AscendC
