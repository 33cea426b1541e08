# Every key, and every way to write a number, of version 1. Later releases must open this file as it is.
version: 1
name: stored
axes: [rows, columns]
inputs:
  - {name: x, dtype: float16}
  - {name: keep, dtype: bool, axes: [columns]}
  - {name: bits, dtype: int32, axes: [rows, columns]}
scalars:
  - {name: beta, dtype: float32}
nodes:
  - {name: wide, op: cast, args: [x], attrs: {to: float32}}
  - {name: scaled, op: mul, args: [wide, beta]}
  - {name: masked, op: where, args: [keep, scaled, -.inf]}
  - {name: top, op: reduce_max, args: [masked]}
  - {name: marked, op: where, args: [keep, scaled, .nan]}
  - {name: nudged, op: add, args: [scaled, 1e-5]}
  - {name: small, op: cast, args: [nudged], attrs: {to: int16, round: ceil, saturate: true}}
  - {name: low, op: and, args: [bits, 0xff]}
outputs: [top, marked, small, low]
