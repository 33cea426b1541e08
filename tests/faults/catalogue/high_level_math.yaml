# Faults in the high-level mathematical calls.

- name: gelu-drops-its-cubic-term
  suite: kernel_loading
  first: test_high_level_math.py
  what: Gelu leaves out the cubic term of its polynomial.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/highlevel/formulas.py
      old: 0.044715 * x**3
      new: 0.044715 * x

- name: scratch-space-keeps-its-data
  suite: kernel_loading
  first: test_high_level_math.py
  what: Data survives in the scratch space of a high-level call.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/highlevel/work.py
      old: alignment=BLOCK_BYTES, defined=False
      new: alignment=BLOCK_BYTES

- name: sum-adds-its-padding
  suite: kernel_loading
  first: test_high_level_math.py
  what: Sum adds the padding at the end of each row.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/highlevel/sums.py
      old: matrix(site, rows, length, inner)
      new: matrix(site, rows, inner, inner)

- name: high-level-call-keeps-the-mask
  suite: kernel_loading
  first: test_high_level_math.py
  what: A high-level call on a 910B leaves the caller's mask as it was.
  soc: 910B
  edits:
    - file: emulator/npurig_emulator/ascendc/library/highlevel/work.py
      old: self._resets_mask and core.chip.arch != 3510
      new: self._resets_mask and core.chip.arch == 0
