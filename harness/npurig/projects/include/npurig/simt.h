// What host code takes from the headers in simt_api/: short vectors, and a few constants.
#pragma once

#define NPURIG_VECTORS(name, T)                                  \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };           \
    struct name##3 { T x, y, z; };                               \
    struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };
NPURIG_VECTORS(char, signed char)
NPURIG_VECTORS(uchar, unsigned char)
NPURIG_VECTORS(short, short)
NPURIG_VECTORS(ushort, unsigned short)
NPURIG_VECTORS(int, int)
NPURIG_VECTORS(uint, unsigned)
NPURIG_VECTORS(long, long)
NPURIG_VECTORS(ulong, unsigned long)
NPURIG_VECTORS(longlong, long long)
NPURIG_VECTORS(ulonglong, unsigned long long)
NPURIG_VECTORS(float, float)
struct alignas(4) half2 { _Float16 x, y; };
struct alignas(4) bfloat16x2_t { __bf16 x, y; };

#define ASCRT_INF_F __builtin_inff()
#define ASCRT_PI_F 0x1.921fb6p1f
