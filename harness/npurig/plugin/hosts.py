"""A run spread over other hosts through xdist's remote workers. The controller needs no card."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest
from xdist.scheduler import LoadScheduling  # type: ignore[import-untyped]

from npurig.config import names_case
from npurig.plugin.host_info import UNREACHABLE, cause_of
from npurig.plugin.names import case_name, suite_path
from npurig.plugin.rig import RIG, as_usage_error
from npurig.plugin.runner import locate, suites_root
from npurig.plugin.ssh import limit_waits

_RESTARTS_PER_WORKER = 4


class LostHosts:
    """xdist replaces a lost worker on the same host, without end, and ends the whole run if that host has gone."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._workers = sum(int(spec.partition("*")[0]) if re.match(r"\d+\*", spec) else 1 for spec in config.option.tx)
        self._losses = 0
        self._nodes: list[Any] = []
        self._unreachable: dict[str, str] = {}
        if config.option.maxworkerrestart is None:  # xdist sets a limit only for -n
            config.option.maxworkerrestart = str(_RESTARTS_PER_WORKER * self._workers)

    @property
    def _session(self) -> Any:
        return self._config.pluginmanager.getplugin("dsession")

    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        for spec in specs:
            limit_waits(spec)

    def pytest_configure_node(self, node: Any) -> None:
        self._nodes.append(node)

    def pytest_handlecrashitem(self, report: Any) -> None:
        report.longrepr = f"{report.longrepr}, or its host was lost: {_host_of(report.node)}"

    def pytest_sessionstart(self) -> None:
        if self._session is None:
            return
        # No hook can decline one replacement, so this wraps a private method. A test pins it.
        replace: Callable[[Any], Any] = self._session._clone_node

        def start_beside(node: Any) -> bool:
            host = _host_of(node)
            if host not in self._unreachable:  # each try may take as long as ssh waits
                try:
                    replace(node)
                except UNREACHABLE as error:
                    self._unreachable[host] = f"host {host} is unreachable ({cause_of(error)})"
            return host not in self._unreachable

        def replace_if_reachable(node: Any) -> None:
            if start_beside(node):
                return
            why = self._unreachable[_host_of(node)]
            if not self._is_stranded():
                self._give_up_worker(why)
            elif any(map(start_beside, list(self._nodes))):
                self._go_on(why)
            else:
                self._session.shouldstop = f"{why}, and no host is left"

        self._session._clone_node = replace_if_reachable

    def _is_stranded(self) -> bool:
        """Whether cases wait while xdist, which had handed them all out, has sent the other workers home."""
        scheduler = self._session.sched
        has_cases = isinstance(scheduler, LoadScheduling) and bool(scheduler.pending)
        return has_cases and all(node.shutting_down for node in self._nodes)

    def _go_on(self, why: str) -> None:
        warning, warnings = f"{why}, so the run goes on without it", self._config.stash[RIG].warnings
        if warning not in warnings:
            warnings.append(warning)
            self._session.report_line(warning)

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error is None:
            return
        if self._awaits_collections():  # so that only living workers count towards the start
            self._session.sched.node2collection.pop(node, None)
        self._losses += 1
        if self._losses == int(self._config.option.maxworkerrestart) + 1:  # xdist would stop, and call it a success
            where = f"the last on host {_host_of(node)}"
            self._session.shouldstop = f"{self._losses} workers were lost, {where}: {cause_of(error)}"

    def _awaits_collections(self) -> bool:
        scheduler = self._session.sched
        return isinstance(scheduler, LoadScheduling) and not scheduler.collection_is_completed

    def _give_up_worker(self, why: str) -> None:
        session, scheduler = self._session, self._session.sched
        self._workers -= 1
        if not self._workers:
            session.shouldstop = f"{why}, and no host is left"
        elif scheduler.collection_is_completed or self._awaits_collections():
            self._go_on(why)
            if self._awaits_collections():
                scheduler.numnodes -= 1
                if scheduler.collection_is_completed:
                    scheduler.schedule()
        else:
            session.shouldstop = f"{why}, and only --dist=load can start without it"


def _host_of(node: Any) -> str:
    """As the user wrote it."""
    return re.sub(r"^execmodel=\w+//", "", str(node.gateway.spec))


def find_conftests(options: Any) -> None:
    """As for a local run, but only this host knows the paths."""
    root = suites_root()
    if options.inifilename == os.devnull:
        options.confcutdir = str(root)
    else:
        with as_usage_error():
            options.file_or_dir = [*options.file_or_dir, *(locate(root, target) for target in options.npu_target)]


class Targets:
    """Each host has the suites at a path of its own, so its workers find the targets themselves."""

    def __init__(self, config: pytest.Config, targets: list[str]) -> None:
        root = suites_root()
        with as_usage_error():
            paths = [locate(root, target) for target in targets]
        own = [path for path in paths if not Path(path).is_relative_to(root)]
        self._patterns = [path.removeprefix(f"{root}/") for path in paths if path not in own]
        # Collecting from the suites' root gives their cases the same ids on every host.
        config.args[:] = [*own, *([str(root)] if self._patterns else [])]

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        def wanted(item: pytest.Item) -> bool:
            return not suite_path(item) or any(names_case(pattern, case_name(item)) for pattern in self._patterns)

        items[:] = filter(wanted, items)
