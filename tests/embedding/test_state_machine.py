"""Any history of calls leaves a table equal to a few dicts, on both routes and under changing numbers of ranks."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import npurig
from npurig.embedding import AdamW, HashTable

BUCKETS_PER_RANK, FIRST_VALUE, MAX_COLD_SECS = 5, 0.5, 10
KEYS = st.lists(st.sampled_from([-(2**63), -2, -1, 0, 1, 2, 3, 6, 42, 2**32, 2**63 - 1]), max_size=8)
VALUES = st.integers(-8, 8).map(lambda quarters: quarters / 4)
CHIPS, RANKS = st.sampled_from(["950", "910B"]), st.integers(1, 3)


class TableAgainstDicts(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.devices = {soc: npurig.open_device(soc=soc) for soc in ("950", "910B")}
        self.rows, self.moments, self.uses, self.last_used = {}, {}, Counter(), {}
        self.now = self.steps = 0

    def teardown(self):
        for device in self.devices.values():
            device.close()

    def new_table(self, soc, ranks):
        policies = {"min_used_times": self.min_used_times, "max_cold_secs": MAX_COLD_SECS, "clock": lambda: self.now}
        return HashTable(
            self.devices[soc], BUCKETS_PER_RANK * ranks, 1, ranks=ranks, init_range=(FIRST_VALUE,) * 2, **policies
        )

    def fits(self, keys, ranks):
        owned = Counter(key % ranks for key in {*self.rows, *keys})
        return max(owned.values(), default=0) <= BUCKETS_PER_RANK

    def forget(self, keys):
        for key in keys:
            for held in (self.rows, self.moments, self.uses, self.last_used):
                held.pop(key, None)

    def expect_full(self, call, keys):
        """Some of a refused batch may have gone in, so evicting it all brings both sides together again."""
        with pytest.raises(npurig.Finding, match="table-full"):
            call()
        self.table.evict(keys)
        self.forget(keys)

    @initialize(soc=CHIPS, ranks=RANKS, min_used_times=st.sampled_from([None, 2]))
    def create(self, soc, ranks, min_used_times):
        self.min_used_times = min_used_times
        self.table = self.new_table(soc, ranks)

    @rule(keys=KEYS)
    def lookup(self, keys):
        self.uses.update(keys)
        self.last_used |= dict.fromkeys(keys, self.now)
        admitted = [key for key in keys if self.uses[key] >= (self.min_used_times or 0)]
        if not self.fits(admitted, self.table.ranks):
            self.expect_full(lambda: self.table.lookup(keys), keys)
            return
        expected = [self.rows.setdefault(key, FIRST_VALUE) if key in admitted else 0 for key in keys]
        assert self.table.lookup(keys).ravel().tolist() == pytest.approx(expected, abs=1e-5)

    @rule(keys=KEYS)
    def look_without_inserting(self, keys):
        expected = [self.rows.get(key, 0 if self.min_used_times else FIRST_VALUE) for key in keys]
        assert self.table.lookup(keys, insert=False).ravel().tolist() == pytest.approx(expected, abs=1e-5)

    @rule(keys=KEYS, first=VALUES)
    def assign(self, keys, first):
        rows = first + np.arange(len(keys))[:, None]
        if not self.fits(keys, self.table.ranks):
            self.expect_full(lambda: self.table.assign(keys, rows), keys)
            return
        self.table.assign(keys, rows)
        for key, (row,) in zip(keys, rows, strict=True):
            self.rows[key], self.uses[key], self.last_used[key] = row, max(self.uses[key], 2), self.now

    @rule(keys=KEYS, each=VALUES)
    def train(self, keys, each):
        AdamW().apply(self.table, keys, np.full((len(keys), 1), each))
        self.steps += 1
        for key in set(keys) & set(self.rows):
            gradient, (m, v) = each * keys.count(key), self.moments.get(key, (0, 0))
            m, v = self.moments[key] = 0.9 * m + 0.1 * gradient, 0.999 * v + 0.001 * gradient**2
            direction = m / (1 - 0.9**self.steps) / ((v / (1 - 0.999**self.steps)) ** 0.5 + 1e-6)
            self.rows[key] -= 0.01 * (0.004 * self.rows[key] + direction)

    @rule(keys=KEYS)
    def evict(self, keys):
        assert self.table.evict(keys) == len(set(keys) & set(self.rows))
        self.forget(keys)

    @rule(seconds=st.sampled_from([1, 5, MAX_COLD_SECS]))
    def wait_and_evict_cold_keys(self, seconds):
        self.now += seconds
        cold = [key for key, used in self.last_used.items() if self.now - used > MAX_COLD_SECS]
        assert self.table.evict_cold().tolist() == sorted(set(cold) & set(self.rows))
        self.forget(cold)

    @rule(soc=CHIPS, ranks=RANKS)
    def move(self, soc, ranks):
        other = self.new_table(soc, ranks)
        if not self.fits([], ranks):
            with pytest.raises(npurig.InputError, match="cannot hold this state"):
                other.load_state(self.table.state())
            return
        other.load_state(self.table.state())
        self.table.destroy()
        self.table = other

    @invariant()
    def holds_the_same(self):
        state = self.table.state()
        assert len(self.table) == len(state["keys"])
        held = dict(zip(state["keys"].tolist(), state["rows"].ravel().tolist(), strict=True))
        assert held == pytest.approx(self.rows, abs=1e-5)


TestTable = TableAgainstDicts.TestCase
TestTable.settings = settings(
    max_examples=30, stateful_step_count=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
