"""The model, inputs and compiled kernels that docs/guides/loading.md expects a user to bring."""

from pathlib import Path

import numpy as np

from npurig.kernels import build_binary
from npurig_suites.kernel_loading.nets import Net

ones, net = np.ones(4, np.float16), Net()
total = net.op("Add", [net.input(ones), net.input(ones)], "float16", ones.shape)
Path("add.om").write_bytes(net.build(total, soc="Ascend950PR_9599"))
np.save("a.npy", ones)
ones.tofile("b.bin")
np.save("sum.npy", 2 * ones)

Path("vendors").mkdir()
Path("vendors", "AddCustom.o").write_bytes(build_binary(["AddCustom_1"], soc="950"))
