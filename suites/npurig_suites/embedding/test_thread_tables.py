"""Lookup and insertion by SIMT kernels of our own, in Ascend's bucket layout. They need no operator package.

Colliding keys land where the schedule puts them, so the kernels reach the buckets only through the handle, and give
only what every order gives.
"""

import struct
from collections import Counter

import numpy as np
import pytest

from npurig import Out
from npurig_suites.embedding import references
from npurig_suites.embedding.inputs import assert_same_bits
from npurig_suites.embedding.operators import Table

pytestmark = pytest.mark.npu_needs("register-api")

SOURCE = """
#include "kernel_operator.h"

struct Bucket { int64_t key, uses; int32_t ready, flags; };  // a row of floats follows
constexpr int32_t TAKEN = 1 << 24;
constexpr uint32_t THREADS = 32, LANES = 4;

__simt_callee__ __aicore__ inline uint32_t Turned(uint32_t word, int by) { return word << by | word >> (32 - by); }

__simt_callee__ __aicore__ inline uint32_t Home(uint64_t key, uint32_t capacity)
{
    uint32_t state = 0;
    for (int shift = 0; shift < 64; shift += 32) {
        state = Turned(state ^ Turned(uint32_t(key >> shift) * 0xCC9E2D51u, 15) * 0x1B873593u, 13) * 5 + 0xE6546B64u;
    }
    state ^= 8;
    state = (state ^ state >> 16) * 0x85EBCA6Bu;
    state = (state ^ state >> 13) * 0xC2B2AE35u;
    return (state ^ state >> 16) % capacity;
}

__simt_callee__ __aicore__ inline __gm__ Bucket* At(__gm__ int64_t* record, uint32_t dim, uint32_t index)
{
    return (__gm__ Bucket*)((__gm__ uint8_t*)record[0] + index * (sizeof(Bucket) + (dim + dim % 2) * sizeof(float)));
}

__simt_vf__ __aicore__ LAUNCH_BOUND(THREADS) inline void Insert(__gm__ int64_t* record, uint32_t capacity, uint32_t dim,
    uint32_t first, uint32_t step, __gm__ int64_t* keys, uint32_t count, __gm__ float* rows)
{
    for (uint32_t i = first + AscendC::Simt::GetThreadIdx(); i < count; i += step) {
        for (uint32_t tried = 0, home = Home(keys[i], capacity); tried < capacity; tried++) {
            __gm__ Bucket* bucket = At(record, dim, (home + tried) % capacity);
            if (AscendC::Simt::AtomicCas(&bucket->flags, 0, TAKEN) == 0) {
                bucket->key = keys[i];
                for (uint32_t j = 0; j < dim; j++) ((__gm__ float*)(bucket + 1))[j] = rows[i * dim + j];
                AscendC::Simt::ThreadFence();
                *(__gm__ volatile int32_t*)&bucket->ready = 1;
                AscendC::Simt::AtomicAdd(record + 2, int64_t(1));
            }
            while (*(__gm__ volatile int32_t*)&bucket->ready != 1) {}
            if (*(__gm__ volatile int64_t*)&bucket->key == keys[i]) {
                AscendC::Simt::AtomicAdd(&bucket->uses, int64_t(1));
                break;
            }
        }
    }
}

// The first of each key's lanes probes, and all of them copy the row. A key that is absent has no uses, and zeros.
__simt_vf__ __aicore__ LAUNCH_BOUND(THREADS) inline void Find(__gm__ int64_t* record, uint32_t capacity, uint32_t dim,
    uint32_t first, uint32_t step, __gm__ int64_t* keys, uint32_t count, __gm__ float* rows, __gm__ int64_t* uses)
{
    uint32_t lane = AscendC::Simt::GetThreadIdx<0>();
    for (uint32_t i = first + AscendC::Simt::GetThreadIdx<1>(); i < count; i += step) {
        int32_t found = -1;
        for (uint32_t tried = 0, home = Home(keys[i], capacity); lane == 0 && tried < capacity; tried++) {
            __gm__ Bucket* bucket = At(record, dim, (home + tried) % capacity);
            if (bucket->flags != 0 && bucket->key == keys[i]) found = (home + tried) % capacity;
            if (bucket->flags == 0 || found >= 0) break;
        }
        found = AscendC::Simt::WarpShflSync(found, 0, LANES);
        __gm__ Bucket* bucket = At(record, dim, found < 0 ? 0 : found);
        if (lane == 0) uses[i] = found < 0 ? 0 : bucket->uses;
        __gm__ float* row = (__gm__ float*)(bucket + 1);
        for (uint32_t j = lane; j < dim; j += LANES) rows[i * dim + j] = found < 0 ? 0 : row[j];
    }
}

extern "C" __global__ __vector__ void insert(
    __gm__ int64_t* handle, uint32_t capacity, uint32_t dim, __gm__ int64_t* keys, uint32_t count, __gm__ float* rows)
{
    uint32_t first = AscendC::GetBlockIdx() * THREADS, step = AscendC::GetBlockNum() * THREADS;
    AscendC::Simt::VF_CALL<Insert>(
        AscendC::Simt::Dim3{THREADS}, (__gm__ int64_t*)handle[0], capacity, dim, first, step, keys, count, rows);
}

extern "C" __global__ __vector__ void find(__gm__ int64_t* handle, uint32_t capacity, uint32_t dim,
    __gm__ int64_t* keys, uint32_t count, __gm__ float* rows, __gm__ int64_t* uses)
{
    constexpr uint32_t KEYS = THREADS / LANES;
    uint32_t first = AscendC::GetBlockIdx() * KEYS, step = AscendC::GetBlockNum() * KEYS;
    AscendC::Simt::VF_CALL<Find>(AscendC::Simt::Dim3{LANES, KEYS},
        (__gm__ int64_t*)handle[0], capacity, dim, first, step, keys, count, rows, uses);
}
"""
CORES = 3


def row_of(keys, dim):
    return np.float32([references.first_row(key, 7, dim) for key in keys])


def find(module, handle, capacity, dim, keys):
    sizes, results = (np.uint32(capacity), np.uint32(dim)), (Out((len(keys), dim), "float32"), Out(len(keys), "int64"))
    return module.run("find", handle, *sizes, np.int64(keys), np.uint32(len(keys)), *results, blocks=CORES)


class ThreadTable:
    def __init__(self, device, capacity, dim):
        self.module, self.capacity, self.dim = device.load(device.compile(SOURCE)), capacity, dim
        self.buckets = device.tensor(np.zeros((capacity, 24 + 4 * (dim + dim % 2)), np.uint8), label="buckets")
        self.record, self.handle = device.tensor(np.zeros(5, np.int64)), device.empty(1, "int64")
        self.record[:1].point_to(self.buckets)
        self.handle.point_to(self.record)

    def insert(self, keys):
        sizes, rows = (np.uint32(self.capacity), np.uint32(self.dim)), row_of(keys, self.dim)
        self.module.run("insert", self.handle, *sizes, np.int64(keys), np.uint32(len(keys)), rows, blocks=CORES)

    def size(self):
        return self.record[2:3].read().item()

    def check(self, inserted, absent):
        counts = Counter(np.int64(inserted).tolist())
        rows, uses = find(self.module, self.handle, self.capacity, self.dim, [*counts, *absent])
        assert (self.size(), uses.tolist()) == (len(counts), [*counts.values(), *[0] * len(absent)])
        assert_same_bits(rows[: len(counts)], row_of(counts, self.dim))
        assert not rows[len(counts) :].any()


@pytest.mark.parametrize("dim", [1, 24, 128])
def test_threads_insert_repeated_keys_once_and_find_them(device, rng, dim):
    table, keys = ThreadTable(device, 40, dim), references.drawn_keys(rng, "zipf", 150, 30)
    table.insert(keys[:100])
    table.insert(keys[100:])
    table.check(keys, absent=[12345, -1])


def test_threads_that_want_one_bucket_go_round_the_end_of_the_table(device):
    table, keys = ThreadTable(device, 16, 3), references.colliding_keys(13, 14, 16)
    table.insert(np.tile(keys[:12], 8))
    table.check(np.tile(keys[:12], 8), absent=keys[12:])


def test_threads_fill_a_table_and_then_give_up(device):
    table, keys = ThreadTable(device, len(references.EXTREME_KEYS), 2), references.EXTREME_KEYS
    table.insert(keys)
    table.insert([77, 78])
    table.check(keys, absent=[77, 78])


def test_threads_write_the_known_bucket_bytes(device):
    table = ThreadTable(device, 8, 2)
    table.insert([42, 42])
    head = struct.pack("<qqi", 42, 2, 1) + bytes([0, 0, 0, 1])
    assert table.buckets.read().tobytes() == bytes(6 * 32) + head + row_of([42], 2).tobytes() + bytes(32)


@pytest.mark.npu_needs("hash-table-operators")
def test_threads_find_what_the_operators_inserted(device, rng):
    table, keys = Table(device, rng.standard_normal((32, 5), np.float32)), references.distinct_keys(rng, 20)
    table.put(keys, expected := row_of(keys, 5), counters=3)
    rows, uses = find(device.load(device.compile(SOURCE)), table.handle, 32, 5, [*keys, 5])
    assert_same_bits(rows[:20], expected)
    assert uses.tolist() == [3] * 20 + [0]
