"""Static models with what the emulator follows: tasks, offsets and weights. A card would need much more."""

import math
from typing import NamedTuple

import numpy as np

from npurig.kernels import Op, SubmodelSpec, Task, Tensor, TensorDesc, build_binary, build_model


class Value(NamedTuple):
    edge: str
    desc: TensorDesc
    offset: int
    constant: bool = False


def nbytes(desc):
    return math.prod(desc.shape) * np.dtype(desc.dtype).itemsize


def fused(members):
    return f"te_fused_op_{members}_{'0123456789abcdef' * 4}_0__kernel0"


class Net:
    def __init__(self):
        self.ops, self.tasks, self.kernels = [], [], {}
        self.weights, self.memory_size = b"", 0

    def reserve(self, desc):
        """The last tensor ends exactly where the memory does."""
        offset = self.memory_size + -self.memory_size % 512
        self.memory_size = offset + nbytes(desc)
        return offset

    def input(self, array, layout="ND", index=None):
        desc = TensorDesc(array.dtype.name, array.shape, layout)
        index = sum(op.type == "Data" for op in self.ops) if index is None else index
        return self._add("Data", {"index": index}, (), desc, self.reserve(desc))

    def const(self, array):
        desc = TensorDesc(array.dtype.name, array.shape, weight_size=array.nbytes, data_offset=len(self.weights))
        self.weights += array.tobytes()
        return self._add("Const", {"value": Tensor(desc)}, (), desc, 0)._replace(constant=True)

    def op(self, kind, inputs, dtype, shape, layout="ND", *, function=None, offset=None, **attrs):
        desc = TensorDesc(dtype, shape, layout)
        self._launch(function or f"te_{kind.lower()}")
        return self._add(kind, attrs, inputs, desc, self.reserve(desc) if offset is None else offset)

    def clear(self, offset, size):
        self._launch("te_memset")
        self.ops.append(Op(f"op{len(self.ops)}", "MemSet", workspace_offsets=[offset], workspace_sizes=[size]))

    def build(self, *outputs, soc):
        ops = [*self.ops, _op("out", "NetOutput", {}, outputs)]
        attrs = {"memory_size": self.memory_size}
        spec = SubmodelSpec(ops, self.kernels, [*self.tasks, Task("end-graph")], self.weights, attrs=attrs)
        return build_model(spec, soc=soc)

    def load(self, device, *outputs, **options):
        return device.load_model(self.build(*outputs, soc=device.chip.name), **options)

    def _launch(self, function):
        self.kernels[f"op{len(self.ops)}"] = build_binary([function])
        self.tasks.append(Task("kernel", op_id=len(self.ops), function=function, blocks=1))

    def _add(self, kind, attrs, inputs, desc, offset):
        name = f"op{len(self.ops)}"
        self.ops.append(_op(name, kind, attrs, inputs, output_descs=[desc], output_offsets=[offset]))
        return Value(f"{name}:0", desc, offset)


def _op(name, kind, attrs, inputs, **outputs):
    edges, descs, offsets, constant = zip(*inputs, strict=True) if inputs else [()] * 4
    attrs = attrs | {"is_input_const": constant}
    return Op(name, kind, attrs, inputs=edges, input_descs=descs, input_offsets=offsets, **outputs)
