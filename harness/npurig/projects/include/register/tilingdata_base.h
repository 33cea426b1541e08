// A tiling struct has its fields in order, naturally aligned, and is padded to 8 bytes. So the object is its own bytes.
#pragma once

#ifndef NPURIG_NOTE_TILING
#define NPURIG_NOTE_TILING(type, to) ((void)0)
#endif

namespace optiling {}

#define BEGIN_TILING_DATA_DEF(name)                                                                \
    class alignas(8) name {                                                                        \
    public:                                                                                        \
        name() { std::memset((void*)this, 0, sizeof *this); }                                      \
        size_t GetDataSize() const { return sizeof *this; }                                        \
        template <class Self = name> void SaveToBuffer(void* to, size_t room) const                \
        {                                                                                          \
            NPURIG_NOTE_TILING(Self, to);                                                          \
            npurig::save_tiling(#name, to, room, this, sizeof *this);                              \
        }

#define TILING_DATA_FIELD_DEF(type, name)              \
    void set_##name(type value) { name##_ = value; }   \
    type get_##name() const { return name##_; }        \
    type name##_;

#define TILING_DATA_FIELD_DEF_ARR(type, count, name)                                       \
    void set_##name(const type* values) { std::memmove(name##_, values, sizeof name##_); } \
    type* get_##name() { return name##_; }                                                 \
    type name##_[count];

#define TILING_DATA_FIELD_DEF_STRUCT(type, name) alignas(8) type name;
#define END_TILING_DATA_DEF };
#define REGISTER_TILING_DATA_CLASS(operator_type, name)

namespace npurig {
inline void save_tiling(const char* name, void* to, size_t room, const void* from, size_t size)
{
    char detail[256];
    std::snprintf(detail, sizeof detail, "SaveToBuffer is given room for %zu bytes, and %s has %zu", room, name, size);
    if (room < size) report("out-of-bounds", detail);
    std::memcpy(to, from, size);
}
}  // namespace npurig
