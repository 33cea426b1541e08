"""`npurig model run`."""

from __future__ import annotations

import json
import runpy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from npurig.cli.paths import UserPath
from npurig.cli.terminal import columns, printable
from npurig.compare import find_mismatch, parse_rule
from npurig.device.chips import CHIPS, instruction_set
from npurig.device.dtypes import DTYPES, Array, is_float
from npurig.device.errors import InputError, NotModelledError
from npurig.files.arrays import ArrayFile, save_arrays
from npurig.files.paths import check_outputs
from npurig.kernels import Model, Port, StandIn, read_model
from npurig.kernels.precision import output_precisions
from npurig.runtime.loading import check_static
from npurig.runtime.opening import EMULATOR, open_device
from npurig.values import results_of

_FILE = UserPath()
_SHOWN_VALUES = 6


@click.command()
@click.argument("file", type=_FILE)
@click.argument("inputs", nargs=-1, type=_FILE)
@click.option("-o", "--output", type=_FILE, help="A folder for output0.npy, output1.npy and so on.")
@click.option("--expect", multiple=True, type=_FILE, help="What an output must be. Give one for each, in order.")
@click.option("--rule", help="How floating-point outputs are compared.  [default: by the precision that computes each]")
@click.option("--device", "device_name", default=EMULATOR, show_default=True, help="emulator, cann or loopback.")
@click.option("--soc", help="The chip.  [default: the model's own; a card detects it]")
@click.option("--stand-ins", type=UserPath(exists=True, dir_okay=False), help="A Python file that makes StandIns.")
@click.option("--seed", type=click.IntRange(0), default=0, help="For the random inputs.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.pass_context
def command(
    ctx: click.Context,
    file: Path,
    inputs: tuple[Path, ...],
    output: Path | None,
    expect: tuple[Path, ...],
    rule: str | None,
    device_name: str,
    soc: str | None,
    stand_ins: Path | None,
    seed: int,
    as_json: bool,
) -> None:
    """Run a model on INPUTS, one .npy or raw file for each of its inputs, or on random values if none is given.

    Exits with 1 if an output is not as expected, and with 2 if the model cannot run or nothing computed its outputs.
    """
    model, rule = read_model(file), None if rule is None else str(parse_rule(rule))
    check_static((*model.inputs, *model.outputs))
    given, expected = _arrays("input", inputs, model.inputs), _arrays("output", expect, model.outputs)
    targets = [output / f"output{index}.npy" for index in range(len(model.outputs))] if output else []
    check_outputs(targets, filter(None, (file, stand_ins, *inputs, *expect)))
    with open_device(device_name, soc=soc or _own_chip(model, device_name)) as device:
        loaded = device.load_model(model, stand_ins=_stand_ins(stand_ins))
        results = results_of(loaded.run(*(given or _random(model.inputs, seed)), rule=rule))
    if device.outcome.not_compared and not device.info.runs_machine_code:
        raise NotModelledError(f"nothing computed the outputs: {device.outcome.not_compared[0]}")
    if not results:
        raise InputError(f"{file} has no output")
    save_arrays(dict(zip(targets, results, strict=False)))
    precisions = output_precisions(model)
    rules = [
        rule if rule and is_float(DTYPES[precision.dtype]) else precision.rule(reference)
        for precision, reference in zip(precisions, expected, strict=False)
    ]
    mismatches = [find_mismatch(*each) for each in zip(results, expected, rules, strict=False)]
    summary = {
        "format_version": 1,
        "backend": device.info.name,
        "chip": device.chip.name,
        "labels": [*filter(None, [device.info.caveat]), *device.outcome.labels],
        "not_compared": list(device.outcome.not_compared),
        "seed": None if inputs else seed,
        "outputs": [
            {
                "name": port.name,
                "dtype": port.dtype,
                "shape": list(port.shape),
                "computed_in": precisions[index].inside,
                "rule": rules[index] if expect else None,
                "path": str(targets[index]) if targets else None,
            }
            for index, port in enumerate(model.outputs)
        ],
        "mismatches": [f"output {index}: {each}" for index, each in enumerate(mismatches) if each] if expect else None,
    }
    click.echo(json.dumps(summary, indent=2) if as_json else "\n".join(_lines(summary, results)))
    ctx.exit(1 if summary["mismatches"] else 0)


def _own_chip(model: Model, device_name: str) -> str | None:
    if device_name.partition(":")[0] not in (EMULATOR, "loopback") or not model.soc:
        return None
    like = (name for name, chip in CHIPS.items() if chip.arch == instruction_set(model.soc))
    return model.soc if model.soc in CHIPS else next(like, None)


def _arrays(side: str, paths: Sequence[Path], ports: Sequence[Port]) -> list[Array]:
    if paths and len(paths) != len(ports):
        wanted = ", ".join(printable(str(port)) for port in ports)
        raise InputError(f"the model has {len(ports)} {side}(s) ({wanted}), and {len(paths)} file(s) were given")
    return [_array(side, *pair) for pair in zip(paths, ports, strict=False)]


def _array(side: str, path: Path, port: Port) -> Array:
    """A raw file takes the model's type and shape. A reference may be of a wider type."""
    file = ArrayFile(path)
    array = file.read(None if file.names_its_type else port.dtype)
    if file.is_raw and array.nbytes == port.nbytes:
        return array.reshape(port.shape)
    if array.shape != port.shape or (side == "input" and array.dtype.name != port.dtype):
        raise InputError(f"{path} holds {array.dtype.name}{list(array.shape)}, and the {side} {port.name!r} is {port}")
    return array


def _random(ports: Sequence[Port], seed: int) -> list[Array]:
    """Integers are 0, which is valid as an index."""
    rng = np.random.default_rng(seed)
    return [
        rng.uniform(-1, 1, port.shape).astype(dtype) if is_float(dtype) else np.zeros(port.shape, dtype)
        for port in ports
        for dtype in [DTYPES[port.dtype]]
    ]


def _stand_ins(path: Path | None) -> list[StandIn]:
    if path is None:
        return []
    try:
        names = runpy.run_path(str(path.resolve()), run_name="npurig_stand_ins")
    except (Exception, SystemExit) as error:
        raise InputError(f"running {path} failed: {error!r}") from None
    groups = (value if isinstance(value, list | tuple) else [value] for value in names.values())
    found = [each for group in groups for each in group if isinstance(each, StandIn)]
    if not found:
        raise InputError(f"{path} keeps no StandIn: assign each, or a list of them, to a name at its top level")
    return found


def _lines(summary: dict[str, Any], results: Sequence[Array]) -> Iterator[str]:
    rows = [("device", f"{summary['backend']}, {summary['chip']}"), *(("note", label) for label in summary["labels"])]
    rows += [("note", f"not compared: {each}") for each in summary["not_compared"]]
    if summary["seed"] is not None:
        rows.append(("inputs", f"random, seed {summary['seed']}"))
    for index, (entry, result) in enumerate(zip(summary["outputs"], results, strict=True)):
        first = " ".join(map(str, result.reshape(-1)[:_SHOWN_VALUES]))
        if result.size > _SHOWN_VALUES:
            first += " ..."
        rows.append((f"output {index}", f"{entry['dtype']}{entry['shape']}  {entry['path'] or first}"))
        if entry["computed_in"] != entry["dtype"]:
            rows.append(("", f"the model computes it in {entry['computed_in']}"))
        if entry["rule"]:
            rows.append(("", f"compared under {entry['rule']}"))
    yield from columns(rows)
    if summary["mismatches"] is not None:
        yield from summary["mismatches"] or ["every output is as expected"]
