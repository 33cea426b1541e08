"""Compiling, loading, finding and launching kernels, where chips and releases differ."""

import re
from pathlib import Path

import numpy as np
import pytest

import npurig
import npurig_suites
from npurig.cann.compiler import Binary
from npurig.cann.declarations import CONSTANTS
from npurig.kernels import StandIn, build_binary, read_binary
from npurig.profiling import read_profile
from npurig.runtime.device import Device

KERNELS = """
template <int N> __global__ __vector__ void instance(__gm__ int32_t* y) { y[0] = N; }
__global__ __vector__ void divide(__gm__ int32_t* y, int32_t a, int32_t b) { printf("dividing"); y[0] = a / b; }
extern "C" __global__ __vector__ void idle() {}
"""
SAME = StandIn("same", lambda x: x)


def quotient(device, divisor=2, blocks=1):
    module = device.load(device.compile(KERNELS))
    return module.run("divide", npurig.Out(1, "int32"), np.int32(14), np.int32(divisor), blocks=blocks)


@pytest.mark.parametrize(
    ("function", "symbol"),
    [
        ("add", "_Z3addPhj"),
        ("ns::add", "_ZN2ns3addEPh"),
        ("deep", "_ZN1a1b4deepEPh"),
        ("mixed", "_Z5mixedPh"),
        ("tiled", "_Z5tiled6Tiling"),
        ("twice", "twice"),
        ("ns::c_linkage", "c_linkage"),
        ("absent", "absent"),
    ],
)
def test_a_mangled_name_is_found_unless_it_is_ambiguous(function, symbol):
    symbols = "_Z3addPhj _Z3addIfEvPh _Z4add2Ph _ZN2ns3addEPh _Z5mixedPh_mix_aic _Z5mixedPh_mix_aiv _Z5twicei _Z5twicef"
    symbols += " _ZN1a1b4deepEPh _Z5tiled6Tiling c_linkage"
    assert Binary(build_binary(symbols.split())).symbol(function) == symbol


def test_loopback_s_binary_is_an_elf_file_with_the_companions_of_a_real_one(in_process):
    with Device(in_process("9.1")) as device:
        data = device.compile(KERNELS).binary()
    binary = read_binary(data)
    assert (binary.problems, binary.core_type, binary.families) == ((), "vector", ("950",))
    assert [each.name for each in binary.functions] == ["_Z6dividePU3AS1iii", "idle"]
    companions = b"\0_Z6dividePU3AS1iii__\0", b"\0idle.vector\0", b"\0.ParamInfo_idle_0\0"
    assert all(name in data for name in companions)


@pytest.mark.parametrize(
    ("release", "soc", "by_aclrtc", "by_array"),
    [
        ("8.1", "910B", False, False),
        ("8.5", "950", False, False),  # where aclrtc would give a kernel that prints a hidden first argument
        ("9.0", "910B", True, False),
        ("9.0", "950", False, False),
        ("9.1", "950", True, True),
        ("9.1", "310P", False, False),
        ("9.1", "310B", False, False),
    ],
)
def test_the_compiler_and_the_launch_suit_the_chip_and_the_release(in_process, release, soc, by_aclrtc, by_array):
    unused = ["aclrtBinaryLoadFromFile" if by_aclrtc else "aclrtcCreateProg"]
    unused.append("aclrtLaunchKernelWithConfig" if by_array else "aclrtLaunchKernelWithArgsArray")
    with Device(in_process(release, soc=soc, faults=";".join(f"500000 {name}" for name in unused))) as device:
        assert quotient(device) == 7
        device.load(device.compile(KERNELS)).run("idle")
        with pytest.raises(npurig.AclError, match="100000"):
            quotient(device, blocks=0)


def test_templates_are_refused_for_a_chip_that_aclrtc_lacks(in_process):
    with Device(in_process("9.1", soc="310P")) as device, pytest.raises(npurig.UnsupportedError, match="on Ascend310P"):
        device.compile(KERNELS, entries="instance<3>")


def test_loopback_refuses_an_array_launch_of_a_kernel_with_no_table(in_process, monkeypatch):
    monkeypatch.setattr(Binary, "takes_argument_array", lambda *_: True)
    with Device(in_process("9.1", soc="310P")) as device, pytest.raises(npurig.AclError, match=r"107000.*no table"):
        quotient(device)


def test_loopback_refuses_the_ai_core_magic_for_vector_kernels(in_process, monkeypatch):
    monkeypatch.setitem(CONSTANTS, "ACL_RT_BINARY_MAGIC_ELF_VECTOR_CORE", CONSTANTS["ACL_RT_BINARY_MAGIC_ELF_AICORE"])
    with Device(in_process("9.0", soc="910B")) as device, pytest.raises(npurig.AclError, match="cube cores"):
        quotient(device)


@pytest.mark.parametrize("metadata", [None, b'{"kernelName": "k"}'])
def test_machine_code_that_names_no_cores_loads_before_9_1_too(in_process, monkeypatch, metadata):
    binary = read_binary(build_binary(["same"]), metadata)
    with Device(in_process("9.0", soc="910B")) as device:
        assert device.load_binary(binary, stand_ins=[SAME]).run("same", np.int32([7]), npurig.Out(1, "int32")) == 7
        monkeypatch.setattr("npurig.cann.programs._with_magic", lambda command: command.metadata)
        with pytest.raises(npurig.AclError, match=r"107000.*no metadata"):
            device.load_binary(binary)


@pytest.mark.parametrize(("soc", "code"), [("910B", 507035), ("950", 507035), ("310P", 507015)])
def test_a_fault_has_the_status_of_the_cores_that_ran_the_kernel(soc, code):
    with npurig.open_device(soc=soc) as device, pytest.raises(npurig.DeviceFaultError, match="by zero") as fault:
        quotient(device, divisor=0)
    assert fault.value.code == code


def test_every_kernel_that_npurig_sends_to_a_card_states_its_cores():
    """A compiler may take an unmarked one for a mixed kernel, whose block indices run to twice the blocks."""
    files = [path for package in (npurig, npurig_suites) for path in Path(package.__file__).parent.rglob("*.py")]
    unmarked = re.compile(r"__global__\s+(__aicore__\s+)?void")
    # An operator's entry takes the type that the user's kernel states, and a kernel that is SIMT alone has none.
    found = {path.name: len(unmarked.findall(path.read_text("utf-8"))) for path in files}
    assert {name: count for name, count in found.items() if count} == {"operator_entry.py": 1, "test_threads.py": 1}


CUBE_KERNELS = {
    "AI_CORE": "__global__ __cube__ void k(__gm__ int32_t* y) { y[0] = g_coreType; }",
    "MIX_AIC": "__global__ __mix__(1, 2) void k(__gm__ int32_t* y) { if ASCEND_IS_AIC { y[0] = g_coreType; } }",
}


@pytest.mark.parametrize(("release", "soc"), [("9.0", "910B"), ("9.1", "910B"), ("9.1", "950")])
@pytest.mark.parametrize(("core", "kind"), [("AI_CORE", "cube"), ("MIX_AIC", "mix")])
def test_cube_and_mixed_kernels_are_compiled_and_launched(in_process, release, soc, core, kind):
    with Device(in_process(release, soc=soc)) as device:
        program = device.compile(CUBE_KERNELS[core])
        assert [each.core_type for each in read_binary(program.binary()).functions] == [kind]
        assert device.load(program).run("k", npurig.Out(1, "int32")) == 1


@pytest.mark.parametrize("source", CUBE_KERNELS.values())
def test_without_aclrtc_a_kernel_does_not_lose_its_cube_half(in_process, source):
    with Device(in_process("9.0", soc="950")) as device, pytest.raises(npurig.UnsupportedError, match="cube cores"):
        device.compile(source)


@pytest.mark.parametrize(
    "statement", ["KERNEL_TASK_TYPE(1, KERNEL_TYPE_MIX_AIC_1_2);", "ASCENDC_TPL_KERNEL_TYPE_SEL(ASCENDC_TPL_AIC_ONLY)"]
)
def test_nor_does_one_whose_type_depends_on_a_key_or_stands_in_a_header(in_process, tmp_path, statement):
    (tmp_path / "keys.h").write_text(f"#define STATE_TYPE {statement}")
    (tmp_path / "k.asc").write_text('#include "keys.h"\n__global__ __aicore__ void k() { STATE_TYPE }')
    with Device(in_process("9.0", soc="950")) as device, pytest.raises(npurig.UnsupportedError, match="cube cores"):
        device.compile(tmp_path / "k.asc")


@pytest.mark.parametrize(("core", "mix_blocks"), [("AI_CORE", 0), ("MIX_AIC", 6)])
def test_a_profile_names_the_cores_of_a_kernel(tmp_path, core, mix_blocks):
    with npurig.open_device("emulator", soc="910B") as device:
        module = device.load(device.compile(CUBE_KERNELS[core]))
        with device.profile(tmp_path) as capture:
            module.run("k", npurig.Out(1, "int32"), blocks=3)
    assert read_profile(capture.path).ops.select("core", "blocks", "mix_blocks").rows() == [(core, 3, mix_blocks)]


DYNAMIC = """__global__ __vector__ void last(__gm__ int32_t* y) { extern __ubuf__ int32_t ub[]; y[0] = ub[15] = 5; }"""


@pytest.mark.parametrize("release", ["9.0", "9.1"])
def test_dynamic_ub_reaches_the_launch_and_simt_alone_needs_a_later_release(in_process, release):
    with Device(in_process(release)) as device:
        assert device.load(device.compile(DYNAMIC)).run("last", npurig.Out(1, "int32"), dynamic_ub=64) == 5
        with pytest.raises(npurig.UnsupportedError, match=r"needs CANN 9\.2"):
            device.compile("__global__ void k() {}", options=["--enable-simt"])
