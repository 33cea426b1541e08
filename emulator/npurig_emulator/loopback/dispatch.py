"""The far side of the stand-in libraries: each C call arrives here, and leaves as a status."""

from __future__ import annotations

import ctypes
import os
import signal
import struct
import threading
import traceback
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from npurig.cann.declarations import FUNCTIONS, STATUSES
from npurig.device.acl_codes import is_fatal
from npurig.device.errors import AclError, RigError
from npurig_emulator.loopback import settings
from npurig_emulator.loopback.build import CORE
from npurig_emulator.loopback.models import Models
from npurig_emulator.loopback.operators import Operators
from npurig_emulator.loopback.profiler import Profiler
from npurig_emulator.loopback.programs import Programs
from npurig_emulator.loopback.runtime import Runtime
from npurig_emulator.loopback.state import State, refusal, store

_DISPATCHER = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int)
_SLOT_BYTES = 16
_CONTEXT = 0xC0


@cache
def _slots(letters: bytes) -> struct.Struct:
    return struct.Struct("=" + "".join(f"8x{chr(letter)}" for letter in letters))


class Library:
    """Its methods, and those of its parts, are named for the C functions that they stand for."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.state = state = State()
        self.case = ""
        self.soc = environ[settings.SOC]
        self._soc_name = ctypes.create_string_buffer(self.soc.encode())
        self._cards = settings.card_count(environ)
        self._faults = settings.faults(environ)
        self._initialised = False
        self._device: int | None = None
        self._failure: AclError | None = None
        self._thread = threading.local()  # the context and the error text belong to a thread
        self._operators = Operators(state)
        programs = Programs(state, self.soc, settings.version(environ))
        parts = (Runtime(state), self._operators, programs, Models(state), Profiler(state))
        self._own = _functions_of(self)
        self._needing_context = {name: call for part in parts for name, call in _functions_of(part).items()}
        self._dispatcher = _DISPATCHER(self._dispatch)

    def attach(self) -> None:
        hook = ctypes.c_void_p.in_dll(ctypes.CDLL(Path(CORE).name), "npurig_loopback_dispatch")
        hook.value = ctypes.cast(self._dispatcher, ctypes.c_void_p).value
        _attached[:] = [self]

    def _dispatch(self, symbol: bytes, slots: int, count: int) -> int:
        name, raw = symbol.decode(), ctypes.string_at(slots, count * _SLOT_BYTES)
        try:
            return self._call(name, _slots(raw[::_SLOT_BYTES]).unpack(raw)) or 0
        except AclError as error:
            code, message = error.code, error.detail
            if is_fatal(code):
                self._failure = error
        except RigError as error:
            code, message = 107000, str(error)
        except Exception:
            code, message = 500000, traceback.format_exc()
        self._thread.message = message
        return code if name not in FUNCTIONS or FUNCTIONS[name].result in STATUSES else 0

    def _call(self, name: str, arguments: tuple[Any, ...]) -> int | None:
        self._inject(name)
        if name in self._own:
            return self._own[name](*arguments)
        if self._failure is not None:
            raise self._failure  # a card's context stays failed
        self._check_context()
        if name in self._needing_context:
            return self._needing_context[name](*arguments)
        return self._operators.call(name, arguments)

    def _inject(self, name: str) -> None:
        for fault in self._faults:
            if fault.function == name and fault.card in (None, self._device) and fault.case in self.case:
                if fault.action == "hang":
                    threading.Event().wait()
                if fault.action == "crash":
                    os.kill(os.getpid(), signal.SIGSEGV)
                raise refusal("injected by NPURIG_LOOPBACK_FAULTS", int(fault.action))

    def _check_initialised(self) -> None:
        if not self._initialised:
            raise refusal("aclInit has not been called", 100001)

    def _check_exists(self, device: int) -> None:
        self._check_initialised()
        if device not in range(self._cards):
            raise refusal(f"there is no device {device}", 107001)

    def _check_context(self) -> None:
        if self._device is None or not getattr(self._thread, "has_context", False):
            raise refusal("this thread has no context: call aclrtSetDevice or aclrtSetCurrentContext", 107002)

    def aclInit(self, config: int) -> None:
        if self._initialised:
            raise refusal("aclInit was called twice", 100002)
        self._initialised = True

    def aclFinalize(self) -> None:
        self._check_initialised()
        if self._device is not None:
            raise refusal("aclrtResetDevice must come before aclFinalize")
        self._initialised = False

    def aclGetRecentErrMsg(self) -> int:
        message, self._thread.message = getattr(self._thread, "message", ""), ""
        self._thread.returned = ctypes.create_string_buffer(message.encode(errors="replace"))
        return ctypes.addressof(self._thread.returned) if message else 0

    def aclrtGetSocName(self) -> int:
        self._check_initialised()
        return ctypes.addressof(self._soc_name)

    def aclrtGetDeviceCount(self, count: int) -> None:
        self._check_initialised()
        store(count, self._cards, ctypes.c_uint32)

    def aclrtGetPhyDevIdByLogicDevId(self, device: int, physical_id: int) -> None:
        self._check_exists(device)
        store(physical_id, device, ctypes.c_int32)

    def aclrtSetDevice(self, device: int) -> None:
        self._check_exists(device)
        self._device, self._thread.has_context = device, True

    def aclrtResetDevice(self, device: int) -> None:
        if device != self._device:
            raise refusal(f"device {device} was never set", 107001)
        self._device = None

    def aclrtGetCurrentContext(self, context: int) -> None:
        self._check_context()
        store(context, _CONTEXT)

    def aclrtSetCurrentContext(self, context: int) -> None:
        self._thread.has_context = context == _CONTEXT
        self._check_context()


_attached: list[Library] = []
"""C holds a pointer to its dispatcher, so it must outlive its maker."""


def _functions_of(part: object) -> dict[str, Callable[..., int | None]]:
    return {name: getattr(part, name) for name in dir(part) if name.startswith("acl")}
