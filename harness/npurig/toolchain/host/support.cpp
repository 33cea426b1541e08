// What a system's compiler would link in statically, since the shared C library lacks it or has it only lately.
#include <linux/fcntl.h>
#include <stdint.h>
#include <sys/syscall.h>

#define NPURIG_WEAK extern "C" __attribute__((weak))

extern "C" long syscall(long, ...);
extern "C" int __cxa_atexit(void (*)(), void*, void*);
extern "C" int __register_atfork(void (*)(), void (*)(), void (*)(), void*);
extern "C" {
__attribute__((visibility("hidden"))) void* __dso_handle = &__dso_handle;
}

NPURIG_WEAK int atexit(void (*function)()) { return __cxa_atexit(function, nullptr, __dso_handle); }
NPURIG_WEAK int pthread_atfork(void (*before)(), void (*parent)(), void (*child)())
{
    return __register_atfork(before, parent, child, __dso_handle);
}

// On both architectures, the kernel's `struct stat` is the C library's.
NPURIG_WEAK int fstatat(int folder, const char* path, void* to, int flags) { return syscall(SYS_newfstatat, folder, path, to, flags); }
NPURIG_WEAK int stat(const char* path, void* to) { return fstatat(AT_FDCWD, path, to, 0); }
NPURIG_WEAK int lstat(const char* path, void* to) { return fstatat(AT_FDCWD, path, to, AT_SYMLINK_NOFOLLOW); }
NPURIG_WEAK int fstat(int file, void* to) { return syscall(SYS_fstat, file, to); }

namespace {
// The nearest 16-bit float, with ties to even. Both kinds are returned in the same register.
_Float16 narrowed(double value, int fraction_bits)
{
    const int bias = (1 << (14 - fraction_bits)) - 1, infinity = (2 * bias + 1) << fraction_bits;
    const double size = __builtin_fabs(value);
    int bits = size == size ? infinity : infinity | 1 << (fraction_bits - 1);
    if (size < __builtin_ldexp(1, bias + 1)) {
        const int exponent = size < __builtin_ldexp(1, 1 - bias) ? 1 - bias : __builtin_ilogb(size);
        bits = ((exponent + bias - 1) << fraction_bits) + (int)__builtin_rint(__builtin_ldexp(size, fraction_bits - exponent));
    }
    return __builtin_bit_cast(_Float16, (uint16_t)(bits | (__builtin_signbit(value) ? 0x8000 : 0)));
}
}  // namespace

NPURIG_WEAK _Float16 __truncsfhf2(float value) { return narrowed(value, 10); }
NPURIG_WEAK _Float16 __truncdfhf2(double value) { return narrowed(value, 10); }
NPURIG_WEAK _Float16 __truncsfbf2(float value) { return narrowed(value, 7); }
NPURIG_WEAK _Float16 __truncdfbf2(double value) { return narrowed(value, 7); }
NPURIG_WEAK float __extendhfsf2(_Float16 value)
{
    const int bits = __builtin_bit_cast(uint16_t, value), exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent ? __builtin_ldexpf(1024 + fraction, exponent - 25) : __builtin_ldexpf(fraction, -24);
    if (exponent == 31) size = fraction ? __builtin_nanf("") : __builtin_inff();
    return bits & 0x8000 ? -size : size;
}
NPURIG_WEAK double __extendhfdf2(_Float16 value) { return __extendhfsf2(value); }
