"""The backend's marshalling, and what it does when a call fails."""

import subprocess
import tempfile
import threading
from contextlib import closing

import msgspec
import numpy as np
import pytest

import npurig
from npurig.cann import declarations
from npurig.cann.programs import argument_block
from npurig.device import commands
from npurig.device.commands.control import Unmodelled
from npurig.kernels import StandIn, build_binary
from npurig.runtime.device import Device
from npurig_suites.corpus import corpus_cases

RECEIVED = []
NUMBERS = {
    "bool": True,
    "int8_t": -128,
    "uint8_t": 255,
    "int16_t": -32768,
    "uint16_t": 65535,
    "int": -(2**31),
    "uint32_t": 2**32 - 1,
    "int64_t": -(2**63),
    "uint64_t": 2**64 - 1,
    "float": float(np.float32(0.1)),
    "double": 0.1,
    "aclDataType": "bfloat16",
}
POINTERS = {
    "char*": "模式",
    "aclScalar*": 0.1,
    "aclIntArray*": (-1, 2**40),
    "aclFloatArray*": (0.5, -2.0),
    "aclBoolArray*": (True, False, True),
    "aclScalarList*": (3, -(2**40)),
}
VALUES = NUMBERS | POINTERS


def remember(x, others, *values):
    RECEIVED[:] = [others and [each.tolist() for each in others], *values]
    return x


# More integers than registers, so that some go on the stack.
EVERYTHING = npurig.Operator(
    "everything",
    f"aclnnEverything(aclTensor *x, aclTensorList *others, {''.join(f'{t} a{i}, ' for i, t in enumerate(VALUES))}"
    "aclTensor *out)",
    outputs={"out": "x"},
    body=remember,
)
DOUBLE = StandIn("twice_7", lambda x, count: 2 * x)
KERNEL = "template <int N> __global__ __vector__ void k(__gm__ int32_t* y) { y[0] = N; }\n"
KERNEL += 'extern "C" __global__ __vector__ void plain(__gm__ int32_t* y, uint32_t a, uint32_t b) { y[0] = a - b; }'
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture
def device(in_process):
    with Device(in_process()) as opened:
        yield opened


def test_every_type_of_argument_arrives_unchanged(device):
    result = device.call(EVERYTHING, X, [np.int8([1]), np.zeros((0, 2)), np.bool_([[True]])], *VALUES.values())
    npurig.assert_close(result, X, rule="exact")
    assert [[[1], [], [[True]]], *VALUES.values()] == RECEIVED


def test_null_and_empty_arguments_stay_apart(device):
    device.call(EVERYTHING, X, None, *NUMBERS.values(), *[None] * len(POINTERS))
    assert [None, *NUMBERS.values(), *[None] * len(POINTERS)] == RECEIVED
    device.call(EVERYTHING, X, [], *NUMBERS.values(), "", 0, (), (), (), ())
    assert [[], *NUMBERS.values(), "", 0, (), (), (), ()] == RECEIVED


def by_hand(device, ctype, argument, layout="ND"):
    """A call of a kind that `Operator` does not make."""
    body = EVERYTHING._definition.body
    parameters = [("x", "aclTensor*"), ("others", "aclTensorList*"), ("a", ctype), ("out", "aclTensor*")]
    definition = commands.Definition("f", "aclnnF", tuple(commands.Parameter(*each) for each in parameters), body)
    x = commands.Operand("x", msgspec.structs.replace(device.tensor(X).ref, format=layout))
    out = commands.Operand("out", device.empty(X.shape, X.dtype).ref, "out")
    device.execute(commands.CallOperator(definition, (x, commands.Value("others", "", None), argument, out)))
    device.synchronize()


def test_a_tensor_may_have_another_format(device):
    by_hand(device, "int", commands.Value("a", "int32", 3), "NCL")
    assert RECEIVED == [None, 3]


@pytest.mark.parametrize(
    ("ctype", "layout", "message"),
    [("long", "ND", "cannot pass an argument of type long"), ("int", "NZ", "unknown tensor format 'NZ'")],
)
def test_what_the_table_lacks_is_refused_by_name(device, ctype, layout, message):
    with pytest.raises(npurig.RigError, match=message):
        by_hand(device, ctype, commands.Value("a", "int32", 1), layout)


def test_a_float_passed_for_a_double_is_caught(in_process, monkeypatch):
    """The C compiler reads the arguments, so loopback does not share the binding's idea of a type."""
    monkeypatch.setitem(declarations.SCALARS, "double", declarations.SCALARS["float"])
    with Device(in_process()) as device:
        device.call(EVERYTHING, X, None, *VALUES.values())
    assert RECEIVED[1 + list(VALUES).index("double")] != pytest.approx(0.1)


def test_a_number_too_wide_for_its_parameter_is_not_cut(device):
    module = device.load(device.compile(KERNEL))
    with pytest.raises(npurig.InputError, match="takes a uint32_t, not 4294967297"):
        module.run("plain", npurig.Out(1, "int32"), np.uint32(1), np.uint32(1), blocks=2**32 + 1)


def test_kernel_arguments_lie_as_in_huawei_s_launchers():
    values = [b"a", b"bb", b"cccc", b"d" * 8, b"e" * 12, b"f"]
    assert argument_block(values) == b"a\0\0\0bb\0\0cccc\0\0\0\0" + b"d" * 8 + b"e" * 12 + b"f\0\0\0"


def workout(device, folder):
    """Reaches every function of the table that a test on this chip can."""
    first, second = device.stream(), device.stream()
    tensor = device.tensor(X)
    tensor.fill_bytes(stream=first)
    second.wait(first.record())
    device.empty(X.shape, X.dtype).copy_from(tensor, stream=second)
    second.record().synchronize()
    first.destroy()
    device.synchronize()
    with device.profile(folder):
        device.call(EVERYTHING, X, [X, X], *VALUES.values())
    module = device.load(device.compile(KERNEL, entries="k<3>"))
    assert module.run("k<3>", npurig.Out(1, "int32")) == 3
    module.unload()
    with pytest.raises(npurig.CompileError):
        device.compile('static_assert(false, "no");\n' + KERNEL + "\n#error no")
    machine_code = device.load_binary(build_binary(["twice_7"], args_size=24), stand_ins=[DOUBLE])
    npurig.assert_close(machine_code.run(7, X, npurig.Out(X.shape, X.dtype), np.uint32(24)), 2 * X, rule="exact")


def model_workout(device, path):
    model = device.load_model(path)
    ones = [np.ones(port.shape, port.dtype) for port in model.inputs]
    assert (model.run(*ones) == 2).all()
    model.unload()
    device.load_model(path)


AT_OPENING = ["aclInit", "aclrtSetDevice", "aclrtGetCurrentContext", "aclrtSetOpExecuteTimeOut"]
FOR_MODELS = [name for name in declarations.FUNCTIONS if "mdl" in name or "DataBuffer" in name]
TESTED_APART = {"aclFinalize", "aclrtResetDevice", "aclrtSetCurrentContext", "aclrtGetDeviceCount", "aclrtGetSocName"}
TESTED_APART |= {"aclGetRecentErrMsg", "aclSetAclOpExecutorRepeatable", "aclDestroyAclOpExecutor"}
TESTED_APART |= {"aclrtGetPhyDevIdByLogicDevId", "aclrtLaunchSIMTKernelWithArgsArray"}
IN_WORKOUT = [name for name in declarations.FUNCTIONS if name not in {*AT_OPENING, *FOR_MODELS, *TESTED_APART}]


def check_failure(backend, function, work):
    """The error names the call and carries CANN's message, and nothing leaks that could have been released."""
    device = None
    with pytest.raises(npurig.AclError, match=rf"(?s){function}\b.*injected by"):  # noqa: PT012
        device = Device(backend, case="doomed", keep_backend=True)
        with device:
            work(device)
    releases = any(word in function for word in ("Destroy", "Free", "nLoad", "Unload", "Stop", "Finalize", "Synchron"))
    if device is not None and not releases:
        assert [leak for leak in device.outcome.leaks if "CANN's" in leak or "bytes" in leak] == []
    with Device(backend, case="next") as device:
        assert device.tensor([1]).read() == 1


@pytest.mark.parametrize("function", [*IN_WORKOUT, "aclnnEverythingGetWorkspaceSize"])
def test_a_failure_of_any_call_is_reported_and_leaks_nothing(in_process, tmp_path, function):
    code = 107000 if "Synchronize" in function else 500000  # from a wait, any other kind of status is a fault
    backend = in_process(faults=f"{code} {function} case=doomed")
    check_failure(backend, function, lambda device: workout(device, tmp_path))


def test_a_failure_of_a_simt_launch_is_reported_and_leaks_nothing(in_process):
    def work(device):
        program = device.compile("__global__ void k(int* y) { y[threadIdx.x] = 1; }", options=["--enable-simt"])
        device.load(program).run("k", npurig.Out(8, "int32"), threads=8)

    function = "aclrtLaunchSIMTKernelWithArgsArray"
    check_failure(in_process("9.3", faults=f"500000 {function} case=doomed"), function, work)


@pytest.mark.parametrize("path", corpus_cases("models/add_f16_910_atc7.0.om"))
@pytest.mark.parametrize("function", FOR_MODELS)
def test_a_failure_of_any_model_call_is_reported_and_leaks_nothing(in_process, path, function):
    backend = in_process(faults=f"500000 {function} case=doomed", soc="Ascend910")
    check_failure(backend, function, lambda device: model_workout(device, path))


@pytest.mark.parametrize("path", corpus_cases("models/add_f16_910_atc7.0.om"))
@pytest.mark.parametrize("version", ["8.1", "9.1"])
def test_a_model_runs_in_both_layouts(in_process, version, path):
    with Device(in_process(version, soc="Ascend910")) as device:
        model_workout(device, path)
    assert device.outcome.leaks == ()


def test_the_workout_itself_leaks_nothing(device, tmp_path):
    workout(device, tmp_path)
    device.close()
    assert device.outcome.leaks == ()


@pytest.mark.parametrize("function", AT_OPENING)
def test_a_failure_while_opening_is_undone_in_order(in_process, function):
    with pytest.raises(npurig.AclError) as failure:
        in_process(faults=f"507899 {function}")
    assert (failure.value.call, failure.value.code) == (function, 507899)


@pytest.mark.parametrize("function", ["aclrtSetOpExecuteTimeOut", "aclrtSetStreamFailureMode"])
def test_a_setting_that_the_chip_lacks_is_done_without(in_process, function):
    with Device(in_process(faults=f"207000 {function}")) as device:
        assert device.ops.add(np.float32([1]), np.float32([2])) == 3


def test_a_runtime_that_only_declares_the_newer_launch_gets_the_older(in_process):
    with Device(in_process(faults="207000 aclrtLaunchKernelWithArgsArray")) as device:
        module = device.load(device.compile(KERNEL))
        assert module.run("plain", npurig.Out(1, "int32"), np.uint32(9), np.uint32(2)) == 7


@pytest.mark.parametrize("function", ["aclrtcAddNameExpr", "aclrtcCompileProg", "aclrtcGetLoweredName"])
def test_an_entry_that_names_no_kernel_is_a_compile_error(in_process, function):
    """The emulator calls it one, and lockstep wants both sides to refuse alike."""
    with Device(in_process(faults=f"176007 {function}")) as device, pytest.raises(npurig.CompileError, match="176007"):
        device.compile(KERNEL, entries="k<3>")


def test_an_operator_package_loads_though_a_function_that_it_never_calls_is_missing(in_process, copy_of, tmp_path):
    """Huawei's own loaders bind lazily, so such a package works with them."""
    root = copy_of()
    (root / "lib64/libopapi_nn.so").rename(tmp_path / "libopapi_nn.so")
    build = ["cc", "-shared", "-fPIC", "-Wl,-z,lazy,--no-as-needed", "-o", root / "lib64/libopapi_mine.so"]
    build += [f"-Wl,-rpath,{tmp_path}", tmp_path / "libopapi_nn.so", "-x", "c", "-"]
    subprocess.run(build, input=b"void absent(void); void unused(void) { absent(); }", check=True)
    with Device(in_process(root=root)) as device:
        npurig.assert_close(device.ops.add(X, X), 2 * X, rule="exact")


def test_an_executor_with_no_room_for_its_workspace_is_released(in_process):
    backend = in_process(faults="207001 aclrtMalloc case=full")
    with Device(backend) as device:
        x, out = device.tensor(X), device.empty(X.shape, X.dtype)
        backend.library.case = "full"
        with pytest.raises(npurig.AclError, match="207001"):
            device.enqueue("add", x, x, out=out)
    assert device.outcome.leaks == ()


def test_after_a_fault_nothing_more_is_asked_of_cann(in_process):
    """Releasing would wait for the work that is stuck."""
    backend = in_process(faults="507035 aclrtSynchronizeStreamWithTimeout; 500000 aclrtFree; 500000 aclFinalize")
    device = Device(backend)
    device.tensor(X)
    with pytest.raises(npurig.DeviceFaultError, match="vector core fault"):
        device.close()


def test_cann_s_timeouts_come_before_the_worker_s(in_process, monkeypatch):
    from npurig_emulator.loopback.runtime import Runtime

    asked = []
    monkeypatch.setenv("NPURIG_TIMEOUT", "10")
    monkeypatch.setattr(Runtime, "aclrtSetOpExecuteTimeOut", lambda self, seconds: asked.append(seconds * 1000))
    monkeypatch.setattr(Runtime, "aclrtSynchronizeStreamWithTimeout", lambda self, stream, ms: asked.append(ms))
    Device(in_process()).close()
    assert 0 < asked[0] < asked[1] < 10_000


def test_another_thread_gets_the_context(device):
    results = []
    thread = threading.Thread(target=lambda: results.append(device.tensor([4]).read()))
    thread.start()
    thread.join()
    assert results == [4]


def test_the_backend_has_every_command_that_a_card_can_be_given(in_process):
    watcher = in_process()
    with Device(watcher) as device:
        public = [getattr(commands, name) for name in commands.__all__]
        kinds = {kind for kind in public if isinstance(kind, type) and issubclass(kind, commands.Command)}
        assert kinds - set(watcher.backend._handlers) == {commands.Command, commands.Work, commands.Begin, commands.End}
        with pytest.raises(npurig.NotModelledError, match="no command Unmodelled"):
            device.execute(Unmodelled("", ()))


def test_one_test_at_a_time(in_process):
    watcher = in_process()
    with pytest.raises(npurig.StaleHandleError, match="send Begin first"):
        watcher.backend.execute(commands.Synchronize())
    with Device(watcher), pytest.raises(npurig.InputError, match="in use by another Device"):
        watcher.backend.execute(commands.Begin())


def test_lockstep_s_reads_and_a_compiled_binary(device):
    tensor = device.empty(2, "uint8")
    tensor.fill_bytes(4, stream=device.stream())
    assert [bytes(each.data) for each in device.execute(commands.Observe((tensor.ref,) * 2))] == [b"\4\4"] * 2
    assert device.load_binary(device.compile(KERNEL).binary()).function("plain").name == "plain"


def test_a_library_that_does_not_load_is_named(in_process, copy_of):
    root = copy_of()
    (root / "lib64/libacl_rt.so").write_text("for another processor")
    with pytest.raises(npurig.BackendUnavailableError, match=r"libacl_rt\.so does not load"):
        in_process(root=root)


def test_a_fault_while_cleaning_up_outranks_an_earlier_error(in_process):
    with pytest.raises(npurig.DeviceFaultError, match="507010"):
        in_process(faults="507899 aclrtSetDevice; 507010 aclFinalize")


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda d: d.execute(commands.Read(commands.TensorRef(9, 0, "int8", (1,)))), "never allocated"),
        (lambda d: d.tensor([1]).buffer.view(1, "int8", offset=-1).read(), "out-of-bounds"),
        (lambda d: d.execute(commands.Write(d.tensor([1]).ref, memoryview(b"ab"))), "2 bytes were given"),
        (lambda d: [(t := d.tensor([1], label="ids")).free(), t.read()], "buffer 1 'ids' has been freed"),
        (lambda d: [(t := d.tensor([1])).free(), t.free()], "double-free"),
        (lambda d: d.allocate(-1), "100000"),
        (lambda d: d.allocate(1 << 70), "207001"),
        (lambda d: d.execute(commands.SynchronizeEvent(3)), "never recorded"),
        (lambda d: d.execute(commands.Synchronize(3)), "107003"),
        (lambda d: d.default_stream.destroy(), "cannot be destroyed"),
        (lambda d: d.execute(commands.Load(1, 5)), "never compiled"),
        (lambda d: d.execute(commands.Unload(5)), "never loaded"),
        (lambda d: d.execute(commands.UnloadModel(5)), "145003"),
        (lambda d: d.execute(commands.StopProfiling()), "none to stop"),
        (lambda d: d.backend_acl.aclrtNoSuchThing, "not in the table"),
        (
            lambda d: [
                d.execute(commands.Compile(1, commands.Source(KERNEL), "Ascend910B3")),
                d.execute(commands.Load(1, 1)),
            ],
            "compiled for Ascend910B3",
        ),
    ],
)
def test_misuse_is_refused_without_lockstep_too(in_process, misuse, message):
    watcher = in_process()
    with Device(watcher) as device, pytest.raises((npurig.RigError, AttributeError), match=message):  # noqa: PT012
        device.backend_acl = watcher.backend._acl
        misuse(device)


def test_a_buffer_that_is_never_freed_is_a_leak(in_process):
    device = Device(in_process())
    device.allocate(8, label="mine")
    with pytest.raises(npurig.Finding, match=r"never freed: buffer 1 'mine' \(8 bytes\)$"):
        device.close()


def test_a_profile_that_cann_did_not_write_is_an_error(in_process, monkeypatch, tmp_path):
    from npurig_emulator.loopback.profiler import Profiler

    monkeypatch.setattr(Profiler, "aclprofStop", lambda self, config: self._advance("running", "initialised"))
    with Device(in_process()) as device, pytest.raises(npurig.RigError, match="left 0 new PROF_"):  # noqa: SIM117
        with device.profile(tmp_path):
            pass


def test_a_profile_left_running_ends_with_its_test(in_process, tmp_path):
    with closing(in_process()) as backend:
        for _ in range(2):
            with Device(backend, keep_backend=True) as device:
                device.execute(commands.StartProfiling(str(tmp_path)))
                with pytest.raises(npurig.InputError, match="do not nest"):
                    device.execute(commands.StartProfiling(str(tmp_path)))
    assert len(list(tmp_path.glob("PROF_*"))) == 2


def test_a_missing_operator_says_where_it_was_looked_for(in_process, copy_of):
    root = copy_of()
    (root / "lib64/libopapi_nn.so").write_bytes((root / "lib64/libacl_mdl.so").read_bytes())
    with Device(in_process(root=root)) as device, pytest.raises(npurig.AclError, match=r"100024.*libopapi_nn\.so"):
        device.ops.add(X, X)


def test_a_missing_library_names_the_version_that_has_it(in_process, copy_of, tmp_path):
    root = copy_of()
    (root / "lib64/libmsprofiler.so").unlink()
    with Device(in_process(root=root)) as device, pytest.raises(npurig.UnsupportedError, match="has no aclprofInit"):
        device.execute(commands.StartProfiling(str(tmp_path)))


@pytest.mark.parametrize("version", ["8.1", "8.5"])
def test_an_older_cann_compiles_and_launches_but_has_no_templates(in_process, version):
    with Device(in_process(version, soc="910B")) as device:
        module = device.load(device.compile('#include "a/b.h"\n', includes={"a/b.h": KERNEL}, entries="plain"))
        assert module.run("plain", npurig.Out(1, "int32"), np.uint32(9), np.uint32(2)) == 7
        with pytest.raises(npurig.UnsupportedError, match=r"k<3> needs aclrtcAddNameExpr, which CANN has from 9\.1"):
            device.compile(KERNEL, entries=["plain", "k<3>"])


def test_the_installed_compiler_s_complaint_is_passed_on(in_process, copy_of):
    root = copy_of("8.1")
    (root / "compiler/ccec_compiler/bin/ccec").write_text('#!/bin/sh\necho "$@" >&2; exit 3')
    complaint = "(?s)exited with 3.*--cce-aicore-arch=dav-m200 .* -DN=1 ./k.asc"
    with (
        Device(in_process("8.1", root=root, soc="310P")) as device,
        pytest.raises(npurig.CompileError, match=complaint),
    ):
        device.compile(KERNEL, name="../k.asc", options="-DN=1")


@pytest.mark.parametrize("name", ["../../escaped.h", "ABSOLUTE"])
def test_a_header_outside_the_kernel_s_folder_is_compiled_inside_the_scratch_folder(
    in_process, monkeypatch, tmp_path, name
):
    name = name.replace("ABSOLUTE", str(tmp_path / "escaped.h"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    includes = {"inner.h": f' # include "{name}"\n', name: KERNEL}
    with Device(in_process("8.1")) as device:
        module = device.load(device.compile('#include "inner.h"\n', includes=includes))
        assert module.run("plain", npurig.Out(1, "int32"), np.uint32(9), np.uint32(2)) == 7
    assert not list(tmp_path.rglob("escaped.h"))


def test_no_compiler_is_said_plainly(in_process, copy_of):
    with Device(in_process("8.1")) as device, pytest.raises(npurig.UnsupportedError, match="no compiler options"):
        device.execute(commands.Compile(1, commands.Source(KERNEL), "Ascend910A"))
    root = copy_of("8.1")
    (root / "compiler/ccec_compiler/bin/ccec").unlink()
    with Device(in_process("8.1", root=root)) as device, pytest.raises(npurig.RigError, match="full CANN toolkit"):
        device.compile(KERNEL)


def test_a_struct_is_passed_as_its_bytes(device):
    source = "struct Pair { int32_t a, b; };\n"
    source += 'extern "C" __global__ __vector__ void k(__gm__ int32_t* y, Pair p) { y[0] = p.a - p.b; }'
    assert device.load(device.compile(source)).run("k", npurig.Out(1, "int32"), np.int32([9, 2]).tobytes()) == 7
