"""The stand-in compiler. Its binary is the source, with a table of symbols. As a program, it stands for `ccec`."""

from __future__ import annotations

import re
import sys
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from npurig.device import commands
from npurig.device.errors import NotModelledError, RigError
from npurig_emulator._backend import Emulator
from npurig_emulator._options import EmulatorOptions

LINKED = b"linked "
_HEADER = b"loopback kernel "
_KERNEL = re.compile(r'(extern\s*"C"\s*)?\b__global__\b[^(){};]*?\b(\w+)\s*\(')
_CHIP_OF = {"dav-m200": "310P", "dav-m300": "310B", "dav-c220-vec": "910B", "dav-c310-vec": "950"}


class Built(msgspec.Struct, frozen=True):
    source: commands.Source
    soc: str
    mangled: dict[str, str]
    """The symbol of each kernel that has no C linkage."""

    def encode(self) -> bytes:
        symbols = "".join(f"{symbol}\0" for symbol in self.mangled.values())
        return b"%b%b\n\0%b" % (_HEADER, msgspec.json.encode(self), symbols.encode())

    @staticmethod
    def decode(data: bytes) -> Built | None:
        """None for anything else, such as real machine code or an object that was never linked."""
        if not data.startswith(LINKED + _HEADER):
            return None
        return msgspec.json.decode(data[len(LINKED + _HEADER) : data.index(b"\n")], type=Built)


def build(source: commands.Source, soc: str) -> Built:
    """Source that the emulator does not model is taken on trust, as a real compiler might accept it."""
    with closing(Emulator(EmulatorOptions(soc=soc))) as emulator, suppress(NotModelledError):
        emulator.execute(commands.Begin())
        emulator.execute(commands.Compile(1, source, emulator.info.chip.name))
    mangled = {name: f"_Z{len(name)}{name}Ph" for linkage, name in _KERNEL.findall(source.text) if not linkage}
    mangled |= {entry: f"_Z5entryI{entry.encode().hex()}E" for entry in source.entries}
    return Built(source, soc, mangled)


def main(arguments: list[str]) -> str | None:
    """Returns the message to fail with."""
    *options, main_file, _, output = arguments
    arch = next(option.partition("=")[2] for option in options if option.startswith("--cce-aicore-arch="))
    own = ("-c", "-O", "-std=", "-xcce", "--cce-", "-mllvm", "-I", "-DTILING_KEY_VAR=")
    files = {str(path): path.read_text("utf-8") for path in sorted(Path().rglob("*")) if path.is_file()}
    name = Path(main_file).name
    source = commands.Source(files.pop(name), name, files, tuple(each for each in options if not each.startswith(own)))
    try:
        Path(output).write_bytes(build(source, _CHIP_OF[arch]).encode())
    except RigError as error:
        return str(error)
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
