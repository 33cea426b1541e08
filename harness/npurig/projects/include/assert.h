// A kernel's assert takes a message too, and must get through the host's preprocessor.
#include_next <assert.h>
#undef assert
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(holds, ...) ((holds) ? (void)0 : __assert_fail(#holds, __FILE_NAME__, __LINE__, __PRETTY_FUNCTION__))
#endif
