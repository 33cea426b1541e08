// The classes that kernels name, over the two whose methods the library binds.

template <TPosition position, CubeFormat form, class Element, bool transposes = false,
    LayoutMode batches = LayoutMode::NONE, bool shared = false, TPosition source = TPosition::GM>
struct MatmulType {
    using T = Element;
    static constexpr TPosition pos = position, srcPos = source;
    static constexpr CubeFormat format = form;
    static constexpr LayoutMode layout = batches;
    static constexpr bool isTrans = transposes, ibShare = shared;
};

// Huawei's have only these forms, so wider arguments are cut to 16 bits unless the template fits.
inline uint16_t CeilDiv(uint16_t value, uint16_t by) { return (value + by - 1) / by; }
inline uint16_t CeilAlign(uint16_t value, uint16_t to) { return CeilDiv(value, to) * to; }
template <class T> T CeilAlign(T value, T to) { return T((value + to - 1) / to) * to; }

template <class T> struct GetMmDstType {
    using Type = std::conditional_t<SupportType<T, int8_t, int4b_t, int32_t>(), int32_t, float>;
};

using npurig_CopyIn = void (*)(const LocalTensor<int8_t>&, const __gm__ void*, int, int, int, int, uint64_t, uint64_t);
using npurig_CopyOut = void (*)(const __gm__ void*, const LocalTensor<int8_t>&, const void*, uint64_t, uint64_t);
template <npurig_CopyOut copyOut = nullptr, npurig_CopyIn copyA = nullptr, npurig_CopyIn copyB = nullptr> struct MatmulCallBackFunc {
    static constexpr bool npurig_copies_out = copyOut != nullptr, npurig_copies_a = copyA != nullptr, npurig_copies_b = copyB != nullptr;
    template <class... Arguments> static void npurig_copy_in(bool isA, const Arguments&... arguments)
    {
        if constexpr (npurig_copies_a) if (isA) copyA(arguments...);
        if constexpr (npurig_copies_b) if (!isA) copyB(arguments...);
    }
};

namespace npurig_policies {
template <const auto& config, class...> struct MatmulPolicy {};
template <const auto& config, class...> struct TrianUpperMatmulPolicy {};
template <const auto& config, class...> struct TrianLowerMatmulPolicy {};
template <const auto& config, class...> struct NBuffer33MatmulPolicy {};
template <const auto& config, class...> struct SplitMMatmulPolicy {};
}
template <template <const auto&, class...> class One, template <const auto&, class...> class Other>
constexpr bool npurig_is = std::is_same_v<One<CFG_NORM, void, void, void, void, void>, Other<CFG_NORM, void, void, void, void, void>>;
template <template <const auto&, class...> class Given> constexpr npurig_Policy npurig_policy()
{
    using namespace npurig_policies;
    if (npurig_is<Given, MatmulPolicy>) return npurig_Policy::DEFAULT;
    if (npurig_is<Given, TrianUpperMatmulPolicy>) return npurig_Policy::UPPER;
    if (npurig_is<Given, TrianLowerMatmulPolicy>) return npurig_Policy::LOWER;
    if (npurig_is<Given, NBuffer33MatmulPolicy>) return npurig_Policy::N_BUFFER_33;
    return npurig_is<Given, SplitMMatmulPolicy> ? npurig_Policy::SPLIT_M : npurig_Policy::OTHER;
}

constexpr MatmulApiStaticTiling npurig_constants(const MatmulApiStaticTiling& tiling) { return tiling; }
constexpr MatmulApiStaticTiling npurig_constants(const MatmulConfig& config)
{
    MatmulApiStaticTiling tiling;
    tiling.cfg = config;
    return tiling;
}
template <class Config> constexpr MatmulConfig ToMatmulConfig(const Config& config) { return npurig_constants(config).cfg; }

// It keeps two tiles of each operand in L1. Huawei's keeps as many as fit, and may choose another order.
template <class A, class B, class C, class Bias>
constexpr MatmulApiStaticTiling GetMatmulApiTiling(const MatmulConfig& config, int32_t l1Size = 512 << 10)
{
    MatmulApiStaticTiling t = npurig_constants(config);
    if (!config.basicM || !config.basicN || !config.basicK) return t;
    const int32_t bits = std::is_same_v<typename A::T, int4b_t> ? 4 : 8 * sizeof(typename A::T), halfOfL0 = 32 << 10;
    t.baseM = config.basicM, t.baseN = config.basicN, t.baseK = config.basicK, t.isBias = config.enableSetBias;
    const int32_t left = t.baseM * t.baseK * bits / 8, right = t.baseN * t.baseK * bits / 8;
    t.dbL0A = left <= halfOfL0 ? 2 : 1, t.dbL0B = right <= halfOfL0 ? 2 : 1;
    if (!config.singleCoreM || !config.singleCoreN || !config.singleCoreK) return t;
    t.M = t.singleCoreM = config.singleCoreM, t.N = t.singleCoreN = config.singleCoreN;
    t.Ka = t.Kb = t.singleCoreK = config.singleCoreK;
    t.stepM = t.stepN = t.stepKa = t.stepKb = t.dbL0C = 1;
    t.depthA1 = t.depthB1 = 2 * (left + right) <= l1Size ? 2 : 1;
    t.iterateOrder = t.transLength = t.shareMode = t.shareUbSize = 0;
    t.shareL1Size = t.depthA1 * (left + right), t.shareL0CSize = t.baseM * t.baseN * 4;
    return t;
}

template <class T> constexpr npurig_Kind npurig_kind{T::pos, T::srcPos, T::format, T::layout, T::isTrans, T::ibShare};

template <template <class, class, class, class> class Base, class A, class B, class C, class Bias, const auto& config,
    class Callbacks, template <const auto&, class...> class Policy>
struct npurig_Object : Base<typename A::T, typename B::T, typename C::T, typename Bias::T> {
    using AType = A;
    using BType = B;
    using CType = C;
    using BiasType = Bias;
    using CallBack = Callbacks;

    void Init(const TCubeTiling* tiling, TPipe* = nullptr)
    {
        static constexpr npurig_Form form{npurig_kind<A>, npurig_kind<B>, npurig_kind<C>, npurig_kind<Bias>,
            Callbacks::npurig_copies_out, Callbacks::npurig_copies_a, Callbacks::npurig_copies_b,
            npurig_policy<Policy>(), npurig_constants(config)};
        static constexpr TCubeTiling none;
        this->npurig_start(form, tiling ? *tiling : none);
    }
    void Init(const __gm__ TCubeTiling* tiling, TPipe* = nullptr)
    {
        TCubeTiling copy;
        __builtin_memcpy(&copy, (const TCubeTiling*)tiling, sizeof copy);
        Init(&copy);
    }
    void Init(std::nullptr_t, TPipe* = nullptr) { Init((const TCubeTiling*)nullptr); }

    // Only callbacks read these.
    template <class T> void SetSelfDefineData(T) {}
    void SetUserDefInfo(uint64_t) {}
};

// Before each tile, the kernel's own functions bring what it lacks of the operands into L1.
template <class Plain> struct npurig_Calling : Plain {
    template <class T> void SetSelfDefineData(T data) { npurig_data = (uint64_t)data; }
    void SetUserDefInfo(uint64_t info) { npurig_info = info; }

    template <bool sync = true, class... Into> bool Iterate(bool partialSum = false, const Into&... into)
    {
        for (; this->npurig_begin_load(); this->npurig_end_load()) {
            const __gm__ void* source = this->npurig_load_source().GetPhyAddr();
            Plain::CallBack::npurig_copy_in(this->npurig_loads_a(), this->npurig_load_target(), source, this->npurig_load_figure(0),
                this->npurig_load_figure(1), this->npurig_load_figure(2), this->npurig_load_figure(3), npurig_info, npurig_data);
        }
        return Plain::template Iterate<sync>(partialSum, into...);
    }
    template <bool sync = true, class Tensor> void IterateAll(const Tensor& c, uint8_t atomic = 0, bool = false, bool = false, bool = false)
    {
        while (Iterate()) this->GetTensorC(c, atomic);
    }

private:
    uint64_t npurig_info = 0, npurig_data = 0;
};
template <class Plain> using npurig_WithCallbacks =
    std::conditional_t<Plain::CallBack::npurig_copies_a || Plain::CallBack::npurig_copies_b, npurig_Calling<Plain>, Plain>;

#define __npurig_matmul_head                                                                  \
    template <class A, class B, class C, class Bias = C, const auto& config = CFG_NORM,       \
        class Callbacks = ::AscendC::npurig_matmul::MatmulCallBackFunc<>,                     \
        template <const auto&, class...> class Policy = ::AscendC::npurig_matmul::npurig_policies::MatmulPolicy>
__npurig_matmul_head struct MatmulImpl : npurig_WithCallbacks<npurig_Object<npurig_Direct, A, B, C, Bias, config, Callbacks, Policy>> {};
__npurig_matmul_head struct MatmulClient : npurig_Object<npurig_Client, A, B, C, Bias, config, Callbacks, Policy> {};

// Each object is followed by its tiling, except that one alone may get it later, from Init.
inline void npurig_register() {}
template <class Object> void npurig_register(Object&) {}
template <class Object, class Tiling, class... Rest> void npurig_register(Object& object, Tiling tiling, Rest&&... rest)
{
    static_assert(sizeof...(Rest) <= 6, "REGIST_MATMUL_OBJ takes at most 4 objects");
    object.Init(tiling);
    npurig_register(rest...);
}
