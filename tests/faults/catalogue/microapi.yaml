- name: tail-mask-one-short
  suite: microapi
  first: test_casts.py
  what: The generated tail mask enables one element too few.
  edits:
    - file: harness/npurig/microapi/vector_function.py
      old: sreg_{last} = element_count;
      new: sreg_{last} = element_count - 1;

- name: loop-drops-the-tail
  suite: microapi
  first: test_casts.py
  what: The generated loop count rounds down, so a partly filled register is never computed.
  edits:
    - file: harness/npurig/microapi/vector_function.py
      old: (element_count + ELEMENT_PER_VECTOR_LENGTH - 1) /
      new: element_count /

- name: select-operands-swapped
  suite: microapi
  first: test_elementwise.py
  what: Select is given its two values in the wrong order.
  edits:
    - file: harness/npurig/microapi/calls.py
      old: '*node.operands[1:], node.operands[0])'
      new: '*node.operands[:0:-1], node.operands[0])'

- name: cast-to-integer-rounds-by-default
  suite: microapi
  first: test_casts.py
  what: A cast to an integer with no stated rounding goes to the nearest, where GE truncates.
  edits:
    - file: harness/npurig/microapi/casts.py
      old: '"trunc" if target in INTEGERS else "rint"'
      new: '"rint"'

- name: constants-keep-six-decimals
  suite: microapi
  first: test_elementwise.py
  what: Float constants are printed with six decimals, as GE prints a slope.
  edits:
    - file: harness/npurig/microapi/tensors.py
      old: '{float(np.format_float_scientific(np.float32(self.number)))!r}f'
      new: '{self.number:f}f'

- name: no-wait-before-copy-out
  suite: microapi
  first: test_casts.py
  what: The generated kernel copies a result out without waiting for the vector unit.
  edits:
    - file: harness/npurig/microapi/text.py
      old: '*_handover("V_MTE3"), '
      new: ''

- name: no-wait-before-next-tile
  suite: microapi
  first: test_fused.py
  what: The next tile's input may overwrite what the last tile still reads.
  edits:
    - file: harness/npurig/microapi/text.py
      old: ', *_handover("MTE3_MTE2")]'
      new: ']'

- name: no-wait-after-a-reduction
  suite: microapi
  first: test_fused.py
  what: A pass that only reduces does not wait before its next tile is copied in.
  edits:
    - file: harness/npurig/microapi/text.py
      old: '[*lines, *_handover("V_MTE2")]'
      new: lines

- name: accumulator-zeroed-by-the-tail
  suite: microapi
  first: test_fused.py
  what: A reduction accumulates in the default mode, so the tail mask clears its other lanes.
  edits:
    - file: harness/npurig/microapi/calls.py
      old: MaskMergeMode::MERGING>
      new: MaskMergeMode::ZEROING>

- name: long-rows-are-not-reloaded
  suite: microapi
  first: test_graphs.py
  what: A later pass reloads a row only if it is longer than two tiles.
  edits:
    - file: harness/npurig/microapi/text.py
      old: '> TILE)'
      new: '> 2 * TILE)'

- name: trait-saturation-ignored
  suite: microapi
  first: test_casts.py
  what: The kernel leaves CTRL bit 60 set, so a cast's own saturation is ignored.
  edits:
    - file: harness/npurig/microapi/text.py
      old: SetCtrlSpr<60, 60>(0)
      new: SetCtrlSpr<60, 60>(1)

- name: saturating-trait-shares-a-name
  suite: microapi
  first: test_casts.py
  what: A saturating cast's trait gets the name of the plain one.
  edits:
    - file: harness/npurig/microapi/casts.py
      old: (f"{name}_sat", "SAT")
      new: (name, "SAT")

- name: mask-not-packed-for-long-lanes
  suite: microapi
  first: test_casts.py
  what: Narrow values in 64-bit lanes are stored under the unpacked mask.
  edits:
    - file: harness/npurig/microapi/vector_function.py
      old: "packed, f\"{local.name}_mask\"\n"
      new: "packed, mask\n"

- name: rows-aligned-for-the-widest-type
  suite: microapi
  first: test_graphs.py
  what: A tile's rows are counted as if the narrowest tensor were padded like the widest.
  edits:
    - file: harness/npurig/microapi/plan.py
      old: BLOCK_BYTES // min(local.width
      new: BLOCK_BYTES // max(local.width

- name: large-constants-pass-through-a-double
  suite: microapi
  first: test_elementwise.py
  what: An integer argument is turned into a float, and loses its digits past 2^53.
  edits:
    - file: harness/npurig/microapi/graph.py
      old: return int(argument)
      new: return float(argument)

- name: yaml-negative-zero-loses-its-sign
  suite: microapi
  first: test_graphs.py
  what: The argument -0 in a graph file becomes +0.
  edits:
    - file: harness/npurig/microapi/graph_file.py
      old: -0.0 if number == 0 and text.startswith("-") else number
      new: number

- name: bool-input-must-be-one
  suite: microapi
  first: test_graphs.py
  what: A bool input holds only where its byte is exactly 1.
  edits:
    - file: harness/npurig/microapi/vector_function.py
      old: CMPMODE::NE>", value, data, Constant(0,
      new: CMPMODE::EQ>", value, data, Constant(1,

- name: pass-gets-the-wrong-scalars
  suite: microapi
  first: test_graphs.py
  what: A pass that uses only some scalars is handed the first ones.
  edits:
    - file: harness/npurig/microapi/text.py
      old: '[value.variable for value in step.scalars]'
      new: '[value.variable for value in plan.scalars[: len(step.scalars)]]'

- name: broadcast-does-not-add-the-axis
  suite: microapi
  first: test_graphs.py
  what: A broadcast row value keeps the shape of a row value.
  edits:
    - file: harness/npurig/microapi/graph.py
      old: "            varies = Varies.BY_ELEMENT\n        self"
      new: "            varies = max(varies, Varies.BY_ROW)\n        self"

- name: approximate-step-compared-exactly
  suite: microapi
  first: test_graphs.py
  what: A float16 division is not marked as approximate, so lockstep would hold a card to the emulator's bits.
  edits:
    - file: harness/npurig/microapi/calls.py
      old: return node.result.dtype == "float16"
      new: return False

- name: float-division-not-precise
  suite: microapi
  first: test_graphs.py
  what: A float32 division is emitted without the precise mode, which only a card would show.
  edits:
    - file: harness/npurig/microapi/calls.py
      old: MaskMergeMode::ZEROING, true}}
      new: MaskMergeMode::ZEROING, false}}

- name: sum-in-numpys-order
  suite: microapi
  first: test_memory_calls.py
  what: Floats are summed in numpy's order, not in pairs of neighbours.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/reduction.py
      old: if not is_float(values.dtype) and not control
      new: if not control

- name: round-ties-to-even
  suite: microapi
  first: test_casts.py
  what: CAST_ROUND takes a tie to even, not away from zero.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/conversion.py
      old: '"CAST_ROUND": _ties_away'
      new: '"CAST_ROUND": np.rint'

- name: multiply-add-rounds-twice
  suite: microapi
  first: test_register_arithmetic.py
  what: A fused multiply-add rounds its product first.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/arithmetic.py
      old: 'if not is_float(left.dtype) or left.dtype == np.float64:'
      new: 'if left.dtype != np.float16:'

- name: integer-division-floors
  suite: microapi
  first: test_elementwise.py
  what: Integers divide as in Python, towards minus infinity.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/arithmetic.py
      old: "    quotient = quotient + ((remainder != 0) & ((left < 0) != (divisor < 0)))\n"
      new: ''

- name: sqrt-keeps-subnormals
  suite: microapi
  first: test_elementwise.py
  what: Sqrt does not flush a subnormal input.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/arithmetic.py
      old: Operation(np.sqrt, flushes_inputs=True)
      new: Operation(np.sqrt)

- name: long-to-float-rounds-twice
  suite: microapi
  first: test_casts.py
  what: An int64 goes to float through a double, and is rounded twice.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/conversion.py
      old: < 2.0**53, values, sticky)
      new: < 2.0**64, values, sticky)

- name: integer-subtraction-never-saturates
  suite: microapi
  first: test_register_arithmetic.py
  what: CTRL bit 53 clamps sums and products, but not differences.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/arithmetic.py
      old: Operation(np.subtract, overflows=True)
      new: Operation(np.subtract)

- name: saturation-bits-swapped
  suite: microapi
  first: test_register_casts.py
  what: With bit 60 set, bit 48 governs casts to integers and bit 59 casts to floats.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/arithmetic.py
      old: 48 if to_float else 59
      new: 59 if to_float else 48

- name: complex-product-sign
  suite: microapi
  first: test_register_arithmetic.py
  what: The real part of a complex product adds where it should subtract.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/complex_numbers.py
      old: sub(mul(a, c), mul(b, d))
      new: add(mul(a, c), mul(b, d))

- name: nibbles-in-the-wrong-order
  suite: microapi
  first: test_register_casts.py
  what: The high half of a byte is taken for the first 4-bit element.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/small_formats.py
      old: '[packed & np.uint8(15), packed >> np.uint8(4)]'
      new: '[packed >> np.uint8(4), packed & np.uint8(15)]'

- name: fp8-ties-away
  suite: microapi
  first: test_casts.py
  what: A tie goes away from zero in a cast to fp8.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/small_formats.py
      old: (rounding == "CAST_ROUND"))
      new: (rounding == "CAST_RINT"))

- name: pair-halves-swapped
  suite: microapi
  first: test_register_arithmetic.py
  what: A pair of registers is split with its high words first.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/registers.py
      old: enumerate((self, self.upper))
      new: enumerate((self.upper, self))

- name: narrowing-cast-ignores-layout
  suite: microapi
  first: test_register_arithmetic.py
  what: A narrowing cast always writes the lanes of RegLayout::ZERO.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/register/casts.py
      old: self.count, self.narrow)
      new: self.count, slice(0, None, self.narrow.step))

- name: compare-ignores-its-mask
  suite: microapi
  first: test_register_arithmetic.py
  what: Compare leaves a result in disabled lanes.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/register/masks.py
      old: "        holds = holds if enabled is None else holds & enabled\n"
      new: ''

- name: mask-not-ignores-its-mask
  suite: microapi
  first: test_register_movement.py
  what: Not on a mask sets the bits that its own mask disables.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/register/masks.py
      old: 'lambda a, mask: ~a & mask'
      new: 'lambda a, mask: ~a'

- name: pack-ignores-highest
  suite: microapi
  first: test_register_movement.py
  what: Pack always fills the low half of its register.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/register/moves.py
      old: half = half_of(site, count)
      new: 'half = np.s_[: count // 2]'

- name: first-borrow-dropped
  suite: microapi
  first: test_register_arithmetic.py
  what: A subtraction with a carry out forgets the 1 of the two's complement.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/register/lanewise.py
      old: else subtracts)
      new: else 0)

- name: histogram-counts-disabled-lanes
  suite: microapi
  first: test_register_reductions.py
  what: Histograms counts the lanes that its mask disables.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/register/reductions.py
      old: "        values = values if enabled is None else np.where(enabled, values, ignored)\n"
      new: ''

- name: block-repeat-stride-in-elements
  suite: microapi
  first: test_register_memory.py
  what: The post-update stride of a block copy counts elements, not 32-byte blocks.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/register/aligned.py
      old: unit or site.element().size,
      new: site.element().size,

- name: squeezed-stores-overlap
  suite: microapi
  first: test_register_memory.py
  what: A store after Squeeze does not add its count to those before it.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/register/unaligned.py
      old: control.ar + updates * control.squeezed
      new: updates * control.squeezed

- name: gather-index-cut-to-8-bits
  suite: microapi
  first: test_findings.py
  what: A gather keeps its indices in too narrow a type.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/register/indexed.py
      old: .astype(np.uint32)
      new: .astype(np.uint8)

- name: update-mask-wraps-below-zero
  suite: microapi
  first: test_register_memory.py
  what: UpdateMask lowers its count by a whole register, and does not stop at 0.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/register/creation.py
      old: remaining.set(count - enabled)
      new: remaining.set(count - lanes & 0xFFFFFFFF)

- name: broadcast-load-needs-a-block
  suite: microapi
  first: test_findings.py
  what: Every load must be aligned to 32 bytes, even of one element.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/register/aligned.py
      old: alignment = min(size, BLOCK_BYTES)
      new: alignment = BLOCK_BYTES

- name: batch-keeps-its-first-register
  suite: microapi
  first: test_loops.py
  what: After a batch, registers hold the first iteration's values, not the last's.
  edits:
    - file: emulator/npurig_emulator/ascendc/translate/batched/state.py
      old: else rows[-1]
      new: else rows[0]

- name: batch-ends-an-iteration-early
  suite: microapi
  first: test_loops.py
  what: After a batch, counters and pointers are those of the iteration before the last.
  edits:
    - file: emulator/npurig_emulator/ascendc/translate/batched/state.py
      old: value.at(batch.iterations - 1)
      new: value.at(batch.iterations - 2)

- name: batch-ignores-accumulators
  suite: microapi
  first: test_loops.py
  what: A register that one iteration leaves for the next is batched as if it never changed.
  edits:
    - file: emulator/npurig_emulator/ascendc/translate/batched/state.py
      old: "            attributes.update(stale)\n"
      new: "            attributes.update({})\n"

- name: batch-trusts-its-guess-of-an-accumulator
  suite: microapi
  first: test_loops.py
  what: A batch does not check that each iteration leaves a carried register as the next was guessed to find it.
  edits:
    - file: emulator/npurig_emulator/ascendc/translate/batched/carried.py
      old: ' and np.array_equal(starts[1:], ends[:-1])'
      new: ''

- name: batch-trusts-its-guess
  suite: microapi
  first: test_loops.py
  what: A batch does not check that its integers really grew by a fixed step.
  edits:
    - file: emulator/npurig_emulator/ascendc/translate/batched/state.py
      old: 'if not _follows(kept[key], value, step):'
      new: 'if _position(kept[key], value) is None:'

- name: batch-ignores-shared-bytes
  suite: microapi
  first: test_loops.py
  what: Iterations are batched although one loads what the one before it stored.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/iterations.py
      old: 'if not self._independent(earlier, sweep):'
      new: 'if earlier.step != sweep.step:'

- name: batch-hides-accesses-from-the-pipe-check
  suite: microapi
  first: test_pipes.py
  what: The accesses of batched iterations never reach the check between pipes.
  edits:
    - file: emulator/npurig_emulator/ascendc/translate/batched/loop.py
      old: 'for access in joined(batch.accesses):'
      new: 'for access in joined(batch.accesses[:0]):'

- name: any-barrier-orders-everything
  suite: microapi
  first: test_findings.py
  what: A LocalMemBar of any kind is taken for a full one, so a wrong barrier is not reported.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/register/aligned.py
      old: ordering.barrier(first, second)
      new: ordering.barrier("VEC_ALL", "VEC_ALL")

- name: barrier-dropped
  suite: microapi
  first: test_findings.py
  what: LocalMemBar orders nothing, so correct code is reported.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/ordering.py
      old: self._floor[kind] |= waited
      new: self._floor[kind] |= NOTHING

- name: overtaking-store-not-reported
  suite: microapi
  first: test_findings.py
  what: A store that may overtake an earlier load is no longer reported.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/ordering.py
      old: "for loads in self._loads.values():"
      new: "for loads in ():"

- name: undefined-lanes-reduced-silently
  suite: microapi
  first: test_findings.py
  what: Reduce no longer passes on an undefined lane.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/register/reductions.py
      old: used_flaws((source,), mask, enabled, width)
      new: used_flaws((), mask, enabled, width)

- name: arithmetic-launders-undefined-lanes
  suite: microapi
  first: test_findings.py
  what: Only the first operand's undefined lanes reach a result.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/registers.py
      old: "            if source.flaws is not None:\n                suspects"
      new: "            if source.flaws is not None and source is sources[0]:\n                suspects"

- name: stores-need-half-the-alignment
  suite: microapi
  first: test_findings.py
  what: A store at a multiple of 16 bytes is no longer reported as misaligned.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/register/aligned.py
      old: source.data), BLOCK_BYTES,
      new: source.data), BLOCK_BYTES // 2,

- name: scatter-may-leave-its-buffer
  suite: microapi
  first: test_findings.py
  what: A scatter is checked against the end of the UB, not of its own buffer.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/vector_unit.py
      old: (addresses >= buffer.address + buffer.data.size)
      new: (addresses >= self._ub.data.size)

- name: open-stream-not-reported
  suite: microapi
  first: test_findings.py
  what: A stream of unaligned stores that is never flushed is no longer reported.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/register/unaligned.py
      old: "    unit.carries[carry] = None\n"
      new: ''

- name: overwriting-a-pending-read-not-reported
  suite: microapi
  first: test_pipes.py
  what: The check between pipes forgets reads, so a copy may overwrite what the vector unit still needs.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/hazards.py
      old: self._follow(core, span.reads.values(), use, address)
      new: pass

- name: fused-mul-add-operands-swapped
  suite: microapi
  first: test_memory_calls.py
  what: FusedMulAdd on tensors multiplies its two sources, like MulAddDst.
  edits:
    - file: emulator/npurig_emulator/ascendc/library/memory/lanewise.py
      old: '"FusedMulAdd": _Call(lambda do, a, b, old: do("fma", a, old, b)'
      new: '"FusedMulAdd": _Call(lambda do, a, b, old: do("fma", a, b, old)'

- name: 910b-sums-in-the-950s-order
  suite: microapi
  first: test_memory_calls.py
  what: A 910B's ReduceSum adds its repeats in the order of a 950.
  soc: 910B
  edits:
    - file: emulator/npurig_emulator/ascendc/library/memory/reductions.py
      old: 'if count and core.chip.arch == 2201:'
      new: 'if count and core.chip.arch == 2002:'

- name: cann-bfloat16-scalar-packed-as-half
  suite: microapi
  first: test_elementwise.py
  what: The CANN backend packs a bfloat16 scalar as a float16.
  device: loopback
  edits:
    - file: harness/npurig/cann/programs.py
      old: DTYPES[argument.dtype]).tobytes()
      new: DTYPES[argument.dtype.replace("bfloat", "float")]).tobytes()

- name: cann-scalar-passes-through-a-double
  suite: microapi
  first: test_elementwise.py
  what: The CANN backend turns every scalar into a float first, so 64-bit ones lose digits.
  device: loopback
  edits:
    - file: harness/npurig/cann/programs.py
      old: np.array(argument.value, DTYPES[argument.dtype])
      new: np.array(float(argument.value)).astype(DTYPES[argument.dtype])

- name: cann-negative-zero-scalar-loses-its-sign
  suite: microapi
  first: test_graphs.py
  what: The CANN backend packs any scalar that equals zero as zero bytes.
  device: loopback
  edits:
    - file: harness/npurig/cann/programs.py
      old: 'np.array(argument.value, '
      new: 'np.array(argument.value or 0, '

- name: cann-compile-options-dropped
  suite: microapi
  first: test_memory_calls.py
  what: The CANN backend hands aclrtc only the first of the user's options.
  device: loopback
  edits:
    - file: harness/npurig/cann/compiler.py
      old: '{chip.arch}", *source.options]'
      new: '{chip.arch}", *source.options[:1]]'

- name: chained-approximations-held-to-one-ulp
  suite: microapi
  first: test_graphs.py
  what: An output whose last step is approximate gets the rule ulp:1, although an earlier step is approximate too.
  edits:
    - file: harness/npurig/microapi/plan.py
      old: only_last = all(
      new: only_last = any(

- name: shuffle-leaves-its-group
  suite: microapi
  first: test_threads.py
  what: A shuffle down past the end of its group reads the next group, and not the caller's own value.
  edits:
    - file: emulator/npurig_emulator/ascendc/hardware/threads/warps.py
      old: _LANES + delta < first + width
      new: _LANES + delta < WARP_SIZE

- name: lanes-hide-a-race
  suite: microapi
  first: test_threads.py
  what: Threads that run as lanes take every earlier use of their own block to be over.
  edits:
    - file: emulator/npurig_emulator/ascendc/translate/threads/memory.py
      old: if not self._phases.is_over(each)]
      new: if each > self._phases.number]
