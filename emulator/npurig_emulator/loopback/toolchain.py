"""The stand-in compiler. Its binary is an ELF file with the source in place of code. As a program, it is `ccec`."""

from __future__ import annotations

import struct
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from npurig.device import commands
from npurig.device.chips import find_chip
from npurig.device.errors import NotModelledError, RigError
from npurig.kernels.elf import MAGIC, META
from npurig.kernels.elf_writer import LOCAL_OBJECT, WEAK_FUNCTION, WEAK_OBJECT, Symbol, write_elf
from npurig_emulator.programs import compiled_program

_HEADER = b"\0loopback kernel "
_CHIP_OF = {"dav-m200": "310P", "dav-m300": "310B", "dav-c220-vec": "910B", "dav-c310-vec": "950"}
_VECTOR, _CUBE, _MIXED = 3, 2, 4  # as a function's metadata numbers its type
_PARAMETER_TABLE_RECORD = struct.pack("<HH12x", 16, 12)  # left empty: a launch takes the sizes from its command


class Built(msgspec.Struct, frozen=True):
    source: commands.Source
    soc: str
    symbols: dict[str, str]
    """The symbol of each kernel, by its name in the source."""
    modelled: bool
    """If not, the source may have kernels that `symbols` lacks."""
    has_parameter_table: bool
    with_cubes: dict[str, int] = {}
    """For the symbol of each kernel that starts cube cores, how many vector cores go with each."""

    def _halves(self, name: str) -> tuple[list[str], bytes]:
        """A kernel's entry points, and the records that describe each."""
        vectors = self.with_cubes.get(name)
        if not vectors:
            return [name], struct.pack("<HHI", 1, 4, _VECTOR if vectors is None else _CUBE)
        return [f"{name}_mix_aic", f"{name}_mix_aiv"], struct.pack("<HHIHHHH", 1, 4, _MIXED, 3, 4, 1, vectors)

    def encode(self, *, by_aclrtc: bool) -> bytes:
        """aclrtc links, and describes each kernel. The installed compiler stands for an old one, which does neither."""
        symbols, sections = [], {".loopback": b"%b%b\n" % (_HEADER, msgspec.json.encode(self))}
        for name in self.symbols.values():
            # As in real binaries, other symbols hold the kernel's name too.
            halves, records = self._halves(name)
            symbols += [*map(Symbol, halves), Symbol(f"{name}__", WEAK_OBJECT), Symbol(f"{name}.vector", WEAK_FUNCTION)]
            if self.has_parameter_table:
                symbols.append(Symbol(f".ParamInfo_{name}_0", LOCAL_OBJECT))
                records += _PARAMETER_TABLE_RECORD
            if by_aclrtc:
                sections |= {META + each: records for each in halves}
        return write_elf(symbols, sections, self.soc, linked=by_aclrtc)

    @staticmethod
    def decode(data: bytes) -> Built | None:
        """None for anything else, such as real machine code."""
        _, found, rest = data.partition(_HEADER)
        if not (found and data.startswith(MAGIC)):
            return None
        return msgspec.json.decode(rest.partition(b"\n")[0], type=Built)


def build(source: commands.Source, soc: str, *, parameter_table: bool = False) -> Built:
    """Source that the emulator does not model is taken on trust, as a real compiler might accept it."""
    soc = find_chip(soc).name
    try:
        program = compiled_program(msgspec.json.encode(source), soc)
    except NotModelledError:
        program = None
    exported = program.kernel_symbols if program else {}
    symbols = {name: symbol for symbol, name in exported.items() if "<" not in name}
    symbols |= {entry: f"_Z5entryI{entry.encode().hex()}E" for entry in source.entries if entry not in symbols}
    with_cubes = {}
    for name, symbol in symbols.items():
        with suppress(RigError):  # which its launch reports
            if program and (team := program.kernel(name).team).cubes:
                with_cubes[symbol] = team.vectors
    return Built(source, soc, symbols, program is not None, parameter_table, with_cubes)


def main(arguments: list[str]) -> str | None:
    """Returns the message to fail with."""
    *options, main_file, _, output = arguments
    arch = next(option.partition("=")[2] for option in options if option.startswith("--cce-aicore-arch="))
    own = ("-c", "-O", "-std=", "-xcce", "--cce-", "-mllvm", "-I", "-DTILING_KEY_VAR=", "-D__vector__=")
    files = {str(path): path.read_text("utf-8") for path in sorted(Path().rglob("*")) if path.is_file()}
    name = Path(main_file).name
    source = commands.Source(files.pop(name), name, files, tuple(each for each in options if not each.startswith(own)))
    try:
        Path(output).write_bytes(build(source, _CHIP_OF[arch]).encode(by_aclrtc=False))
    except RigError as error:
        return str(error)
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
