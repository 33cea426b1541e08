"""Reading the text of a module. A function or a variable is parsed only when it is asked for."""

from __future__ import annotations

import re
import struct
from functools import cache, cached_property

from npurig_emulator.ascendc.translate import ir
from npurig_emulator.ascendc.translate.ir import Constant, Instruction, Operand, Type, Unreadable

_NAME = r'(?:"[^"]*"|[-\w.$]+)'
_TOKEN = re.compile(rf'[%@]{_NAME}|c?"[^"]*"|[-+\w.!#]+|<\{{|\}}>|\S')
_FUNCTION = re.compile(rf"^define [^@\n]*@({_NAME})\(", re.MULTILINE)
_DEFINITION = re.compile(rf"^([%@!]{_NAME}) = (.*)", re.MULTILINE)
_ALIAS = re.compile(rf"^@({_NAME}) = [\w ]*\balias .*, ptr @({_NAME})$", re.MULTILINE)
_DECLARE = re.compile(rf"#dbg_declare\(ptr (%{_NAME}), (!\d+)")
_LIFETIME_END = re.compile(rf"@llvm\.lifetime\.end.*?(%{_NAME})\)")
_ANNOTATION = re.compile(rf"\{{ ptr @({_NAME}), ptr (@{_NAME}),")
_TYPE_START = re.compile(r"i\d+$|(?:void|ptr|half|bfloat|float|double|fp128)$|[%\[{<]")
_FLOAT_BYTES = {"half": 2, "bfloat": 2, "float": 4, "double": 8}
_WORDS = {"true": 1, "false": 0, "null": 0, "zeroinitializer": 0, "undef": None, "poison": None}
CASTS = {"trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp"}
CASTS |= {"ptrtoint", "inttoptr", "bitcast", "addrspacecast"}
BINARY = {"add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or", "xor"}
BINARY |= {"fadd", "fsub", "fmul", "fdiv", "frem"}
_EXPRESSIONS = CASTS | BINARY | {"getelementptr"}
VOID = Type("void", "void")


@cache
def integer(bits: int) -> Type:
    size = 1 << ((bits + 7) // 8 - 1).bit_length()
    return Type("int", f"i{bits}", size, size, bits)


@cache
def pointer(space: int = ir.GENERIC) -> Type:
    return Type("pointer", "ptr", 8, 8, space=space)


@cache
def floating(name: str) -> Type:
    return Type("float", name, _FLOAT_BYTES[name], _FLOAT_BYTES[name])


def unescaped(quoted: str) -> bytes:
    """The bytes of a string or a name, without its quotes."""
    pattern = rb"\\(\\|[0-9A-F]{2})"
    return re.sub(pattern, lambda found: found[1] if found[1] == b"\\" else bytes([int(found[1], 16)]), quoted.encode())


def _without_aliases(text: str) -> str:
    """A constructor or a destructor may be only a second name of another."""
    aliases = dict(_ALIAS.findall(text)) if " alias " in text else {}

    def resolved(found: re.Match[str]) -> str:
        name = found[1]
        while name in aliases:
            name = aliases[name]
        return f"@{name}"

    return re.sub(rf"@({_NAME})", resolved, text) if aliases else text


class Module:
    def __init__(self, text: str) -> None:
        self._text = text = _without_aliases(text)
        self._starts = {found[1]: found.start() for found in _FUNCTION.finditer(text)}
        self.definitions: dict[str, str] = dict(_DEFINITION.findall(text))
        """The text of each type, variable and node of metadata, by its name with its sigil."""
        self._types: dict[str, Type] = {}
        self._functions: dict[str, ir.Function] = {}

    @cached_property
    def sets_bit_fields(self) -> bool:
        return "%bf.set" in self._text

    def defines(self, function: str) -> bool:
        return function in self._starts

    def text_of(self, function: str) -> str:
        start = self._starts[function]
        return self._text[start : self._text.index("\n}\n", start)]

    def subprogram(self, function: str) -> str:
        start = self._starts[function]
        return self._text[start : self._text.index(" {\n", start)].partition(" !dbg ")[2]

    @cached_property
    def marks(self) -> dict[str, set[str]]:
        """The `annotate` attributes of each function that has some."""
        found: dict[str, set[str]] = {}
        for function, string in _ANNOTATION.findall(self.definitions.get("@llvm.global.annotations", "")):
            found.setdefault(function, set()).add(self.definitions[string].split('"')[1].removesuffix("\\00"))
        return found

    def launch_bound(self, function: str) -> int | None:
        """The most threads that it says it takes."""
        entry = rf"\{{ ptr @{re.escape(function)}, [^{{}}]* ptr (@\.args[.\d]*) \}}"
        found = re.search(entry, self.definitions.get("@llvm.global.annotations", ""))
        return int(re.findall(r"i64 (-?\d+)", self.definitions[found[1]])[0]) if found else None

    def copied_at_start(self, name: str) -> str | None:
        """For `const float x = *(float*)&bits`: the constant whose bytes it starts with."""
        whole = re.compile(
            rf"[^\n]*\nentry:\n +(%\d+) = load \w+, ptr [^@\n]*@({_NAME})[^\n]*\n"
            rf" +store \w+ \1, ptr [^@\n]*@{re.escape(name)}[ ,][^\n]*\n(?:[^\n]*llvm\.invariant[^\n]*\n)? +ret void"
        )
        starters = re.findall(r"@(__cxx_global_var_init[.\d]*)", "".join(map(self.text_of, self._start_functions)))
        found = next(filter(None, (whole.match(self.text_of(each)) for each in starters)), None)
        is_plain = found and "getelementptr" not in found[0] and found[2] not in self.set_at_start
        return found[2] if found and is_plain else None

    @property
    def _start_functions(self) -> list[str]:
        return [*filter(self.defines, re.findall(rf"@({_NAME})", self.definitions.get("@llvm.global_ctors", "")))]

    @cached_property
    def set_at_start(self) -> set[str]:
        """The variables that may get their values from code which a program runs before `main`."""
        named: set[str] = set()
        waiting = ["llvm.global_ctors"]
        while waiting:
            name = waiting.pop()
            text = self.text_of(name) if self.defines(name) else self.definitions.get(f"@{name}", "")
            found = set(re.findall(rf"@({_NAME})", text)) - named
            named |= found
            waiting += found
        return {name for name in named if " global " in f" {self.definitions.get(f'@{name}', '')}"}

    def named_type(self, name: str) -> Type:
        if name not in self._types:
            body = self.definitions[name].removeprefix("type ")
            self._types[name] = VOID if body == "opaque" else Tokens(self, body).type()
        return self._types[name]

    def variable(self, name: str) -> ir.Variable:
        tokens = Tokens(self, self.definitions[f"@{name}"])
        words = []
        while (word := tokens.take()) not in ("global", "constant"):
            words.append(word)
        type_ = tokens.type()
        return ir.Variable(type_, None if "external" in words else tokens.value(type_), tokens.location())

    def function(self, name: str) -> ir.Function:
        if name not in self._functions:
            self._functions[name] = self._parse(name)
        return self._functions[name]

    def _parse(self, name: str) -> ir.Function:
        # A switch is the one instruction that spans lines.
        head, *lines = re.sub(r"\n    (?=i\d)|\n  (?=\])", " ", self.text_of(name)).split("\n")
        tokens = Tokens(self, head)
        result = tokens.type()
        tokens.skip_past("(")
        function = ir.Function(name, result, tokens.parameters(), tokens.location())
        block: list[Instruction] = []
        ended: list[str] = []
        for line in filter(None, lines):
            if line.startswith("    #"):
                if declared := _DECLARE.search(line):
                    function.variables.setdefault(declared[1], declared[2])
            elif not line.startswith(" "):
                block = function.blocks[f"%{line.partition(':')[0]}"] = []
            elif end := _LIFETIME_END.search(line):
                ended.append(end[1])
            else:
                block.append(Tokens(self, line).instruction())
                if ended:
                    function.ends[block[-1]], ended = ended, []
        return function


class Tokens:
    """One line. Attributes and most flags are passed over, since they do not change what unoptimised code does."""

    def __init__(self, module: Module, line: str) -> None:
        self._module = module
        self._tokens: list[str] = _TOKEN.findall(line)
        self._at = 0

    def take(self) -> str:
        self._at += 1
        return self._tokens[self._at - 1]

    def _accept(self, token: str) -> bool:
        found = self._at < len(self._tokens) and self._tokens[self._at] == token
        self._at += found
        return found

    def skip_past(self, token: str) -> None:
        self._at = self._tokens.index(token, self._at) + 1

    def _skip_attribute(self) -> None:
        if self.take() == "align":
            self._at += 1
        elif self._accept("("):
            self.skip_past(")")

    def location(self) -> str:
        return self._tokens[self._tokens.index("!dbg") + 1] if "!dbg" in self._tokens else ""

    def type(self) -> Type:
        while not _TYPE_START.match(self._tokens[self._at]):
            self._skip_attribute()
        word = self.take()
        if word == "ptr":
            if not self._accept("addrspace"):
                return pointer()
            self._at += 3
            return pointer(int(self._tokens[self._at - 2]))
        if word[0] == "i":
            return integer(int(word[1:]))
        if word[0] == "%":
            return self._module.named_type(word)
        if word in _FLOAT_BYTES:
            return floating(word)
        if word == "[":
            count, element = int(self.take()), self.type()
            self._at += 1
            if element.space == ir.LIBRARY_OBJECT:
                return Type("object", "object", count * element.size, element.alignment)
            return Type("array", "array", count * element.size, element.alignment, parts=(element,))
        if word in ("{", "<{"):
            return self._struct(packed=word == "<{")
        if word == "void":
            return VOID
        raise Unreadable("the vector types of a host's compiler" if word == "<" else "floats of 128 bits")

    def _struct(self, packed: bool) -> Type:
        parts, offsets, end, alignment = [], [], 0, 1
        while not self._accept("}>" if packed else "}"):
            parts.append(part := self.type())
            self._accept(",")
            if not packed:
                end, alignment = end + -end % part.alignment, max(alignment, part.alignment)
            offsets.append(end)
            end += part.size
        if len(parts) == 1 and parts[0].kind == "object":
            return parts[0]
        return Type("struct", "struct", end + -end % alignment, alignment, parts=tuple(parts), offsets=tuple(offsets))

    def operand(self) -> Operand:
        return self.value(self.type())

    def value(self, type_: Type) -> Operand:
        while True:
            word = self._tokens[self._at]
            if word[0].isalpha() and word not in _WORDS and word not in _EXPRESSIONS and not word.startswith('c"'):
                self._skip_attribute()
                continue
            self._at += 1
            if word[0] == "%":
                return ir.Local(type_, word)
            if word[0] == "@":
                return ir.Global(type_, word[1:])
            if word in _EXPRESSIONS:
                return self._expression(word, type_)
            return Constant(type_, self._constant(word, type_))

    def _constant(self, word: str, type_: Type) -> object:
        if word in _WORDS:
            return _WORDS[word]
        if word[0] == "c":
            return unescaped(word[2:-1])
        if word in ("[", "{", "<{"):
            return self._operands({"[": "]", "{": "}", "<{": "}>"}[word])
        if type_.kind == "int":
            return int(word)
        if word.startswith(("0xH", "0xR")):
            return int(word[3:], 16)
        bits = int(word, 16) if word.startswith("0x") else int.from_bytes(struct.pack("<d", float(word)), "little")
        return bits if type_.name == "double" else _single(bits)

    def _operands(self, closer: str) -> list[Operand]:
        found = []
        while not self._accept(closer):
            found.append(self.operand())
            self._accept(",")
        return found

    def _expression(self, opcode: str, type_: Type) -> Instruction:
        while not self._accept("("):
            if self.take() == "inrange":
                self.skip_past(")")
        if opcode == "getelementptr":
            indexed = self.type()
            return Instruction(opcode, type_, self._operands(")"), indexed)
        if opcode in BINARY:
            return Instruction(opcode, type_, self._operands(")"))
        operand = self.operand()
        self.type()
        self._at += 1
        return Instruction(opcode, type_, [operand])

    def parameters(self) -> list[ir.Parameter]:
        found = []
        while not self._accept(")"):
            if self._accept("..."):
                raise Unreadable("a function with C's variable arguments")
            type_, copied, is_result = self.type(), None, False
            while (word := self.take())[0] != "%":
                if self._accept("("):
                    copied, is_result = self.type() if word == "byval" else copied, is_result or word == "sret"
                    self.skip_past(")")
            found.append(ir.Parameter(type_, word, copied, is_result))
            self._accept(",")
        return found

    def instruction(self) -> Instruction:
        name = ""
        if self._tokens[1:2] == ["="]:
            name, self._at = self._tokens[0], 2
        self._accept("tail")
        opcode = self.take()
        made = self._operation(opcode) if opcode not in ("br", "switch", "ret", "unreachable") else self._jump(opcode)
        made.name, made.location, made.volatile = name, self.location(), "volatile" in self._tokens
        return made

    def _operation(self, opcode: str) -> Instruction:
        if opcode == "load":
            return Instruction(opcode, self.type(), [self.operand()], self._alignment())
        if opcode == "store":
            return Instruction(opcode, VOID, [self.operand(), self.operand()], self._alignment())
        if opcode == "call":
            return self._call()
        if opcode == "alloca":
            allocated = self.type()
            if self._accept(",") and self.take() != "align":
                raise Unreadable("an array whose length is not a constant")
            return Instruction(opcode, pointer(), [], allocated)
        if opcode == "getelementptr":
            indexed, operands = self.type(), []
            while self._accept(",") and self._tokens[self._at][0] != "!":
                operands.append(self.operand())
            return Instruction(opcode, operands[0].type, operands, indexed)
        if opcode in CASTS:
            operand = self.operand()
            return Instruction(opcode, self.type(), [operand])
        if opcode in BINARY or opcode in ("icmp", "fcmp"):
            predicate = None if opcode in BINARY else self.take()
            detail = ir.SIGNED if opcode in ("add", "sub", "mul") and ir.SIGNED in self._tokens else predicate
            left = self.operand()
            self._at += 1
            return Instruction(opcode, integer(1) if predicate else left.type, [left, self.value(left.type)], detail)
        return self._rarer_operation(opcode)

    def _alignment(self) -> int:
        self.skip_past("align")
        return int(self.take())

    def _rarer_operation(self, opcode: str) -> Instruction:
        if opcode in ("fneg", "freeze"):
            operand = self.operand()
            return Instruction(opcode, operand.type, [operand])
        if opcode == "select":
            operands = [self.operand() for _ in range(3)]
            return Instruction(opcode, operands[1].type, operands)
        if opcode == "phi":
            type_, operands, labels = self.type(), [], []
            while self._accept("["):
                operands.append(self.value(type_))
                labels.append(self._tokens[self._at + 1])
                self._at += 3
                self._accept(",")
            return Instruction(opcode, type_, operands, labels)
        if opcode in ("extractvalue", "insertvalue"):
            operands = [self.operand() for _ in range(1 if opcode == "extractvalue" else 2)]
            part, offset = operands[0].type, 0
            while self._accept(",") and self._tokens[self._at].isdigit():
                part, distance = part.part(int(self.take()))
                offset += distance
            return Instruction(opcode, part if opcode == "extractvalue" else operands[0].type, operands, offset)
        return Instruction("unknown", VOID, [], f"what clang makes a '{opcode}' instruction of")

    def _call(self) -> Instruction:
        result = self.type()
        if self._accept("("):  # the type of a function with variable arguments
            self.skip_past("...")
            self._at += 1
        if self._accept("asm"):
            return Instruction("unknown", VOID, [], "inline assembly")
        callee = self.value(pointer())
        self._at += 1
        return Instruction("call", result, [callee, *self._operands(")")])

    def _jump(self, opcode: str) -> Instruction:
        labels = [self._tokens[at + 1] for at, word in enumerate(self._tokens) if word == "label"]
        operands = []
        if opcode == "switch":
            operands.append(self.operand())
            self.skip_past("[")
            for _ in labels[1:]:
                operands.append(self.operand())
                self._at += 3
        elif len(labels) == 2 or (opcode == "ret" and not self._accept("void")):
            operands.append(self.operand())
        return Instruction(opcode, VOID, operands, labels)


def _single(double: int) -> int:
    """The bits of a float that the IR writes as a double. By hand for a NaN, whose payload a conversion may change."""
    if double >> 52 & 0x7FF == 0x7FF:
        return double >> 63 << 31 | 0xFF << 23 | double >> 29 & 0x7FFFFF
    return int.from_bytes(struct.pack("<f", struct.unpack("<d", double.to_bytes(8, "little"))[0]), "little")
