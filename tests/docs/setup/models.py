"""The models and compiled kernels that docs/guides/models.md expects a user to bring."""

from pathlib import Path

from npurig.kernels import Op, SubmodelSpec, Task, build_binary, build_model

for name, kernel in {"model": "relu_0", "before": "relu_0", "after": "relu_1"}.items():
    ops = [Op("x", "Data"), Op("relu", "Relu", {"_kernelname": kernel}, inputs=["x:0"])]
    spec = SubmodelSpec(ops, {kernel: build_binary([kernel])}, [Task("kernel", op_id=1, function=kernel, blocks=8)])
    Path(f"{name}.om").write_bytes(build_model(spec, soc="Ascend910B2"))

Path("vendors").mkdir()
for path in (Path("AddCustom.o"), Path("vendors", "AddCustom.o")):
    path.write_bytes(build_binary(["AddCustom_1"], args_size=40, soc="910B"))
