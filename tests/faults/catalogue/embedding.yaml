- name: key-cut-to-32-bits
  suite: embedding
  first: test_checkpoints.py
  what: The table API narrows its keys to 32 bits.
  edits:
    - file: harness/npurig/embedding/inputs.py
      old: array.astype(np.int64, copy=False)
      new: array.astype(np.int32).astype(np.int64)

- name: probe-compares-32-bits-of-a-key
  suite: embedding
  first: test_hash_operators.py
  what: Past the home bucket, a probe compares only the low half of a key.
  edits:
    - file: harness/npurig/hash_tables/buckets.py
      old: (self.keys[window] == keys[waiting])
      new: (self.keys[window].astype(np.int32) == keys[waiting].astype(np.int32))

- name: probing-does-not-wrap
  suite: embedding
  first: test_checkpoints.py
  what: A probe stops at the last bucket and does not go on from the first.
  edits:
    - file: harness/npurig/hash_tables/buckets.py
      old: window[window >= self.capacity] -= self.capacity
      new: window[window >= self.capacity] = self.capacity - 1

- name: hash-taken-as-signed
  suite: embedding
  first: test_hash_operators.py
  what: The home bucket comes from the hash as a signed number.
  edits:
    - file: harness/npurig/hash_tables/buckets.py
      old: "    hashes = murmur3(keys)\n"
      new: "    hashes = (murmur3(keys).view(np.int32) % capacity).astype(np.uint32)\n"

- name: side-index-outlives-an-eviction
  suite: embedding
  first: test_hash_operators.py
  what: Large batches still find a key through the side index after it was evicted, so it is never revived.
  edits:
    - file: emulator/npurig_emulator/operators/hash_tables.py
      old: "    table.allocation.derived = None\n    buckets.flags[places] |= EVICTED"
      new: '    buckets.flags[places] |= EVICTED'

- name: large-batch-overcounts-bucket-0
  suite: embedding
  first: test_hash_operators.py
  what: In a large batch, keys that the side index does not know are also counted in bucket 0.
  edits:
    - file: emulator/npurig_emulator/operators/hash_tables.py
      old: "    buckets.counters[0] -= len(unknown)  # which stood for bucket 0\n"
      new: ''

- name: revived-key-not-counted-as-new
  suite: embedding
  first: test_hash_operators.py
  what: A revived key raises the live count and not the count of keys to export.
  edits:
    - file: emulator/npurig_emulator/operators/hash_tables.py
      old: table.record[_BOTH_COUNTS] += len(revived)
      new: table.record[LIVE_WORD] += len(revived)

- name: import-clears-the-evicted-mark
  suite: embedding
  first: test_hash_operators.py
  what: Import overwrites a bucket's flags, where the kernel only adds to them.
  edits:
    - file: emulator/npurig_emulator/operators/hash_tables.py
      old: buckets.flags[places] |= VALID | EXPORTED
      new: buckets.flags[places] = VALID | EXPORTED

- name: amsgrad-keeps-no-maximum
  suite: embedding
  first: test_hash_operators.py
  what: AMSGrad stores the running maximum, but divides by the plain second moment.
  edits:
    - file: emulator/npurig_emulator/operators/hash_tables.py
      old: largest_v[places] = new_v = np.fmax
      new: largest_v[places] = np.fmax

- name: half-step-not-rounded
  suite: embedding
  first: test_hash_operators.py
  what: With float16 inputs, AdamW stores the row without rounding it to float16.
  edits:
    - file: emulator/npurig_emulator/operators/hash_tables.py
      old: new_m, new_v).astype(m.dtype)
      new: new_m, new_v)

- name: epsilon-under-the-root
  suite: embedding
  first: test_hash_operators.py
  what: AdamW adds epsilon before it takes the root.
  edits:
    - file: harness/npurig/hash_tables/adamw.py
      old: np.sqrt(-v / (power2 - _ONE)) + self.epsilon
      new: np.sqrt(-v / (power2 - _ONE) + self.epsilon**2)

- name: duplicate-keys-in-an-update-pass
  suite: embedding
  first: test_misuse.py
  what: Only neighbouring keys of an update are checked for being the same.
  edits:
    - file: emulator/npurig_emulator/operators/lookup.py
      old: ordered = np.sort(keys[among])
      new: ordered = keys[among]

- name: full-table-seen-one-key-late
  suite: embedding
  first: test_misuse.py
  what: A lookup with one new key too many drops it in silence.
  edits:
    - file: emulator/npurig_emulator/operators/table_access.py
      old: 'if free < len(keys):'
      new: 'if free < len(keys) - 1:'

- name: negative-ids-wrap
  suite: embedding
  first: test_misuse.py
  what: The dense lookups inherit numpy's negative indexing.
  edits:
    - file: emulator/npurig_emulator/operators/lookup.py
      old: (ids.min() >= 0 and
      new: (ids.min() >= -count and

- name: dense-ids-cut-to-16-bits
  suite: embedding
  first: test_dense.py
  what: The dense lookup keeps its row numbers in too narrow a type.
  edits:
    - file: emulator/npurig_emulator/operators/lookup.py
      old: np.take(weight, indices, axis=0)
      new: np.take(weight, indices.astype(np.uint16), axis=0)

- name: bag-sums-in-the-input-type
  suite: embedding
  first: test_training_operators.py
  what: A bag of float16 or bfloat16 rows is summed without widening.
  edits:
    - file: emulator/npurig_emulator/operators/lookup.py
      old: output = np.zeros((bags, weight.shape[1]), np.float32)
      new: output = np.zeros((bags, weight.shape[1]), weight.dtype)

- name: backward-sums-in-the-input-type
  suite: embedding
  first: test_training_operators.py
  what: The dense gradient accumulates in its own narrow type.
  edits:
    - file: emulator/npurig_emulator/operators/lookup.py
      old: np.zeros((rows, grad.shape[-1]), np.float32)
      new: np.zeros((rows, grad.shape[-1]), grad.dtype)

- name: index-copy-ignores-its-axis
  suite: embedding
  first: test_training_operators.py
  what: index_copy always copies along the first axis.
  edits:
    - file: emulator/npurig_emulator/operators/lookup.py
      old: np.moveaxis(target, dim, 0)[index] = np.moveaxis(source, dim, 0)
      new: target[index] = np.moveaxis(source, dim, 0)

- name: subtraction-swapped
  suite: embedding
  first: test_arithmetic.py
  what: With alpha -1, add takes the first operand from the second.
  edits:
    - file: emulator/npurig_emulator/operators/arithmetic.py
      old: else left - right
      new: else right - left

- name: add-saturates-upwards-only
  suite: embedding
  first: test_arithmetic.py
  what: On a chip that saturates, a sum that overflows downwards becomes infinite.
  soc: 310P
  edits:
    - file: emulator/npurig_emulator/operators/arithmetic.py
      old: np.clip(total, -largest, largest)
      new: np.minimum(total, largest)

- name: gelu-slope-overflows
  suite: embedding
  first: test_arithmetic.py
  what: FastGelu's gradient is written with exp(x) on top, so it is NaN far from zero.
  edits:
    - file: emulator/npurig_emulator/operators/arithmetic.py
      old: gate = _ONE / (np.exp(scaled) + _ONE)
      new: gate = np.exp(-scaled) / (np.exp(-scaled) + _ONE)

- name: owner-by-absolute-value
  suite: embedding
  first: test_checkpoints.py
  what: A negative key goes to the rank of its magnitude, except when a state is loaded.
  edits:
    - file: harness/npurig/embedding/hash_table.py
      old: owners = keys % self.ranks
      new: owners = np.abs(np.fmod(keys, self.ranks))

- name: rank-capacity-rounded-down
  suite: embedding
  first: test_sharding.py
  what: Ranks that do not divide the capacity hold fewer keys than was asked for.
  edits:
    - file: harness/npurig/embedding/hash_table.py
      old: -(-self.capacity // self.ranks)
      new: self.capacity // self.ranks

- name: filter-counts-a-key-once-for-each-rank
  suite: embedding
  first: test_sharding.py
  what: A model-parallel lookup counts uses after it has deduplicated them.
  edits:
    - file: harness/npurig/embedding/local.py
      old: '[batch.reshape(-1) for batch in batches]'
      new: '[distinct for distinct, _ in requests]'

- name: evicted-key-keeps-its-uses
  suite: embedding
  first: test_policies.py
  what: An evicted key is admitted again at once, because the filter still has its count.
  edits:
    - file: harness/npurig/embedding/hash_table.py
      old: "            self._uses.forget(flat)\n"
      new: ''

- name: cold-at-exactly-the-limit
  suite: embedding
  first: test_checkpoints.py
  what: A key that has been idle for exactly the limit is evicted.
  edits:
    - file: harness/npurig/embedding/hash_table.py
      old: '- times > self.config'
      new: '- times >= self.config'

- name: assigned-key-never-goes-cold
  suite: embedding
  first: test_policies.py
  what: Assigning a row does not count as a use for eviction.
  edits:
    - file: harness/npurig/embedding/hash_table.py
      old: "            self._note_time(distinct)\n"
      new: ''

- name: absent-key-reads-as-zeros
  suite: embedding
  first: test_tables.py
  what: Without insertion, an absent key gets zeros where it should get its first row.
  edits:
    - file: harness/npurig/embedding/hash_table.py
      old: 'if not self.config["min_used_times"]:'
      new: 'if self.config["min_used_times"] == 0:'

- name: seed-cut-to-32-bits
  suite: embedding
  first: test_tables.py
  what: New rows depend on the low half of the seed only.
  edits:
    - file: harness/npurig/embedding/policies.py
      old: np.array([seed], np.uint64)
      new: np.array([seed % 2**32], np.uint64)

- name: first-rows-fill-half-the-range
  suite: embedding
  first: test_policies.py
  what: New rows are drawn from the lower half of their range.
  edits:
    - file: harness/npurig/embedding/policies.py
      old: (high - low) / 2**24
      new: (high - low) / 2**25

- name: betas-swapped
  suite: embedding
  first: test_checkpoints.py
  what: The optimizer passes its two betas in the wrong order.
  edits:
    - file: harness/npurig/embedding/optimizer.py
      old: self.beta_1, self.beta_2, self.epsilon
      new: self.beta_2, self.beta_1, self.epsilon

- name: local-embedding-shares-the-callers-ids
  suite: embedding
  first: test_optimizer.py
  what: A local embedding keeps the caller's array of ids, which may be reused before the step.
  edits:
    - file: harness/npurig/embedding/local.py
      old: as_keys(keys).copy()
      new: as_keys(keys)

- name: minus-one-is-left-untrained
  suite: embedding
  first: test_optimizer.py
  what: Key -1, which the card's kernel skips, is not trained on the host either.
  edits:
    - file: harness/npurig/embedding/shards.py
      old: (skipped := keys == UNTRAINED_KEY).any()
      new: "False"

- name: host-route-restores-moments-in-file-order
  suite: embedding
  first: test_tables.py
  what: On a chip without the hash operators, moments are restored by position and not by key.
  soc: 310P
  edits:
    - file: harness/npurig/embedding/shards.py
      old: ids = self._row_of_bucket[self._index.find(entries.keys)]
      new: ids = np.arange(len(entries.keys))

- name: checkpoint-forgets-the-filter
  suite: embedding
  first: test_checkpoints.py
  what: A checkpoint leaves out the uses of keys that are not yet admitted.
  edits:
    - file: harness/npurig/embedding/table_state.py
      old: = uses.arrays()
      new: = Tally().arrays()

- name: checkpoint-tables-matched-by-position
  suite: embedding
  first: test_checkpoints.py
  what: Tables of one checkpoint are loaded in the order given, and not by name.
  edits:
    - file: harness/npurig/embedding/checkpoint.py
      old: for place in places]
      new: for place in sorted(places)]

- name: checkpoint-moments-swapped
  suite: embedding
  first: test_checkpoints.py
  what: Writer and reader both store the first moment under the name of the second.
  edits:
    - file: harness/npurig/embedding/table_state.py
      old: in zip(Entries._fields, zip
      new: in zip(("keys", "rows", "counters", "v", "m"), zip
    - file: harness/npurig/embedding/table_state.py
      old: for name in ("rows", "m", "v") if
      new: for name in ("rows", "v", "m") if

- name: checkpoint-written-in-place
  suite: embedding
  first: test_checkpoints.py
  what: A save writes straight over the previous checkpoint.
  edits:
    - file: harness/npurig/embedding/checkpoint.py
      old: 'with atomic_path(user_path(path)) as draft, draft.open("wb") as file:'
      new: "Path(path).parent.mkdir(exist_ok=True)\n        with Path(path).open(\"wb\") as file:"

- name: reloaded-keras-model-has-no-table
  suite: embedding
  first: test_tensorflow_keras.py
  what: A reloaded Keras model has its dense weights and an empty table.
  edits:
    - file: harness/npurig/tensorflow/layers.py
      old: "        load_saved_state(self.table, {name: store[name][...] for name in names})\n"
      new: ''

- name: keras-file-forgets-the-seed
  suite: embedding
  first: test_tensorflow_keras.py
  what: A layer that is rebuilt from its config gives unseen keys other rows, since its seed was not saved.
  edits:
    - file: harness/npurig/tensorflow/layers.py
      old: '{"seed": seed}'
      new: '{"seed": 0}'

- name: keras-inference-inserts
  suite: embedding
  first: test_tensorflow_keras.py
  what: A prediction inserts its keys into the layer's table.
  edits:
    - file: harness/npurig/tensorflow/layers.py
      old: insert = "now" if training else "never"
      new: insert = "now"

- name: keras-schedule-passes-the-table-by
  suite: embedding
  first: test_tensorflow_keras.py
  what: TableAdamW gives tables a fixed learning rate, whatever its own is.
  edits:
    - file: harness/npurig/tensorflow/optimizer.py
      old: learning_rate=self.learning_rate,
      new: learning_rate=AdamW.learning_rate,

- name: symbol-layer-loses-tuples
  suite: embedding
  first: test_tensorflow_keras.py
  what: A saved symbol gets lists back where it was given tuples.
  edits:
    - file: harness/npurig/tensorflow/symbols.py
      old: '"tuple": tuple}'
      new: '"tuple": list}'

- name: float-passed-for-a-double
  suite: embedding
  first: test_arithmetic.py
  what: The CANN backend passes a float where a function takes a double.
  device: loopback
  edits:
    - file: harness/npurig/cann/declarations.py
      old: '"double": ctypes.c_double'
      new: '"double": ctypes.c_float'

- name: scalar-holds-a-float-for-a-double
  suite: embedding
  first: test_arithmetic.py
  what: An aclScalar that is declared as a double points at a float.
  device: loopback
  edits:
    - file: harness/npurig/cann/operators.py
      old: np.array(value, DTYPES[dtype])
      new: np.array([value, 0], "float32" if dtype == "float64" else DTYPES[dtype])

- name: graph-cache-ignores-attributes
  suite: embedding
  first: test_checkpoints.py
  what: The CANN backend reuses a compiled graph for a call with other attributes.
  device: loopback
  edits:
    - file: harness/npurig/cann/graph_route.py
      old: return repr(argument.value)
      new: return type(argument.value)

- name: graph-floats-come-back-as-text
  suite: embedding
  first: test_checkpoints.py
  what: Float outputs of a graph come back through GE's six decimals.
  device: loopback
  edits:
    - file: harness/npurig/cann/graph_route.py
      old: '_CARRIERS = {"float32": "int32", '
      new: _CARRIERS = {

- name: lockstep-forgets-the-race
  suite: embedding
  first: test_hash_operators.py
  what: Lockstep compares a lookup's rows as if both sides had placed their keys alike.
  device: loopback
  edits:
    - file: harness/npurig/hash_tables/comparison.py
      old: self._control.rows_at(self._place[sources])
      new: self._control.rows_at(sources)

- name: swap-returns-the-new-value
  suite: embedding
  first: test_thread_tables.py
  what: A thread's compare-and-swap returns the new value, so that no thread knows that it has won a bucket.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/threads/block.py
      old: "                self._idleness.polls = 0\n        return old"
      new: "                self._idleness.polls = 0\n        return new or old"
