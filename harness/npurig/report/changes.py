"""What changed from one report to the next."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from npurig.device.errors import InputError
from npurig.files.paths import user_path
from npurig.report.junit import Case, Run, read_runs, titles_of

WORSE = ("new problem", "newly failing", "newly known to fail", "newly skipped", "gone")
OTHER = ("fixed", "problem gone", "accepted", "running again", "new", "setting")
_SETTINGS = ("backend", "chip", "size", "seed")
_MAX_DETAIL = 300


@dataclass(frozen=True)
class Change:
    run: str
    kind: str
    name: str
    """Of a case or a setting. Empty for the run as a whole."""
    detail: str = ""

    @property
    def is_worse(self) -> bool:
        return self.kind in WORSE


@dataclass(frozen=True)
class Previous:
    """An earlier report, or why there is none to compare with. A first night must still run."""

    runs: list[Run]
    missing: str = ""


def read_report(path: Path) -> list[Run]:
    """From a report's folder, its page or a JUnit file."""
    path = user_path(path)
    if not path.is_file():
        return read_runs(path)
    return read_runs(path.parent) if path.suffix.lower() == ".html" else read_runs(path.parent, path.name)


def read_previous(path: Path) -> Previous:
    try:
        return Previous(read_report(path))
    except InputError as error:
        return Previous([], str(error))


def changes_between(old: list[Run], new: list[Run]) -> list[Change]:
    """What got worse comes first."""
    earlier = _earlier_runs(old, new)
    found = []
    for index, (title, run) in enumerate(zip(titles_of(new), new, strict=True)):
        before = old[earlier[index]] if index in earlier else None
        found += [Change(title, *each) for each in _changes(before, run)]
    for index, title in enumerate(titles_of(old)):
        if index not in earlier.values() and old[index].cases:
            found.append(Change(title, "gone", "", f"the whole run, of {len(old[index].cases):,} case(s)"))
    return sorted(found, key=lambda change: ((*WORSE, *OTHER).index(change.kind), change.run, change.name))


def _earlier_runs(old: list[Run], new: list[Run]) -> dict[int, int]:
    """For each new run that has one, the index of the old run that it follows."""
    if len(old) == len(new) == 1:
        return {0: 0}
    likenesses: list[Callable[[Run], object]] = [
        lambda run: (run.properties.get("chip"), run.properties.get("backend"), run.host),
        lambda run: (run.properties.get("chip"), run.properties.get("backend")),  # a container has a new name each time
    ]
    pairs: dict[int, int] = {}
    for likeness in likenesses:
        for index, run in enumerate(new):
            alike = [at for at, each in enumerate(old) if at not in pairs.values() and likeness(each) == likeness(run)]
            if alike and index not in pairs:
                names = {case.name for case in run.cases}
                pairs[index] = max(alike, key=lambda at: sum(case.name in names for case in old[at].cases))
    return pairs


def _changes(old: Run | None, new: Run) -> Iterator[tuple[str, str, str]]:
    problems = old.reasons() if old else []
    yield from (("new problem", "", each) for each in new.reasons() if each not in problems)
    yield from (("problem gone", "", each) for each in problems if each not in new.reasons())
    if old is None:
        yield from (("newly failing", case.name, _cause(case)) for case in new.cases if case.status == "failed")
        yield from [("new", "", f"the whole run, of {len(new.cases):,} case(s)")] if new.cases else []
        return
    before, after = _settings(old), _settings(new)
    if before and after:
        differing = (name for name in before | after if before.get(name) != after.get(name))
        yield from (("setting", name, f"{before.get(name, 'none')} -> {after.get(name, 'none')}") for name in differing)
    for was, now in _pairs(old.cases, new.cases):
        if now is None:
            assert was is not None
            yield "gone", was.name, f"it had {'failed' if was.status == 'failed' else 'not failed'}"
        elif kind := _kind(was, now):
            detail = _doubts(was, before.get("seed") != after.get("seed")) if was and kind == "fixed" else _cause(now)
            yield kind, was.name if was and "case" not in now.properties else now.name, detail


def _pairs(old: list[Case], new: list[Case]) -> Iterator[tuple[Case | None, Case | None]]:
    """A case that took its worker with it has only the name that JUnit gives it."""
    left = {case.name: case for case in old}
    names = {case.junit_name: case.name for case in old}
    unnamed = []
    for case in new:
        if case.name in left:
            yield left.pop(case.name), case
        else:
            unnamed.append(case)
    yield from ((left.pop(names.get(case.junit_name, ""), None), case) for case in unnamed)
    yield from ((case, None) for case in left.values())


def _kind(old: Case | None, new: Case) -> str | None:
    was, now = (case and ("skipped" if case.status == "stale" else case.status) for case in (old, new))
    if was == now:
        return None
    if now == "failed":
        return "newly failing"
    if was is None:
        return "new"
    if now == "skipped":
        return "newly skipped"
    if was == "skipped":
        return "running again"
    if now == "passed":
        return "fixed"
    return "accepted" if was == "failed" else "newly known to fail"


def _cause(case: Case) -> str:
    line = case.message.strip().partition("\n")[0][:_MAX_DETAIL].removeprefix("npurig.device.errors.")
    return f"[{case.steadiness}] {line}" if case.steadiness else line


def _doubts(failed: Case, has_other_seed: bool) -> str:
    """Why one pass may not mean that a case is mended."""
    doubts = [f"it was {failed.steadiness}"] if failed.steadiness in ("flaky", "tied to one card") else []
    doubts += ["the seed differs"] if has_other_seed else []
    return f"but {', and '.join(doubts)}" if doubts else ""


def _settings(run: Run) -> dict[str, str]:
    """Nothing for a run that did not get as far as to say."""
    if "backend" not in run.properties:
        return {}
    versions = [each.partition(" ") for each in run.properties.get("versions", "").split(", ") if each]
    settings = {name: run.properties[name] for name in _SETTINGS if name in run.properties}
    for name, _, number in versions:
        if name == "recorded":  # a replay's "recorded with NAME NUMBER"
            name, _, number = number.removeprefix("with ").partition(" ")
            name = f"recorded with {name}"
        settings[name] = number
    return settings
