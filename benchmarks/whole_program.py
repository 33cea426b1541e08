"""`npurig exec` on the guide's program, against importing TensorFlow and numpy: CPU time, children included."""

import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

GUIDE = Path(__file__).parents[1] / "docs/guides/whole-programs.md"
EXEC = ["-m", "npurig", "exec", "count.asc"]


def cpu_seconds(words):
    settings = {"OPENBLAS_NUM_THREADS": "1", "XDG_CACHE_HOME": f"{folder}/cache"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *words], cwd=folder, env=os.environ | settings, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "count.asc").write_text(re.search(r"(?s)```cpp\n(.*?)```", GUIDE.read_text("utf-8"))[1])
    first = cpu_seconds(EXEC)
    rerun, numpy = (min(cpu_seconds(words) for _ in range(3)) for words in (EXEC, ["-c", "import numpy"]))
    print(f"a rerun {rerun:.2f} s, import numpy {numpy:.2f} s: {rerun / numpy:.1f} times (at most 10)", flush=True)
    tensorflow = cpu_seconds(["-c", "import tensorflow"])
    print(
        f"empty cache {first:.1f} s, import tensorflow {tensorflow:.1f} s: {first / tensorflow:.1f} times (at most 6)"
    )
