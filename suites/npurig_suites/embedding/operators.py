"""A table for calling the hash-table operators on."""

import numpy as np

from npurig.embedding import DeviceTable


class Table(DeviceTable):
    """Shorter spellings of the operators. Bucket i starts with row i of `samples`."""

    def __init__(self, device, samples):
        super().__init__(device, *samples.shape)
        self.ops, self.samples = device.ops, samples
        self.ops.hash_table_init(self.handle, samples, self.capacity, self.dim)

    def lookup(self, keys, **filters):
        return self.ops.hash_table_lookup_or_insert(self.handle, np.int64(keys), self.capacity, self.dim, **filters)

    def put(self, keys, rows, counters=0):
        counters, flags = np.full(len(keys), counters, np.uint64), np.zeros(len(keys), np.uint8)
        self.ops.hash_table_import(self.handle, [self.dim], [self.capacity], [keys], [counters], [flags], [rows])

    def export(self, size, mode="all"):
        return self.ops.hash_table_export(self.handle, [size], [self.dim], [self.capacity], mode)

    def evict(self, keys, samples=None, **options):
        self.ops.hash_table_evict(self.handle, np.int64(keys), samples, self.capacity, self.dim, **options)

    def adamw(self, keys, grad, m, v, powers, largest_v=None, **options):
        scalars = [np.array([each], m.dtype) for each in (*powers, 0.01, 0.004, 0.9, 0.999, 1e-6)]
        largest_v = np.zeros_like(m) if largest_v is None else largest_v
        return self.ops.hash_table_apply_adamw(
            self.handle, np.int64(keys), m, v, *scalars, grad, largest_v, self.dim, self.capacity, **options
        )

    def places(self):
        contents = self.inspect()
        return dict(zip(contents.keys.tolist(), contents.buckets.tolist(), strict=True))


def numbered(device, capacity):
    return Table(device, np.arange(capacity, dtype=np.float32).reshape(-1, 1))
