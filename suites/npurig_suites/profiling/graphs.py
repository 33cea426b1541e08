"""A packed capture of a model that runs in steps, and one of collectives that overlap with kernels."""

from npurig_suites.profiling import records
from npurig_suites.profiling.packed import THREAD, PackedCapture
from npurig_suites.profiling.records import COMMUNICATION, END, MODEL, NODE, START, SUBTASK_END, SUBTASK_START

MODEL_ID = 7
MODEL_START, MODEL_END, FORWARD_START, BACKWARD_END, ITERATION_END = range(5)
_LOAD, _MAIN, _HELPER = 2, 0x10001, 0x10002


def mark(capture, us, number, index=0, model=MODEL_ID):
    capture.add_device("ts_track", records.step_mark(capture.tick(us), model, index, number, capture.chip == "950"))


def load(capture, begin, end):
    """GE records the load of a model as two points."""
    capture.name_type(MODEL, _LOAD, "ModelLoad")
    capture.name_type(MODEL, 0, "graph_id_map")
    for at in (begin, end):
        point = records.api_event(MODEL, _LOAD, THREAD, capture.stamp(at), 2**64 - 1, MODEL_ID)
        capture.add_host("api_event.data", point, lifetime="unaging")
    name = records.model_name(THREAD, capture.stamp(begin + 1), capture.hashed("resnet"))
    capture.add_host("additional.graph_id_map", name, lifetime="unaging")


def model_in_steps(parent, chip="910B", starts=(2000, 3000, 4500)):
    """In each step of 400 us, Conv runs from 50 to 150 and Pool from 200 to 250. Then Outside runs, in no model."""
    capture = PackedCapture(parent, chip)
    load(capture, 5, 95)
    conv, pool = (capture.issue(name, stream=3, op_type=name, lifetime="unaging") for name in ("Conv", "Pool"))
    capture.name_type(NODE, 2, "fusion_op_info")
    originals, sizes = [capture.hashed(name) for name in ("conv1", "bias1", "relu1")], (1024, 2048, 4096, 512, 7680)
    fusion = records.fusion(THREAD, capture.stamp(80), capture.hashed("Conv"), sizes, originals)
    capture.add_host("additional.fusion_op_info", fusion, lifetime="unaging")
    for index, start in enumerate(starts, 1):
        for after, number in ((0, MODEL_START), (40, FORWARD_START), (260, BACKWARD_END), (400, MODEL_END)):
            mark(capture, start + after, number, index)
        capture.run(3, conv, start + 50, 100)
        capture.run(3, pool, start + 200, 50)
    capture.now = 100
    capture.kernel("Outside", max(starts) + 1000)
    return capture


def collective(capture, name, tasks, group="world", count=1024):
    """Issue one from (stream, task, kind) triples. Stream 5 is its main stream."""
    at, capture.now = capture.now, capture.now + 50
    capture.launch(name, at, at + 45)
    group = capture.hashed(group)
    if capture.level:
        capture.describe(name, at + 1, name, "HCCL", blocks=0)
    capture.name_type(NODE, 10, "hccl_op_info")
    info = records.collective(THREAD, capture.stamp(at + 2), 4, capture.hashed("MESH-RING"), count, group)
    capture.add_host("compact.hccl_op_info", info)
    for number, (stream, task, kind) in enumerate(tasks):
        begin, code = at + 5 + 10 * number, _MAIN if stream == 5 else _HELPER
        capture.name_type(COMMUNICATION, code, "master" if stream == 5 else "slave")
        part, span = capture.hashed("Notify_Wait"), (capture.stamp(begin), capture.stamp(begin + 8))
        capture.add_host("api_event.data", records.api_event(COMMUNICATION, code, THREAD, *span, part))
        capture.track(begin + 2, stream, task, kind)
        head = (THREAD, capture.stamp(begin + 4))
        if kind == "FFTS_PLUS":
            capture.add_host("additional.context_id_info", records.contexts(*head, part, [0, 1], COMMUNICATION))
        for context in (0, 1) if kind == "FFTS_PLUS" else (records.ALL_ONES,):
            capture.add_host("additional.hccl_info", records.collective_task(*head, part, group, 8, context))


def overlapping_collectives(parent, chip="910B", level=1):
    """Kernels run from 1000 to 1300 and from 2000 to 2100, and collectives from 1200 to 1600 and from 1700 to 1750.

    The first collective has a kernel of its own, from 1450 to 1600.
    """
    capture = PackedCapture(parent, chip, level=level)
    capture.kernel("MatMul", 1000, 300)
    tasks = [(5, 101, "EVENT_RECORD"), (5, 102, "KERNEL_AICORE"), (6, 103, "MEMCPY_ASYNC")]
    collective(capture, "hcom_allReduce_", tasks)
    capture.run(5, 101, 1200, 100, entry_type=4)
    capture.run(5, 102, 1450, 150)
    capture.run(6, 103, 1100, 550, entry_type=5)
    collective(capture, "hcom_allGather_", [(5, 104, "FFTS_PLUS" if chip == "910B" else "MEMCPY_ASYNC")], count=64)
    if chip == "910B":
        capture.log(START, 5, 104, 1690)
        for context, times in enumerate(((1700, 1720), (1730, 1750))):
            for function, us in zip((SUBTASK_START, SUBTASK_END), times, strict=True):
                capture.add_device("stars_soc", records.stars(function, 5, 104, capture.tick(us), context=context))
        capture.log(END, 5, 104, 1760)
    else:
        capture.run(5, 104, 1700, 50, entry_type=5)
    capture.kernel("Add", 2000, 100)
    return capture
