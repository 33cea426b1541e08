"""`load_operator`, and the operator that it returns."""

from __future__ import annotations

import re
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from npurig.compare.parse import rule_text
from npurig.device import commands
from npurig.device.chips import Chip, find_chip
from npurig.device.errors import (
    AclError,
    Divergence,
    Finding,
    InputError,
    NotModelledError,
    UnsupportedError,
    unknown_name,
)
from npurig.files.paths import user_path
from npurig.projects.operators.definition import Definition, compute_units, not_for
from npurig.projects.operators.host import Host
from npurig.projects.operators.host_build import build_host
from npurig.projects.operators.kernel_build import Kernel, KernelBuild
from npurig.projects.operators.launch import Launch
from npurig.projects.operators.package import function_for, is_generated, is_launched_by_generated
from npurig.projects.operators.plan import Plan, make_plan
from npurig.projects.programs.running import announce
from npurig.runtime.device import Device, Project
from npurig.runtime.opening import EMULATOR
from npurig.toolchain.operator_folder import OperatorFolder, plain_name
from npurig.toolchain.sources import PathLike, include_folders, macro_options

DEFAULT_TIMEOUT = 20.0


def load_operator(
    path: PathLike,
    name: str | None = None,
    *,
    include_dirs: Sequence[PathLike] = (),
    defines: Mapping[str, object] | None = None,
    opbase: PathLike | None = None,
    auto_sync: bool | None = None,
    deterministic: bool = False,
    rule: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> OperatorProject:
    """An operator for `device.call`, from the folder of its `op_host` and `op_kernel`. It is built on first use.

    :param name: its type, if the folder defines several.
    :param opbase: a checkout of CANN's opbase repository, if the project needs one and it does not lie beside it.
    :param auto_sync: whether the compiler inserts synchronisation. By default, as the project's build files say.
    :param deterministic: what the tiling's `GetDeterministic` says.
    :param rule: how a card's outputs must agree with the emulator's, unless an `Out` says so.
    :param timeout: the seconds that one run of its InferShape or tiling may take.
    """
    home = user_path(path)
    if not (home / "op_host").is_dir():
        raise InputError(f"{home}: {'it has no op_host folder' if home.is_dir() else 'no such folder'}")
    base = None if opbase is None else user_path(opbase)
    if base and not (base / "include/op_common").is_dir():
        raise InputError(f"{base} is no checkout of opbase: it has no include/op_common")
    if not timeout > 0:
        raise InputError(f"a timeout is a number of seconds above 0, not {timeout}")
    folder = OperatorFolder(home, include_folders(include_dirs), base)
    settings = _Settings(macro_options(defines), auto_sync, deterministic, rule_text(rule), timeout)
    return OperatorProject(folder, _chosen(folder, name), settings)


def _chosen(folder: OperatorFolder, name: str | None) -> str:
    if not folder.types:
        raise InputError(f"no source in {folder.home / 'op_host'} defines an operator with OP_ADD")
    if name is None:
        if len(folder.types) > 1:
            raise InputError(f"{folder.home} defines {', '.join(folder.types)}: choose one with name=")
        return next(iter(folder.types))
    found = [each for each in folder.types if each == name]
    found += [each for each in folder.types if plain_name(each) == plain_name(name)]
    if not found:
        raise unknown_name("operator", name, folder.types)
    return found[0]


class _Settings(NamedTuple):
    options: tuple[str, ...]
    auto_sync: bool | None
    deterministic: bool
    rule: str | None
    timeout: float


class Built(NamedTuple):
    """An operator for one chip."""

    definition: Definition
    host: Host
    kernels: KernelBuild


class OperatorProject(Project):
    """It holds no device state, so tests may share it. A chip is given as a `Chip` or by its name."""

    def __init__(self, folder: OperatorFolder, name: str, settings: _Settings) -> None:
        self._folder, self._settings = folder, settings
        self.name = name
        self.path: Path = folder.home
        self._built: dict[str, Built | Exception] = {}
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"<OperatorProject {self.name}>"

    def definition(self, chip: Chip | str) -> Definition:
        """Its inputs, outputs, attributes and columns of types."""
        return self.built(chip).definition

    def plan(self, chip: Chip | str, /, *arguments: Any, out: Any = None, **named: Any) -> Plan:
        """Run only the host's side of a call. The result's `tiling` has the key, the blocks and the fields."""
        definition, host, _ = self.built(chip)
        return make_plan(definition, host, arguments, named, out, self._settings.deterministic, self._keeps_gaps)

    def call_on(self, device: Device, /, *arguments: Any, **named: Any) -> Any:
        try:
            plan = self.plan(device.chip, *arguments, **named)
        except UnsupportedError as error:
            raise UnsupportedError(f"{error}. Choose the chip with --npu-soc, or with --soc in npurig run") from None
        return self.run(device, plan)

    def run(self, device: Device, plan: Plan) -> Any:
        """Launch the source as planned, and wait. A card calls the operator's package instead, if it has that."""
        with device.context.lock, Launch(device, plan, self._settings.rule) as launch:
            try:
                if plan.tiling is not None:
                    if not plan.tiling.blocks:
                        raise AclError(100000, self.name, "its tiling sets no block count, or sets it to 0")
                    kernel = self.built(device.chip).kernels.kernel(plan.column, plan.tiling.key)
                    may_be_a_card = device.info.lockstep or device.info.name != EMULATOR
                    packaged = function_for(plan) if may_be_a_card and self._has_generated_aclnn else None
                    launch.run(_module(device, kernel, packaged), kernel.entry, plan.tiling, packaged)
                return launch.results()
            except (Finding, AclError, Divergence) as error:
                error.args = (f"{error}\n{self.name} ran with {plan.tiling}",)
                raise

    @cached_property
    def _has_generated_aclnn(self) -> bool:
        return is_generated(self.path)

    @cached_property
    def _keeps_gaps(self) -> bool:
        return is_launched_by_generated(self.path)

    def built(self, chip: Chip | str) -> Built:
        """A build that fails is not tried again."""
        known = find_chip(chip) if isinstance(chip, str) else chip
        with self._lock:
            if known.name not in self._built:
                try:
                    self._built[known.name] = self._build(known)
                except (InputError, UnsupportedError, NotModelledError) as error:
                    self._built[known.name] = error
        if isinstance(found := self._built[known.name], Exception):
            raise found.with_traceback(None)
        return found

    def _build(self, chip: Chip) -> Built:
        folder, settings = self._folder, self._settings
        files = {each for path in folder.types[self.name] for each in folder.includes.reached(path)}
        units = sorted(
            {unit.lower() for each in files for unit in re.findall(r'(?i)"(ascend\d\w*)"', folder.code(each))}
        )
        if chip.models_only or (units and not set(units) & set(compute_units(chip))):
            raise not_for(self.name, chip, units)
        library = build_host(folder, self.name, chip, settings.options, announce)
        host = Host(self.name, library, chip, settings.timeout)
        if (found := host.definition()) is None:
            raise InputError(f"{folder.types[self.name][0]}: the compiler does not reach OP_ADD({self.name})")
        if not found[1]:
            raise InputError(f"{folder.home} registers no tiling function for {self.name} on {chip.name}")
        return Built(found[0], host, KernelBuild(folder, found[0], chip, settings.options, settings.auto_sync))


class _Modules(dict[tuple[int, commands.Definition | None], tuple[Kernel, int]]):
    """The id of the module that a device has loaded for each kernel, by the kernel's identity."""


def _module(device: Device, kernel: Kernel, packaged: commands.Definition | None) -> int:
    modules, key = device.context.attachment(_Modules), (id(kernel), packaged)
    if key not in modules:
        modules[key] = kernel, device.load(device.compile(kernel.source, _packaged=packaged)).id
    return modules[key][1]
