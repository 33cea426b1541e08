// How host code calls the Python process that started it.
#ifndef NPURIG_CHANNEL_H
#define NPURIG_CHANNEL_H

#include <stdint.h>

namespace npurig {
// The stack says where an error belongs. It takes longer to find than a small tiling takes to run.
uint64_t exchange(const char* name, const uint64_t* words, uint32_t count, bool with_stack = true);

// Each argument is an integer or a pointer. Python has a handler of this name, which can follow the pointers.
template <class... Arguments> uint64_t ask(const char* name, Arguments... arguments)
{
    const uint64_t words[] = {(uint64_t)arguments..., 0};
    return exchange(name, words, sizeof...(arguments));
}

// Both end the run, with an error at the user's line.
inline void refuse(const char* what) { ask("refuse", what); }
inline void report(const char* kind_of_finding, const char* detail) { ask("report", kind_of_finding, detail); }
}  // namespace npurig

#endif
