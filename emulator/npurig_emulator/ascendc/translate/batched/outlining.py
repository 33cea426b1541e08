"""Making one iteration of a loop a function of its own, whose state is a list that `Loop` can see and change."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping

from npurig_emulator.ascendc.translate.batched.loop import Loop
from npurig_emulator.ascendc.translate.statements import Namespace, Statement, walk

_LOCAL = re.compile(r"\bv\d+\b")


def _locals(statements: list[Statement]) -> Counter[str]:
    return Counter(name for statement, _ in walk(statements) for name in _LOCAL.findall(statement.text))


def outline(namespace: Namespace, function: Statement, loops: Mapping[Statement, bool]) -> list[Statement]:
    """The definitions that replace a function's. `loops` says of each loop to batch whether it has a barrier."""
    if not loops:
        return [function]
    everywhere = _locals([function])
    held = {loop: [name for name, count in _locals([loop]).items() if count < everywhere[name]] for loop in loops}
    definitions = [function]
    for loop, has_barrier in loops.items():
        name, names, place = namespace.new_name("f"), "".join(f"{each}, " for each in held[loop]), loop.place
        # In a `for` of one round, the body's `continue` leads to the `else`, and its `break` past it.
        body = [
            Statement(f"[{names}at] = held", place),
            Statement("for _ in (0,):", place, loop.body),
            Statement("else:", place, [Statement(f"held[:-1] = [{names}]", place), Statement("return True", place)]),
            Statement(f"held[:] = [{names}at]", place),
            Statement("return False", place),
        ]
        definitions.append(Statement(f"def {name}(core, held):", place, body))
        loop.text, loop.body = (
            f"[{names}at] = {namespace.constant(Loop(has_barrier).run)}(core, {name}, [{names}0])",
            [],
        )
    for definition in definitions:
        # A loop may be the first to set what it is handed.
        handed = {name for statement, _ in walk([definition]) for name in held.get(statement, ())}
        if unset := sorted(handed - set(_LOCAL.findall(definition.text))):
            definition.body.insert(0, Statement(f"{' = '.join(unset)} = None", definition.place))
    return definitions
