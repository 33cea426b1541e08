- name: sub-format-shifted
  suite: profiling
  first: test_random_workloads.py
  what: The reader takes a sub-format from bit 16, not bit 8.
  edits:
    - file: harness/npurig/profiling/enums.py
      old: code >> 8 & 0xFFFF
      new: code >> 16 & 0xFFFF

- name: sub-format-shifted-in-reader-and-writer
  suite: profiling
  first: test_random_workloads.py
  what: The shared layout puts the format a byte late, so its sub-format is read as the format.
  edits:
    - file: harness/npurig/profiling/layouts.py
      old: '"format": (4, "<u4")'
      new: '"format": (5, "<u2")'

- name: sub-format-cut-to-8-bits
  suite: profiling
  first: test_tensor_records.py
  what: A sub-format keeps only its low byte.
  edits:
    - file: harness/npurig/profiling/enums.py
      old: code >> 8 & 0xFFFF
      new: code >> 8 & 0xFF

- name: op-type-aligned-in-reader-and-writer
  suite: profiling
  first: tests/profiling/test_assertion_rules.py
  what: The shared layout aligns a node's type hash, as a C struct would that is not packed.
  edits:
    - file: harness/npurig/profiling/layouts.py
      old: "op_type=(36, \"<u8\"),\n    blocks=(44, \"<u2\"),\n    mix_ratio=(46, \"<u2\"),\n    hf32=(48,"
      new: "op_type=(40, \"<u8\"),\n    blocks=(48, \"<u2\"),\n    mix_ratio=(50, \"<u2\"),\n    hf32=(52,"

- name: dtype-gap-closed
  suite: profiling
  first: test_random_workloads.py
  what: The table of dtypes forgets that number 5 is unused.
  edits:
    - file: harness/npurig/profiling/enums.py
      old: "        6,\n"
      new: "        5,\n"

- name: task-id-of-950-cut-to-16-bits
  suite: profiling
  first: test_counters.py
  what: The host's record of a 950's task keeps the older chips' width.
  edits:
    - file: harness/npurig/profiling/layouts.py
      old: task=(28, "<u4")
      new: task=(28, "<u2")

- name: tick-of-310p-rounded
  suite: profiling
  first: test_random_workloads.py
  what: The 310P's default clock is 38 MHz, for reader and writer alike.
  edits:
    - file: harness/npurig/profiling/layouts.py
      old: '"38.4"'
      new: '"38"'

- name: continuation-records-dropped
  suite: profiling
  first: test_launches.py
  what: Only an op's first tensor record is kept.
  edits:
    - file: harness/npurig/profiling/host.py
      old: .sort("op", "record")
      new: .sort("op", "record").unique("op", keep="first", maintain_order=True)

- name: full-tensor-record-refused
  suite: profiling
  first: test_launches.py
  what: A record with all five tensors counts as overfull.
  edits:
    - file: harness/npurig/profiling/host.py
      old: pl.col("count") <= room
      new: pl.col("count") < room

- name: launch-excludes-its-end
  suite: profiling
  first: test_host_records.py
  what: A record stamped at its launch's end belongs to no launch.
  edits:
    - file: harness/npurig/profiling/host.py
      old: pl.col("time") <= pl.col("end")
      new: pl.col("time") < pl.col("end")

- name: custom-aclnn-calls-ignored
  suite: profiling
  first: test_host_records.py
  what: The calls of custom operators are not taken for aclnn calls.
  edits:
    - file: harness/npurig/profiling/host.py
      old: '[layouts.ACLNN_BUILTIN, layouts.ACLNN_CUSTOM]'
      new: '[layouts.ACLNN_BUILTIN]'

- name: name-split-at-last-colon
  suite: profiling
  first: test_damage.py
  what: A dictionary's line is split at its last colon.
  edits:
    - file: harness/npurig/profiling/folder.py
      old: .partition(":")
      new: .rpartition(":")

- name: slices-sorted-as-text
  suite: profiling
  first: test_damage.py
  what: Slice 10 is read before slice 2.
  edits:
    - file: harness/npurig/profiling/folder.py
      old: sorted(slices.items())
      new: 'sorted(slices.items(), key=lambda item: item[1].name)'

- name: offset-ignores-straddling
  suite: profiling
  first: test_damage.py
  what: A bad record's offset leaves out the bytes that ended the previous slice's record.
  edits:
    - file: harness/npurig/profiling/folder.py
      old: start + int(bad.argmax())
      new: int(bad.argmax())

- name: clock-through-doubles
  suite: profiling
  first: test_clocks.py
  what: Times since 1970 pass through a double.
  edits:
    - file: harness/npurig/profiling/metadata.py
      old: rest * _GIGA // self.hertz + self.epoch_ns
      new: (rest * _GIGA / self.hertz + self.epoch_ns).astype(np.int64)

- name: wide-task-id-loses-top-bit
  suite: profiling
  first: test_task_records.py
  what: A swapped wide task id loses bit 15.
  edits:
    - file: harness/npurig/profiling/runs.py
      old: task & 0x8000 | stream & 0x7FFF
      new: stream & 0x7FFF

- name: destroyed-stream-taken-for-a-wrap
  suite: profiling
  first: test_task_records.py
  what: A destroyed stream's last tasks are moved to the stream that takes its id.
  edits:
    - file: harness/npurig/profiling/columns.py
      old: 'number != STREAM_DESTROYED and '
      new: ''

- name: any-track-event-is-a-flip
  suite: profiling
  first: test_task_records.py
  what: Step marks in the device's track count as flips of task ids.
  edits:
    - file: harness/npurig/profiling/runs.py
      old: .filter(tag=layouts.TAG_FLIP)
      new: ''

- name: flips-shared-between-devices
  suite: profiling
  first: test_task_records.py
  what: A flip on one device counts for the same stream of every device.
  edits:
    - file: harness/npurig/profiling/host.py
      old: flips.filter(device=device)
      new: flips

- name: wait-crosses-devices
  suite: profiling
  first: test_clocks.py
  what: A device's first op waits for the previous device's last.
  edits:
    - file: harness/npurig/profiling/decode.py
      old: .shift(1).over("device")
      new: .shift(1)

- name: rounds-of-blocks-rounded-down
  suite: profiling
  first: test_counters.py
  what: A last round of blocks that does not fill the cores is not counted.
  edits:
    - file: harness/npurig/profiling/counters.py
      old: (blocks / kind.count).ceil()
      new: (blocks / kind.count).floor().clip(1)

- name: mixed-cube-record-taken-for-vector
  suite: profiling
  first: test_counters.py
  what: The counters of a mixed kernel's cube cores are given to its vector cores.
  edits:
    - file: harness/npurig/profiling/counters.py
      old: _CUBE_SUBTASKS = (0, 6)
      new: _CUBE_SUBTASKS = (0,)

- name: icache-events-of-950-swapped
  suite: profiling
  first: test_counters.py
  what: A 950's miss rate divides requests by misses.
  edits:
    - file: harness/npurig/profiling/metrics.py
      old: (0x35, 0x34)
      new: (0x34, 0x35)

- name: bandwidth-in-decimal-gigabytes
  suite: profiling
  first: test_counters.py
  what: Bandwidths divide by 10^9, where Huawei's divide by 2^30.
  edits:
    - file: harness/npurig/profiling/metrics.py
      old: pl.col("hertz") / 2**30
      new: pl.col("hertz") / 1e9

- name: timestamp-loses-leading-zeros
  suite: profiling
  first: test_tables.py
  what: The CSV prints 77 ns as .77 us.
  edits:
    - file: harness/npurig/profiling/summary_tables.py
      old: .str.zfill(3)
      new: ''

- name: variance-of-a-sample
  suite: profiling
  first: test_tables.py
  what: The API table's variance divides by one less than the count.
  edits:
    - file: harness/npurig/profiling/statistics.py
      old: ddof=0
      new: ddof=1

- name: tensor-order-left-out-of-hash
  suite: profiling
  first: test_tensor_records.py
  what: Two ops with the same tensors in another order share one description.
  edits:
    - file: harness/npurig/profiling/export.py
      old: ', place=pl.Series(place)'
      new: ''

- name: arrow-starts-at-kernel-time
  suite: profiling
  first: test_tables.py
  what: The trace's arrows leave the host at the time when the kernel starts.
  edits:
    - file: harness/npurig/profiling/trace.py
      old: ph=pl.lit("s"), ts=at("issued_ns")
      new: ph=pl.lit("s"), ts=at("start_ns")

- name: diff-takes-the-mean
  suite: profiling
  first: tests/profiling/test_diff.py
  what: One slow run fails the gate, as the mean stands in for the median.
  edits:
    - file: harness/npurig/profiling/diff.py
      old: (pl.col("duration_ns").median()
      new: (pl.col("duration_ns").mean()

- name: empty-profile-passes
  suite: profiling
  first: test_damage.py
  what: A capture with copies and no kernel passes the check.
  edits:
    - file: harness/npurig/profiling/profile.py
      old: 'if self.ops.height:'
      new: 'if self.tasks.height:'

- name: order-allows-the-same-run-twice
  suite: profiling
  first: tests/profiling/test_assertion_rules.py
  what: One run satisfies two patterns of `assert_order`.
  edits:
    - file: harness/npurig/profiling/profile.py
      old: starts > after
      new: starts >= after

- name: writer-keeps-the-last-dims
  suite: profiling
  first: test_launches.py
  what: The writer keeps the last eight dims of a longer shape.
  edits:
    - file: harness/npurig/profiling/writer.py
      old: (*shape, *[0]
      new: (*shape[-layouts.MAX_RANK :], *[0]

- name: writer-task-ids-overflow
  suite: profiling
  first: test_launches.py
  what: The writer lets task ids wrap with no flip.
  edits:
    - file: harness/npurig/profiling/writer.py
      old: _IDS_PER_BATCH = 0xFFFE
      new: _IDS_PER_BATCH = 0xFFFFFFFE

- name: emulator-drops-in-place-inputs
  suite: profiling
  first: test_launches.py
  what: A tensor that is read and written is recorded only as an output.
  edits:
    - file: emulator/npurig_emulator/profiler.py
      old: o.access != "out"
      new: not o.writes

- name: emulator-keeps-earlier-kernels
  suite: profiling
  first: test_own_run.py
  what: A second profile also holds the kernels of the first.
  edits:
    - file: emulator/npurig_emulator/profiler.py
      old: self._ran, None, []
      new: self._ran, None, self._ran

- name: emulator-310p-has-vector-cores
  suite: profiling
  first: test_own_run.py
  what: A 310P's kernels are recorded on vector cores.
  soc: 310P
  edits:
    - file: emulator/npurig_emulator/profiler.py
      old: chip.family == "310P"
      new: chip.family == "310B"

- name: profile-starts-without-a-wait
  suite: profiling
  first: test_own_run.py
  what: Work queued before a profile runs inside it.
  edits:
    - file: harness/npurig/runtime/device.py
      old: "        self.synchronize()\n        self.execute(commands.StartProfiling"
      new: '        self.execute(commands.StartProfiling'

- name: cann-counts-earlier-captures
  suite: profiling
  first: test_own_run.py
  what: The CANN backend takes a capture that was already in the folder for a new one.
  device: loopback
  edits:
    - file: harness/npurig/cann/profiling.py
      old: ' - self._earlier'
      new: ''

- name: cann-path-length-in-characters
  suite: profiling
  first: test_own_run.py
  what: The CANN backend gives a path's length in characters, not bytes.
  device: loopback
  edits:
    - file: harness/npurig/cann/profiling.py
      old: len(folder))
      new: len(command.folder))

- name: cann-profiler-never-finalized
  suite: profiling
  first: test_launches.py
  what: The CANN backend stops a profile without finalizing it.
  device: loopback
  edits:
    - file: harness/npurig/cann/profiling.py
      old: "            undo.later(acl.release, \"aclprofFinalize\")\n"
      new: ''

- name: all-nan-output-passes
  suite: profiling
  first: tests/compare/test_comparison_rules.py
  what: A comparison with no finite pair to measure passes.
  edits:
    - file: harness/npurig/compare/check.py
      old: if not tally.special and scan
      new: if not (tally.special and tally.measured) and scan

- name: exact-tolerates-the-last-bit
  suite: profiling
  first: tests/compare/test_comparison_rules.py
  what: The rule `exact` overlooks a float's lowest bit.
  edits:
    - file: harness/npurig/compare/rules.py
      old: outside = bits(actual) != bits(expected)
      new: outside = bits(actual) ^ bits(expected) > is_inexact(actual.dtype)

- name: ulp-allows-one-more
  suite: profiling
  first: tests/compare/test_comparison_rules.py
  what: The rule `ulp:N` allows N + 1 steps.
  edits:
    - file: harness/npurig/compare/rules.py
      old: error > self.steps
      new: error > self.steps + 1
