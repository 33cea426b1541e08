// What including one of Matmul's headers adds. Until then, a kernel may use these names for things of its own.
#ifndef __npurig_has_matmul
#define __npurig_has_matmul
using namespace npurig_matmul_configs;
namespace AscendC { using namespace npurig_matmul; }
namespace AscendC::Impl::Detail { using namespace npurig_matmul::npurig_policies; }
namespace AscendC::Impl { constexpr int32_t QUEUE_DEPTH = 1; }
namespace matmul = AscendC;
#define MATMUL_POLICY_DEFAULT_OF(name) template <const auto&, class...> class MATMUL_POLICY = AscendC::Impl::Detail::name
#define MATMUL_POLICY_TEMPLATE_OF(name) template <const auto&, class...> class name
#endif

// Whether the cube serves the vector cores is settled where matmul_intf.h is first included.
#if defined(__npurig_wants_matmul_alias) && !defined(REGIST_MATMUL_OBJ)
#if defined(ASCENDC_CUBE_ONLY)
namespace AscendC { __npurig_matmul_head using Matmul = MatmulImpl<A, B, C, Bias, config, Callbacks, Policy>; }
#else
namespace AscendC { __npurig_matmul_head using Matmul = MatmulClient<A, B, C, Bias, config, Callbacks, Policy>; }
#endif

#if defined(ENABLE_CV_COMM_VIA_SSBUF) && __NPU_ARCH__ == 3510
#define __npurig_via_ssbuf (ENABLE_CV_COMM_VIA_SSBUF)
#else
#define __npurig_via_ssbuf false
#endif

#if defined(ASCENDC_CUBE_ONLY) && defined(__DAV_VEC__)
#define REGIST_MATMUL_OBJ(pipe, workspace, ...) return
#elif defined(ASCENDC_CUBE_ONLY)
#define REGIST_MATMUL_OBJ(pipe, workspace, ...) AscendC::npurig_register(__VA_ARGS__)
#elif defined(__DAV_CUBE__)
#define REGIST_MATMUL_OBJ(pipe, workspace, ...) return AscendC::npurig_connect<__npurig_via_ssbuf>((GM_ADDR)(workspace))
#else
#define REGIST_MATMUL_OBJ(pipe, workspace, ...) \
    AscendC::npurig_connect<__npurig_via_ssbuf>((GM_ADDR)(workspace)), AscendC::npurig_register(__VA_ARGS__)
#endif
#define REGIST_MATMUL_OBJ_STATIC REGIST_MATMUL_OBJ
#define REGIST_CUBE_OBJ REGIST_MATMUL_OBJ
#endif
