// What describes a Matmul before it runs. interface.h makes these names global.

constexpr uint32_t SHARED_CO1_BUFFER_SIZE = 64 << 10;
enum class CubeFormat { ND, NZ, ZN, ZZ, NN, ND_ALIGN, SCALAR, VECTOR, COLUMN_MAJOR, ROW_MAJOR = ND };
enum class LayoutMode { NONE, BSNGD, SBNGD, BNGS1S2, NORMAL };
enum class BatchMode { NONE, BATCH_LESS_THAN_L1, BATCH_LARGE_THAN_L1, SINGLE_LARGE_THAN_L1 };
enum BatchOutMode { SINGLE_BATCH, MULTI_BATCH, DYNAMIC };
enum class IterateOrder { ORDER_M, ORDER_N, UNDEF };
enum class ScheduleType { INNER_PRODUCT, OUTER_PRODUCT };
enum class DecompressionMode { DECOMP_NONE };
enum class MatmulConfigMode { CONFIG_NORM, CONFIG_MDL, CONFIG_SPECIALMDL, CONFIG_IBSHARE };
enum IterateMode : uint8_t {
    ITERATE_MODE_NORMAL = 1, ITERATE_MODE_ALL = 2, ITERATE_MODE_BATCH = 4, ITERATE_MODE_N_BATCH = 8, ITERATE_MODE_DEFAULT = 255
};

// Kernels fill these by position, so the order of the fields matters.
struct MatmulConfig {
    bool doNorm, doBasicBlock, doMultiDataLoad;
    uint32_t basicM, basicN, basicK;
    bool intrinsicsCheck, isNBatch, enVecND2NZ, doSpecialBasicBlock;
    uint32_t doMTE2Preload, singleCoreM, singleCoreN, singleCoreK, stepM, stepN, baseMN, singleCoreMN;
    bool enUnitFlag = true, isPerTensor, hasAntiQuantOffset, doIBShareNorm, doSpecialMDL, enableInit = true;
    BatchMode batchMode;
    bool enableEnd = true, enableGetTensorC = true, enableSetOrgShape = true, enableSetBias = true;
    bool enableSetTail = true, enableQuantVector = true, enableSetDefineData = true;
    uint8_t iterateMode = ITERATE_MODE_DEFAULT;
    bool enableReuse = true, enableUBReuse, enableL1CacheUB, intraBlockPartSum = false;
    IterateOrder iterateOrder = IterateOrder::UNDEF;
    ScheduleType scheduleType;
    bool enableDoubleCache, isBiasBatch = true, enableStaticPadZeros = false, isPartialOutput = false;
    bool enableMixDualMaster = false, isA2B2Shared = false, isEnableChannelSplit = false;
    bool enableKdimReorderLoad = false, isCO1Shared = false;
    uint32_t sharedCO1BufferSize = SHARED_CO1_BUFFER_SIZE;
    BatchOutMode bmmOutMode = SINGLE_BATCH;
    bool enableL1BankConflictOptimise = false, enableRelu = false;
    DecompressionMode decompMode = DecompressionMode::DECOMP_NONE;
};
struct MatmulShapeParams { uint32_t singleCoreM, singleCoreN, singleCoreK, basicM, basicN, basicK; };
struct MatmulQuantParams { bool isPerTensor, hasAntiQuantOffset; };
struct MatmulBiasParams { bool enableSetBias = true; };
struct MatmulBatchParams { bool isNBatch; BatchMode batchMode; bool isBiasBatch = true; BatchOutMode bmmOutMode = SINGLE_BATCH; };
struct MatmulFuncParams {
    bool intrinsicsCheck, enVecND2NZ, enableDoubleCache, enableL1CacheUB;
    uint32_t doMTE2Preload;
    IterateOrder iterateOrder;
    ScheduleType scheduleType;
    bool enableReuse = true, enableUBReuse, isPartialOutput = false, isA2B2Shared = false, isEnableChannelSplit = false;
    bool enableKdimReorderLoad = false, enableL1BankConflictOptimise = false, enableRelu = false;
    DecompressionMode decompMode = DecompressionMode::DECOMP_NONE;
};

constexpr MatmulConfig npurig_config(bool loopsLongRows, bool isNBatch, bool convertsInVectors, BatchMode batches, bool unitFlag)
{
    MatmulConfig c{};
    c.intrinsicsCheck = loopsLongRows, c.isNBatch = isNBatch, c.enVecND2NZ = convertsInVectors;
    c.batchMode = batches, c.enUnitFlag = unitFlag, c.enableUBReuse = true;
    return c;
}

constexpr MatmulConfig GetNormalConfig(
    bool loopsLongRows = false, bool isNBatch = false, bool convertsInVectors = false,
    BatchMode batches = BatchMode::BATCH_LESS_THAN_L1, bool reuses = true, IterateOrder order = IterateOrder::UNDEF,
    ScheduleType schedule = ScheduleType::INNER_PRODUCT, bool unitFlag = true, bool dualMaster = false,
    BatchOutMode batchOutput = SINGLE_BATCH)
{
    MatmulConfig c = npurig_config(loopsLongRows, isNBatch, convertsInVectors, batches, unitFlag);
    c.doNorm = true, c.enableReuse = reuses, c.iterateOrder = order, c.scheduleType = schedule;
    c.enableMixDualMaster = dualMaster, c.bmmOutMode = batchOutput;
    return c;
}

constexpr MatmulConfig GetMDLConfig(
    bool loopsLongRows = false, bool isNBatch = false, uint32_t preload = 0, bool convertsInVectors = false,
    bool perTensor = false, bool hasOffset = false, bool unitFlag = false, bool reuses = true, bool reusesUb = true,
    bool cachesUb = false, bool dualMaster = false, bool reordersK = false, bool avoidsBankConflicts = false)
{
    MatmulConfig c = npurig_config(loopsLongRows, isNBatch, convertsInVectors, BatchMode::NONE, unitFlag);
    c.doMultiDataLoad = true, c.doMTE2Preload = preload, c.isPerTensor = perTensor, c.hasAntiQuantOffset = hasOffset;
    c.enableReuse = reuses, c.enableUBReuse = reusesUb, c.enableL1CacheUB = cachesUb, c.enableMixDualMaster = dualMaster;
    c.enableKdimReorderLoad = reordersK, c.enableL1BankConflictOptimise = avoidsBankConflicts;
    return c;
}

constexpr MatmulConfig GetSpecialMDLConfig(
    bool loopsLongRows = false, bool isNBatch = false, uint32_t preload = 0, bool convertsInVectors = false,
    bool perTensor = false, bool hasOffset = false)
{
    MatmulConfig c = GetMDLConfig(loopsLongRows, isNBatch, preload, convertsInVectors, perTensor, hasOffset);
    c.doMultiDataLoad = false, c.doSpecialMDL = true;
    return c;
}

constexpr MatmulConfig GetBasicConfig(
    uint32_t m, uint32_t n, uint32_t k, bool loopsLongRows = false, bool isNBatch = false,
    BatchMode batches = BatchMode::BATCH_LESS_THAN_L1)
{
    MatmulConfig c = npurig_config(loopsLongRows, isNBatch, false, batches, false);
    c.doBasicBlock = true, c.basicM = m, c.basicN = n, c.basicK = k;
    return c;
}

constexpr MatmulConfig GetIBShareNormConfig(
    bool loopsLongRows = false, bool isNBatch = false, bool convertsInVectors = false,
    BatchMode batches = BatchMode::BATCH_LESS_THAN_L1, bool doubleCache = false, bool unitFlag = true)
{
    MatmulConfig c = npurig_config(loopsLongRows, isNBatch, convertsInVectors, batches, unitFlag);
    c.doIBShareNorm = true, c.enableDoubleCache = doubleCache;
    return c;
}

constexpr MatmulConfig CFG_NORM = GetNormalConfig(), CFG_MDL = GetMDLConfig();
constexpr MatmulConfig MM_CFG_BB = GetBasicConfig(128, 128, 128), CFG_IBSHARE_NORM = GetIBShareNormConfig();

template <class Other> constexpr void npurig_apply(MatmulConfig&, const Other&) {}
constexpr void npurig_apply(MatmulConfig& c, const MatmulBiasParams& p) { c.enableSetBias = p.enableSetBias; }
constexpr void npurig_apply(MatmulConfig& c, const MatmulQuantParams& p)
{
    c.isPerTensor = p.isPerTensor, c.hasAntiQuantOffset = p.hasAntiQuantOffset;
}
constexpr void npurig_apply(MatmulConfig& c, const MatmulShapeParams& p)
{
    c.singleCoreM = p.singleCoreM, c.singleCoreN = p.singleCoreN, c.singleCoreK = p.singleCoreK;
    c.basicM = p.basicM, c.basicN = p.basicN, c.basicK = p.basicK;
}
constexpr void npurig_apply(MatmulConfig& c, const MatmulBatchParams& p)
{
    c.isNBatch = p.isNBatch, c.batchMode = p.batchMode, c.isBiasBatch = p.isBiasBatch, c.bmmOutMode = p.bmmOutMode;
}
constexpr void npurig_apply(MatmulConfig& c, const MatmulFuncParams& p)
{
    c.intrinsicsCheck = p.intrinsicsCheck, c.enVecND2NZ = p.enVecND2NZ, c.enableDoubleCache = p.enableDoubleCache;
    c.enableL1CacheUB = p.enableL1CacheUB, c.doMTE2Preload = p.doMTE2Preload, c.iterateOrder = p.iterateOrder;
    c.scheduleType = p.scheduleType, c.enableReuse = p.enableReuse, c.enableUBReuse = p.enableUBReuse;
    c.isPartialOutput = p.isPartialOutput, c.isA2B2Shared = p.isA2B2Shared, c.isEnableChannelSplit = p.isEnableChannelSplit;
    c.enableKdimReorderLoad = p.enableKdimReorderLoad, c.enableL1BankConflictOptimise = p.enableL1BankConflictOptimise;
    c.enableRelu = p.enableRelu;
}

template <MatmulConfigMode mode, class... Parts> constexpr MatmulConfig GetMMConfig(Parts&&... parts)
{
    const MatmulConfig starts[] = {CFG_NORM, CFG_MDL, GetSpecialMDLConfig(), CFG_IBSHARE_NORM};
    MatmulConfig c = starts[int(mode)];
    (npurig_apply(c, parts), ...);
    return c;
}
