# Binding, the store and the container

- name: atomic-kernel-unbound-beside-a-mix
  suite: kernel_loading
  first: tests/kernels/test_binding.py
  what: The atomic kernel is looked up only for ops that have no prefixes.
  edits:
    - file: harness/npurig/kernels/binding.py
      old: '    if atomic := text_attr(op.attrs, _ATOMIC_NAME):'
      new: '    if not prefixes and (atomic := text_attr(op.attrs, _ATOMIC_NAME)):'

- name: atomic-kernel-fills-one-slot
  suite: kernel_loading
  first: tests/kernels/test_binding.py
  what: The atomic kernel is bound to the first of its two slots only.
  edits:
    - file: harness/npurig/kernels/binding.py
      old: 'for slot in ATOMIC_SLOTS:'
      new: 'for slot in ATOMIC_SLOTS[:1]:'

- name: empty-kernel-name-falls-through
  suite: kernel_loading
  first: tests/kernels/test_binding.py
  what: An empty kernel name is taken for an absent one, so the next route is tried.
  edits:
    - file: harness/npurig/kernels/binding.py
      old: attr) is not None), None)
      new: attr)), None)

- name: store-keeps-the-last-of-a-name
  suite: kernel_loading
  first: tests/kernels/test_binding.py
  what: The last item of a repeated name wins, as it does in memory and not in a file.
  edits:
    - file: harness/npurig/kernels/store.py
      old: 'if kernels.setdefault(name, kernel) is not kernel:'
      new: "repeated, kernels[name] = name in kernels, kernel\n        if repeated:"

- name: store-lengths-swapped
  suite: kernel_loading
  first: test_container.py
  what: Reader and writer both put the length of the binary before that of the name.
  edits:
    - file: harness/npurig/kernels/store.py
      old: magic, name_size, size =
      new: magic, size, name_size =
    - file: harness/npurig/kernels/store.py
      old: len(name), len(binary))
      new: len(binary), len(name))

- name: store-name-length-in-characters
  suite: kernel_loading
  first: test_container.py
  what: The next item is sought after as many bytes as the name has characters.
  edits:
    - file: harness/npurig/kernels/store.py
      old: position = start + name_size + size
      new: position = start + len(name) + size

- name: partition-offset-unreported
  suite: kernel_loading
  first: test_container.py
  what: A table offset that falls short of the sizes before it goes unreported.
  edits:
    - file: harness/npurig/kernels/container.py
      old: 'if partition.stated_offset != offset:'
      new: 'if partition.stated_offset > offset:'

- name: wide-table-without-padding
  suite: kernel_loading
  first: test_container.py
  what: Reader and writer both leave out the padding after the count of a 64-bit table.
  edits:
    - file: harness/npurig/kernels/container.py
      old: 'struct.Struct("<I4x"), '
      new: 'struct.Struct("<I"), '

- name: old-header-read-with-a-submodel-count
  suite: kernel_loading
  first: test_container.py
  what: The platform text of a version 1 header is read as a count of submodels.
  edits:
    - file: harness/npurig/kernels/container.py
      old: fields.version >= VERSION_2 and (
      new: fields.version >= VERSION_1 and (

- name: kernel-and-task-partitions-swapped
  suite: kernel_loading
  first: test_container.py
  what: The type numbers of the task list and the kernel store are exchanged.
  edits:
    - file: harness/npurig/kernels/container.py
      old: "2: \"tasks\",\n    3: \"kernels\","
      new: "3: \"tasks\",\n    2: \"kernels\","

- name: last-repeated-partition-wins
  suite: kernel_loading
  first: test_container.py
  what: The last partition of a type is used, and GE uses the first.
  edits:
    - file: harness/npurig/kernels/model.py
      old: for partition in self.partitions if partition.kind == kind
      new: for partition in self.partitions[::-1] if partition.kind == kind

- name: compressed-keys-in-base-128
  suite: kernel_loading
  first: test_graph.py
  what: Compressed attribute keys are counted in base 128, which goes wrong from the 128th name.
  edits:
    - file: harness/npurig/kernels/compression.py
      old: _BASE = 127
      new: _BASE = 128

- name: offset-fields-swapped
  suite: kernel_loading
  first: test_graph.py
  what: The field numbers of input and output offsets are exchanged in the schema.
  edits:
    - file: harness/npurig/kernels/schema.py
      old: '"input_offsets": (28'
      new: '"input_offsets": (29'
    - file: harness/npurig/kernels/schema.py
      old: '"output_offsets": (29'
      new: '"output_offsets": (28'

- name: dtype-numbers-int16-uint16-swapped
  suite: kernel_loading
  first: test_graph.py
  what: Two neighbours are exchanged in the table of dtype numbers.
  edits:
    - file: harness/npurig/kernels/graph.py
      old: '"int16", "uint16"'
      new: '"uint16", "int16"'

- name: handle-task-blocks-at-the-plain-field
  suite: kernel_loading
  first: test_graph.py
  what: A launch by handle has its block count and argument size exchanged.
  edits:
    - file: harness/npurig/kernels/schema.py
      old: "\"blocks\": (12, \"uint32\"),\n        \"args_size\": (13"
      new: "\"blocks\": (13, \"uint32\"),\n        \"args_size\": (12"

- name: inputs-in-graph-order
  suite: kernel_loading
  first: test_built_models.py
  what: The inputs of a model are listed in graph order and not by their index.
  edits:
    - file: harness/npurig/kernels/ports.py
      old: 'key=lambda op: op.attrs["index"]) if numbered'
      new: 'key=lambda op: op.id) if numbered'

- name: io-description-ignores-ranges
  suite: kernel_loading
  first: test_container.py
  what: The second dims and ranges of a described tensor are not skipped.
  edits:
    - file: harness/npurig/kernels/ports.py
      old: ' + dims_bytes + sum(rest)'
      new: ' + dims_bytes'

# Kernel binaries, and the chip that a file is for

- name: model-chip-matched-by-prefix
  suite: kernel_loading
  first: test_binaries.py
  what: A model is accepted if the chip's name starts with the one that it records.
  edits:
    - file: harness/npurig/kernels/model.py
      old: return not self.soc or instruction_set
      new: return not self.soc or chip.name.startswith(self.soc) or instruction_set

- name: first-generation-910b-taken-for-a2
  suite: kernel_loading
  first: test_binaries.py
  what: A model for the first-generation Ascend910B is accepted on the 910B family.
  soc: 910B
  edits:
    - file: harness/npurig/device/chips.py
      old: '"Ascend910" if soc_version'
      new: '"Ascend910B1" if soc_version'

- name: cube-kernel-flags-unknown
  suite: kernel_loading
  first: test_binaries.py
  what: One of the ELF flag values of the 910B is missing, so such a kernel loads on any chip.
  edits:
    - file: harness/npurig/kernels/binary.py
      old: "    0x940000: 2201,\n"
      new: ''

- name: checksum-not-enforced
  suite: kernel_loading
  first: test_binaries.py
  what: A kernel that fails the checksum in its .json is loaded.
  edits:
    - file: harness/npurig/runtime/loading.py
      old: 'if problem.kind == "checksum":'
      new: 'if problem.kind == "bad-checksum":'

- name: json-with-a-bom-refused
  suite: kernel_loading
  first: test_binaries.py
  what: A .json that starts with a byte-order mark is not read.
  edits:
    - file: harness/npurig/kernels/binary.py
      old: '"utf-8-sig"'
      new: '"utf-8"'

- name: tiling-key-cut-to-32-bits
  suite: kernel_loading
  first: test_binaries.py
  what: A tiling key in a symbol is cut to 32 bits.
  edits:
    - file: harness/npurig/kernels/elf.py
      old: return int(match[1]) if match
      new: return int(match[1]) & 0xFFFFFFFF if match

- name: hidden-symbols-are-entry-points
  suite: kernel_loading
  first: test_binaries.py
  what: Hidden functions count as entry points.
  edits:
    - file: harness/npurig/kernels/elf.py
      old: ' and symbol["st_other"]["visibility"] != "STV_HIDDEN"'
      new: ''

- name: argument-sizes-in-symbol-table-order
  suite: kernel_loading
  first: test_binaries.py
  what: Argument sizes are paired with symbols in table order and not by address.
  edits:
    - file: harness/npurig/kernels/elf.py
      old: (each["st_shndx"], each["st_value"])
      new: each["st_shndx"]

- name: sync-address-on-every-chip
  suite: kernel_loading
  first: test_binaries.py
  what: The address for synchronisation is counted among the arguments on the 950 too.
  edits:
    - file: harness/npurig/kernels/binary.py
      old: chip.arch == _ARCH_WITH_SYNC_ADDRESS
      new: chip.arch >= _ARCH_WITH_SYNC_ADDRESS

- name: task-ratio-reversed
  suite: kernel_loading
  first: test_binaries.py
  what: The ratio of cube to vector cores is read the wrong way round.
  edits:
    - file: harness/npurig/kernels/elf.py
      old: '"{}:{}".format'
      new: '"{1}:{0}".format'

- name: surplus-arguments-accepted
  suite: kernel_loading
  first: test_machine_code.py
  what: A launch of machine code may pass more bytes of arguments than the binary records.
  edits:
    - file: emulator/npurig_emulator/machine_code.py
      old: size + from_runtime != _aligned
      new: size + from_runtime < _aligned

- name: checksum-stand-in-before-function
  suite: kernel_loading
  first: test_machine_code.py
  what: The stand-in for a whole binary is preferred to a function's own.
  edits:
    - file: emulator/npurig_emulator/machine_code.py
      old: (function.name, binary.sha256, binary.name)
      new: (binary.sha256, function.name, binary.name)

# Emulated models

- name: fused-chain-rounds-only-at-its-end
  suite: kernel_loading
  first: test_built_models.py
  what: A fused add and cast keeps its sum in float32 and never rounds it to float16.
  edits:
    - file: emulator/npurig_emulator/models/ops.py
      old: dtype = output.dtype if member == "cast" else dtype
      new: dtype = output.dtype

- name: fractal-tiles-in-row-order
  suite: kernel_loading
  first: test_built_models.py
  what: FRACTAL_NZ stores rows of tiles and not columns, in both directions alike.
  edits:
    - file: emulator/npurig_emulator/models/ops.py
      old: np.moveaxis(padded.reshape(*batch, down, _TILE, across, _TILE), -2, -4)
      new: padded.reshape(*batch, down, _TILE, across, _TILE).swapaxes(-2, -3).reshape(*batch, across, down, _TILE, _TILE)
    - file: emulator/npurig_emulator/models/ops.py
      old: np.moveaxis(tiles, -4, -2).reshape
      new: tiles.reshape(*batch, down, across, _TILE, _TILE).swapaxes(-2, -3).reshape

- name: gemm-alpha-and-beta-swapped
  suite: kernel_loading
  first: test_built_models.py
  what: GEMM takes its two scalars in the wrong order.
  edits:
    - file: emulator/npurig_emulator/models/ops.py
      old: wide[3].item() * product + wide[4].item()
      new: wide[4].item() * product + wide[3].item()

- name: transpose-by-the-inverse-order
  suite: kernel_loading
  first: test_built_models.py
  what: Transpose applies the inverse of its order of axes.
  edits:
    - file: emulator/npurig_emulator/models/ops.py
      old: values.transpose(order)
      new: values.transpose(np.argsort(order))

- name: model-float16-never-saturates
  suite: kernel_loading
  first: test_built_models.py
  what: Only float32 results saturate on the chips that have no infinity.
  soc: 310P
  edits:
    - file: emulator/npurig_emulator/models/ops.py
      old: '"saturate" and dtype in _FLOATS'
      new: '"saturate" and dtype == "float32"'

- name: weights-read-from-the-start
  suite: kernel_loading
  first: test_built_models.py
  what: Every constant is read from the start of the weights.
  edits:
    - file: emulator/npurig_emulator/models/plan.py
      old: weights.part(place.offset, place.nbytes)
      new: weights.part(0, place.nbytes)

- name: atomic-output-overwritten
  suite: kernel_loading
  first: test_built_models.py
  what: A kernel that adds to its output overwrites it, so a missing MemSet goes unseen.
  edits:
    - file: emulator/npurig_emulator/models/run.py
      old: 'if index in step.atomic:'
      new: 'if index + 1 in step.atomic:'

# The CANN backend

- name: cann-arguments-each-at-8
  suite: kernel_loading
  first: test_machine_code.py
  what: Every argument of machine code is put at a multiple of 8 bytes.
  device: loopback
  edits:
    - file: harness/npurig/cann/programs.py
      old: (4 if len(value) % 8 else 8)
      new: '8'

- name: cann-narrow-scalars-packed-tight
  suite: kernel_loading
  first: test_machine_code.py
  what: Scalars of 1 and 2 bytes are packed at their own alignment and not at 4.
  device: loopback
  edits:
    - file: harness/npurig/cann/programs.py
      old: (4 if len(value) % 8 else 8)
      new: min(len(value), 8)

- name: cann-tensor-offset-dropped
  suite: kernel_loading
  first: test_streams.py
  what: A kernel gets the address of a whole buffer in place of its slice.
  device: loopback
  edits:
    - file: harness/npurig/cann/programs.py
      old: address(argument.tensor) + argument.origin
      new: address(msgspec.structs.replace(argument.tensor, offset=0)) + argument.origin

- name: cann-json-left-behind
  suite: kernel_loading
  first: test_machine_code.py
  what: The .json is saved under a name at which the runtime does not look.
  device: loopback
  edits:
    - file: harness/npurig/cann/programs.py
      old: path.with_suffix(".json")
      new: Path(f"{path}.json")

- name: cann-model-on-the-default-stream
  suite: kernel_loading
  first: test_built_models.py
  what: A model is always queued on the default stream.
  device: loopback
  edits:
    - file: harness/npurig/cann/models.py
      old: streams.handle(command.stream)
      new: streams.handle(0)

- name: cann-module-unloaded-under-its-launch
  suite: kernel_loading
  first: test_streams.py
  what: A module is unloaded at once, while its launch may still be queued.
  device: loopback
  edits:
    - file: harness/npurig/cann/programs.py
      old: 'self._session.streams.after_all_work(self._acl.release, '
      new: self._acl.release(

# Streams and events

- name: event-follows-its-stream
  suite: kernel_loading
  first: test_streams.py
  what: An event also stands for work that is queued after it was recorded.
  edits:
    - file: emulator/npurig_emulator/streams.py
      old: dict(self._clock(command.stream))
      new: self._clock(command.stream)

- name: write-after-read-across-streams-allowed
  suite: kernel_loading
  first: test_streams.py
  what: Overwriting what another stream may still be reading is not reported.
  edits:
    - file: emulator/npurig_emulator/streams.py
      old: (writes or access.writes)
      new: access.writes

- name: one-stream-wait-covers-all
  suite: kernel_loading
  first: test_streams.py
  what: Waiting for one stream counts as waiting for all of them.
  edits:
    - file: emulator/npurig_emulator/streams.py
      old: self._clocks.values() if command.stream is None
      new: self._clocks.values() if not command.stream

# Whole kernels

- name: row-gaps-in-bytes
  suite: kernel_loading
  first: test_copies.py
  what: The gaps between the rows of a DataCopy count bytes and not blocks.
  soc: 310P
  edits:
    - file: emulator/npurig_emulator/ascendc/library/memory/copies.py
      old: 'size + target_gap, size + source_gap):'
      new: 'size + target_gap // BLOCK_BYTES, size + source_gap // BLOCK_BYTES):'

- name: padded-copy-ub-gap-in-bytes
  suite: kernel_loading
  first: test_copies.py
  what: The gap on the UB side of an outward DataCopyPad counts bytes and not blocks.
  soc: 910B
  edits:
    - file: emulator/npurig_emulator/ascendc/library/memory/copies.py
      old: (size) + gap_blocks * BLOCK_BYTES
      new: (size) + gap_blocks

- name: copy-count-not-cut-to-blocks
  suite: kernel_loading
  first: test_copies.py
  what: DataCopy moves the elements that do not fill a block, which a card drops.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/memory/copies.py
      old: count * bits // _BLOCK_BITS * BLOCK_BYTES
      new: count * bits // 8

- name: left-padding-in-bytes
  suite: kernel_loading
  first: test_copies.py
  what: The padding of a DataCopyPad counts bytes and not elements.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/memory/copies.py
      old: elements * dtype.itemsize for elements
      new: elements for elements

- name: atomic-mode-never-cleared
  suite: kernel_loading
  first: test_copies.py
  what: SetAtomicNone leaves later copies atomic.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/memory/copies.py
      old: Settings).atomic = ""
      new: Settings).atomic_type = np.dtype(np.float32)

- name: ub-tensors-do-not-alias
  suite: kernel_loading
  first: test_pipes.py
  what: Each UB tensor has bytes of its own, so tensors at one address do not alias.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/memory.py
      old: self.whole.data[start:stop], self.whole.defined[start:stop]
      new: self.whole.data[start:stop].copy(), self.whole.defined[start:stop].copy()

- name: ub-size-not-enforced
  suite: kernel_loading
  first: test_pipes.py
  what: A buffer only has to start inside the UB.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/memory.py
      old: 'if stop > capacity:'
      new: 'if start > capacity:'

- name: ub-of-the-950-on-a-910b
  suite: kernel_loading
  first: test_pipes.py
  what: A 910B is given the UB of a 950.
  soc: 910B
  edits:
    - file: harness/npurig/device/chips.py
      old: '"910B", 2201, 192, "Ascend910B", ("1'
      new: '"910B", 2201, 248, "Ascend910B", ("1'

- name: write-after-read-between-pipes-allowed
  suite: kernel_loading
  first: test_pipes.py
  what: A copy that overwrites what another pipe may still be reading is not reported.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/hazards.py
      old: self._follow(core, span.reads.values(), use, address)
      new: pass

- name: any-flag-orders-every-pipe
  suite: kernel_loading
  first: test_pipes.py
  what: Waiting for a flag orders all pipes, so the wrong flag passes for the right one.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/core/flags.py
      old: core.clocks.wait(target, found[0])
      new: core.clocks.drain()

- name: flag-set-twice-accepted
  suite: kernel_loading
  first: test_pipes.py
  what: A flag that is set twice before its wait is not reported.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/core/flags.py
      old: 'if flag in raised:'
      new: 'if event in raised:'

- name: queue-is-last-in-first-out
  suite: kernel_loading
  first: test_queues.py
  what: DeQue gives the newest tensor and not the oldest.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/core/queues.py
      old: else queue.waiting[0]
      new: else queue.waiting[-1]

- name: queue-buffers-not-rounded-up
  suite: kernel_loading
  first: test_queues.py
  what: InitBuffer does not round its size up to whole blocks.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/core/buffers.py
      old: "size = whole_blocks(size)\n        if len"
      new: "size += -size % 4\n        if len"

- name: mask-words-swapped
  suite: kernel_loading
  first: test_vector_calls.py
  what: SetVectorMask takes its high and low words in the wrong order.
  soc: 910B
  edits:
    - file: emulator/npurig_emulator/ascendc/library/memory/masks.py
      old: high << 64 | low
      new: low << 64 | high

- name: fused-mul-add-accumulates
  suite: kernel_loading
  first: test_vector_calls.py
  what: FusedMulAdd adds the product to its destination, as MulAddDst does.
  soc: 910B
  edits:
    - file: emulator/npurig_emulator/ascendc/library/memory/lanewise.py
      old: '_Call(lambda do, a, b, old: do("fma", a, old, b)'
      new: '_Call(lambda do, a, b, old: do("fma", a, b, old)'

- name: compare-le-and-ge-swapped
  suite: kernel_loading
  first: test_vector_calls.py
  what: The numbers of two comparison modes are exchanged.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/memory/selection.py
      old: '"EQ", "LE", "GE"'
      new: '"EQ", "GE", "LE"'

- name: gather-ignores-its-base
  suite: kernel_loading
  first: test_vector_calls.py
  what: Gather and Scatter leave out their base address.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/memory/layout.py
      old: .astype(np.int64) + base, unit)
      new: .astype(np.int64), unit)

- name: merge-stops-one-short
  suite: kernel_loading
  first: test_basic_calls.py
  what: A MrgSort that stops leaves out the last record of the list that ends.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/memory/sorting.py
      old: ends - 1).argmax() + 1]
      new: ends - 1).argmax()]

- name: quantisation-offset-unsigned
  suite: kernel_loading
  first: test_basic_calls.py
  what: CastDequant takes its nine-bit offset for unsigned.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/memory/fused_casts.py
      old: .astype(np.int32) ^ 256) - 256
      new: .astype(np.int32))

- name: slices-without-gaps
  suite: kernel_loading
  first: test_basic_calls.py
  what: A copy by slice leaves out the gaps between the pieces of a row.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/memory/slices.py
      old: source[i * (length + fromSlices->stride)]
      new: source[i * length]

- name: reduce-index-before-value
  suite: kernel_loading
  first: test_vector_calls.py
  what: ReduceMax and its kin put the index before the value.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/memory/reductions.py
      old: columns[::-1] if order == _INDEX_VALUE
      new: columns[::-1] if order == _VALUE_INDEX

- name: sum-in-the-order-of-another-chip
  suite: kernel_loading
  first: test_vector_calls.py
  what: ReduceSum on a 910B adds its repeats in the order of the 950.
  soc: 910B
  edits:
    - file: emulator/npurig_emulator/ascendc/library/memory/reductions.py
      old: 'if count and core.chip.arch == 2201:'
      new: 'if count and core.chip.arch == 2002:'

- name: scalar-division-floors
  suite: kernel_loading
  first: test_kernel_source.py
  what: A kernel's scalar integers divide as in Python, towards minus infinity.
  edits:
    - file: emulator/npurig_emulator/ascendc/translate/runtime.py
      old: return left // right if (left < 0) == (divisor(right) < 0) else -(-left // right)
      new: return left // divisor(right)

- name: scalar-stores-need-no-flush
  suite: kernel_loading
  first: test_hidden_state.py
  what: A scalar store counts as written back once it is ordered, though nothing has flushed it.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/scalar_cache.py
      old: _is_over(core, each, each.flushed_when, pipe)
      new: _is_over(core, each, each.stored_when, pipe)

- name: settings-end-with-their-launch
  suite: kernel_loading
  first: test_hidden_state.py
  what: Every launch starts with atomic mode off, whatever the one before it left.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/leftovers.py
      old: self._before | self._after, {}
      new: self._before, {}

- name: select-takes-no-scratch
  suite: kernel_loading
  first: test_hidden_state.py
  what: Data in the last 8 KiB of the UB survives a Select.
  soc: 910B
  edits:
    - file: emulator/npurig_emulator/ascendc/library/memory/reserve.py
      old: '"V", site.place, defined=False)'
      new: '"V", site.place)'

- name: call-in-place-races-with-itself
  suite: kernel_loading
  first: test_hidden_state.py
  what: With automatic sync off, a call whose repeats add to one result is reported as missing a barrier.
  soc: 910B
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/hazards.py
      old: earlier.time > core.call_start
      new: earlier.time > core.clocks.now

- name: left-matrix-in-the-other-chip-s-layout
  suite: kernel_loading
  first: test_cube.py
  what: Mmad reads L0A as Nz on a 910B.
  soc: 910B
  edits:
    - file: emulator/npurig_emulator/ascendc/library/cube/products.py
      old: 'FRACTAL_BYTES) if is_950 else (FRACTAL'
      new: 'FRACTAL_BYTES) if not is_950 else (FRACTAL'

- name: small-products-need-no-barrier
  suite: kernel_loading
  first: test_cube.py
  what: Two small Mmad calls on the same results are taken to be ordered.
  soc: 910B
  edits:
    - file: emulator/npurig_emulator/ascendc/library/cube/products.py
      old: '_ORDERED_FROM = 10'
      new: '_ORDERED_FROM = 1'

- name: scale-keeps-its-low-bits
  suite: kernel_loading
  first: test_cube.py
  what: A scale of Fixpipe is used with all 23 bits of its fraction.
  soc: 910B
  edits:
    - file: emulator/npurig_emulator/ascendc/library/cube/quantisation.py
      old: '0xFFFFE000'
      new: '0xFFFFFFFF'

- name: cross-core-wait-orders-nothing
  suite: kernel_loading
  first: test_cube.py
  what: A vector core that has waited for its cube core is still reported as racing with it.
  soc: 910B
  edits:
    - file: emulator/npurig_emulator/ascendc/library/core/cross_core.py
      old: 'core.clocks.wait(pipe, counter.popleft().seen_from_inside(core.block))'
      new: 'counter.popleft()'

- name: operator-output-not-cleared
  suite: kernel_loading
  first: test_operator_projects.py
  what: An output with an InitValue is left as it was allocated.
  edits:
    - file: harness/npurig/projects/operators/launch.py
      old: "if initial is not None:"
      new: "if initial:"

- name: template-argument-is-its-index
  suite: kernel_loading
  first: test_operator_projects.py
  what: A kernel's template is given an integer's place in its list, and not the integer.
  edits:
    - file: harness/npurig/projects/operators/template_keys.py
      old: listed[code] if kind == "UINT" else code
      new: code

- name: softmax-counts-the-padding
  suite: kernel_loading
  first: test_high_level_rows.py
  what: SoftMax takes the columns past oriSrcK as elements.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/highlevel/softmax.py
      old: 'return Matrix(rows, columns, stride, height'
      new: 'return Matrix(rows, stride, stride, height'

- name: flash-forgets-the-earlier-sum
  suite: kernel_loading
  first: test_high_level_rows.py
  what: SoftmaxFlash does not correct the earlier pieces' sum for a new maximum.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/highlevel/softmax_flash.py
      old: 'return powers, factor * old_total + total, greatest, factor, own'
      new: 'return powers, old_total + total, greatest, factor, own'

- name: norm-adds-epsilon-late
  suite: kernel_loading
  first: test_high_level_rows.py
  what: A norm adds epsilon to the deviation, and not to the variance.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/highlevel/norms.py
      old: '1 / np.sqrt(variance + float(epsilon))'
      new: '1 / (np.sqrt(variance) + float(epsilon))'

- name: radix-sort-descends
  suite: kernel_loading
  first: test_high_level_rows.py
  what: A radix sort descends by default.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/highlevel/sorts.py
      old: '~rank if descends else rank'
      new: 'rank if descends else ~rank'

- name: quantising-rounds-ties-away
  suite: kernel_loading
  first: test_high_level_rows.py
  what: AscendQuant rounds a tie away from zero.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/highlevel/quantisation.py
      old: '_to_bytes(result, target, "CAST_RINT")'
      new: '_to_bytes(result, target, "CAST_ROUND")'
