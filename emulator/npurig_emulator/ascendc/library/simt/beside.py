"""The calls of the 950's C API that kernels make around their threads: copies, mutexes and register arithmetic."""

from __future__ import annotations

from npurig_emulator.ascendc.library.binding import Library

_REGISTER = "AscendC::Reg::RegTensor<T>&"
_ELEMENTS = ("float", "half", "bfloat16_t", *(f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32)))
_ARITHMETIC = "\n".join(
    [
        *(f"using vector_{each} = AscendC::Reg::RegTensor<{each}>;" for each in _ELEMENTS),
        *(
            f"inline vector_bool asc_update_mask_b{bits}(uint32_t& count)"
            f" {{ return AscendC::Reg::UpdateMask<uint{bits}_t>(count); }}"
            for bits in (8, 16, 32)
        ),
        *(
            f"template <class T> void asc_{name.lower()}({_REGISTER} to, {_REGISTER} a, {_REGISTER} b, vector_bool& on)"
            f" {{ AscendC::Reg::{name}(to, a, b, on); }}"
            for name in ("Add", "Sub", "Mul", "Max", "Min")
        ),
        *(
            f"template <class T> void asc_{name.lower()}_scalar({_REGISTER} to, {_REGISTER} a,"
            f" std::common_type_t<T> b, vector_bool& on) {{ AscendC::Reg::{name}s(to, a, b, on); }}"
            for name in ("Add", "Mul", "Max", "Min")
        ),
    ]
)

# A stride runs from the start of a row to the start of the next. One that DataCopyPad cannot state goes row by row.
LIBRARY = Library(
    "",
    helpers=f"""
    #define asc_lock(pipe, id) AscendC::Mutex::Lock<pipe>(id)
    #define asc_unlock(pipe, id) AscendC::Mutex::Unlock<pipe>(id)
    template <class T> void asc_copy_gm2ub_align(__ubuf__ T* to, __gm__ T* from, uint16_t rows, uint32_t bytes,
        uint8_t left, uint8_t right, bool constant, uint8_t cache, uint64_t fromStride, uint32_t toStride) {{
        using namespace AscendC;
        DataCopyPadExtParams<T> padding{{false, left, right, {{}}}};
        int64_t fromGap = (int64_t)fromStride - bytes, padded = AlignUp(bytes + (left + right) * sizeof(T), 32);
        if (rows > 1 && toStride == bytes && !left && !right) {{
            DataCopyExtParams shape{{rows, bytes, fromGap, 0, 0}};
            DataCopyPad<T, PaddingMode::Compact>(_tensor_at(to), _tensor_at(from), shape, padding);
        }} else if (fromGap >= 0 && toStride >= padded && toStride % 32 == 0) {{
            DataCopyExtParams shape{{rows, bytes, fromGap, (toStride - padded) / 32, 0}};
            DataCopyPad(_tensor_at(to), _tensor_at(from), shape, padding);
        }} else for (uint64_t row = 0; row < rows; row++) {{
            auto target = (__ubuf__ T*)((__ubuf__ char*)to + row * toStride);
            auto source = (__gm__ T*)((__gm__ char*)from + row * fromStride);
            DataCopyPad(_tensor_at(target), _tensor_at(source), DataCopyExtParams{{1, bytes, 0, 0, 0}}, padding);
        }}
    }}
    template <class T> void asc_copy_ub2gm_align(__gm__ T* to, __ubuf__ T* from, uint16_t rows, uint32_t bytes,
        uint8_t cache, uint64_t toStride, uint32_t fromStride) {{
        using namespace AscendC;
        int64_t toGap = (int64_t)toStride - bytes, padded = AlignUp(bytes, 32);
        if (rows > 1 && fromStride == bytes) {{
            DataCopyExtParams shape{{rows, bytes, 0, toGap, 0}};
            DataCopyPad<T, PaddingMode::Compact>(_tensor_at(to), _tensor_at(from), shape);
        }} else if (toGap >= 0 && fromStride >= padded && fromStride % 32 == 0) {{
            DataCopyExtParams shape{{rows, bytes, (fromStride - padded) / 32, toGap, 0}};
            DataCopyPad(_tensor_at(to), _tensor_at(from), shape);
        }} else for (uint64_t row = 0; row < rows; row++) {{
            auto target = (__gm__ T*)((__gm__ char*)to + row * toStride);
            auto source = (__ubuf__ T*)((__ubuf__ char*)from + row * fromStride);
            DataCopyPad(_tensor_at(target), _tensor_at(source), DataCopyExtParams{{1, bytes, 0, 0, 0}});
        }}
    }}
    constexpr int64_t asc_get_vf_len() {{ return 256; }}
    using vector_bool = AscendC::Reg::MaskReg;
    {_ARITHMETIC}
    template <class T> void asc_loadalign({_REGISTER} to, __ubuf__ T* from) {{ AscendC::Reg::LoadAlign(to, from); }}
    template <class T> void asc_storealign(__ubuf__ T* to, {_REGISTER} from, vector_bool& on) {{
        AscendC::Reg::StoreAlign(to, from, on);
    }}
    """,
)
