"""One recorded command as a test of its own."""

from __future__ import annotations

import keyword
from pathlib import Path

import msgspec
import numpy as np

from npurig.device import commands
from npurig.device.commands import Operand, TensorRef
from npurig.device.dtypes import DTYPES, Array, is_float
from npurig.device.errors import InputError
from npurig.files.arrays import save_array
from npurig.files.paths import atomic_folder
from npurig.runtime.operators import BUILTIN_OPERATORS
from npurig.runtime.recording.archive import Origin
from npurig.runtime.recording.history import KNOWN, LOST, History, Snapshot, covers
from npurig.runtime.recording.script import Script, call, literal, typed
from npurig.runtime.recording.trees import command_from_tree, from_tree

_MESSAGE_LINES = 12


def extract(history: History, number: int | None, folder: Path) -> tuple[str, list[str]]:
    """Write step `number`, or else the one that failed. Returns what it is, and the files' names."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder: name a new one")
    if number is None and history.failure is None:
        why = "its own check failed, and no command did" if history.has_failed else "no command of it failed"
        raise InputError(f"{history.name!r}: {why}. Choose one with --step, from `npurig recording list FILE CASE`")
    with history.checked():
        step = _Step(history, history.failure.number if number is None and history.failure else number or 0)
        files = step.files()
    with atomic_folder(folder) as draft:
        for name, contents in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(contents, np.ndarray):
                save_array(draft / name, contents)
            else:
                (draft / name).write_bytes(contents)
    return step.title, list(files)


def pytest_options(origin: Origin) -> list[str]:
    """What runs an extracted test as it was recorded. The seed orders a kernel's blocks and threads."""
    return [f"--npu-device={origin.backend}", f"--npu-soc={origin.soc}", f"--npu-seed={origin.seed}"]


class _Step:
    def __init__(self, history: History, number: int) -> None:
        self._history = history
        self._number = number
        self._command, self._position = history.find(number)
        self._failure = next((each for each in history.case.failures if each.number == number), None)
        self._script = Script()
        self._body = self._script.body
        self._names: dict[TensorRef, str] = {}
        self.title = f"step {number}, {self._command}"

    def files(self) -> dict[str, Array | bytes | memoryview]:
        operands = _operands(self._command)
        self._make_tensors(operands)
        self._issue()
        self._body.append("device.synchronize()")
        for operand in operands:
            if operand.writes or isinstance(self._command, commands.Read | commands.Write):
                self._check(operand, has_table=any(each.table for each in operands))
        origin = self._history.archive.origin
        remarks = [
            f"From {self._history.name or 'a block of Python'}, on {origin.backend} with {origin.soc}, {origin.made}.",
            f"Run it with: pytest FILE {' '.join(pytest_options(origin))}",
            "",
            *(self._failure.message.split("\n")[:_MESSAGE_LINES] if self._failure else [self.title]),
        ]
        test = f"test_step_{self._number}"
        return {f"{test}.py": self._script.text(test, remarks).encode(), **self._script.files}

    # Memory

    def _make_tensors(self, operands: tuple[Operand, ...]) -> None:
        for operand in operands:
            if operand.tensor not in self._names:
                self._names[operand.tensor] = self._script.variable(operand.name)
        links = self._follow_pointers()
        for buffer in dict.fromkeys(tensor.buffer for tensor in self._names):
            self._make_buffer(buffer, [tensor for tensor in self._names if tensor.buffer == buffer])
        self._body += [f"{self._view(field)}.point_to({self._view(target)})" for field, target in links.items()]
        for buffer, name in {tensor.buffer: name for tensor, name in self._names.items()}.items():
            if self._history.earlier(commands.Free, self._position, buffer=buffer):
                self._body.append(f"{name}.free()")

    def _follow_pointers(self) -> dict[TensorRef, TensorRef]:
        pointers, links = self._history.pointers(self._position), dict[TensorRef, TensorRef]()
        while reached := [each for each in pointers if any(covers(tensor, each) for tensor in self._names)]:
            for field in reached:
                target = links[field] = pointers.pop(field)
                if not any(covers(tensor, target) for tensor in self._names):
                    self._names[target] = self._script.variable("pointed_to")
        return links

    def _make_buffer(self, buffer: int, tensors: list[TensorRef]) -> None:
        """Views that shared a buffer do so again, at the same offsets."""
        [allocation] = self._history.earlier(commands.Allocate, self._position, buffer=buffer)
        is_whole = len(tensors) == 1 and (tensors[0].offset, max(tensors[0].nbytes, 1)) == (0, allocation.nbytes)
        shared = "" if is_whole else self._script.variable("buffer")
        if shared:
            self._body.append(f"{shared} = device.empty({literal(allocation.nbytes)}, 'uint8').buffer")
        for tensor in tensors:
            name, before = self._names[tensor], self._before(tensor)
            layout = f"{literal(tensor.shape)}, {literal(tensor.dtype)}"
            known = before.states == KNOWN
            contents = self._script.array(f"{name}.npy", tensor.view(before.data)) if known.any() else ""
            if is_whole and contents and known.all():
                self._body.append(f"{name} = device.tensor({contents})")
                continue
            made = f"{shared}.view({layout}, {literal(tensor.offset)})" if shared else f"device.empty({layout})"
            self._body.append(f"{name} = {made}")
            if contents and known.all():
                self._body.append(f"{name}.write({contents})")
            elif contents:
                runs = np.flatnonzero(np.diff(known, prepend=False, append=False)).reshape(-1, 2).tolist()
                part = f"{name}.buffer.view(stop - start, 'uint8', {literal(tensor.offset)} + start)"
                self._body.append(f"for start, stop in {runs}:  # nothing had written the other bytes")
                self._body.append(f"    {part}.write({contents}.reshape(-1).view('uint8')[start:stop])")

    def _before(self, tensor: TensorRef) -> Snapshot:
        found = self._history.snapshot(tensor, self._position)
        if isinstance(self._command, commands.Write):
            found.overlay(self._command.tensor, self._command.data)
        is_input = any(each.reads and each.tensor.overlaps(tensor) for each in _operands(self._command))
        if is_input and (found.states == LOST).any():
            raise InputError(
                f"{self.title}: {self._names[tensor]} was computed and then overwritten inside a profile, so the "
                "recording does not hold it"
            )
        return found

    def _view(self, part: TensorRef) -> str:
        if part in self._names:
            return self._names[part]
        whole = next(name for tensor, name in self._names.items() if covers(tensor, part))
        return call(f"{whole}.buffer.view", *map(literal, (part.shape, part.dtype, part.offset)))

    # The command

    def _issue(self) -> None:
        command = self._command
        if isinstance(command, commands.CallOperator):
            self._body.append(self._operator_call(command))
        elif isinstance(command, commands.Launch):
            self._load_module(command.module)
            for each in command.accepted:
                where = literal(f"{each.file}:{each.line}")
                self._body.append(call("device.accept", literal(each.kind), where, f"reason={literal(each.reason)}"))
            arguments = [literal(command.function), *map(self._kernel_argument, command.arguments)]
            shape = {"blocks": command.grid or command.blocks, "threads": command.threads}
            shape["dynamic_ub"] = command.dynamic_ub_bytes
            given = [f"{name}={literal(value)}" for name, value in shape.items() if value or name == "blocks"]
            self._body.append(call("module.launch", *arguments, *given))
        elif isinstance(command, commands.ExecuteModel):
            self._execute_model(command)
        elif isinstance(command, commands.Copy):
            self._body.append(f"{self._names[command.target]}.copy_from({self._names[command.source]})")
        elif isinstance(command, commands.Fill):
            self._body.append(f"{self._names[command.target]}.fill_bytes({literal(command.byte)})")
        elif isinstance(command, commands.Compile):
            self._body.append(self._compile(command))
        elif isinstance(command, commands.Load | commands.LoadBinary):
            self._load_module(command.module)
        elif isinstance(command, commands.FindFunction):
            self._load_module(command.module)
            self._body.append(f"module.function({literal(command.function)})")
        elif isinstance(command, commands.LoadModel):
            self._load_model(command)
        elif not isinstance(command, commands.Read | commands.Write):
            raise InputError(f"{self.title} cannot stand alone. Choose another with --step, or replay the case")

    def _operator_call(self, command: commands.CallOperator) -> str:
        definition = command.operator
        is_builtin = definition.name in BUILTIN_OPERATORS and definition.body is None
        if command.reached or not (is_builtin or definition.body):
            if definition.body:
                raise InputError(f"{self.title}: an operator of your own that takes hash tables cannot be extracted")
            bare = msgspec.structs.replace(command, operator=msgspec.structs.replace(definition, reference=None))
            on_default_stream = msgspec.structs.replace(bare, stream=0)
            return call("device.execute", literal(on_default_stream, lambda tensor: f"{self._names[tensor]}.ref"))
        operator = literal(definition.name)
        if definition.body:
            found = self._defined_in(definition.body, "npurig.Operator")
            self._script.constants.append(f"OPERATORS = {{each.name: each for each in {found}}}")
            operator = f"OPERATORS[{operator}]"
        inputs, outputs = [], []
        for parameter, argument in zip(definition.parameters, command.arguments, strict=True):
            text, name = self._operator_argument(parameter, argument), parameter.name
            if any(not operand.reads for operand in argument.operands):
                is_plain = name.isidentifier() and not keyword.iskeyword(name)
                outputs.append(f"{name}={text}" if is_plain else f"**{{{literal(name)}: {text}}}")
            else:
                inputs.append(text)
        return call("device.enqueue", operator, *inputs, *outputs)

    def _operator_argument(self, parameter: commands.Parameter, argument: commands.Argument) -> str:
        if isinstance(argument, commands.Value):
            has_own_type = parameter.ctype.startswith("aclScalar") and argument.value is not None
            return typed(argument.value, argument.dtype) if has_own_type else literal(argument.value)
        names = [self._names[operand.tensor] for operand in argument.operands]
        return f"[{', '.join(names)}]" if isinstance(argument, commands.OperandList) else names[0]

    def _kernel_argument(self, argument: Operand | commands.Value | commands.RawValue) -> str:
        if isinstance(argument, commands.Value):
            return typed(argument.value, argument.dtype)
        if argument.pointers if isinstance(argument, commands.RawValue) else argument.origin:
            raise InputError(f"{self.title}: a pointer inside a struct, or past a buffer's start, cannot be extracted")
        if isinstance(argument, commands.RawValue):
            return literal(argument.data)
        name = self._names[argument.tensor]
        kind = "InOut" if argument.reads else "Out"
        return f"npurig.{kind}({name}, rule={literal(argument.rule)})" if argument.writes else name

    def _execute_model(self, command: commands.ExecuteModel) -> None:
        self._load_model(self._history.earlier(commands.LoadModel, self._position, model=command.model)[-1])
        rules = {each.rule for each in command.outputs if is_float(DTYPES[each.tensor.dtype])}
        rule = [f"rule={literal(rules.pop())}"] if len(rules) == 1 else []
        outputs = ", ".join(self._names[each.tensor] for each in command.outputs)
        inputs = (self._names[each.tensor] for each in command.inputs)
        self._body.append(f"{outputs} = {call('model.enqueue', *inputs, *rule)}")

    # What it needs loaded

    def _compile(self, command: commands.Compile) -> str:
        source = command.source

        def text(name: str, contents: str) -> str:
            return f"read({self._script.file('kernel', name, contents.encode())!r})"

        arguments = [text(source.name, source.text), f"name={literal(source.name)}"]
        headers = [f"{literal(name)}: {text(name, contents)}" for name, contents in source.includes.items()]
        arguments += [f"includes={{{', '.join(headers)}}}"] if headers else []
        arguments += [f"options={literal(source.options)}"] if source.options else []
        arguments += [f"entries={literal(source.entries)}"] if source.entries else []
        return call("device.compile", *arguments)

    def _load_module(self, module: int) -> None:
        history, position = self._history, self._position
        loads: list[commands.Command] = [self._command]
        loads += history.earlier(commands.Load, position, module=module)
        loads += history.earlier(commands.LoadBinary, position, module=module)
        load = loads[-1]
        if isinstance(load, commands.Load):
            [program] = history.earlier(commands.Compile, position, program=load.program)
            self._body.append(f"module = {call('device.load', self._compile(program))}")
            return
        if not isinstance(load, commands.LoadBinary):
            raise InputError(f"{self.title}: its module was never loaded")
        path = self._script.file("kernel", f"{Path(load.name).stem}.o", load.data)
        if load.metadata is not None:
            self._script.files[str(Path(path).with_suffix(".json"))] = load.metadata
        self._body.append(f"module = device.load_binary(HERE / {path!r}{self._stand_ins(load.stand_ins)})")

    def _load_model(self, load: commands.LoadModel) -> None:
        path = self._script.file("model", f"{Path(load.name).stem}.om", load.data)
        self._body.append(f"model = device.load_model(HERE / {path!r}{self._stand_ins(load.stand_ins)})")

    def _stand_ins(self, stand_ins: tuple[commands.StandInRef, ...]) -> str:
        if not stand_ins:
            return ""
        found = " + ".join(dict.fromkeys(self._defined_in(each.body, "StandIn") for each in stand_ins))
        targets = literal(tuple(each.target for each in stand_ins))
        self._script.constants.append(f"STAND_INS = [each for each in {found} if each.target in {targets}]")
        return ", stand_ins=STAND_INS"

    def _defined_in(self, code: commands.CodeRef, kind: str) -> str:
        if code.name not in self._history.case.modules:
            raise InputError(f"{self.title}: the recording says where {code.name} is defined only if the case fails")
        module, folder = self._history.case.modules[code.name]
        return f"defined_in({literal(module)}, {literal(folder)}, {kind})"

    # Its results

    def _check(self, operand: Operand, *, has_table: bool) -> None:
        """Saves both sides' values. Backends may place a table's keys differently, so only lockstep compares those."""
        history, tensor, name = self._history, operand.tensor, self._names[operand.tensor]
        reached_subject = self._failure is None or self._failure.command is None
        result = history.case.steps[self._position].result if reached_subject else None
        if isinstance(self._command, commands.Read) and result:
            self._script.array(f"{name}.actual.npy", tensor.view(from_tree(result, history.blob).data))
        elif reached_subject and operand.writes and history.has_read_back(tensor, self._position):
            self._script.array(f"{name}.actual.npy", tensor.view(history.snapshot(tensor, self._position + 1).data))
        expected = self._before(tensor)
        parts = [command_from_tree(each, history.blob) for each in (self._failure.expected if self._failure else ())]
        parts = [(part, contents) for part, contents in parts if part.overlaps(tensor)]
        if not parts:
            self._body += [] if operand.writes else [f"{name}.read()"]
            return
        for part, contents in parts:
            expected.overlay(part, contents.data, contents.comparable)
        values = self._script.array(f"{name}.expected.npy", tensor.view(expected.data))
        if has_table:
            return
        self._body.append("# As the emulator had it in the recorded run. If that side was the wrong one, mend this.")
        arguments = f"{name}.read()", values, literal(operand.rule)
        defined = (expected.states == KNOWN).reshape(*tensor.shape, DTYPES[tensor.dtype].itemsize).all(axis=-1)
        if defined.all():
            self._body.append(call("npurig.assert_close", *arguments))
        else:
            where = f"where={self._script.array(f'{name}.defined.npy', np.asarray(defined))}"
            self._body.append(f"assert {call('find_mismatch', *arguments, where)} is None")


def _operands(command: commands.Command) -> tuple[Operand, ...]:
    if isinstance(command, commands.Read | commands.Write):
        return (Operand("tensor", command.tensor),)
    return command.operands if isinstance(command, commands.Work) else ()
