"""From source through a kernel store and a binding to a launch, and each way in which that is refused."""

import numpy as np
import pytest

import npurig
from npurig.device import commands
from npurig.kernels import Op, SubmodelSpec, Task, build_binary, build_model, read_model
from npurig_suites.kernel_loading.by_hand import GRAPH, graph, model_file, table
from npurig_suites.kernel_loading.checks import refusal

KERNEL = """
extern "C" __global__ __vector__ void {name}(__gm__ int32_t* x, __gm__ int32_t* y, uint32_t count) {{
    for (uint32_t i = 0; i < count; ++i) {{
        y[i] = x[i] * {factor};
    }}
}}
"""
WIDE_KEY = 10_000_000_000_000_000_001


@pytest.fixture
def compile_scales(device):
    """Compiles one kernel for each name, which multiplies by its factor."""
    if device.chip.models_only:
        pytest.skip(f"{device.chip.name} runs offline models only")

    def compile_(**factors):
        kernels = (KERNEL.format(name=name, factor=factor) for name, factor in factors.items())
        return device.compile('#include "kernel_operator.h"\n' + "".join(kernels))

    return compile_


def check_scales(function, factor, rng):
    values = rng.integers(1, 1000, 16, np.int32)
    result = function.run(values, npurig.Out(16, "int32"), np.uint32(16))
    npurig.assert_close(result, values * np.int32(factor), rule="exact")


@pytest.mark.parametrize(
    ("attrs", "slot", "factor"),
    [
        ({}, "tbeKernel", 2),
        ({"_kernelname": "named"}, "tbeKernel", 3),
        ({"_kernelname": "named", "_tbe_kernel_name_for_load": "for_load"}, "tbeKernel", 5),
        ({"_kernel_names_prefix": ["_mix_aiv"], "_mix_aiv_tbe_kernel_name": "named"}, "_mix_aivtbeKernel", 3),
        ({"_atomic_tbe_kernel_name": "for_load"}, "_atomic_tbe_kernel", 5),
    ],
    ids=["op-name", "kernelname", "for-load", "prefixed", "atomic"],
)
def test_the_kernel_that_is_bound_is_the_one_that_runs(device, compile_scales, rng, attrs, slot, factor):
    store = {key: compile_scales(scale=each).binary() for key, each in {"op": 2, "named": 3, "for_load": 5}.items()}
    model = read_model(build_model(SubmodelSpec([Op("op", "Scale", attrs)], store)))
    module = device.load_binary(model.binding("op").kernels[slot])
    check_scales(module.function("scale"), factor, rng)
    module.unload()


@pytest.mark.parametrize(("wanted", "factor"), [("scale_1", 2), ("scale_10", 3), (1, 2), (10, 3), (WIDE_KEY, 5)])
def test_a_function_is_found_by_name_or_by_tiling_key(device, compile_scales, rng, wanted, factor):
    module = device.load(compile_scales(scale_1=2, scale_10=3, **{f"scale_{WIDE_KEY}": 5}))
    check_scales(module.function(wanted), factor, rng)


@pytest.mark.parametrize("wanted", ["scale", "Scale_1", "scale_1_mix_aiv", 0, 2**32 + 1])
def test_an_unknown_function_is_refused(device, compile_scales, wanted):
    module = device.load(compile_scales(scale_1=2))
    with refusal(107000):
        module.function(wanted)


def test_no_blocks_are_refused(device, compile_scales):
    module = device.load(compile_scales(scale=2))
    with refusal(100000):
        module.run("scale", np.ones(16, np.int32), npurig.Out(16, "int32"), np.uint32(16), blocks=0)


def test_cycles_of_load_and_unload(device, compile_scales, rng, npu_depth):
    """The fixture fails the case if anything is left over."""
    programs = {factor: compile_scales(scale=factor) for factor in (2, 3)}
    for factor in rng.integers(2, 4, 8 * npu_depth):
        module = device.load(programs[factor])
        check_scales(module.function("scale"), factor, rng)
        module.unload()
    with pytest.raises(npurig.StaleHandleError):
        module.function("scale")


def test_unloading_one_module_leaves_another_of_the_same_program(device, compile_scales, rng):
    program = compile_scales(scale=7)
    first, second = device.load(program), device.load(program)
    first.unload()
    check_scales(second.function("scale"), 7, rng)


# The cases below send commands as they are, so that the backend refuses them and no check before it does.


def test_a_binary_that_is_no_elf_is_refused(device):
    with refusal(107000):
        device.execute(commands.LoadBinary(1, "text.o", memoryview(b"no machine code" * 20)))


def sound_model(**options):
    return build_model(SubmodelSpec([Op("x", "Data")], tasks=[Task("end-graph")]), **options)


def patched(data, position, new):
    return data[:position] + new + data[position + len(new) :]


def with_unreadable(kind):
    part = read_model(sound_model()).root.partition(kind)
    return patched(sound_model(), part.offset, b"\xff" * part.size)


def with_a_cut_kernel():
    return build_model(SubmodelSpec([Op("k", "Add")], {"k": build_binary(["k"])[:-1]}, [Task("kernel", op_id=0)]))


FIRST_PARTITION_SIZE = 256 + 8 + 16
DAMAGE = {
    "short": (lambda: sound_model()[:100], 100000),
    "cut": (lambda: sound_model()[:-1], 145000),
    "too-long": (lambda: sound_model() + b"\0", 145000),
    "magic": (lambda: patched(sound_model(), 0, b"XMOD"), 145000),
    "no-partition": (lambda: patched(sound_model(), 256, b"\0"), 145000),
    "nine-partitions": (lambda: patched(sound_model(), 256, b"\x09"), 145000),
    "overrun": (lambda: patched(sound_model(), FIRST_PARTITION_SIZE, b"\xff\xff\xff"), 145006),
    "graph": (lambda: with_unreadable("graph"), 500002),
    "tasks": (lambda: with_unreadable("tasks"), 500002),
    "kernel": (with_a_cut_kernel, 500002),
    "not-compiled": (lambda: model_file(table((GRAPH, graph()))), 145000),
}
PAST_THE_LOADER = [DAMAGE[name][0] for name in ("kernel", "not-compiled")]


@pytest.mark.parametrize(("make", "code"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_model_is_refused_with_its_code(device, make, code):
    with refusal(code) as refused:
        device.load_model(make())
    assert refused.value.own
    if make in PAST_THE_LOADER and device.info.hardware:
        pytest.skip("GE's loader lets this damage through, and would go on to start the model")
    with refusal(code) as refused:
        device.execute(commands.LoadModel(99, "damaged.om", memoryview(make())))
    assert make in PAST_THE_LOADER or not refused.value.own


@pytest.mark.npu_self_test
def test_a_missing_model_is_refused(device, tmp_path):
    with refusal(145002):
        device.load_model(tmp_path / "absent.om")


@pytest.mark.npu_self_test
def test_a_model_that_was_never_loaded_is_refused(device):
    with refusal(145003):
        device.execute(commands.UnloadModel(99))


@pytest.mark.npu_self_test
def test_a_model_with_a_kernel_missing_is_refused_before_loading(device):
    spec = SubmodelSpec([Op("add", "Add", {"_kernelname": "gone"})], tasks=[Task("kernel", op_id=0)])
    with refusal(500002, "op 'add' asks for 'gone'"):
        device.load_model(build_model(spec, soc=device.chip.name))


@pytest.mark.parametrize("soc", ["another", "{}1x", "{}_"])
@pytest.mark.npu_self_test
def test_a_model_for_another_chip_is_refused_whatever_its_name_starts_with(device, soc):
    other = "Ascend310P3" if device.chip.family != "310P" else "Ascend310B1"
    with refusal(500002, device.chip.name):
        device.load_model(sound_model(soc=other if soc == "another" else soc.format(device.chip.name)))
