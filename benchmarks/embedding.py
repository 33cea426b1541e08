"""HashTable.lookup on the emulator against TensorFlow's tables, at high load, and in memory.

Run `python benchmarks/embedding.py [peers] [load] [memory] [growth] [lockstep]`. Times are CPU time, best of several.
"""

import multiprocessing
import os
import resource
import sys
import time

import numpy as np

import npurig
from npurig.embedding import HashTable

# numpy asks for huge pages by itself. This makes malloc do so for TensorFlow too.
HUGE_PAGES = "glibc.malloc.hugetlb=1"


def best_times(*functions, repeats=7):
    """They take turns, so that a busy moment hurts all alike."""
    times = [[] for _ in functions]
    for _ in range(repeats):
        for function, samples in zip(functions, times, strict=True):
            start = time.process_time()
            function()
            samples.append(time.process_time() - start)
    return [min(samples) for samples in times]


def filled_table(device, rng, capacity, dim, load):
    table = HashTable(device, capacity, dim)
    keys = rng.permutation(np.unique(rng.integers(1, 2**62, int(capacity * load))))
    for start in range(0, len(keys), 100_000):
        table.lookup(keys[start : start + 100_000])
    return table, keys


def compare_with_tensorflow(tf, rng, capacity, dim):
    with npurig.open_device() as device:
        table, keys = filled_table(device, rng, capacity, dim, 0.5)
        rows, absent = table.lookup(keys), tf.zeros(dim)
        buckets = 1 << capacity.bit_length()
        dense = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, absent, -1, -2, buckets)
        mutable = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, absent)
        for peer in (dense, mutable):
            peer.insert(tf.constant(keys), tf.constant(rows))
        draws = {"uniform": rng.integers(0, len(keys), 10**6), "zipf": (rng.zipf(1.05, 10**6) - 1) % len(keys)}
        for kind, picks in draws.items():
            batch = keys[picks]
            tensor = tf.constant(batch)
            assert np.array_equal(table.lookup(batch), dense.lookup(tensor).numpy())
            ours, by_dense, by_mutable = best_times(
                lambda batch=batch: table.lookup(batch),
                lambda tensor=tensor: dense.lookup(tensor),
                lambda tensor=tensor: mutable.lookup(tensor),
                repeats=4,
            )
            print(
                f"1M {kind} keys, {capacity:,} buckets, width {dim}: {ours * 1e3:.0f} ms, "
                f"{ours / by_dense:.2f} x DenseHashTable's time, {by_mutable / ours:.1f} x faster than MutableHashTable"
            )


def peers(rng, capacity=10**6, dims=(16, 64)):
    import tensorflow as tf

    for dim in dims:
        compare_with_tensorflow(tf, rng, capacity, dim)


def growth(rng):
    peers(rng, 10**7, [16])


def load(rng):
    with npurig.open_device() as device:
        tables = [filled_table(device, rng, 100_000, 16, fraction) for fraction in (0.5, 0.99)]
        lookups = [lambda table=table, batch=rng.choice(keys, 1024): table.lookup(batch) for table, keys in tables]  # noqa: B008
        half, nearly_full = best_times(*lookups, repeats=50)
    print(f"1,024 keys: {half * 1e3:.2f} ms at load 0.5, and {nearly_full / half:.1f} x that at load 0.99")


def measure_memory():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with npurig.open_device() as device:
        filled_table(device, np.random.default_rng(0), 10**7, 16, 0.5)
        peak = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024
    print(f"10M buckets of width 16, half full: peak memory is {peak / (88 * 10**7):.2f} x the device bytes")


def memory(rng):
    child = multiprocessing.get_context("fork").Process(target=measure_memory)
    child.start()
    child.join()


def lockstep(rng):
    with npurig.open_device(lockstep=True) as device:
        tables = [HashTable(device, capacity, 16) for capacity in (10**6, 10**7)]
        batch = rng.integers(0, 2**62, 256)
        small, large = best_times(*(lambda table=table: table.lookup(batch) for table in tables))
    print(f"256 keys in lockstep: {small * 1e3:.1f} ms in 1M buckets, and {large / small:.2f} x that in 10M")


if __name__ == "__main__":
    if os.environ.get("GLIBC_TUNABLES") != HUGE_PAGES:
        one_thread = {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1", "TF_CPP_MIN_LOG_LEVEL": "2"}
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | one_thread | {"GLIBC_TUNABLES": HUGE_PAGES})
    parts = {part.__name__: part for part in (memory, load, lockstep, peers, growth)}
    for name in sys.argv[1:] or parts:
        parts[name](np.random.default_rng(0))
