"""The same programs through the translator and through g++. Each side compiles them all as one file."""

import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import npurig

pytestmark = [
    pytest.mark.skipif(not shutil.which("g++"), reason="needs g++ as the reference"),
    pytest.mark.filterwarnings("ignore:.* lacks __aicore__"),  # this is plain C++
]
RANDOM_PROGRAMS = 135
INTEGERS = [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)]
EDGES = [0, 1, 2, 127, 128, 255, 2**15, 2**24 + 1, 2**31 - 1, 2**31, 2**32 - 1, 2**53 + 1, 2**63, 2**64 - 1]


class RandomProgram:
    """C++ with one defined result. No expression has effects."""

    def __init__(self, chance):
        self.chance, self.pick, self.names = chance, chance.choice, 0

    def text(self, name):
        pick, width = self.pick, lambda most: self.chance.randint(1, most)
        scalars = "".join(f"{pick([*INTEGERS, 'bool'])} {each} = {self.literal()} * one; " for each in "abc")
        return f"""PROGRAM({name}) {{
            {scalars} float x = 0.3f * one; double y = -1e9 / 7;
            {pick(INTEGERS)} v[4] = {{5, 6}}; auto* p = &v[1]; auto& r = {pick(["c", "v[2]"])};
            struct {{ {pick(INTEGERS)} m; int32_t f : {width(32)}; uint64_t g : {width(31)}; }} s{{}}, t{{1, 0, 1}};
            union {{ uint64_t all; int16_t h[4]; uint8_t bytes[8]; }} u{{{self.literal()}}};
            {self.block(3, [], 2)}
            return mix(a, b, c, exact(x), exact(y), v[0], v[1], v[2], v[3], p - v, s.m, s.f, s.g, t.f, u.all);
        }}\n"""

    def literal(self):
        return f"{self.pick([self.pick(EDGES), self.chance.getrandbits(self.pick([4, 20, 64]))])}ull"

    def place(self):
        plain = ["a", "b", "c", "r", "*p", "s.m", "s.f", "s.g", "u.all"]
        return self.pick([*plain, "v[a & 3]", "u.h[b & 3]", "u.bytes[c & 7]"])

    def integer(self, depth=2):
        pick = self.pick
        if not depth:  # without the +, g++ and clang give a bit-field different types in a ?:
            return pick([f"+{self.place()}", f"+{self.place()}", f"{pick(INTEGERS)}({self.literal()})"])
        left, right = self.integer(depth - 1), self.integer(depth - 1)
        comparison = pick(["<", "<=", ">", ">=", "==", "!="])
        divisor = pick([f"(({right} & 63) + 1)", f"(-2 - int({right} & 63))"])
        no_overflow = pick([("uint64_t", "+"), ("uint32_t", "int"), ("int16_t", "int8_t"), ("(int64_t)int", "int")])
        made = pick(
            [
                *(f"{no_overflow[0]}({left}) {operator} {no_overflow[1]}({right})" for operator in "+-*"),
                f"{left} {pick('&|^')} {right}",
                f"{left} {pick('/%')} {divisor}",
                f"{left} {pick(['<<', '>>'])} ({right} & 31)",
                f"{left} {pick([comparison, comparison, '&&', '||'])} {right}",
                f"{self.place()} & 1 ? {left} : {right}",
                pick([f"{self.real(1)} {comparison} {left}", f"std::fabs(y) < 1e18 ? int64_t(y) : {left}"]),
            ]
        )
        return f"({pick(['', '', '0ull - ', '-int16_t', '~', '!', pick(INTEGERS), pick(INTEGERS)])}({made}))"

    def real(self, depth=2):
        if not depth:
            return self.pick(["x", "y", "-x", "0.1f", f"float({self.place()})", f"double({self.place()})"])
        return f"({self.real(depth - 1)} {self.pick('+-*/')} {self.real(depth - 1)})"

    def block(self, depth, jumps, count):
        return " ".join(self.statement(depth, jumps) for _ in range(count))

    def statement(self, depth, jumps):
        """`jumps` are the statements that may leave it."""
        pick = self.pick
        if not depth or self.chance.random() < 0.45:
            return pick(
                [
                    *(f"{self.place()} {pick(['', '^', '|'])}= {self.integer()};" for _ in range(2)),
                    *(f"{self.place()} {pick('+-*')}= uint64_t{self.integer()};" for _ in range(2)),
                    f"{pick('xy')} {pick(['', '+', '*'])}= {self.real()};",
                    pick(
                        [
                            "s = t;",
                            "t = s;",
                            "std::swap(s, t);",
                            "*p < 99 && ++*p;",
                            "s.f > 0 && s.f--;",
                            "p = v + (b & 3);",
                        ]
                    ),
                    *(f"if ({self.place()} & 1) {jump}" for jump in jumps[-3:]),
                ]
            )
        self.names += 1
        name, test = f"n{self.names}", f"{self.integer(pick([0, 1]))} & 1"

        def inner(*more):
            return self.block(depth - 1, [*jumps, *more], pick([1, 1, 2]))

        form = pick(["if", "for", "do", "switch", "forwards", "backwards"])
        if form == "if":
            return f"if ({test}) {{ {inner()} }} else {{ {inner()} }}"
        if form == "for":
            return f"for (int {name} = 0; {name} < 3; ++{name}) {{ b ^= {name}; {inner('break;', 'continue;')} }}"
        if form == "do":
            return f"{{ int {name} = 3; do {{ {inner('break;', 'continue;')} }} while (--{name} && ({test})); }}"
        if form == "switch":
            cases = f"case 0: {inner('break;')} case 2: break; default: {inner('break;')}"
            return f"switch ({self.integer(1)} & 3) {{ {cases} case 3: s.m += 1ull; }}"
        if form == "forwards":
            return f"{{ {inner(f'goto {name};')} }} {name}:;"
        return f"{{ int left = 2; {name}: {{ {inner()} }} if (left-- && ({test})) goto {name}; }}"


def test_every_program_gives_the_result_of_gcc(run, tmp_path):
    chance = random.Random(0)
    text = Path(__file__).with_name("programs.cpp").read_text()
    text += "".join(RandomProgram(chance).text(f"random_{number}") for number in range(RANDOM_PROGRAMS))
    names = re.findall(r"^PROGRAM\((\w+)\)", text, re.MULTILINE)
    assert len(names) >= 200

    prints = "".join(f'printf("%lld ", (long long){name}(1));' for name in names)
    (tmp_path / "main.cpp").write_text(f"{text}#include <cstdio>\nint main() {{ {prints} }}")
    options = ["-std=c++17", "-ffp-contract=off", "-fsigned-char", "-w"]
    subprocess.run(["g++", *options, "main.cpp", "-o", "main"], cwd=tmp_path, check=True)
    expected = map(int, subprocess.run([tmp_path / "main"], capture_output=True, check=True).stdout.split())

    stores = "".join(f"out[{index}] = {name}(1);" for index, name in enumerate(names))
    found = run(f"{text}__global__ void k(__gm__ int64_t* out) {{ {stores} }}", npurig.Out(len(names), "int64"))
    assert [name for name, ours, theirs in zip(names, found.tolist(), expected, strict=True) if ours != theirs] == []
