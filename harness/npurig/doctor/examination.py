"""Examining a host's CANN, from its files to a computation on each card."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from contextlib import closing

from npurig.cann.abi import check_abi
from npurig.cann.host import Site
from npurig.cann.install import Installation
from npurig.device.errors import RigError
from npurig.doctor.trials import Check, Trial, attempt, try_adding, try_compiling, try_hash_table
from npurig.runtime.worker import open_cards


def examine(site: Site) -> Iterator[Check]:
    """Each gap says what to do about it. The checks stop where the next could only repeat the last."""
    try:
        installation = site.installation()
    except RigError as error:
        yield Check("CANN", "gap", str(error))
        return
    yield Check("CANN", "ok", f"{installation.version} in {installation.root}")
    yield _driver(installation)
    yield from _operator_packages(installation, site)
    compiler = _compiler(installation)
    yield compiler
    yield _abi(installation)
    try:
        host = site.host()
    except RigError as error:
        yield Check("cards", "gap", str(error))
        return
    yield Check("cards", "ok", f"{len(host.cards)} of {host.info.chip.name}")
    chip = host.info.chip
    untried: dict[str, Trial] = {}
    if compiler.status == "ok" and not chip.models_only:
        untried["kernels"] = try_compiling
    if "hash-table-operators" in chip.features:
        untried["hash tables"] = try_hash_table
    for card in host.cards:
        subject = f"card {card.physical_id}"
        try:
            with closing(open_cards(dataclasses.replace(host, cards=(card,)))[0]) as backend:
                yield (check := attempt(backend, subject, try_adding))
                if check.status == "ok":  # the rest depends on the installation, so one healthy card settles it
                    yield from (attempt(backend, *each) for each in untried.items())
                    untried = {}
        except RigError as error:
            yield Check(subject, "gap", f"it did not close: {error}")


def _driver(installation: Installation) -> Check:
    if installation.simulator is not None:
        return Check("simulator", "ok", str(installation.simulator))
    if installation.driver is None:
        advice = "install the NPU driver, or mount the host's /usr/local/Ascend/driver into the container"
        return Check("driver", "gap", f"no driver/lib64 beside CANN or where /etc/ascend_install.info says: {advice}")
    return Check("driver", "ok", f"{installation.driver_version} in {installation.driver}")


def _operator_packages(installation: Installation, site: Site) -> Iterator[Check]:
    if names := [path.name for path in installation.operator_libraries()]:
        yield Check("operators", "ok", ", ".join(names))
    else:
        advice = "install the package for your chip: Ascend-cann-CHIP-ops, or Ascend-cann-kernels-CHIP before 8.5"
        yield Check("operators", "gap", f"no libopapi*.so in {installation.libraries}: {advice}")
    for path in installation.custom_libraries(site.environ):
        yield Check("custom operators", "ok", str(path.parents[2]))


def _compiler(installation: Installation) -> Check:
    found = next(installation.libraries.glob("libacl_rtc.so"), None) or installation.tool("bisheng", "ccec")
    if found is None:
        return Check("compiler", "gap", "no libacl_rtc.so, bisheng or ccec: install the full toolkit to run kernels")
    return Check("compiler", "ok", str(found))


def _abi(installation: Installation) -> Check:
    try:
        report = check_abi([installation.root / "include"])
    except RigError as error:
        return Check("ABI", "note", f"not checked: {error}")
    if report.wrong:
        advice = "Do not trust results from this CANN until npurig's table is mended"
        return Check("ABI", "gap", f"the headers say that {'; '.join(report.wrong)}. {advice}")
    absent = f"; they do not declare {', '.join(report.uncovered)}" if report.uncovered else ""
    return Check("ABI", "ok", f"{len(report.checked)} declarations agree with the installed headers{absent}")
