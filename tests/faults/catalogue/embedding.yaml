- name: lookup-ids-cut-to-8-bits
  suite: embedding
  what: The dense lookup keeps its row numbers in too narrow a type.
  edits:
    - file: emulator/npurig_emulator/_operators/_lookup.py
      old: np.take(weight, indices, axis=0)
      new: np.take(weight, indices.astype(np.uint8), axis=0)
