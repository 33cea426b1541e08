"""assert_close against numpy.testing on arrays that pass: CPU time (best of 3) and peak memory."""

import time
import tracemalloc
from functools import partial

import numpy as np

from npurig.compare import assert_close


def measure(call):
    times = []
    for _ in range(3):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times), peak / 2**20


print("| Elements | Type | Rule | ms | numpy ms | Speed-up | MiB | numpy MiB |\n" + "|---" * 8 + "|")
for size in (1_600_000, 16_000_000):
    golden = np.random.default_rng(0).uniform(1, 2, size)
    for dtype in ("float16", "float32"):
        actual = golden.astype(dtype)
        copy = actual.copy()
        equal = measure(partial(np.testing.assert_array_equal, actual, copy))
        close = measure(partial(np.testing.assert_allclose, actual, golden, rtol=1e-3))
        for rule in ("exact", "ulp:1", "mixed", "mere-mare", "thousandth", "rtol=1e-3"):
            expected, (peer_time, peer_peak) = (copy, equal) if rule == "exact" else (golden, close)
            spent, peak = measure(partial(assert_close, actual, expected, rule))
            print(
                f"| {size:,} | {dtype} | `{rule}` | {spent * 1e3:.0f} | {peer_time * 1e3:.0f} "
                f"| {peer_time / spent:.1f} | {peak:.1f} | {peer_peak:.0f} |"
            )
