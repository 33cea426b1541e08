# Written without sight of the suites.
- name: bag-mean-counts-padding
  suite: embedding
  first: test_training_operators.py
  what: A bag's mean is divided by all of its indices, including those equal to the padding index.
  edits:
  - file: emulator/npurig_emulator/operators/lookup.py
    old: output /= np.maximum(counts, 1)
    new: output /= np.maximum(np.bincount(bag_of, minlength=bags), 1)
- name: load-resets-idle-times
  suite: embedding
  first: test_checkpoints.py
  what: Loading a state stamps its keys with the present time after restoring the saved times, so idle keys come back as freshly used.
  edits:
  - file: harness/npurig/embedding/hash_table.py
    old: "self._note_time(entries.keys)\n                    self._last_used.set(*last_used.arrays())"
    new: "self._last_used.set(*last_used.arrays())\n                    self._note_time(entries.keys)"
- name: host-rebuild-misplaces-moments
  suite: embedding
  first: test_tables.py
  what: A rebuilt host-index shard assumes that rows lie in the order of the entries given, so after an eviction keys get other keys' moments.
  soc: 910B
  edits:
  - file: harness/npurig/embedding/shards.py
    old: ids = self._row_of_bucket[self._index.find(entries.keys)]
    new: ids = np.arange(len(entries.keys))
- name: parallel-lookup-counts-distinct-ids
  suite: embedding
  first: test_sharding.py
  what: A model-parallel lookup counts each rank's distinct ids for the admission filter, so repeats within a batch do not count.
  edits:
  - file: harness/npurig/embedding/local.py
    old: np.concatenate([batch.reshape(-1) for batch in batches])
    new: np.concatenate([distinct for distinct, _ in requests])
- name: keras-tables-ignore-decay-exclusion
  suite: embedding
  first: test_tensorflow_keras.py
  what: The Keras optimizer decays a table even when it has been excluded from weight decay.
  edits:
  - file: harness/npurig/tensorflow/optimizer.py
    old: decay = self.weight_decay if decays else 0
    new: decay = self.weight_decay
- name: runtime-compiler-drops-options
  suite: kernel_loading
  first: test_copies.py
  what: The caller's compile options, such as macro definitions, are not passed on to the runtime compiler.
  device: loopback
  edits:
  - file: harness/npurig/cann/compiler.py
    old: '{chip.arch}", *source.options]'
    new: '{chip.arch}"]'
- name: empty-load-name-falls-through
  suite: kernel_loading
  first: tests/kernels/test_binding.py
  what: Binding treats an empty kernel name attribute as absent and tries the next name, where GE looks up the empty name and finds nothing.
  edits:
  - file: harness/npurig/kernels/binding.py
    old: if text_attr(op.attrs, attr) is not None)
    new: if text_attr(op.attrs, attr))
- name: folder-outranks-elf-flags
  suite: kernel_loading
  first: test_binaries.py
  what: A kernel's chip is taken from its package folder in preference to its ELF flags, so one filed under the wrong chip passes.
  edits:
  - file: harness/npurig/kernels/binary.py
    old: ARCH_BY_FLAGS.get(elf.flags) or (folder_chip.arch if folder_chip else None)
    new: folder_chip.arch if folder_chip else ARCH_BY_FLAGS.get(elf.flags)
- name: weight-range-ignores-size
  suite: kernel_loading
  first: test_graph.py
  what: The check of a constant's place looks only at where it starts, so one that runs past the end of the weights is not reported.
  edits:
  - file: harness/npurig/kernels/checks.py
    old: 0 <= start <= start + value.desc.weight_size <= weights_size
    new: 0 <= start <= weights_size
- name: model-saturates-upwards-only
  suite: kernel_loading
  first: test_built_models.py
  what: On a chip that saturates, an emulated model clamps only positive overflow, and negative overflow becomes minus infinity.
  soc: 910A
  edits:
  - file: emulator/npurig_emulator/models/ops.py
    old: np.clip(values, -largest, largest)
    new: np.minimum(values, largest)
- name: reduction-starts-from-finite-limits
  suite: microapi
  first: test_reductions.py
  what: Float maximum and minimum reductions start from the largest finite values instead of the infinities, so a row of infinities gives a finite result.
  edits:
  - file: harness/npurig/microapi/calls.py
    old: (-math.inf, math.inf) if dtype in FLOATS
    new: (np.finfo(dtype).min.item(), np.finfo(dtype).max.item()) if dtype in FLOATS
- name: integer-to-float-cast-truncates
  suite: microapi
  first: test_casts.py
  what: A cast from an integer to a float truncates by default instead of rounding to nearest.
  edits:
  - file: harness/npurig/microapi/casts.py
    old: '"trunc" if target in INTEGERS else'
    new: '"trunc" if source in INTEGERS or target in INTEGERS else'
- name: tile-rows-counted-for-widest-type
  suite: microapi
  first: test_graphs.py
  what: The count of rows that fit a tile allows for the padding of the widest tensor only, so many short rows of a narrower one overrun its buffer.
  edits:
  - file: harness/npurig/microapi/plan.py
    old: BLOCK_BYTES // min(local.width
    new: BLOCK_BYTES // max(local.width
- name: round-adds-half-then-floors
  suite: microapi
  first: test_elementwise.py
  what: Rounding with ties away adds a half and floors in the value's own precision, which is wrong just below a half and for large odd whole numbers.
  edits:
  - file: emulator/npurig_emulator/ascendc/hardware/conversion.py
    old: whole + np.copysign(np.abs(values - whole) >= 0.5, values)
    new: np.copysign(np.floor(np.abs(values) + 0.5), values)
- name: carry-missed-at-exact-wrap
  suite: microapi
  first: test_register_arithmetic.py
  what: Addition and subtraction with carry leave the carry clear when the total is exactly two to the 32nd.
  edits:
  - file: emulator/npurig_emulator/ascendc/library/register/lanewise.py
    old: total >= 1 << 32
    new: total > 1 << 32
- name: earlier-captures-counted-as-new
  suite: profiling
  first: test_own_run.py
  what: Stopping a profile does not set aside the captures that were already in the folder, so a second profile into it is refused.
  device: loopback
  edits:
  - file: harness/npurig/cann/profiling.py
    old: set(folder.glob("PROF_*")) - self._earlier
    new: set(folder.glob("PROF_*"))
- name: slices-joined-in-name-order
  suite: profiling
  first: test_damage.py
  what: A file's slices are joined in order of name instead of number, so slice 10 comes before slice 2.
  edits:
  - file: harness/npurig/profiling/folder.py
    old: sorted(slices.items())
    new: 'sorted(slices.items(), key=lambda item: item[1].name)'
- name: counter-delay-taken-as-nanoseconds
  suite: profiling
  first: test_clocks.py
  what: The delay between reading the monotonic clock and the counter is used as nanoseconds although it is in host ticks, which shifts every time.
  edits:
  - file: harness/npurig/profiling/metadata.py
    old: (self._logged("host_start.log", "cntvct_diff", 0) * _GIGA + host_hertz // 2) // host_hertz
    new: self._logged("host_start.log", "cntvct_diff", 0)
- name: extra-round-when-blocks-fill-cores
  suite: profiling
  first: test_counters.py
  what: Core time counts one round too many when a kernel's blocks are an exact multiple of the cores.
  edits:
  - file: harness/npurig/profiling/counters.py
    old: (blocks / kind.count).ceil()
    new: blocks // kind.count + 1
- name: wait-time-measured-per-stream
  suite: profiling
  first: test_clocks.py
  what: An op's wait is measured from the previous op of its own stream instead of the previous op of the device.
  edits:
  - file: harness/npurig/profiling/decode.py
    old: .shift(1).over("device")
    new: .shift(1).over("device", "stream")
