"""The ctypes binding: `acl.aclrtMalloc(size, policy)` checks the status and returns the results."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from npurig.cann.declarations import CONSTANTS, FUNCTIONS, STATUSES, Declaration, ctype_of, operator_declarations
from npurig.cann.install import Installation
from npurig.device.acl_codes import Remedy, is_fatal, remedy_for
from npurig.device.errors import AclError, BackendUnavailableError, DeviceFaultError, InputError, UnsupportedError

_FLOATS_AND_POINTERS = "fdPz"
_WAITS = ("aclrtSynchronizeStreamWithTimeout", "aclrtSynchronizeEventWithTimeout")


def array(spelling: str, values: Sequence[Any]) -> Any:
    return (ctype_of(spelling) * len(values))(*values)


def _open_lazily(path: Path) -> ctypes.CDLL:
    """As Huawei's own loaders do. ctypes would refuse a whole package for one function that nothing calls."""
    process = ctypes.CDLL(None)
    dlopen, dlerror = process.dlopen, process.dlerror
    dlopen.argtypes, dlopen.restype, dlerror.restype = (ctypes.c_char_p, ctypes.c_int), ctypes.c_void_p, ctypes.c_char_p
    handle = dlopen(os.fsencode(path), os.RTLD_LAZY)
    if not handle:
        raise BackendUnavailableError(f"{path} does not load: {os.fsdecode(dlerror())}")
    return ctypes.CDLL(str(path), handle=handle)


class Function:
    def __init__(self, acl: Acl, declaration: Declaration, library: ctypes.CDLL) -> None:
        self._acl = acl
        self._declaration = declaration
        self._call = library[declaration.name]
        self._call.argtypes = types = [ctype_of(spelling) for spelling in declaration.parameters]
        self._call.restype = ctype_of(declaration.result)
        self._outputs = [(index, types[index]._type_) for index in sorted(declaration.outputs)]
        self._integers = [
            (index, kind)
            for index, kind in enumerate(types)
            if isinstance(getattr(kind, "_type_", None), str) and kind._type_ not in _FLOATS_AND_POINTERS
        ]

    def __call__(self, *inputs: Any) -> Any:
        name, result_type = self._declaration.name, self._declaration.result
        arguments, outputs = list(inputs), []
        for index, kind in self._outputs:
            outputs.append(kind())
            arguments.insert(index, ctypes.byref(outputs[-1]))
        for index, kind in self._integers:
            if kind(arguments[index]).value != arguments[index]:  # ctypes would drop the high bits in silence
                raise InputError(f"{name} takes a {self._declaration.parameters[index]}, not {arguments[index]}")
        result = self._call(*arguments)
        if result_type in STATUSES:
            if result:
                raise self._acl.error(result, name)
            return outputs[0].value if len(outputs) == 1 else tuple(output.value for output in outputs)
        if result is None and result_type != "char*":
            call = f"{name}, which returned NULL,"
            raise AclError(CONSTANTS["ACL_ERROR_INVALID_PARAM"], call, self._acl.recent_message(), own=True)
        return result


class Acl:
    """The functions of one installation, each bound on first use."""

    def __init__(self, installation: Installation) -> None:
        self.installation = installation
        self._libraries: dict[Path, ctypes.CDLL] = {}
        self._operators: dict[tuple[str, tuple[str, ...]], tuple[Function, Function]] = {}
        self.faulted = False
        """After a fault any call may hang, even one that only releases something."""

    def __getattr__(self, name: str) -> Function:
        if name not in FUNCTIONS:
            raise AttributeError(f"{name} is not in the table of CANN's functions")
        declaration = FUNCTIONS[name]
        library = self._holder(name)
        if library is None:
            raise UnsupportedError(
                f"CANN {self.installation.version} has no {name} in {' or '.join(declaration.libraries)} under "
                f"{self.installation.libraries}. It is part of CANN from {declaration.since}"
            )
        function = self.__dict__[name] = Function(self, declaration, library)
        return function

    def has(self, name: str) -> bool:
        return name in self.__dict__ or self._holder(name) is not None

    def operator(self, symbol: str, parameters: tuple[str, ...]) -> tuple[Function, Function]:
        """The two phases of an aclnn operator. Custom packages come before CANN's own."""
        if (symbol, parameters) not in self._operators:
            plan, run = operator_declarations(symbol, parameters)
            custom, own = self.installation.custom_libraries(os.environ), self.installation.operator_libraries()
            library = self._first_with(plan.name, custom) or self._any_with(plan.name, own)
            if library is None:
                searched = ", ".join(map(str, [*custom, *own]))
                cause = f"it is not in {searched}" if searched else "there is no operator library"
                raise AclError(
                    CONSTANTS["ACL_ERROR_OP_NOT_FOUND"],
                    f"looking up {plan.name}",
                    f"{cause}. Install the chip's operator package, "
                    "or name a custom package's folder in ASCEND_CUSTOM_OPP_PATH",
                    own=True,
                )
            self._operators[symbol, parameters] = Function(self, plan, library), Function(self, run, library)
        return self._operators[symbol, parameters]

    def has_package_with(self, symbol: str) -> bool:
        """Whether a custom package has this operator. CANN's own of the same name is not the user's."""
        return self._first_with(f"{symbol}GetWorkspaceSize", self.installation.custom_libraries(os.environ)) is not None

    def where_supported(self, name: str, *arguments: Any) -> bool:
        """Call what some chips and releases lack, and the backend can do without. Returns whether it was there."""
        if not self.has(name):
            return False
        try:
            getattr(self, name)(*arguments)
        except AclError as error:
            if error.code != CONSTANTS["ACL_ERROR_RT_FEATURE_NOT_SUPPORT"]:
                raise
            return False
        return True

    def release(self, name: str, *handles: Any) -> None:
        """Call a function that destroys something, unless the device has faulted and the process is about to end."""
        if not self.faulted:
            getattr(self, name)(*handles)

    def recent_message(self) -> str:
        """CANN's words on the call that has just failed. Reading them clears them."""
        return (self.aclGetRecentErrMsg() or b"").decode(errors="replace").strip()

    def error(self, code: int, call: str) -> AclError:
        """The error for the status that a call has just returned."""
        message = self.recent_message()
        # A wait reports the failure of queued work, whatever its status, and the context then takes no more.
        work_failed = call in _WAITS and remedy_for(code) is not Remedy.FIX_CALL
        if not work_failed and not is_fatal(code):
            return AclError(code, call, message)
        self.faulted = True
        return DeviceFaultError(code, call, message)

    def _holder(self, name: str) -> ctypes.CDLL | None:
        paths = (self.installation.libraries / each for each in FUNCTIONS[name].libraries)
        return self._first_with(name, filter(Path.exists, paths))

    def _first_with(self, name: str, paths: Iterable[Path]) -> ctypes.CDLL | None:
        return next((library for library in map(self._load, paths) if hasattr(library, name)), None)

    def _any_with(self, name: str, paths: Iterable[Path]) -> ctypes.CDLL | None:
        """For libraries that do not override each other: one that does not load matters only if no other will do."""
        failures = []
        for path in paths:
            try:
                if library := self._first_with(name, [path]):
                    return library
            except BackendUnavailableError as error:
                failures.append(str(error))
        if failures:
            raise BackendUnavailableError(f"{name} is in none of the libraries that load, and {'; '.join(failures)}")
        return None

    def _load(self, path: Path) -> ctypes.CDLL:
        if path not in self._libraries:
            self._libraries[path] = _open_lazily(path)
        return self._libraries[path]
