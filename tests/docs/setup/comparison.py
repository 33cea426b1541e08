"""A kernel's output and its reference, as a user would bring them."""

import numpy as np

golden = np.linspace(1, 2, 4096 * 64).reshape(4096, 64)
output = golden.astype(np.float16)
np.save("golden.npy", golden)
np.save("output.npy", output)
for name, array in {"output.bin": output, "golden.bin": output, "golden64.bin": golden}.items():
    array.tofile(name)
