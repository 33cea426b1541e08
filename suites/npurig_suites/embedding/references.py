"""References for hash tables, in plain Python and float64, and keys that are hard on one."""

import itertools

import numpy as np

from npurig_suites.embedding.inputs import zipf_ids

EXTREME_KEYS = [0, 1, -1, -2, 2**31 - 1, 2**31, -(2**31), 2**32, 2**32 + 1, 2**53, 2**53 + 1, 2**63 - 1, -(2**63)]
_WORD = 0xFFFFFFFF


def murmur3(key):
    def rotate(word, bits):
        return (word << bits | word >> (32 - bits)) & _WORD

    state = 0
    for block in (int(key) & _WORD, int(key) >> 32 & _WORD):
        state ^= rotate(block * 0xCC9E2D51 & _WORD, 15) * 0x1B873593 & _WORD
        state = (rotate(state, 13) * 5 + 0xE6546B64) & _WORD
    state ^= 8
    state = (state ^ state >> 16) * 0x85EBCA6B & _WORD
    state = (state ^ state >> 13) * 0xC2B2AE35 & _WORD
    return state ^ state >> 16


def first_row(key, seed, dim, low=-0.05, high=0.05):
    """The top 24 bits of each draw from a SplitMix64 generator that the key and the seed start."""
    golden, words = 0x9E3779B97F4A7C15, 2**64

    def mixed(word):
        word %= words
        word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % words
        word = (word ^ word >> 27) * 0x94D049BB133111EB % words
        return word ^ word >> 31

    start = mixed(int(key) ^ mixed(seed + golden))
    return np.float32([low + (mixed(start + golden * n) >> 40) / 2**24 * (high - low) for n in range(1, dim + 1)])


def colliding_keys(count, home, capacity):
    return np.array(list(itertools.islice((k for k in itertools.count() if murmur3(k) % capacity == home), count)))


def occupied_buckets(keys, capacity):
    """Which buckets linear probing fills. It does not depend on the order of insertion."""
    taken = set()
    for key in set(np.ravel(keys).tolist()):
        bucket = murmur3(key) % capacity
        while bucket in taken:
            bucket = (bucket + 1) % capacity
        taken.add(bucket)
    return sorted(taken)


def distinct_keys(rng, count):
    return rng.permutation(np.unique(rng.integers(-(2**63), 2**63 - 1, count + 8)))[:count]


def drawn_keys(rng, kind, count, vocabulary):
    if kind == "extreme":
        return rng.choice(np.array(EXTREME_KEYS), count)
    ranks = {
        "uniform": lambda: rng.integers(0, vocabulary, count),
        "zipf": lambda: zipf_ids(rng, vocabulary, count),
        "one-key": lambda: np.zeros(count, int),
    }[kind]()
    return distinct_keys(rng, vocabulary)[ranks]


def adamw(row, m, v, gradient, powers, *, lr=0.01, decay=0.004, betas=(0.9, 0.999), epsilon=1e-6, largest_v=None):
    """Returns the new row, m and v. `powers` are those of this step."""
    row, m, v, gradient = (np.asarray(each, np.float64) for each in (row, m, v, gradient))
    m = betas[0] * m + (1 - betas[0]) * gradient
    v = betas[1] * v + (1 - betas[1]) * gradient**2
    under_root = v if largest_v is None else np.maximum(v, largest_v)
    step = m / (1 - powers[0]) / (np.sqrt(under_root / (1 - powers[1])) + epsilon)
    return row * (1 - lr * decay) - lr * step, m, v
