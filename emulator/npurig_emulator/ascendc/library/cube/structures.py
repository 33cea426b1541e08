"""The parameters of the cube's calls. Members stand in the order of their constructors' parameters."""

from __future__ import annotations

from npurig_emulator.ascendc.library.binding import Library

LIBRARY = Library(
    "AscendC",
    """
    constexpr uint8_t PAD_SIZE = 4;
    template <class T> struct SizeOfBits {
        static constexpr uint32_t value = SupportType<T, int4b_t, fp4x2_e2m1_t, fp4x2_e1m2_t>() ? 4 : 8 * sizeof(T); };
    #if __NPU_ARCH__ == 3510
    using __npurig_columns = uint32_t; using __npurig_pitch = uint64_t;
    #else
    using __npurig_columns = uint16_t; using __npurig_pitch = uint16_t;
    #endif
    CONSTRUCTED struct Nd2NzParams {
        uint16_t ndNum = 0, nValue = 0; __npurig_columns dValue = 0;
        __npurig_pitch srcNdMatrixStride = 0, srcDValue = 0;
        uint16_t dstNzC0Stride = 0, dstNzNStride = 0; __npurig_columns dstNzMatrixStride = 0; };
    CONSTRUCTED struct Dn2NzParams {
        uint16_t dnNum = 0, nValue = 0; uint32_t dValue = 0; uint64_t srcDnMatrixStride = 0, srcDValue = 0;
        uint16_t dstNzC0Stride = 0, dstNzNStride = 0; uint32_t dstNzMatrixStride = 0; };
    template <class T> CONSTRUCTED struct InitConstValueParams {
        uint16_t repeatTimes = 0, blockNum = 0, dstGap = 0; T initValue = 0;
        InitConstValueParams(uint16_t times, T value) : repeatTimes(times), initValue(value) {} };

    CONSTRUCTED struct LoadData2DParams {
        uint16_t startIndex = 0; uint8_t repeatTimes = 0; uint16_t srcStride = 0; uint8_t sid = 0; uint16_t dstGap = 0;
        bool ifTranspose = false; uint8_t addrMode = 0; };
    using LoadData2dParams = LoadData2DParams;
    CONSTRUCTED struct LoadData2DParamsV2 {
        uint32_t mStartPosition = 0, kStartPosition = 0; uint16_t mStep = 0, kStep = 0; int32_t srcStride = 0;
        uint16_t dstStride = 0; bool ifTranspose = false; uint8_t sid = 0; };
    CONSTRUCTED struct LoadData2dTransposeParams {
        uint16_t startIndex = 0; uint8_t repeatTimes = 0; uint16_t srcStride = 0, dstGap = 0, dstFracGap = 0;
        uint8_t addrMode = 0;
        LoadData2dTransposeParams(uint16_t start, uint8_t times, uint16_t stride, uint16_t gap, uint16_t inner)
            : LoadData2dTransposeParams(start, times, stride, gap, inner, 0) {} };
    CONSTRUCTED struct LoadData2dTransposeParamsV2 {
        uint16_t startIndex = 0; uint8_t repeatTimes = 0;
        uint16_t srcStride = 0, dstGap = 0, dstFracGap = 0, srcFracGap = 0; uint8_t addrMode = 0;
        LoadData2dTransposeParamsV2(uint16_t start, uint8_t times, uint16_t stride, uint16_t gap,
            uint16_t to, uint16_t from)
            : LoadData2dTransposeParamsV2(start, times, stride, gap, to, from, 0) {} };

    template <class Element> struct LoadData3DParamsV2 {
        using T = std::conditional_t<std::is_class_v<Element>, uint8_t, Element>;
        uint8_t padList[4] = {};
        uint16_t l1H = 0, l1W = 0, channelSize = 0, kExtension = 0, mExtension = 0, kStartPt = 0, mStartPt = 0;
        uint8_t strideW = 1, strideH = 1, filterW = 1, filterH = 1, dilationFilterW = 1, dilationFilterH = 1;
        bool enTranspose = false, enSmallK = false; T padValue = 0;
        bool filterSizeW = false, filterSizeH = false, fMatrixCtrl = false;
        LoadData3DParamsV2() {}
        LoadData3DParamsV2(const uint8_t pads[4], uint16_t h, uint16_t w, uint16_t channels, uint16_t k, uint16_t m,
            uint16_t k0, uint16_t m0, uint8_t sw, uint8_t sh, uint8_t fw, uint8_t fh, uint8_t dw, uint8_t dh,
            bool flips, bool small, T value, bool wide = false, bool high = false, bool right = false)
            : padList{pads[0], pads[1], pads[2], pads[3]}, l1H(h), l1W(w), channelSize(channels), kExtension(k),
              mExtension(m), kStartPt(k0), mStartPt(m0), strideW(sw), strideH(sh), filterW(fw), filterH(fh),
              dilationFilterW(dw), dilationFilterH(dh), enTranspose(flips), enSmallK(small), padValue(value),
              filterSizeW(wide), filterSizeH(high), fMatrixCtrl(right) {} };
    CONSTRUCTED struct LoadData3DParamsV2Pro {
        uint16_t channelSize = 0;
        bool enTranspose = false, enSmallK = false, filterSizeW = false, filterSizeH = false, fMatrixCtrl = false;
        uint64_t extConfig = 0, filterConfig = 0x010101010101; };
    CONSTRUCTED struct IsResetLoad3dConfig { bool isSetFMatrix = true, isSetPadding = true; };
    constexpr IsResetLoad3dConfig IS_RESER_LOAD3D_DEFAULT_CONFIG = {true, true};
    enum class FmatrixMode : uint8_t { FMATRIX_LEFT, FMATRIX_RIGHT };
    CONSTRUCTED struct LoadDataRepeatParam { uint16_t repeatStride = 0; uint8_t repeatTime = 1, repeatMode = 0; };
    CONSTRUCTED struct LoadDataRepeatParamWithStride {
        uint16_t repeatStride = 0; uint8_t repeatTime = 1, repeatMode = 0; uint16_t dstStride = 0; };

    CONSTRUCTED struct MmadParams {
        uint16_t m = 0, n = 0, k = 0; uint8_t unitFlag = 0; bool cmatrixSource = false, cmatrixInitVal = true;
        bool isBias{}, kDirectionAlign{}, disableGemv{}, enSsparse{}, enWinogradA{}, enWinogradB{}; int32_t fmOffset{};
        MmadParams(uint16_t m_, uint16_t n_, uint16_t k_, bool adds, int32_t, bool, bool, bool)
            : m(m_), n(n_), k(k_), isBias(adds) {} };
    enum class HF32Mode { ENABLE, DISABLE };
    enum class HF32TransMode { NEAREST_ZERO, NEAREST_EVEN };

    enum class CO2Layout : uint8_t { NZ, ROW_MAJOR, COLUMN_MAJOR };
    struct FixpipeConfig {
        CO2Layout format; bool isToUB;
        constexpr FixpipeConfig(CO2Layout layout, bool toUB = false, bool = false) : format(layout), isToUB(toUB) {} };
    constexpr FixpipeConfig CFG_NZ = {CO2Layout::NZ}, CFG_ROW_MAJOR = {CO2Layout::ROW_MAJOR},
        CFG_COLUMN_MAJOR = {CO2Layout::COLUMN_MAJOR};
    struct FixpipeParamsV220 {
        uint16_t nSize = 0, mSize = 0, srcStride = 0; uint32_t dstStride = 0; bool reluEn = false;
        QuantMode_t quantPre = NoQuant; uint64_t deqScalar = 0; uint16_t ndNum = 1, srcNdStride = 0, dstNdStride = 0;
        uint8_t unitFlag = 0; bool isChannelSplit = false;
        FixpipeParamsV220() {}
        FixpipeParamsV220(uint16_t n, uint16_t m, uint16_t from, uint32_t to, bool relu)
            : nSize(n), mSize(m), srcStride(from), dstStride(to), reluEn(relu) {}
        FixpipeParamsV220(uint16_t n, uint16_t m, uint16_t from, uint32_t to, bool relu, QuantMode_t mode,
            int64_t scale, uint16_t count, uint16_t fromNext, uint16_t toNext, uint8_t unit, bool splits = false)
            : nSize(n), mSize(m), srcStride(from), dstStride(to), reluEn(relu), quantPre(mode), deqScalar(scale),
              ndNum(count), srcNdStride(fromNext), dstNdStride(toNext), unitFlag(unit), isChannelSplit(splits) {} };
    using FixpipeParamsM300 = FixpipeParamsV220;
    enum class ReluMode { NO_RELU, NORMAL_RELU, SCALAR_RELU, VECTOR_RELU };
    enum class ClipReluMode { NOCLIP_RELU, CLIP_RELU };
    CONSTRUCTED struct Nz2NdParams { uint16_t ndNum = 1, srcNdStride = 0; uint32_t dstNdStride = 0; };
    CONSTRUCTED struct Nz2DnParams {
        uint16_t dnNum = 1, srcNzMatrixStride = 0; uint32_t dstDnMatrixStride = 0; uint16_t srcNzC0Stride = 0; };
    template <CO2Layout format = CO2Layout::ROW_MAJOR> CONSTRUCTED struct FixpipeParamsArch3510 {
        uint16_t nSize = 0, mSize = 0, srcStride = 0; uint32_t dstStride = 0; bool reluEn{};
        QuantMode_t quantPre{}; uint64_t deqScalar{};
        std::conditional_t<CO2Layout::NZ < format,
            std::conditional_t<CO2Layout::ROW_MAJOR < format, Nz2DnParams, Nz2NdParams>, uint8_t> params{};
        uint8_t unitFlag{}; bool isChannelSplit{}; uint8_t dualDstCtl{}; bool subBlockId{};
        ReluMode preReluMode{}; ClipReluMode preClipReluMode{}; uint64_t reluScalar{}, vectorRelu{}; };
    template <CO2Layout format = CO2Layout::ROW_MAJOR> using FixpipeParamsC310 = FixpipeParamsArch3510<format>;
    CONSTRUCTED struct DataCopyCO12DstParams {
        uint16_t nSize = 0, mSize = 0; uint32_t dstStride = 0; uint16_t srcStride = 0; QuantMode_t quantPre = NoQuant;
        uint8_t reluPre = 0; bool channelSplit = false, nz2ndEn = false;
        uint8_t unitFlag{}, clipReluPre{}, eltWiseOp{}, sid{}; };
    """,
)
