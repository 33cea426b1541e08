"""The commands of a CMakeLists.txt, as words. CMake is not run, so every branch of an `if` counts."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from npurig.toolchain.text import read_text

_TOKEN = re.compile(r'#\[(=*)\[[\s\S]*?\]\1\]|#.*|"(?P<quoted>(?:\\[\s\S]|[^"\\])*)"|(?P<word>[()]|[^\s()#"]+)')
_MOST_WORDS = 10_000


class CMakeCommand(NamedTuple):
    name: str
    """In lower case."""
    words: list[str]

    def after(self, keyword: str) -> list[str]:
        """The values of a keyword, up to the next word in capitals."""
        rest = self.words[self.words.index(keyword) + 1 :] if keyword in self.words else []
        return rest[:1] + list(takewhile(lambda word: not re.fullmatch(r"[A-Z_]+", word), rest[1:]))


def cmake_commands(path: Path) -> list[CMakeCommand]:
    """A word that is one of the file's own variables is replaced by its values."""
    commands: list[CMakeCommand] = []
    variables: defaultdict[str, list[str]] = defaultdict(list)
    name, words, depth = "", list[str](), 0
    for token in _TOKEN.finditer(read_text(path)):
        if token["word"] in ("(", ")"):
            depth = depth + 1 if token["word"] == "(" else max(depth - 1, 0)
            if not depth:
                commands.append(CMakeCommand(name.lower(), words))
                _assign(commands[-1], variables)
                words = []
        elif not depth:
            name = token["word"] or name
        else:
            for word in (token["word"] or token["quoted"] or "").replace(";", " ").split():
                words += variables.get(word, [word])[: _MOST_WORDS - len(words)]
    return commands


def _assign(command: CMakeCommand, variables: defaultdict[str, list[str]]) -> None:
    match command:
        case ("set", [name, *values]):
            variables[f"${{{name}}}"] = values
        case ("list", ["APPEND", name, *values]) | ("file", ["GLOB" | "GLOB_RECURSE", name, *values]):
            variables[f"${{{name}}}"] += values
