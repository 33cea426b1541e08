// The fields of whichever struct a tiling is written as, by name, for a finding to show.
#pragma once

namespace npurig {
// The server defines these. `show` is called on the tiling's bytes, if `to` is where they start.
void note_shown_by(const void* to, void (*show)(const void*));
void show_scope(const char* format, const char* name);
void show_name(const char* name, size_t count);
void show_number(long double value);

template <class T> void show_struct(const void* object);

template <class T> void show_value(const char* name, const T& value)
{
    using Element = std::remove_cv_t<std::remove_all_extents_t<T>>;
    if constexpr (std::is_arithmetic_v<Element> || std::is_enum_v<Element>) {
        using Number = typename std::conditional_t<std::is_enum_v<Element>, std::underlying_type<Element>, std::decay<Element>>::type;
        show_name(name, std::is_array_v<T> ? sizeof(T) / sizeof(Element) : 0);
        for (size_t index = 0; index < sizeof(T) / sizeof(Element); index++) show_number(((const Number*)&value)[index]);
    } else if constexpr (std::is_class_v<T>) {
        show_scope("=", name);
        show_struct<T>(&value);
    }
}

// clang calls these as it would printf. It passes what it has no format for by address.
inline void show_part(const char* format, const char* = "", const char* = "", const char* name = "") { show_scope(format, name); }
template <class T> void show_part(const char*, const char*, const char*, const char* name, T value)
{
    if constexpr (!std::is_pointer_v<T>) show_value(name, value);
    else if constexpr (std::is_array_v<std::remove_pointer_t<T>> || std::is_class_v<std::remove_pointer_t<T>>) show_value(name, *value);
}
template <class T> void show_part(const char*, const char*, const char*, const char* name, size_t bits, T value) { show_value(name, value); }

template <class T> void show_struct(const void* object) { __builtin_dump_struct((const T*)object, show_part); }

template <class T> void note_tiling(const void* to)
{
    if constexpr (std::is_class_v<T>) note_shown_by(to, show_struct<T>);
}
}  // namespace npurig

#define NPURIG_NOTE_TILING(type, to) npurig::note_tiling<type>(to)
