# The Matmul object

- name: matmul-tiles-in-the-other-order
  suite: kernel_loading
  first: test_matmul.py
  what: Inside a group of tiles, Iterate moves along the axis that the order names.
  soc: 910B
  edits:
    - file: emulator/npurig_emulator/ascendc/library/matmul/product.py
      old: 'for row in rows for column in columns]'
      new: 'for column in columns for row in rows]'

- name: matmul-never-asynchronous
  suite: kernel_loading
  first: test_matmul.py
  what: An asynchronous IterateAll has finished when it returns.
  soc: 910B
  edits:
    - file: emulator/npurig_emulator/ascendc/library/matmul/client.py
      old: '            self.answers.append(answer)'
      new: '            self.answers.append(answer), server.heed(core, answer)'

- name: matmul-batch-takes-turns
  suite: kernel_loading
  first: test_matmul.py
  what: The operand with fewer matrices gives them in turn, and not each several times over.
  soc: 910B
  edits:
    - file: emulator/npurig_emulator/ascendc/library/matmul/batches.py
      old: 'index //= max(batch.count_a, batch.count_b) // count'
      new: 'index %= count'

- name: matmul-clients-share-tscm
  suite: kernel_loading
  first: test_matmul_in_l1.py
  what: Both vector cores of a block get the same part of L1 for a TSCM.
  soc: 910B
  edits:
    - file: emulator/npurig_emulator/ascendc/library/core/buffers.py
      old: 'room - arena.tscm_bytes + part * size'
      new: 'room - arena.tscm_bytes'
