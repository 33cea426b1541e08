"""Random kernels, sound and faulty, give the same bytes and findings as numpy lanes and one thread at a time."""

import random

import numpy as np
import pytest

from npurig.device.chips import find_chip
from npurig.device.commands import Source
from npurig.device.errors import RigError
from npurig_emulator.ascendc.hardware.memory import Buffer
from npurig_emulator.ascendc.hardware.threads.launch import Geometry
from npurig_emulator.ascendc.program import Program
from npurig_emulator.ascendc.translate.threads.lanes import LaneCode

THREADS, BLOCKS, KERNELS = 40, 2, 40
HELPERS = """
struct Pair { int low; unsigned high; };
__aicore__ const int& smaller(const int& a, const int& b) { return b < a ? b : a; }
__aicore__ Pair swapped(Pair p) { if (p.low & 1) return {(int)(p.high >> 1), (unsigned)p.low}; return p; }
__aicore__ void bump(unsigned& u, int by) { for (int i = 0; i < (by & 3); i++) { if (u % 5 == 0) return; u += i; } }
constexpr short TABLE[4] = {3, -1, 400, 7};
"""
START = """int t = threadIdx.x, me = blockIdx.x * blockDim.x + t, a = in[me], own[4] = {};
unsigned u = me * 2654435761u; long wide = a; float f = a * 0.37f;
__ubuf__ int tile[40]; tile[t] = a; asc_syncthreads();"""
END = "out[me] = a + own[1]; out[80 + me] = u ^ wide ^ wide >> 32; out[160 + me] = f == f ? __float_as_int(f) : 0;"
SOUND = [
    "a = (a * 7 + {n}) % 1000;",
    "a = a / ({n} - 20) + a % 3 - (a >> 2);",
    "u = u * u + (u >> {n}) - (u << t % 32) + u / ({n} + 1);",
    "wide = (wide * -77777 + u) % 123456789012 / (1 + t);",
    "a = (signed char)u + (unsigned short)wide % 100;",
    "f = f * 0.5f + a - (f > {n} ? 1 / f : -f);",
    "f = (float)(half)(a * 0.1f) + (float)((bfloat16_t)f * (bfloat16_t)a) * 0.001f + u % 9;",
    "a = (int)fminf(fabsf(f), 99) + abs(a) % 9 + __builtin_popcount(u);",
    "f = sqrtf(u) + sinf(f) + __int2float_rz(u);",
    "a = smaller(a, t) + min(a, {n}) + (t > 3 && a < 5) + TABLE[u & 3];",
    "{{ Pair p = swapped({{a, u}}); u = p.high; a = p.low % 1000; }}",
    "bump(u, a);",
    "own[u & 3] = a; a = own[t & 3];",
    "((unsigned char*)&u)[t & 3] = a; wide += ((short*)&u)[1];",
    "a = in[u % 80];",
    "{{ const int* from = a & 1 ? in : own; a = from[2]; }}",
    "{{ Pair p = ((const Pair*)in)[u % 40]; u += p.high; }}",
    "out[me] = a; ((char*)(out + me))[1] = t; u += out[me];",
    "asc_atomic_add(out + 240 + u % 4, a); asc_atomic_max(out + 244, a);",
    "asc_atomic_add(out + 248 + asc_atomic_add(out + 246, 1) % 64, 1);",
    "asc_atomic_add((float*)out + 247, (float)(a % 9));",
    "u += asc_ballot(a & 1) + asc_activemask() + asc_any(a > 50);",
    "a = asc_reduce_add(a) % 1000; f = asc_reduce_add(f) / 64;",
    "switch (u % 5) {{ case 0: a++; case 1: u += 9; break; case 3: f = 1; break; default: a--; }}",
]
WHOLE_BLOCK = [
    "asc_syncthreads(); tile[t] = a; asc_syncthreads(); a = tile[(t + {n}) % 40];",
    "a = asc_shfl_xor(a, 1) + asc_shfl_down(t, {n}, 8);",
]
RISKY = [
    "a = in[me + {n}];",
    "a = 100 / (t - {n});",
    "a = a * 100000 * (t == {n} ? 100000 : 1) % 1000;",
    "u <<= t;",
    "a = (int)(f * 1e9f) % 10;",
    "tile[(t + {n}) % 40] = t;",
    "a = tile[t / 2]; tile[t] = me;",
    "out[t] = me;",
    "a = out[160 + me];",
    "a = out[240 + t % 4]; asc_atomic_add(out + 240, 1);",
    "if (me == 0) out[245] = {n}; else if (me == 79) a = out[245];",
    "{{ int late; if (t != {n}) late = 1; a += late; }}",
    "{{ int* kept; {{ int gone = 1; kept = &gone; }} if (t == {n}) *kept = 2; }}",
    "a = asc_shfl(a, {n});",
    "asc_syncthreads();",
    "own[t % 5] = 1;",
]


def statements(rng, depth):
    lines = []
    for _ in range(rng.randint(2, 5 - depth)):
        roll, n = rng.random(), rng.randint(1, 12)
        if roll < 0.15 and depth < 2:
            lines.append(f"if ((u + t) % {n + 1} < 2) {{ {statements(rng, depth + 1)} }} else {{ u++; }}")
        elif roll < 0.3 and depth < 2:
            leave = rng.choice(["continue", "break", "u--"])
            body = f"if ((u + i) % 3 == 0) {leave}; {statements(rng, depth + 1)}"
            lines.append(f"for (int i = 0; i < t % 4; i++) {{ {body} }}")
        else:
            lines.append(rng.choice(RISKY if roll > 0.9 else SOUND + ([] if depth else WHOLE_BLOCK * 2)).format(n=n))
    return "\n".join(lines)


def outcome(program, name):
    values = np.random.default_rng(0).integers(-99, 99, 80).astype(np.int32)
    source = Buffer("in", 1 << 40, values.view(np.uint8), np.ones(320, np.bool_), writable=False)
    out = Buffer("out", 2 << 40, np.zeros(1248, np.uint8), np.arange(1248) >= 960)
    try:
        program.kernel(name).launch([source, out], BLOCKS, geometry=Geometry((BLOCKS, 1, 1), (THREADS, 1, 1)))
    except RigError as error:
        return str(error)
    return out.data.tobytes(), out.defined.tobytes()


@pytest.mark.parametrize("seed", range(2))
def test_lanes_agree_with_one_thread_at_a_time(seed, monkeypatch):
    rng, ran, original = random.Random(seed), [], LaneCode.run
    monkeypatch.setattr(LaneCode, "run", lambda *given: ran.append(original(*given)) or ran[-1])
    bodies = [statements(rng, 0) for _ in range(KERNELS)]
    text = HELPERS + "".join(
        f"__global__ void k{number}(const int* in, int* out) {{ {START}\n{body}\n{END} }}\n"
        for number, body in enumerate(bodies)
    )
    source, findings = Source(text, options=("--enable-simt",)), 0
    fast, plain = (Program(source, find_chip("950"), batched=batched) for batched in (True, False))
    for number, body in enumerate(bodies):
        expected = outcome(plain, f"k{number}")
        assert outcome(fast, f"k{number}") == expected, body
        findings += isinstance(expected, str)
    assert KERNELS // 10 <= findings <= KERNELS // 2
    assert sum(each is not None for each in ran) >= 0.9 * BLOCKS * (KERNELS - findings)
