"""The two executors give the same bytes or the same error. NPURIG_EXAMPLES sets how many programs are tried."""

import os
import random

import numpy as np
import pytest

from npurig_emulator.ascendc.hardware.iterations import Affine, Batch, Split, Sweep, Unbatchable
from npurig_emulator.ascendc.translate.batched.state import Guess

EXAMPLES = int(os.environ.get("NPURIG_EXAMPLES", "40"))
PRELUDE = """__simd_callee__ void twice(RegTensor<T>& to, RegTensor<T> from, MaskReg& m) { Add(to, from, from, m); }
    __simd_callee__ uint32_t next(uint32_t& at, uint32_t by) { at += by; return at - by; }""".replace("\n", "")


@pytest.fixture
def batches(monkeypatch):
    """The number of iterations of each batch that was kept."""
    sizes, settle = [], Guess.settle

    def settle_and_count(guess, core, batch):
        settle(guess, core, batch)
        sizes.append(batch.iterations)

    monkeypatch.setattr(Guess, "settle", settle_and_count)
    return sizes


class Writer:
    """Random loops. A tame one keeps its iterations apart. Others share registers, bytes or scalars, or do anything."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.vice = ("", "registers", "bytes", "scalars", "anything")[seed % 5]
        self.fresh, self.stores = ["a"], 0

    def pick(self, tame, wild=(), vice=None):
        chance = 0.6 if vice == self.vice else 0.2 if self.vice == "anything" else 0.01
        return self.random.choice(wild if wild and self.random.random() < chance else tame)

    def source(self):
        return self.pick(self.fresh, "abc", "registers")

    def target(self):
        self.fresh.append(self.pick("abc"))
        return self.fresh[-1]

    def mask(self):
        return self.pick(["m", "m", "all"], ["picked", "third"], "registers")

    def offset(self):
        wild = ["0", "i * 8", "i * 32", "i * 64 + 8", "i * 64 + 64", "i * 4", "i / 2 * 64", "i % 3 * 64", "i * i * 8"]
        if self.vice == "bytes":
            return self.pick(["i * 64", "i * 64 + 8", "i * 64 + 64", "i * 64 + 128"])
        return self.pick(["i * 64", "i * 64", "(i << 6)", "at", "(last - i) * 64"], wild)

    def load(self):
        base = "y" if self.vice == "bytes" else self.pick(["x"], ["y", "y", "scratch"])
        where, mask, to = f"{base} + {self.offset()}", self.mask(), self.target()
        dist = self.pick(["BRC_B32", "E2B_B32", "BLK", "UNPACK_B32", "US_B16"], ["DS_B16"])
        return self.pick(
            [
                *[f"LoadAlign({to}, {where});"] * 4,
                f"LoadAlign<T, LoadDist::DIST_{dist}>({to}, {where});",
                f"LoadAlign<T, UPDATE>({to}, p, {self.pick([0, 8], [64, -8, 1])});",
                f"LoadAlign({to}, {base}, CreateAddrReg<T>(i, 64));",
                f"LoadAlign<T, BLOCKS>({to}, {where}, {self.pick([0, 1], [2])}, {mask});",
                f"LoadUnAlign({to}, in, stream, {self.pick([3, 17], [70])});",
                f"Load({to}, {base} + i * 13);",
                f"LoadAlign(index, z + i * 64); Gather({to}, {base}, index, {mask});",
                f"LoadAlign(pair, (__ubuf__ uint64_t*)x + i * 16); Move({to}, (RegTensor<T>&)pair.reg[1], {mask});",
            ]
        )

    def compute(self):
        left, right, mask, to = self.source(), self.source(), self.mask(), self.target()
        return self.pick(
            [
                f"{self.pick(['Add', 'Sub', 'Mul', 'Div', 'Max', 'Min'])}({to}, {left}, {right}, {mask});",
                f"{self.pick(['Exp', 'Ln', 'Sqrt', 'Abs', 'Relu', 'Neg'])}({to}, {left}, {mask});",
                f"{self.pick(['Adds', 'Muls', 'Maxs'])}({to}, {left}, {self.pick(['0.3f'], ['(T)i'])}, {mask});",
                f"Compare<T, CMPMODE::LT>(picked, {left}, {right}, {mask}); Select({to}, {left}, {right}, picked);",
                f"Reduce<ReduceType::{self.pick(['SUM', 'MAX'])}>({to}, {left}, {mask});",
                f"ReduceDataBlock<ReduceType::SUM>({to}, {left}, {mask});",
                f"Arange((RegTensor<int32_t>&){to}, (int32_t)i * 64 - 200);",
                f"Duplicate((RegTensor<int32_t>&){to}, (int32_t)at, {mask});",
                f"{{ RegTensor<half> h; Cast<half, T, narrow>(h, {left}, {mask});"
                f" Cast<T, half, wide>({to}, h, {mask}); }}",
                f"{{ RegTensor<T> other; Interleave({to}, other, {left}, {right}); }}",
                f"twice({to}, {left}, {mask});",
                f"{to} = {left};",
            ],
            [
                f"Add<T, MaskMergeMode::MERGING>({to}, {left}, {right}, {mask});",
                f"MulAddDst({to}, {left}, {right}, m);",
            ],
        )

    def store(self):
        self.stores += 1
        base = self.pick([f"y + {self.stores % 4 * 1024}"], ["y + 1024", "y", "x", "scratch"])
        base = "y" if self.vice == "bytes" else base
        where, value, mask = f"{base} + {self.offset()}", self.source(), self.mask()
        return self.pick(
            [
                *[f"StoreAlign({where}, {value}, {mask});"] * 4,
                f"StoreAlign<T, StoreDist::DIST_PACK_B32>({where}, {value}, {mask});",
                f"StoreAlign<T, StoreDist::DIST_FIRST_ELEMENT_B32>({base} + i, {value}, {mask});",
                f"StoreAlign<T, BLOCKS>({where}, {value}, {self.pick([1], [0, 2])}, {mask});",
                f"StoreUnAlign(q, {value}, out, {self.pick([5, 8], [0, 64])});",
                f"Store({base} + i * 11, {value}, {self.pick([11], [12])});",
                f"LoadAlign(index, z + i * 64); Scatter({base}, {value}, index, {mask});",
                f"StoreAlign({base} + i * 8, picked);",
                f"StoreAlign({where}, {value}, m); {self.barrier(['STORE LOAD'])} LoadAlign({self.target()}, {where});",
            ]
        )

    def barrier(self, pairs=("STORE LOAD", "LOAD STORE", "STORE STORE", "ALL ALL")):
        return "LocalMemBar<MemType::VEC_{}, MemType::VEC_{}>();".format(*self.pick(pairs).split())

    def statement(self):
        text = self.pick([self.load, self.compute, self.compute, self.store], [self.barrier])()
        return self.pick(
            [text], [text, text, f"if (i {self.pick(['< 5', '!= 6', '== 1', '>= last', '& 1'])}) {{ {text} }}"]
        )

    def loop(self):
        self.fresh = []
        lines = [self.load(), *(self.statement() for _ in range(self.random.randrange(5))), self.store()]
        if self.vice == "bytes":
            lines = [f"{line} {self.barrier(['ALL ALL'])}" for line in lines]
        uneven = ["at += 8;", "at = walked; walked += i * 8;", "at = walked += 8; walked += i > 3 ? 8 : 0;", ""]
        step = self.pick(["at = i * 64;", "at = next(walked, 64);"], uneven, "scalars")
        head = self.pick(["uint16_t i = 0; i <= last; ++i"], ["int32_t i = last; i >= 0; i -= 2"])
        return [f"left = n; walked = 0; for ({head}) {{ m = UpdateMask<T>(left); {step}", *lines, "}"]

    def body(self):
        lines = [
            "static constexpr CastTrait narrow = {RegLayout::ZERO, SatMode::NO_SAT, MaskMergeMode::ZEROING,"
            " RoundMode::CAST_RINT}, wide = {RegLayout::ZERO, SatMode::UNKNOWN, MaskMergeMode::ZEROING};",
            "RegTensor<uint64_t, RegTraitNumTwo> pair; uint32_t left, at = 0, walked; uint16_t last = (n - 1) / 64;",
            "MaskReg picked = all, third = CreateMask<T, MaskPattern::M3>(); auto p = x, stream = x + 1, q = y + 4099;",
            "Duplicate(a, 1.5f); Duplicate(b, -2.5f); Duplicate(c, 0.0f); LoadUnAlignPre(in, stream);",
            *self.loop(),
        ]
        if self.vice == "anything" or self.random.random() < 0.2:
            lines += [self.pick([self.barrier(["ALL ALL"]), self.barrier(), ""]), *self.loop()]
        # What the loops leave behind counts too: registers, scalars, and what is ordered before what.
        lines += ["StoreUnAlignPost(q, out, 0);", "uint16_t i = n % (last + 1);"]
        lines += [self.pick([self.barrier(["ALL ALL"])], [""]), self.statement()]
        lines += [f"StoreAlign(y + {5120 + 64 * at}, {name}, m);" for at, name in enumerate("abc")]
        return "\n".join([*lines, "y[5400] = at + left + walked + (p - x) + (stream - x) + (q - y);"])


def data(rng, size):
    values = rng.normal(0, 3, size).astype(np.float32)
    odd = np.array([0, 1 << 31, 1, 0x7F800000, 0xFF800000, 0x7FC00001, 0xFFC12345, 0x7F7FFFFF], np.uint32)
    values[rng.integers(0, size, size // 10)] = rng.choice(odd, size // 10).view(np.float32)
    return values


def test_random_programs_run_alike(vector_function, batches):
    endings, batched = set(), 0
    for seed in range(EXAMPLES):
        rng, body = np.random.default_rng(seed), Writer(seed).body()
        function = vector_function(body, np.dtype("f4"), np.dtype("u4"), PRELUDE, scratch=4096)
        batches.clear()
        for n in rng.integers(260, 960, 3).tolist():
            size = int(rng.choice([n + -n % 8, 1280, 1280]))
            order = rng.permutation(960).astype(np.uint32) % int(rng.choice([n, 960, 960]))
            reference, fast = function.outcomes(data(rng, size), data(rng, 5408), order, n)
            assert repr(fast) == repr(reference), f"seed {seed}, n = {n}:\n{body}"
            endings.add(getattr(reference, "kind", type(reference)))
        batched += bool(batches)
    assert batched > EXAMPLES // 3
    assert endings == {bytes, "out-of-bounds", "misaligned", "uninitialized", "missing-barrier"}


class CarryingWriter(Writer):
    """Loops that leave `b`, `c` and `index` for the next iteration. Nothing orders the stores that follow them."""

    def __init__(self, seed):
        super().__init__(seed)
        self.vice = ""

    def update(self):
        to, other = self.random.sample("bc", 2)
        mask, fold = self.pick(["all", "all", "m", "third"]), self.pick(["Add", "Max", "Min"])
        return self.pick(
            [
                *[f"{fold}({to}, {to}, a, {mask});"] * 3,
                f"{fold}<T, MaskMergeMode::MERGING>({to}, a, {to}, {mask});",
                f"LoadAlign(a, y + 2048 + i * 64); {fold}({to}, {to}, a, all);",
                f"for (uint16_t j = 0; j < 2; ++j) {{ Load(a, x + i * 16 + j * 8); {fold}({to}, {to}, a, all); }}",
                f"MulAddDst({to}, a, a, {mask});",
                f"Muls({to}, {to}, 0.5f, {mask}); Sub({to}, {self.pick([f'a, {to}', f'{to}, a'])}, all);",
                f"Sub(t, a, {to}, all); Axpy({to}, t, 0.25f, all); MulAddDst({other}, t, t, {mask});",
                f"Compare<T, CMPMODE::GT>(picked, a, {to}, {mask}); Select({to}, a, {to}, picked);",
                f"Reduce<ReduceType::SUM>(t, a, m); twice({to}, {to}, all); Add({to}, {to}, t, all);",
                f"Adds((RegTensor<int32_t>&){to}, (RegTensor<int32_t>&){to}, (int32_t)i, all);",
                f"Adds(index, index, 7, all); Gather(t, x, index, {mask}); Add({to}, {to}, t, all);",
                f"Add({to}, {to}, {other}, all); {other} = a;",
                f"t = {to}; {to} = {other}; {other} = t;",
                f"Neg(t, {to}, all); Add({to}, {to}, a, all);",
                f"StoreAlign(y + {self.pick([0, 1024, 2048])} + i * 64, {to}, m);",
            ]
        )

    def body(self):
        first = self.pick(["Duplicate(b, 0.5f);", "LoadAlign(b, y + 4096);"], ["LoadAlign(b, scratch);", ""])
        places = ["x", "y + 2048", "x + last * 64 - 64", "x + last * 64 - 128", "y + 4096", *["y + 4224"] * 5]
        lines = [
            "RegTensor<T> t; MaskReg picked, third = CreateMask<T, MaskPattern::M3>(); uint16_t last = (n - 1) / 64;",
            f"{first} Duplicate(c, -0.0f); Duplicate(t, 1.0f); Arange((RegTensor<int32_t>&)index, 0);",
            "uint32_t left = n; for (uint16_t i = 0; i <= last; ++i) { m = UpdateMask<T>(left);",
            "LoadAlign(a, x + i * 64);",
            *(self.update() for _ in range(self.random.randint(1, 3))),
            "}",
            f"StoreAlign({self.pick(places)}, {self.pick('bct')}, all);",
        ]
        return "\n".join([*lines, *(f"StoreAlign(y + {5120 + 64 * at}, {to}, all);" for at, to in enumerate("bct"))])


def test_random_reductions_run_alike(vector_function, batches):
    endings, batched = set(), 0
    for seed in range(EXAMPLES):
        rng, body = np.random.default_rng(seed), CarryingWriter(seed).body()
        function = vector_function(body, np.dtype("f4"), np.dtype("u4"), PRELUDE)
        batches.clear()
        for n in (int(rng.integers(800, 1024)), 1024, 896):
            x = data(rng, n + -n % 8) if rng.random() < 0.5 else rng.normal(0, 3, 1024).astype(np.float32)
            reference, fast = function.outcomes(x, data(rng, 5408), np.zeros(8, np.uint32), n)
            assert repr(fast) == repr(reference), f"seed {seed}, n = {n}:\n{body}"
            endings.add(getattr(reference, "kind", type(reference)))
        batched += bool(batches)
    assert batched > EXAMPLES // 2
    assert endings >= {bytes, "out-of-bounds", "missing-barrier"}


@pytest.mark.parametrize(
    ("iteration", "behind"),
    [
        ("LoadAlign(a, x + i * 64); Add(c, c, a, all);", 0),
        ("Neg(c, b, all); LoadAlign(a, x + i * 64); Add(b, b, a, all);", 1),
        ("Add(c, c, b, all); LoadAlign(b, x + i * 64);", 1),
        ("Add(c, c, b, all); Neg(b, a, all); LoadAlign(a, x + i * 64);", 2),
    ],
)
@pytest.mark.parametrize("late", [0, 1])
def test_a_carried_register_waits_for_the_loads_of_earlier_iterations_only(vector_function, iteration, behind, late):
    """`c` is some iterations behind, so it may overwrite all that was loaded but by those."""
    loop = f"Duplicate(a, 0.0f); b = a; c = a; for (uint16_t i = 0; i < 20; ++i) {{ {iteration} }}"
    body = f"{loop} StoreAlign(x + {19 - behind + late} * 64, c, all);"
    function, ones = vector_function(body, np.dtype("f4"), np.dtype("u4")), np.ones(1344, np.float32)
    reference, fast = function.outcomes(ones, ones, np.zeros(8, np.uint32), 0)
    assert repr(fast) == repr(reference)
    assert getattr(reference, "kind", None) == ("missing-barrier" if late and behind else None)


ROW = """Duplicate(c, 0.0f); for (uint16_t j = 0; j < 2; ++j) { LoadAlign(a, x + i * 128 + j * 64); Add(c, c, a, all); }
    StoreAlign(y + i * 64, c, all);"""


@pytest.mark.parametrize(
    ("iteration", "sizes"),
    [
        ("m = UpdateMask<T>(n); LoadAlign(a, x + i * 64); StoreAlign(y + i * 64, a, m);", [10]),
        ("LoadAlign(a, x); twice(b, a, all); StoreAlign<T, UPDATE>(x, b, 64, all);", [11]),
        ("LoadUnAlign(a, in, x, 9); StoreUnAlign(y, a, out, 9);", [10]),
        ("LoadAlign(a, x); if (i < 6) Neg(a, a, all); StoreAlign(y + i * 64, a, all);", [5, 6]),
        (ROW, [11]),
        ("LoadAlign(a, x + i * 64); Add(c, c, a, all);", [10]),
        ("LoadAlign(a, x + i * 64); Sub(b, a, c, all); Axpy(c, b, 0.1f, all); StoreAlign(y + i * 64, c, all);", [10]),
        ("LoadAlign(a, x + i * 64); Mul(c, c, a, all); Adds(c, c, 1.0f, all);", [10]),
        ("LoadAlign(a, x + i * 64); LoadAlign(b, x + 8); Mul(a, a, b, all); StoreAlign(y + i * 64, a, all);", [11]),
        ("LoadAlign(a, x + i * 64); Add(c, c, a, all); LocalMemBar<MemType::VEC_ALL, MemType::VEC_ALL>();", []),
        ("LoadAlign(a, y + i * 64); StoreAlign(y + i * 64 + 64, a, all);", []),
    ],
)
def test_which_loops_are_batched(vf, batches, iteration, sizes):
    body = f"Duplicate(c, 0.0f); LoadUnAlignPre(in, x); for (uint16_t i = 0; i < 12; ++i) {{ {iteration} }}"
    vf(f"{body} StoreUnAlignPost(y, out, 0);", np.arange(2048, dtype=np.float32), n=750, prelude=PRELUDE)
    assert batches == sizes


OPERATIONS = ["v + c", "c - v", "v * c", "v // c", "v % c", "v >> 2", "v & 15", "v < c", "v <= c", "c < v", "v >= c"]


@pytest.mark.parametrize("operation", [*OPERATIONS, "v == c", "v != c", "bool(v)", "-v << 1", "min(v, c)"])
def test_an_affine_integer_answers_as_each_of_its_values_would(operation):
    compute, rng, answered = eval(f"lambda v, c: {operation}"), random.Random(0), 0
    for _ in range(400):
        start, step, c, iterations = rng.randint(-40, 40), rng.choice([-8, -3, -1, 1, 2, 16]), rng.randint(1, 20), 9
        while iterations > 1:
            try:
                answer = compute(Affine(start, step, Batch(iterations)), c)
                break
            except Split as split:
                iterations = min(split.iterations, iterations - 1)
        answered += iterations > 1
        for iteration in range(iterations if iterations > 1 else 0):
            assert (answer.at(iteration) if isinstance(answer, Affine) else answer) == compute(
                start + step * iteration, c
            )
    assert answered > 100


def test_no_store_is_admitted_that_another_turn_reads_later():
    rng, admitted = random.Random(0), 0
    for _ in range(3000):
        batch, step = Batch(rng.randint(3, 6)), rng.choice([-4, -3, 3, 4])
        first, second = (Sweep(rng.randint(20, 40), rng.randint(1, 6), step, rng.random() < 0.5) for _ in range(2))
        try:
            batch.admit(first)
            batch.admit(second)
        except Unbatchable:
            continue
        admitted += 1
        spans = [
            [set(range(s.start + step * t, s.start + step * t + s.size)) for t in range(batch.iterations)]
            for s in (first, second)
        ]
        # In order, the second instruction of an iteration comes before the first of each later iteration.
        swapped = any(
            spans[0][later] & spans[1][iteration] for later in range(batch.iterations) for iteration in range(later)
        )
        assert not (swapped and (first.writes or second.writes))
    assert admitted > 500
