"""Raw msprof records, packed field by field from the formats that Huawei's parser declares.

Nothing here comes from npurig's layouts or its writer, so a slip that those two share cannot hide. Bytes that a
reader must ignore are filled, so that a field read too wide or at the wrong place changes the result.
"""

import struct
from functools import cache, reduce

ACL, MODEL, NODE, COMMUNICATION, RUNTIME = 20000, 15000, 10000, 5500, 5000
LAUNCH = 5
START, END, SUBTASK_START, SUBTASK_END = 0, 1, 34, 35
INPUT, OUTPUT = 0, 1
ALL_ONES = 0xFFFFFFFF

_HOST_MARK, _DEVICE_MARK = 0x5A5A, 0x6BD3
_FILL, _FILL16, _FILL32 = b"\xa5", 0xA5A5, 0xA5A5A5A5


@cache
def name_hash(text):
    high, low = (reduce(lambda sum_, byte, by=by: (sum_ * by + byte) % 2**32, text.encode(), 0) for by in (29, 131))
    return high << 32 | low


def api_event(level, kind, thread, begin, end, item=0):
    return struct.pack("<HHIIIQQQ", _HOST_MARK, level, kind, thread, 0, begin, end, item)


def _host(size, level, kind, thread, time, body, fill=_FILL):
    return (struct.pack("<HHIIIQ", _HOST_MARK, level, kind, thread, 0xFFFF, time) + body).ljust(size, fill)


def task_track(thread, time, device, stream, task, kind, kernel=0, flip=0):
    """A 950's task id is 32 bits, and takes the place of `flip` too."""
    body = struct.pack("<HHIQQ", device, stream, task | flip << 16, kind, kernel)
    return _host(64, RUNTIME, 802, thread, time, body)


def stream_spec(thread, time, wide):
    return _host(64, RUNTIME, 804, thread, time, struct.pack("B", wide))


def node(thread, time, name, core, op_type, blocks, hf32):
    return _host(64, NODE, 0, thread, time, struct.pack("<QIQII", name, core, op_type, blocks, hf32))


def tensor(dims, dtype=0, format_=2, role=INPUT):
    return struct.pack("<11I", role, format_, dtype, *dims, *[0] * (8 - len(dims)))


def tensors(thread, time, name, entries, count=None):
    body = struct.pack("<QI", name, len(entries) if count is None else count) + b"".join(entries)
    return _host(256, NODE, 1, thread, time, body)


def model_name(thread, time, name):
    return _host(256, MODEL, 0, thread, time, struct.pack("<QI", name, ALL_ONES))


def fusion(thread, time, name, sizes, originals):
    """`sizes` are the bytes of its inputs, outputs, weights and workspace, and their total."""
    body = struct.pack(f"<QI5Q{len(originals)}Q", name, len(originals), *sizes, *originals)
    return _host(256, NODE, 2, thread, time, body)


def collective(thread, time, dtype, algorithm, count, group):
    return _host(64, NODE, 10, thread, time, struct.pack("<BBQQQ", 0, dtype, algorithm, count, group))


def collective_task(thread, time, name, group, ranks, context):
    body = struct.pack("<3Q6I", name, 0, group, 2, 3, ranks, 0, 0, context)
    return _host(256, COMMUNICATION, 0, thread, time, body, b"\0")


def contexts(thread, time, name, ids, level=NODE):
    return _host(256, level, 4, thread, time, struct.pack(f"<QI{len(ids)}I", name, len(ids), *ids), b"\0")


def _head(function, entry_type=0):
    return function | 0b1011 << 6 | entry_type << 10  # with a rolling count between the two


def stars(function, stream_word, task_word, tick, entry_type=0, context=_FILL16):
    fields = (_head(function, entry_type), _DEVICE_MARK, stream_word, task_word, tick, 6, context, 4 << 13)
    return struct.pack("<4HQ3H", *fields).ljust(64, _FILL)


def stars_950(function, task, tick, entry_type=0):
    return struct.pack("<HHIQ", _head(function, entry_type), _DEVICE_MARK, task, tick).ljust(32, _FILL)


def hwts(function, stream, task, tick, entry_type=0):
    fields = (function | 0b1011 << 4, entry_type, _DEVICE_MARK, _FILL16, task, tick, stream | 0x1800)
    return struct.pack("<BBHHHQI", *fields).ljust(64, _FILL)


def track_event(tick, stream, number, task, tag=14):
    """Tag 14 is a flip of the stream's task ids."""
    return struct.pack("<BBHIQ4H", 1, tag, 40, _FILL32, tick, stream, number, _FILL16, task).ljust(40, _FILL)


def step_mark(tick, model, index, number, of_950=False):
    ids = struct.pack("<HHI", number, 3, 9) if of_950 else struct.pack("<4H", 3, 9, number, _FILL16)
    return struct.pack("<BBHIQQQ", 1, 10, 40, _FILL32, tick, index, model) + ids


def _counts(counts, slots):
    return struct.pack(f"<{slots}Q", *counts, *[0] * (slots - len(counts)))


def ffts_counts(words, ticks, cycles, counts, mode, subtask_type=0, context=_FILL16, overflow=False, block_core=None):
    """Of a whole task or, given `block_core` (0 cube, 1 vector), of one block."""
    function, core = (40, 0) if block_core is None else (41, block_core | 3 << 1)
    head = struct.pack("<4HQ", _head(function), _DEVICE_MARK, *words, 0)
    place = struct.pack("<4HQ", subtask_type | overflow << 10, context, core | mode << 13, 0, 0)
    return head + place + struct.pack("<Qq", cycles, -1) + _counts(counts, 8) + struct.pack("<QQ", *ticks)


def counts_950(task, ticks, cycles, counts, on_vector, overflow=False, function=42):
    fields = (_head(function), _DEVICE_MARK, task, cycles, 0, 1 | overflow << 2, 0, on_vector, 7)
    return struct.pack("<HHIQBBHBB10x", *fields) + _counts(counts, 10) + struct.pack("<QQ", *ticks)


def aicore_counts(stream, task, cycles, counts):
    head = struct.pack("<BBHHHIIQQ", 0b1011 << 4, 0, _DEVICE_MARK, _FILL16, task, _FILL32, _FILL32, cycles, 0)
    return (head + _counts(counts, 8) + struct.pack("<I", stream | 0x1800)).ljust(128, b"\0")


def frequency_changes(changes):
    entries = b"".join(struct.pack("<QII", tick, mhz, _FILL32) for tick, mhz in changes)
    return (struct.pack("<II", len(changes), 0) + entries).ljust(888, b"\x01")
