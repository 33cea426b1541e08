"""Names from inside Huawei's library that its own operators call, written over the public calls."""

from __future__ import annotations

from npurig_emulator.ascendc.library.binding import Library

LIBRARY = Library(
    "AscendC",
    helpers="""
    struct AscendCUtils {
        static int32_t GetBitSize(int32_t bytes) { return 8 * bytes; }
        static int32_t GetC0Size() { return 32; }
        static int32_t GetC0Count(int32_t bytes) { return 32 / bytes; }
        static int32_t GetDefaultBlockNum() { return 8; }
        template <class T, bool setsMask = true> static void SetMask(uint64_t high, uint64_t low) {
            if constexpr (setsMask) SetVectorMask<T>(high, low);
        }
        template <class T, bool setsMask = true> static void SetMask(int32_t length) {
            if (length >= 128 || (length != 64 && length == 256 / sizeof(T))) SetMask<T, setsMask>(~0ull, ~0ull);
            else if (length >= 64) SetMask<T, setsMask>((1ull << (length - 64)) - 1, ~0ull);
            else SetMask<T, setsMask>(0, (1ull << length) - 1);
        }
        template <bool setsMask = true> static void ResetMask() { SetMask<half, setsMask>(~0ull, ~0ull); }
        template <class T> static void SetMaskCount() { AscendC::SetMaskCount(); }
        template <class T> static void SetMaskNorm() { AscendC::SetMaskNorm(); }
    #if __NPU_ARCH__ != 2002
        static void SetOverflow(uint64_t keepsInfinity) { SetCtrlSpr<48, 48>(keepsInfinity == 1); }
    #endif
    };
    template <class T, class Shape, class Padding>
    void DataCopyPadGm2UBImpl(__ubuf__ T* to, __gm__ T* from, const Shape& shape, const Padding& padding) {
        DataCopyPad(_tensor_at(to), _tensor_at(from), shape, padding);
    }
    template <class T, class Shape> void DataCopyPadUB2GMImpl(__gm__ T* to, __ubuf__ T* from, const Shape& shape) {
        DataCopyPad(_tensor_at(to), _tensor_at(from), shape);
    }
    template <class T> void TransDataTo5HDImpl(__ubuf__ T** to, __ubuf__ T** from, const TransDataTo5HDParams& how) {
        LocalTensor<T> targets[16], sources[16];
        for (int i = 0; i < 16; i++) targets[i] = _tensor_at(to[i]), sources[i] = _tensor_at(from[i]);
        TransDataTo5HD(targets, sources, how);
    }
    template <class T> void OOMCheckAddrRange(__gm__ T* address, uint64_t size) {}
    """,
)
