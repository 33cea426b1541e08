"""Judging functions by compiling them. For a template, that is a search for arguments that suit it.

A run of clang is dear, so the searches of a file advance together, and each step of theirs is one batch.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from npurig.device.errors import NotModelledError, RigError
from npurig_emulator.ascendc.check import guesses
from npurig_emulator.ascendc.check.probes import Outcome, Probe, Prober
from npurig_emulator.ascendc.check.subjects import Arguments, Subject

_STEPS = (8, 16, 32, 64)
"""How many more guesses a function gets in each batch, after the first has failed."""
_UNKNOWN = re.compile(
    r"undeclared identifier|unknown (?:type|template) name|no template named|named '\w+' in (?:the global )?namespace"
    r"|does not model '|was not found"
)
_UNSUITED = "does not model this form of"


def lacks_a_name(reason: str) -> bool:
    """No other arguments would mend that."""
    return bool(_UNKNOWN.search(reason))


def judge(subjects: Sequence[Subject], prober: Prober) -> list[Search]:
    searches = [Search(each) for each in subjects]
    while wanted := [(search, arguments) for search in searches for arguments in search.next_batch()]:
        outcomes = _outcomes(prober, [(search.subject, arguments) for search, arguments in wanted])
        for (search, arguments), outcome in zip(wanted, outcomes, strict=True):
            search.take(arguments, outcome)
    return searches


def _outcomes(prober: Prober, probes: Sequence[Probe]) -> list[Callable[[], Outcome]]:
    try:
        return prober(probes)
    except RigError as error:
        failed = Outcome(error, instantiated=False)
        return [lambda: failed] * len(probes)


class Search:
    """One instance must compile whole, with its vector code.

    Then each value that the code tests a parameter for is tried, and what is not modelled on a line that no instance
    compiles counts against the function. A call that matches no modelled form may be the guess's fault, so nearby
    arguments are tried for it first.
    """

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self._likely = [guesses.likely(subject, each) for each in subject.parameters]
        self._mentioned = [guesses.mentioned(subject, each) for each in subject.parameters]
        self._outcomes: dict[Arguments, Outcome] = {}
        self._steps = iter(_STEPS)
        self._found: Arguments | None = None
        self._branches: list[Arguments] = []

    def next_batch(self) -> list[Arguments]:
        if not self._outcomes:
            first = tuple(values[0] for values in self._likely)
            return [first, *_changes(first, self._mentioned)]
        if self._found is not None:
            return [each for each in self._branches if each not in self._outcomes] or self._near(self._doubtful())
        ranked = sorted(self._outcomes, key=self._progress, reverse=True)
        if lacks_a_name(str(self._outcomes[ranked[0]].error)):
            return []
        return self._near(ranked)

    def _doubtful(self) -> list[Arguments]:
        """A kernel's outcomes list no calls, so another instance could not clear it."""
        refused = {} if self.subject.is_kernel else self._refused_branches()
        return [arguments for arguments, reason in refused.items() if _UNSUITED in reason]

    def _near(self, starts: Sequence[Arguments]) -> list[Arguments]:
        if not starts:
            return []
        nearby = (each for start in starts for each in _changes(start, self._likely, together=True))
        untried = (each for each in nearby if each not in self._outcomes)
        return list(dict.fromkeys(itertools.islice(untried, next(self._steps, 0))))

    def take(self, arguments: Arguments, outcome: Callable[[], Outcome]) -> None:
        if self._found is None or arguments in self._branches or self._doubtful():
            self._outcomes[arguments] = outcome()
            if self._found is None and not self._outcomes[arguments].error:
                self._found, self._branches = arguments, list(_changes(arguments, self._mentioned))

    def _progress(self, arguments: Arguments) -> tuple[bool, int]:
        outcome = self._outcomes[arguments]
        line = re.search(r":(\d+): ", str(outcome.error))
        return outcome.instantiated, int(line[1]) if line else 0

    @property
    def instances(self) -> list[dict[str, str]]:
        names = [each.name for each in self.subject.parameters]
        good = [arguments for arguments, outcome in self._outcomes.items() if not outcome.error]
        return [dict(zip(names, each, strict=True)) for each in good if names]

    @property
    def unsupported(self) -> list[str]:
        if self._found is None:
            return [str(self._outcomes[max(self._outcomes, key=self._progress)].error)]
        return list({reason.partition(": ")[0]: reason for reason in self._refused_branches().values()}.values())

    def _refused_branches(self) -> dict[Arguments, str]:
        covered = {place for each in self._outcomes.values() for place in each.calls}
        found = {}
        for arguments in self._branches:
            if error := self._outcomes.get(arguments, Outcome()).error:
                reason = str(error)
                refused = isinstance(error, NotModelledError) and "a guess at" not in reason
                if lacks_a_name(reason) or (refused and reason.partition(": ")[0] not in covered):
                    found[arguments] = reason
        return found


def _changes(start: Arguments, columns: list[list[str]], *, together: bool = False) -> Iterator[Arguments]:
    """One argument at a time, the likeliest values first. Those that are equal now may have to change `together`."""
    for row in itertools.zip_longest(*columns):
        for index, value in enumerate(row):
            if value not in (None, start[index]):
                yield (*start[:index], value, *start[index + 1 :])
                if together and start.index(start[index]) == index and start.count(start[index]) > 1:
                    yield tuple(value if each == start[index] else each for each in start)
