"""Judging a function by compiling it. For a template, that is a search for arguments that suit it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from npurig.device.errors import NotModelledError, RigError
from npurig_emulator.ascendc.check import guesses
from npurig_emulator.ascendc.check.instances import Subject
from npurig_emulator.ascendc.front import templates
from npurig_emulator.ascendc.front.scope import Entity
from npurig_emulator.ascendc.front.syntax import text
from npurig_emulator.ascendc.front.unknown import UNDEFINED
from npurig_emulator.ascendc.typed import emit, tree

_UNSUITED = "has such a form"
_MAX_ATTEMPTS = 300
_PATIENCE = 3

Arguments = tuple[Entity, ...]


@dataclass
class _Attempt:
    arguments: Arguments
    error: RigError | None = None
    reached: list[int] = field(default_factory=list)
    """How far it got: later is greater."""
    lines: set[str] = field(default_factory=set)
    """The places of the library calls that it compiled to."""
    varied: bool = False


def judge(subject: Subject) -> tuple[list[str], list[dict[str, str]]]:
    """What is unsupported, and the arguments of the instances that compile.

    One instance must compile whole, with its vector code. Then each value that the code tests a parameter for is tried,
    and what is not modelled on a line that no instance compiles counts against the function.
    """
    try:
        with subject.program.bounded():
            return _judge(subject)
    except RigError as error:
        return [str(error)], []


def _judge(subject: Subject) -> tuple[list[str], list[dict[str, str]]]:
    search = _Search(subject)
    best = search.climb()
    if best.error:
        return [str(best.error)], []
    others = [search.attempt(each) for each in search.neighbours(best.arguments, branches_only=True)]
    good = [each for each in (best, *others) if not each.error]
    covered = {line for each in good for line in each.lines}
    refused = [each.error for each in others if isinstance(each.error, NotModelledError) and each.reached]
    by_line = {str(why.__cause__ or why).partition(": ")[0]: str(why) for why in refused if _UNSUITED not in str(why)}
    names = [templates.parameter_name(each) for each in subject.parameters]
    instances = [dict(zip(names, map(str, each.arguments), strict=True)) for each in good if names]
    return [why for line, why in by_line.items() if line not in covered], instances


class _Search:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._parameters, self._code = subject, subject.parameters, text(subject.node)
        self._attempts: dict[object, _Attempt] = {}

    def climb(self) -> _Attempt:
        """Change one argument at a time, always from the attempt that got furthest."""
        first: Arguments = ()
        for parameter in self._parameters:
            values = guesses.likely(self._subject.bound(first), parameter, self._code)
            if not values:
                place = self._subject.context.place(parameter)
                return _Attempt((), place.refuse(f"a guess at the template parameter '{text(parameter)}'"))
            first += (values[0],)
        best, idle = self.attempt(first), 0
        while best.error and idle < _PATIENCE and len(self._attempts) < _MAX_ATTEMPTS:
            start = max((each for each in self._attempts.values() if not each.varied), key=_merit, default=None)
            if start is None:
                break
            for arguments in self.neighbours(start.arguments):
                if _merit(found := self.attempt(arguments)) > _merit(best):
                    best, idle = found, 0
                    break
            else:
                start.varied, idle = True, idle + (_PATIENCE if UNDEFINED in str(start.error) else 1)
        return best

    def neighbours(self, arguments: Arguments, *, branches_only: bool = False) -> Iterator[Arguments]:
        guess = guesses.mentioned if branches_only else guesses.likely
        context = self._subject.bound(arguments)
        columns = [guess(context, parameter, self._code) for parameter in self._parameters]
        for rank in range(max(map(len, columns), default=0)):
            for index, values in enumerate(columns):
                if rank < len(values) and not templates.same(values[rank], arguments[index]):
                    yield (*arguments[:index], values[rank], *arguments[index + 1 :])
                    # Parameters that are equal now may have to stay so.
                    if not branches_only and sum(each is arguments[index] for each in arguments) > 1:
                        yield tuple(values[rank] if each is arguments[index] else each for each in arguments)

    def attempt(self, arguments: Arguments) -> _Attempt:
        key = templates.key(arguments)
        if key not in self._attempts:
            self._attempts[key] = self._compile(arguments)
        return self._attempts[key]

    def _compile(self, arguments: Arguments) -> _Attempt:
        trail = self._subject.context.compilation.trail
        trail.clear()
        try:
            with self._subject.program.bounded():
                function = self._subject.compile(arguments)
                if "__global__" in function.qualifiers:
                    self._subject.program.kernel_types.require_vector_only(function)
                emit.executable(function)
        except RigError as error:
            return _Attempt(arguments, error, list(trail))
        lines = _calls(function.body, {function})
        scopes = [node for each in function.body for node in each.walk() if isinstance(node, tree.VectorScope)]
        if (
            self._parameters
            and "__global__" not in function.qualifiers
            and not any(_calls(each.body, set()) for each in scopes)
        ):
            return _Attempt(
                arguments, function.place.refuse("a guess at template arguments that reach its vector code")
            )
        return _Attempt(arguments, lines=lines)


def _merit(attempt: _Attempt) -> tuple[bool, list[int]]:
    return attempt.error is None, attempt.reached


def _calls(body: list[tree.Node], entered: set[tree.Function]) -> set[str]:
    found = set()
    for node in (node for statement in body for node in statement.walk()):
        if isinstance(node, tree.Intrinsic):
            found.add(str(node.place))
        elif isinstance(node, tree.Call) and node.function not in entered:
            entered.add(node.function)
            found |= _calls(node.function.body, entered)
    return found
