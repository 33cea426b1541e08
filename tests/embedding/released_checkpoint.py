"""Makes `released_v1.npz`. It was run with commit f64e5ba, and the tests run it again to know what the file holds."""

import sys

import numpy as np

import npurig
from npurig.embedding import AdamW, HashTable, save_checkpoint

SETTINGS = {
    "clicks": {"capacity": 64, "dim": 3, "seed": 7, "min_used_times": 2, "max_cold_secs": 60},
    "用户": {"capacity": 64, "dim": 8, "seed": 1, "init_range": (-1.0, 2.0)},
    "untrained": {"capacity": 64, "dim": 1, "seed": 2},
    "empty": {"capacity": 4, "dim": 2, "seed": 3},
}
KEYS = np.int64([-(2**63), -7, 0, 1, 2, 3, 42, 2**63 - 1])


def new_tables(device, ranks):
    return [HashTable(device, name=name, ranks=ranks, clock=lambda: 1000, **each) for name, each in SETTINGS.items()]


def step(tables):
    for table, start in zip(tables, ("textbook", "recsdk"), strict=False):
        AdamW(start=start).apply(table, KEYS, table.lookup(KEYS) - 1)


def trained_tables(device):
    tables = new_tables(device, ranks=3)
    tables[0].lookup([99])  # counted by the filter, and not admitted
    tables[2].lookup(KEYS)
    for _ in range(3):
        step(tables)
    return tables


if __name__ == "__main__":
    with npurig.open_device("emulator", soc="950") as device:
        save_checkpoint(sys.argv[1], trained_tables(device))
