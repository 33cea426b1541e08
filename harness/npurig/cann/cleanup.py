"""Releasing handles on every path, without losing the error that came first."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack

from npurig.device.errors import AclError, DeviceFaultError


class Cleanup(ExitStack):
    def later(self, release: Callable[..., object], *arguments: object) -> None:
        """Like `callback`, but its error replaces an earlier one only if it is a fault, which must be acted on."""

        def step(kind: object, earlier: BaseException | None, traceback: object) -> None:
            try:
                release(*arguments)
            except AclError as error:
                if earlier is None or isinstance(error, DeviceFaultError):
                    raise

        self.push(step)
