"""The C API's copies between global memory and the UB, and its mutexes."""

from __future__ import annotations

from npurig_emulator.ascendc.library.binding import Library

# A stride runs from the start of a row to the start of the next. One that DataCopyPad cannot state goes row by row.
LIBRARY = Library(
    "",
    """
    enum class asc_load_l2_cache_mode : uint8_t {
        NORMAL_FIRST_VICTIM, NORMAL_LAST_VICTIM, NORMAL_PERSISTENT, NOTALLOC_KEEP = 4, NOTALLOC_CLEAN, NOTALLOC_DROP
    };
    enum class asc_store_l2_cache_mode : uint8_t {
        NORMAL_FIRST_VICTIM, NORMAL_LAST_VICTIM, NORMAL_PERSISTENT, NOTALLOC_CLEAN = 4
    };
    """,
    helpers="""
    #define asc_lock(pipe, id) AscendC::Mutex::Lock<pipe>(id)
    #define asc_unlock(pipe, id) AscendC::Mutex::Unlock<pipe>(id)
    template <class T, class Hint> void asc_copy_gm2ub_align(__ubuf__ T* to, __gm__ T* from, uint16_t rows,
        uint32_t bytes, uint8_t left, uint8_t right, bool constant, Hint, uint64_t fromStride, uint32_t toStride) {
        using namespace AscendC;
        DataCopyPadExtParams<T> padding{false, left, right, {}};
        int64_t fromGap = (int64_t)fromStride - bytes, padded = AlignUp(bytes + (left + right) * sizeof(T), 32);
        if (rows > 1 && toStride == bytes && !left && !right) {
            DataCopyExtParams shape{rows, bytes, fromGap, 0, 0};
            DataCopyPad<T, PaddingMode::Compact>(_tensor_at(to), _tensor_at(from), shape, padding);
        } else if (fromGap >= 0 && toStride >= padded && toStride % 32 == 0) {
            DataCopyExtParams shape{rows, bytes, fromGap, (toStride - padded) / 32, 0};
            DataCopyPad(_tensor_at(to), _tensor_at(from), shape, padding);
        } else for (uint64_t row = 0; row < rows; row++) {
            auto target = (__ubuf__ T*)((__ubuf__ char*)to + row * toStride);
            auto source = (__gm__ T*)((__gm__ char*)from + row * fromStride);
            DataCopyPad(_tensor_at(target), _tensor_at(source), DataCopyExtParams{1, bytes, 0, 0, 0}, padding);
        }
    }
    template <class T, class Hint> void asc_copy_ub2gm_align(__gm__ T* to, __ubuf__ T* from, uint16_t rows,
        uint32_t bytes, Hint, uint64_t toStride, uint32_t fromStride) {
        using namespace AscendC;
        int64_t toGap = (int64_t)toStride - bytes, padded = AlignUp(bytes, 32);
        if (rows > 1 && fromStride == bytes) {
            DataCopyExtParams shape{rows, bytes, 0, toGap, 0};
            DataCopyPad<T, PaddingMode::Compact>(_tensor_at(to), _tensor_at(from), shape);
        } else if (toGap >= 0 && fromStride >= padded && fromStride % 32 == 0) {
            DataCopyExtParams shape{rows, bytes, (fromStride - padded) / 32, toGap, 0};
            DataCopyPad(_tensor_at(to), _tensor_at(from), shape);
        } else for (uint64_t row = 0; row < rows; row++) {
            auto target = (__gm__ T*)((__gm__ char*)to + row * toStride);
            auto source = (__ubuf__ T*)((__ubuf__ char*)from + row * fromStride);
            DataCopyPad(_tensor_at(target), _tensor_at(source), DataCopyExtParams{1, bytes, 0, 0, 0});
        }
    }
    template <class T> void asc_copy_gm2ub_align(__ubuf__ T* to, __gm__ T* from, uint32_t bytes) {
        asc_copy_gm2ub_align(to, from, 1, bytes, 0, 0, false, 0, 0, 0);
    }
    template <class T> void asc_copy_ub2gm_align(__gm__ T* to, __ubuf__ T* from, uint32_t bytes) {
        asc_copy_ub2gm_align(to, from, 1, bytes, 0, 0, 0);
    }
    """,
)
