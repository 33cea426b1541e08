"""What a card hides, what `emulator:silent` does in its place, and how lockstep judges tables."""

import numpy as np
import pytest

import npurig
from npurig.device import commands
from npurig.device.lockstep import Lockstep
from npurig.embedding import AdamW, DeviceTable, HashTable
from npurig.hash_tables.buckets import home_buckets, murmur3
from npurig_emulator import Emulator, EmulatorOptions


def numbered(device, capacity=8):
    table = DeviceTable(device, capacity, 1)
    device.ops.hash_table_init(table.handle, np.arange(capacity, dtype=np.float32), capacity, 1)
    return table


def lookup(table, keys, capacity=None, dim=1):
    ops = table.record.device.ops
    return ops.hash_table_lookup_or_insert(table.handle, np.int64(keys), capacity or table.capacity, dim).ravel()


def test_known_hashes():
    keys = np.int64([0, 1, 2, 42, -1, 2**32, 2**63 - 1, -(2**63)])
    hashes = [0x63852AFC, 0x53075D44, 0xC61FA2F4, 0x6F8F913E, 0x627564E8, 0x3AD85688, 0x827144BF, 0x516FAF25]
    assert murmur3(keys).tolist() == hashes


def put_twice(table):
    lists = [np.int64([42, 42])], [np.uint64([0, 0])], [np.uint8([0, 0])], [np.float32([[1], [2]])]
    table.record.device.ops.hash_table_import(table.handle, [1], [8], *lists)
    return lookup(table, [42])


def after_destroy(table):
    table.destroy()
    return lookup(table, [42])


@pytest.mark.parametrize(
    ("kind", "misuse", "silently"),
    [
        ("table-full", lambda table: lookup(table, range(1, 10)), lambda rows: (~rows.written).sum() == 1),
        ("duplicate-key", put_twice, lambda rows: rows[0] in (1, 2)),
        ("use-after-free", after_destroy, lambda rows: rows[0] == 6),
        ("table-mismatch", lambda table: lookup(table, [42], capacity=4), lambda rows: rows[0] == 2),
        ("table-mismatch", lambda table: lookup(table, [42], dim=2), lambda rows: rows.tolist() == [6, 0]),
    ],
)
def test_misuse_is_a_finding_unless_silent(kind, misuse, silently):
    with npurig.open_device() as device, pytest.raises(npurig.Finding, match=kind):
        misuse(numbered(device))
    with npurig.open_device("emulator:silent") as device:
        assert silently(misuse(numbered(device)))


@pytest.mark.parametrize("repeats", [1, 5000], ids=["probed", "indexed"])
def test_a_refused_lookup_changes_nothing(repeats):
    with npurig.open_device() as device:
        table = DeviceTable(device, 8, 64)
        for _ in range(2):
            lookup(table, list(range(7)) * repeats, dim=64)
        before = table.inspect()
        assert before.counters.tolist() == [2 * repeats] * 7
        with pytest.raises(npurig.Finding, match="1 of 8 are free"):
            lookup(table, list(range(9)) * repeats, dim=64)
        assert np.array_equal(table.inspect().data, before.data)


@pytest.mark.parametrize(("name", "soc"), [("emulator", "950"), ("emulator:silent", "950"), ("emulator", "910B")])
def test_the_table_api_reports_a_full_table_on_any_backend(name, soc):
    with npurig.open_device(name, soc=soc) as device:
        table = HashTable(device, 4, 2, name="ads")
        with pytest.raises(
            npurig.Finding, match=r"table 'ads' has no room for (5 more: it holds 0|1 more: it holds 4)"
        ):
            table.lookup(np.arange(5))
        assert (np.abs(table.state()["rows"]) <= 0.05).all()


def test_the_seed_decides_a_race():
    def winner(seed):
        with npurig.open_device(seed=seed) as device:
            return lookup(numbered(device), [1, 2])[0]

    assert {winner(seed) for seed in range(12)} == {4, 5}
    assert [winner(3) for _ in range(4)] == [winner(3)] * 4


class Tampering(Emulator):
    """Damages the buckets behind each lookup, and counts the bytes that lockstep reads."""

    def __init__(self, damage):
        super().__init__(EmulatorOptions(address_base=1 << 40, seed=9))
        self.damage, self.observed = damage, 0

    def execute(self, command):
        result = super().execute(command)
        if isinstance(command, commands.Observe):
            self.observed += sum(tensor.nbytes for tensor in command.tensors)
        if isinstance(command, commands.CallOperator) and "lookup" in command.operator.name:
            super().execute(commands.Synchronize())
            buckets = command.reached[1].tensor
            data = buckets.view(super().execute(commands.Read(buckets)).data)
            self.damage(data, np.flatnonzero(data[:, 23]))
            super().execute(commands.Write(buckets, data.reshape(-1).data))
        return result


def swap(data, taken):
    data[taken[[0, -1]], :8] = data[taken[[-1, 0]], :8]


@pytest.mark.parametrize("capacity", [64, 100_000])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (swap, "no probe from its home"),
        (lambda data, taken: data[taken[0], 16:24].fill(0), "lacks 1 key"),
        (lambda data, taken: data[taken[0], 8:9].fill(7), "'counters' of key"),
        (lambda data, taken: data[taken[0], 24:25].fill(7), "rows differ"),
    ],
)
def test_lockstep_catches_a_damaged_table(damage, message, capacity):
    with (
        pytest.raises(npurig.Divergence, match=message),
        npurig.Device(Lockstep(Tampering(damage), Emulator())) as both,
    ):
        lookup(numbered(both, capacity), range(10))


def test_lockstep_accepts_another_race_and_reads_little_of_a_large_table():
    subject = Tampering(lambda data, taken: None)
    keys = np.flatnonzero(home_buckets(np.arange(10**6), 100_000) < 3)
    with npurig.open_device() as alone, npurig.Device(Lockstep(subject, Emulator())) as both:
        table, subject.observed = numbered(both, 100_000), 0
        rows = lookup(table, keys)
        assert subject.observed < 5000
        assert rows.tolist() != lookup(numbered(alone, 100_000), keys).tolist()
        assert np.array_equal(lookup(table, keys), rows)
        assert table.inspect().problems() == []


@pytest.mark.parametrize(("soc", "capacity"), [("950", 64), ("950", 20_000), ("910B", 20_000)])
@pytest.mark.parametrize("steps_inside", [1, 3])
def test_training_inside_a_profile_stays_in_lockstep(soc, capacity, steps_inside, tmp_path):
    def train(device):
        table = HashTable(device, capacity, 4)
        colliding = np.flatnonzero(home_buckets(np.arange(capacity * 30), capacity) < 2)[:40]

        def step(number):
            keys = colliding[: 20 + 5 * number]
            AdamW().apply(table, keys, table.lookup(keys) - 1)

        with device.profile(tmp_path):
            for number in range(steps_inside):
                step(number)
        step(4)
        return table.state()

    subject = Emulator(EmulatorOptions(soc=soc, address_base=1 << 40, seed=9))
    with (
        npurig.open_device(soc=soc) as alone,
        npurig.Device(Lockstep(subject, Emulator(EmulatorOptions(soc=soc)))) as both,
    ):
        np.testing.assert_equal(train(both), train(alone))


@pytest.mark.parametrize("capacity", [64, 100_000])
def test_a_table_that_is_damaged_inside_a_profile_diverges_when_it_stops(capacity, tmp_path):
    subject = Tampering(lambda data, taken: data[taken[0], 8:9].fill(7))
    both = npurig.Device(Lockstep(subject, Emulator()))
    table = numbered(both, capacity)
    with pytest.raises(npurig.Divergence, match="'counters' of key"), both, both.profile(tmp_path):
        lookup(table, range(10))
