"""Numpy functions that an emulator runs in place of machine code."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from npurig import code_refs
from npurig.device.commands import StandInRef
from npurig.device.errors import InputError


class StandIn:
    """`body` computes what the machine code named by `target` would. Make it at the top level of a module.

    :param target: a function's name, a kernel's name, or the SHA-256 of a binary.
    :param body: takes the arguments that the kernel reads, in order, and returns those that it only writes.
    """

    def __init__(self, target: str, body: Callable[..., Any]) -> None:
        if not isinstance(target, str) or not target.strip() or not callable(body):
            raise InputError("StandIn takes a kernel's name or SHA-256, and then a function")
        target = target.strip()
        self.target = target.lower() if re.fullmatch(r"[0-9a-fA-F]{64}", target) else target
        self.body = body
        self._ref = StandInRef(self.target, code_refs.publish(f"the stand-in for {self.target}", body))

    def __repr__(self) -> str:
        return f"<StandIn for {self.target}>"
