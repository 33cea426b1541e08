// `kernel<<<parts>>>(arguments)` becomes `(configure(parts), kernel(arguments))`, and the kernel's body `launch(...)`.
// programs/launches.py reads these structs.
#pragma once

namespace npurig {
struct Part {
    uint64_t x = 0, y = 1, z = 1;
    Part() = default;
    Part(dim3 sizes) : x(sizes.x), y(sizes.y), z(sizes.z) {}
    template <class T> Part(const T& value) : x((uint64_t)value) {}
};

struct Configuration {
    uint64_t count;
    Part parts[4];
};
inline thread_local Configuration configuration;

template <class... Parts> void configure(Parts... parts)
{
    static_assert(sizeof...(Parts) >= 1 && sizeof...(Parts) <= 4, "a launch has one to four parts in <<< >>>");
    configuration = {sizeof...(Parts), {Part(parts)...}};
}

struct Argument {
    const volatile void* address;  // a pointer itself, or else where the value lies
    uint64_t size;                 // of the value, and 0 for a pointer
    uint64_t element;              // what a pointer leads to: 1 to 3 for the floats below, and 0 for anything else
};

template <class T> Argument argument(const T& value)
{
    if constexpr (std::is_pointer_v<T>) {
        using To = std::remove_cv_t<std::remove_pointer_t<T>>;
        return {value, 0, std::is_same_v<To, float> ? 1 : std::is_same_v<To, half> ? 2 : std::is_same_v<To, bfloat16_t> ? 3 : 0};
    } else {
        return {&value, sizeof(T), 0};
    }
}

template <class... Values> void launch(int source, const char* name, const char* signature, const Values&... values)
{
    const Argument arguments[] = {argument(values)..., {}};
    ask("launch", source, name, signature, &configuration, arguments, sizeof...(Values));
    configuration.count = 0;
}

// ACLRT_LAUNCH_KERNEL takes any pointer for a pointer, and a struct by its address.
template <class Parameter, class Given> Parameter passed(Given given)
{
    if constexpr (std::is_pointer_v<Given> && !std::is_pointer_v<Parameter>) {
        return *(const Parameter*)given;
    } else {
        return (Parameter)given;
    }
}

template <class... Parameters, class... Given>
uint32_t launch_by_name(void (*kernel)(Parameters...), uint32_t blocks, void* stream, Given... given)
{
    configure(blocks, 0, stream);
    kernel(passed<Parameters>(given)...);
    return 0;
}
}  // namespace npurig
