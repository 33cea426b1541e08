"""An operator's kernel as CANN's build would compile it, for one column of types and one tiling key."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from npurig.device.chips import Chip
from npurig.device.commands import Source
from npurig.device.errors import AclError, InputError
from npurig.projects.operators.definition import Column, Definition, compute_units
from npurig.projects.operators.template_keys import Keys
from npurig.toolchain import tiling_structs
from npurig.toolchain.build_options import build_options
from npurig.toolchain.cmake import cmake_commands
from npurig.toolchain.operator_entry import WHOLE_BUILD, with_entry
from npurig.toolchain.operator_folder import CHIP_FOLDERS, SOURCE_SUFFIXES, OperatorFolder, plain_name
from npurig.toolchain.sources import read_portable_source
from npurig.toolchain.tensor_types import TENSOR_TYPES
from npurig.toolchain.text import sources_under

NO_KERNEL = 561003
_ENTRY = re.compile(r"\b__global__\b[^;{}]*?\bvoid\s+(\w+)\s*\(")
_TAKEN_NAMES = re.compile(
    r"workspace|tiling|auto|bool|case|char|class|const|default|delete|do|double|float|for|if|int|long|new|not|operator"
    r"|or|and|xor|register|short|signed|static|switch|template|this|union|half"
)


class Kernel(NamedTuple):
    source: Source
    entry: str


class KernelBuild:
    def __init__(
        self,
        folder: OperatorFolder,
        definition: Definition,
        chip: Chip,
        options: tuple[str, ...],
        auto_sync: bool | None,
    ) -> None:
        self._folder, self._definition, self._chip = folder, definition, chip
        self._options, self._auto_sync = options, auto_sync
        self._keys: dict[Column, Keys] = {}
        self._kernels: dict[tuple[Column, int], Kernel] = {}
        self._headers: dict[bool, str] = {}

    @cached_property
    def path(self) -> Path:
        home, name = self._folder.home / "op_kernel", self._definition.name
        files = sources_under(home, *SOURCE_SUFFIXES, ".asc")
        for written in self._named_by_cmake():
            if (path := home / f"{written.removesuffix('.cpp')}.cpp").is_file():
                return path
        stem = plain_name(self._definition.settings.get("opFile.value", name))
        for place in (*(home / each for each in CHIP_FOLDERS[self._chip.arch]), home):
            if found := [each for each in files if each.parent == place and plain_name(each.stem) == stem]:
                return found[0]
        # Newer projects name the file in CMake, and often NAME/NAME_kernel.cpp.
        for path in (each for each in files if not self._folder.chip_folder(each)):
            if plain_name(name) in map(plain_name, _ENTRY.findall(self._folder.code(path))):
                return path
        raise InputError(f"{home} has no kernel for {name} on {self._chip.name}: its file is named after the operator")

    def _named_by_cmake(self) -> list[str]:
        home = self._folder.home
        lists = filter(Path.is_file, (home / each / "CMakeLists.txt" for each in ("op_kernel", ".")))
        commands = [each for path in lists for each in cmake_commands(path) if each.name == "add_kernel_sources"]
        own = [each for each in commands if set(compute_units(self._chip)) & set(each.after("COMPUTE_UNITS"))]
        chosen = own or [each for each in commands if not each.after("COMPUTE_UNITS")]
        return [name for each in chosen for name in each.after("KERNEL_SRC")[:1]]

    @cached_property
    def _source(self) -> Source:
        read = read_portable_source(self.path, self._folder.kernel_folders, self._folder.home, generates_tiling=False)
        options = ("-DASCENDC_TPL_KERNEL", *self._options, *build_options(self.path, self._chip, self._auto_sync))
        return msgspec.structs.replace(read, options=options)

    def _with_types(self, column: Column) -> Source:
        inputs, macros = {port.name.upper() for port in self._definition.inputs}, [f"-D{WHOLE_BUILD}"]
        for index, (port, dtype, layout) in enumerate(zip(self._definition.ports, *column[:2], strict=True)):
            name, known = port.name.upper(), TENSOR_TYPES[dtype]
            if index >= len(self._definition.inputs) and name in inputs:
                name += "_REF"
            macros += [f"-DDTYPE_{name}={known.spelling}", f"-DORIG_DTYPE_{name}={known.constant}"]
            macros.append(f"-DFORMAT_{name}=FORMAT_{layout}")
        return msgspec.structs.replace(self._source, options=(*macros, *self._source.options))

    def keys(self, column: Column) -> Keys:
        if column not in self._keys:
            self._keys[column] = Keys(self._with_types(column), self._chip)
        return self._keys[column]

    def kernel(self, column: Column, key: int) -> Kernel:
        if (column, key) not in self._kernels:
            self._kernels[column, key] = self._kernel(column, key)
        return self._kernels[column, key]

    def _kernel(self, column: Column, key: int) -> Kernel:
        source, keys, definition = self._with_types(column), self.keys(column), self._definition
        instance = keys.instance(key)
        if instance is None:
            raise AclError(NO_KERNEL, definition.name, f"{source.name} builds no kernel for tiling key {key}")
        function = self._function(keys.code)
        names = [port.name for port in definition.inputs]
        names += [f"{port.name}_ref" if port.name in names else port.name for port in definition.outputs]
        names = [f"{each}_" if _TAKEN_NAMES.fullmatch(each) else re.sub(r"\W", "_", each) for each in names]
        names += ["output_shapes"] if any(port.shape_is_computed for port in definition.outputs) else []
        # The kernel's type is taken from the selection that the key is in, so the list of selections can go.
        before = f'#undef ASCENDC_TPL_SEL\n#define ASCENDC_TPL_SEL(...)\n#include "{tiling_structs.HEADER}"\n'
        if keys.struct:
            before += "#undef GET_TILING_DATA\n"
            before += f"#define GET_TILING_DATA(name, from) GET_TILING_DATA_WITH_STRUCT({keys.struct}, name, from)\n"
        entry = f"{function}_{key}"
        whole = with_entry(
            source,
            self._chip,
            entry,
            f"{function}<{', '.join(instance.arguments)}>" if instance.arguments else function,
            [("GM_ADDR", each) for each in (*names, "workspace", "tiling")],
            before=before,
            first=f"KERNEL_TASK_TYPE({key}UL, KERNEL_TYPE_{instance.kernel_type});" if instance.kernel_type else "",
        )
        includes = {**whole.includes, tiling_structs.HEADER: self._header(keys)}
        options = (*whole.options, f"-DTILING_KEY_VAR={key}UL")
        return Kernel(msgspec.structs.replace(whole, includes=includes, options=options), entry)

    def _function(self, code: str) -> str:
        wanted = self._definition.settings.get("opInterface.value", self._definition.name)
        found: list[str] = _ENTRY.findall(code)
        for name in found:
            if plain_name(name) == plain_name(wanted):
                return name
        listed = f", only {', '.join(found)}" if found else ""
        raise InputError(f"{self.path} has no __global__ function named after {wanted} for {self._chip.name}{listed}")

    def _header(self, keys: Keys) -> str:
        """Nothing is generated for a kernel that names a struct of its own."""
        generates = keys.struct is None
        if generates not in self._headers:
            text = tiling_structs.readers("GET_TILING_DATA")
            if generates:
                name, arch = self._definition.name, self._chip.arch
                text += tiling_structs.generated_structs(self._folder, name, keys.code, arch, self._options)
            self._headers[generates] = text
        return self._headers[generates]
