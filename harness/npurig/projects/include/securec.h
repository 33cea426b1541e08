// The bounds-checked C functions that CANN ships.
#pragma once
#include <cerrno>
#include <cstdarg>

using errno_t = int;
#define EOK 0
#define ERANGE_AND_RESET 162

inline errno_t memcpy_s(void* to, size_t room, const void* from, size_t size)
{
    if (!room || room > INT_MAX) return ERANGE;
    if (!to || !from) return EINVAL;
    if (size > room) return memset(to, 0, room), ERANGE_AND_RESET;
    memmove(to, from, size);
    return EOK;
}

#ifdef NPURIG_NOTE_TILING
template <class T, class = std::enable_if_t<std::is_class_v<T>>> errno_t memcpy_s(void* to, size_t room, const T* from, size_t size)
{
    NPURIG_NOTE_TILING(T, to);
    return memcpy_s(to, room, (const void*)from, size);
}
#endif

inline errno_t memmove_s(void* to, size_t room, const void* from, size_t size) { return memcpy_s(to, room, from, size); }
inline errno_t strcpy_s(char* to, size_t room, const char* from) { return memcpy_s(to, room, from, strlen(from) + 1); }
inline errno_t strcat_s(char* to, size_t room, const char* from) { return strcpy_s(to + strlen(to), room - strlen(to), from); }

inline errno_t memset_s(void* to, size_t room, int byte, size_t size)
{
    if (!room || room > INT_MAX) return ERANGE;
    if (!to) return EINVAL;
    memset(to, byte, std::min(size, room));
    return size > room ? ERANGE_AND_RESET : EOK;
}

inline int vsnprintf_s(char* to, size_t room, size_t most, const char* format, va_list values)
{
    const size_t limit = std::min(room, most + 1);
    const int length = vsnprintf(to, limit, format, values);
    return size_t(length) < limit ? length : -1;
}
template <class... Values> int snprintf_s(char* to, size_t room, size_t most, const char* format, Values... values)
{
    const size_t limit = std::min(room, most + 1);
    const int length = snprintf(to, limit, format, values...);
    return size_t(length) < limit ? length : -1;
}
template <class... Values> int sprintf_s(char* to, size_t room, const char* format, Values... values)
{
    return snprintf_s(to, room, room, format, values...);
}
