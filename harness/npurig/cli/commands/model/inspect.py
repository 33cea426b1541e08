"""`npurig model inspect`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

import click

from npurig.cli.paths import UserPath
from npurig.cli.terminal import columns
from npurig.kernels import Binding, Model, describe_model, read_model

_MOST_PROBLEMS = 50


@click.command()
@click.argument("file", type=UserPath())
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.pass_context
def command(ctx: click.Context, file: Path, as_json: bool) -> None:
    """Show which kernel each op of a model will run.

    Exits with 1 if the model has problems that GE would pass over, and with 2 if it cannot be read.
    """
    model = read_model(file)
    click.echo(json.dumps(describe_model(model), indent=2) if as_json else "\n".join(_lines(model)))
    ctx.exit(1 if model.problems else 0)


def _lines(model: Model) -> Iterator[str]:
    yield from columns(
        [
            ("model", model.root.name),
            ("chip", model.soc or "not recorded"),
            ("ATC", model.atc_version or "not recorded"),
            *(("input", f"{port.name}  {port}") for port in model.inputs),
            *(("output", f"{port.name}  {port}") for port in model.outputs),
        ]
    )
    for index, submodel in enumerate(model.submodels):
        title = f"submodel {index}, {submodel.name!r}: " if len(model.submodels) > 1 else ""
        counts = f"ops {len(submodel.ops)}, tasks {len(submodel.tasks)}, kernels {len(submodel.kernels)}"
        yield f"\n{title}{counts}, weights {submodel.partition('weights').size:,} bytes"
        rows = [row for binding in submodel.bindings for row in _rows(binding)]
        yield from columns([("OP", "TYPE", "SLOT", "NAMED BY", "BYTES", "KERNEL"), *rows])
    yield f"\nproblems: {len(model.problems) or 'none'}"
    yield from (f"  {problem}" for problem in model.problems[:_MOST_PROBLEMS])
    if len(model.problems) > _MOST_PROBLEMS:
        yield f"  and {len(model.problems) - _MOST_PROBLEMS} more; --json lists all"


def _rows(binding: Binding) -> list[tuple[str, ...]]:
    op = binding.op
    rows: list[tuple[str, ...]] = []
    for lookup in binding.lookups:
        kernel = binding.kernels.get(lookup.slot)
        if kernel or lookup.attr:
            size = str(kernel.data.size) if kernel else "absent"
            rows.append((op.name, op.type, lookup.slot, lookup.attr or "op name", size, lookup.name))
    return rows or [(op.name, op.type, "", "", "", "")]
