"""What differs between two models. Paths and other traces of the build are left out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from npurig.kernels.binding import Binding
from npurig.kernels.checks import is_readable
from npurig.kernels.graph import Tensor
from npurig.kernels.model import Model, Submodel
from npurig.kernels.problems import quoted

_Facts: TypeAlias = dict[str, str]
_BUILD_TRACES = ("json_file_path", "bin_file_path")


@dataclass(frozen=True)
class Difference:
    """`aspect` of `subject` changed. `before` or `after` is None where one model lacks it."""

    subject: str
    aspect: str
    before: str | None
    after: str | None


def diff_models(before: Model, after: Model) -> list[Difference]:
    """Ops are matched by name. One that only one model has is a single difference, in its type."""
    old, new = dict(_subjects(before)), dict(_subjects(after))
    differences = []
    for subject in old | new:
        one, other = old.get(subject, {}), new.get(subject, {})
        for aspect in (one | other) if one and other else ["type"]:
            if one.get(aspect) != other.get(aspect):
                differences.append(Difference(subject, aspect, one.get(aspect), other.get(aspect)))
    return differences


def _subjects(model: Model) -> Iterator[tuple[str, _Facts]]:
    facts = {"chip": model.soc or "not recorded", "ATC": model.atc_version or "not recorded"}
    facts |= {f"input {index}": str(each) for index, each in enumerate(model.inputs)}
    facts |= {f"output {index}": str(each) for index, each in enumerate(model.outputs)}
    yield "model", facts | {"problems": _counted(Counter(problem.kind for problem in model.problems))}
    for index, submodel in enumerate(model.submodels):
        title = f"submodel {index}"
        names = {op.id: op.name for op in submodel.ops}
        tasks: dict[int | None, list[str]] = {}
        previous = "the start"
        for task in submodel.tasks:
            if task.op_id is not None:
                words = f"{task.kind}, {task.blocks} block(s), stream {task.stream}, after {previous}"
                tasks.setdefault(task.op_id, []).append(words)
                previous = quoted(names.get(task.op_id, ""))
        yield title, {"type": "submodel", "tasks": _counted(Counter(task.kind for task in submodel.tasks))}
        seen: Counter[str] = Counter()
        for binding in submodel.bindings:
            # The output op is named after the file.
            name = "NetOutput" if binding.op.type == "NetOutput" else quoted(binding.op.name)
            seen[name] += 1
            subject = f"op {name}" + (f" #{seen[name]}" if seen[name] > 1 else "") + (f" of {title}" if index else "")
            yield subject, _op_facts(binding, submodel) | {"tasks": "; ".join(tasks.get(binding.op.id, ["none"]))}


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items())) or "none"


def _op_facts(binding: Binding, submodel: Submodel) -> _Facts:
    op = binding.op
    facts = {
        "type": op.type,
        "edges": ", ".join(op.inputs),
        "inputs": ", ".join(map(str, op.input_descs)),
        "outputs": ", ".join(map(str, op.output_descs)),
        "offsets": f"in {list(op.input_offsets)}, out {list(op.output_offsets)}, work {list(op.workspace_offsets)}",
    }
    facts |= {
        f"kernel {slot}": f"{each.data.size} bytes, sha256 {each.sha256}" for slot, each in binding.kernels.items()
    }
    public = (name for name in op.attrs if not name.startswith("_") and name not in _BUILD_TRACES)
    facts |= {f"attribute {name}": repr(op.attrs[name]) for name in public}
    if isinstance(value := op.attrs.get("value"), Tensor):
        del facts["attribute value"]  # it has the offset, which moves whenever another weight does
        if is_readable(value, submodel.partition("weights").size):
            facts["weight"] = f"{value.desc}, sha256 {submodel.weight(op).sha256()}"
    return facts
