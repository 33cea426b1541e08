"""Compiling many instances of functions that nothing calls, in one translation unit."""

from __future__ import annotations

import copy
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from npurig.device.chips import Chip
from npurig.device.commands import Source
from npurig.device.errors import RigError
from npurig.toolchain.outline import Region
from npurig_emulator.ascendc.check.subjects import VECTOR_SCOPE, Arguments, Subject
from npurig_emulator.ascendc.compiler.compilation import Compilation
from npurig_emulator.ascendc.compiler.preprocessed import Preprocessed
from npurig_emulator.ascendc.compiler.recovery import Recovery
from npurig_emulator.ascendc.kernel_type import Build
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.program import Program
from npurig_emulator.ascendc.translate.calls import LEFT_OUT

_FRIEND = " template <int> friend void __npurig_probe(); "
_CALL_LIKE = (
    "template <class... A, class F> void __npurig_call_like(void (*)(A...), F call) "
    "{ call(*(std::remove_reference_t<A>*)nullptr...); }\n"
)


class Outcome(NamedTuple):
    error: RigError | None = None
    instantiated: bool = True
    """Whether clang took the arguments."""
    calls: frozenset[str] = frozenset()
    """The places of the calls that it compiled to."""


Probe = tuple[Subject, Arguments]
Prober = Callable[[Sequence[Probe]], list[Callable[[], Outcome]]]
"""An outcome is worked out only if it is asked for."""


def probe_kernels(source: Source, chip: Chip, probes: Sequence[Probe]) -> list[Callable[[], Outcome]]:
    """Just as a launch would compile them."""

    def entry(subject: Subject, arguments: Arguments) -> str:
        name = "::".join(filter(None, [*subject.namespaces, subject.name]))
        return f"{name}<{', '.join(arguments)}>" if arguments else name

    def outcome(name: str) -> Outcome:
        try:
            program.kernel(name)
        except RigError as error:
            return Outcome(error)
        return Outcome(program.rejection)

    entries = tuple(entry(*each) for each in probes)
    templates = tuple(each for each in entries if "<" in each)
    program = Program(Source(source.text, source.name, source.includes, source.options, templates), chip)
    return [partial(outcome, each) for each in entries]


class FunctionProber:
    """What is left out of the source for one batch stays out for the next."""

    def __init__(self, source: Source, text: Preprocessed, whole: Region) -> None:
        self._source, self._text = source, text
        functions = [each for each in whole.walk() if each.declares_function]
        self._definitions = Counter(each.name.rpartition("::")[2] for each in functions if each.kind == "function")
        opened = copy.copy(text)
        opened.own_text = _opened(whole)
        self._recovery = Recovery(opened, "", keeps_layout=False)

    def __call__(self, probes: Sequence[Probe]) -> list[Callable[[], Outcome]]:
        recovery = self._recovery
        recovery.replace_extra(_CALL_LIKE + "".join(self._probe(number, *each) for number, each in enumerate(probes)))
        compilation = Compilation(recovery.compile(), recovery.place, recovery.texts, recovery.refusals)
        program = Program(self._source, self._text.unit.chip, batched=False, compilation=compilation)
        symbols = {mark: symbol for symbol, marks in program.build.module.marks.items() for mark in marks}
        return [
            partial(self._outcome, program, *probe, symbols[f"probe {number}"]) for number, probe in enumerate(probes)
        ]

    def _probe(self, number: int, subject: Subject, arguments: Arguments) -> str:
        bindings = [
            f"static constexpr {each.type} {each.name} = {value};" if each.type else f"using {each.name} = {value};"
            for each, value in zip(subject.parameters, arguments, strict=True)
        ]
        opening = "".join(f"namespace {name} {{ " for name in subject.namespaces)
        head = f'template <> __attribute__((used, annotate("probe {number}"))) void __npurig_probe<{number}>()'
        body = " ".join([*bindings, *self._use(subject).split()])
        return f"{opening}template <int> void __npurig_probe(); {head} {{ {body} }}{'}' * len(subject.namespaces)}\n"

    def _use(self, subject: Subject) -> str:
        """An overloaded function has no one address, so it is called with arguments of its parameters' types."""
        owner, instance, name = subject.owner, subject.instance, subject.written["name"]
        constructs = subject.name.split("::")[-2:] == [name, name]
        if self._definitions[subject.name.rpartition("::")[2]] == 1 and not constructs:
            return f"auto __address = &{owner}::{instance};" if owner else f"auto __address = &{instance};"
        base, callee = "", instance
        if owner:
            base, callee = f": {owner}", owner if constructs else f"(({owner}*)nullptr)->{instance}"
        return (
            f"struct __Like {base} {{ static void head{subject.written['parameters']} {{}} }};"
            f"__npurig_call_like(&__Like::head, [](auto&... __each) {{ (void){callee}(__each...); }});"
        )

    def _outcome(self, program: Program, subject: Subject, arguments: Arguments, probe: str) -> Outcome:
        build, module = program.build, program.build.module
        own = set(self._text.places[subject.first_line :][: subject.code.count("\n") + 1]) - {None}
        if left_out := re.search(rf"@{LEFT_OUT}\(i32 noundef (\d+)\)", module.text_of(probe)):
            return Outcome(
                self._placed(self._recovery.refusals[int(left_out[1])], subject, arguments), instantiated=False
            )
        # A lambda of its own lies in those lines too, and has a longer symbol.
        found = [each for each in sorted(build.reached(probe)) if build.debug.place(module.subprogram(each)) in own]
        if (symbol := min(found, key=len, default=None)) is None:
            return Outcome(_no_guess(subject, "choose this definition"), instantiated=False)
        try:
            program.translated(symbol, subject.place)
        except RigError as error:
            return Outcome(error)
        if subject.parameters and not self._vector_lines(subject).intersection(_calls(build, symbol)):
            return Outcome(_no_guess(subject, "reach its vector code"), instantiated=False)
        return Outcome(calls=frozenset(str(at) for each in build.reached(symbol) for at in _calls(build, each)))

    def _placed(self, error: RigError, subject: Subject, arguments: Arguments) -> RigError:
        """An error in a probe itself has no line of the user's."""
        nowhere = f"{Place(self._source.name, 1)}: "
        if not str(error).startswith(nowhere):
            return error
        if any(f"'{word}'" in str(error) for word in re.findall(r"\w+", " ".join(arguments))):
            return _no_guess(subject, "suit it")
        return type(error)(f"{subject.place}: {str(error).removeprefix(nowhere)}")

    def _vector_lines(self, subject: Subject) -> set[Place | None]:
        region, lines = subject.region, set[Place | None]()
        for block in (each for each in region.walk() if each.kind == "block"):
            before = region.text[region.start : block.start]
            if "vector_function" in region.marks or re.search(rf"{VECTOR_SCOPE} \w+; true\)[^;{{]*$", before[-200:]):
                first = subject.first_line + before.count("\n")
                lines.update(self._text.places[first : first + region.text.count("\n", block.start, block.end) + 1])
        return lines


def _opened(whole: Region) -> str:
    """The text with the probes as friends of each class, and with no kernel compiled unasked."""
    text = whole.text
    for brace in sorted((each.brace for each in whole.walk() if each.kind == "class"), reverse=True):
        text = text[: brace + 1] + _FRIEND + text[brace + 1 :]
    return re.sub(r'(annotate\("global"\)\)\)\s*)__attribute__\(\(used\)\)', r"\1", text)


def _no_guess(subject: Subject, aim: str) -> RigError:
    return subject.place.not_modelled(f"a guess at template arguments that {aim}")


def _calls(build: Build, symbol: str) -> Iterator[Place]:
    if build.debug.place(build.module.subprogram(symbol)):
        for call in re.finditer(r"\bcall [^@\n]*@(?!llvm\.)(\S+?)\(.*!dbg (!\d+)", build.module.text_of(symbol)):
            if VECTOR_SCOPE not in call[1] and (place := build.debug.place(call[2])):
                yield place
