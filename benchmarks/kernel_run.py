"""`npurig kernel run` on a small file against `python -c "import numpy"`: CPU time, children included, best of 7.

The first run finds the cache of clang's output empty, and is shown apart.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

SOURCE = """#include "kernel_operator.h"
using namespace AscendC::Reg;
template <class T> __simd_vf__ inline void square(__ubuf__ T* y, __ubuf__ T* x, uint32_t n, uint16_t turns)
{
    RegTensor<T> value;
    for (uint16_t i = 0; i < turns; ++i) {
        MaskReg mask = UpdateMask<T>(n);
        LoadAlign(value, x + i * 64);
        Mul(value, value, value, mask);
        StoreAlign(y + i * 64, value, mask);
    }
}
"""
RUN = "-m npurig kernel run square.asc --entry square<float> out:y.npy:float32:4096 in:x.npy 4096 64"


def cpu_seconds(words, folder):
    # Bytecode is cached, as after an install. One BLAS thread keeps idle threads out of numpy's time.
    settings = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/cache", "OPENBLAS_NUM_THREADS": "1"}
    settings["XDG_CACHE_HOME"] = f"{folder}/user-cache"
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *words], cwd=folder, env=os.environ | settings, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


with tempfile.TemporaryDirectory() as folder:
    x = np.arange(4096, dtype=np.float32)
    Path(folder, "square.asc").write_text(SOURCE)
    np.save(Path(folder, "x.npy"), x)
    cpu_seconds(RUN.split(), folder)  # writes the bytecode
    shutil.rmtree(Path(folder, "user-cache"))
    first = cpu_seconds(RUN.split(), folder)
    ours, peer = np.min(
        [(cpu_seconds(RUN.split(), folder), cpu_seconds(["-c", "import numpy"], folder)) for _ in range(7)], 0
    )
    np.testing.assert_array_equal(np.load(Path(folder, "y.npy")), x * x)
print(f"kernel run {ours * 1e3:.0f} ms, import numpy {peer * 1e3:.0f} ms: {ours / peer:.1f} times (at most 5)")
print(f"with an empty cache {first * 1e3:.0f} ms: {first / peer:.1f} times")
