"""What the suites and the idle plugin cost, in wall time. Arguments choose parts: run, nightly, plugin."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# Bytecode is cached, as after an install, and the suites have no real files, as for most users.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("NPURIG_")}
ENVIRONMENT["PYTHONDONTWRITEBYTECODE"] = ""
RUN = ["-m", "npurig", "run", "-n", "2"]


def timed(words, folder):
    """Each run starts with an empty cache of clang's output, as in a fresh container."""
    with tempfile.TemporaryDirectory() as cache:
        environment = ENVIRONMENT | {"XDG_CACHE_HOME": cache}
        start = time.perf_counter()
        done = subprocess.run([sys.executable, *words], cwd=folder, env=environment, check=True, capture_output=True)
        return time.perf_counter() - start, done.stdout.decode()


def in_turns(first, second, turns, folder):
    """The median time of each, after a turn that writes the bytecode, and the last output of the first."""
    results = [(timed(first, folder), timed(second, folder)) for _ in range(turns + 1)][1:]
    return *(statistics.median(pair[side][0] for pair in results) for side in (0, 1)), results[-1][0][1]


def passed(output):
    return int(re.findall(r"(\d+) passed", output)[-1])


def run(folder):
    ours, peer, output = in_turns(RUN, ["-c", "import tensorflow"], 3, folder)
    print(f"{passed(output)} cases (at least 1,000) in {ours:.1f} s; import tensorflow {peer:.2f} s")
    print(f"{ours / peer:.1f} times, with an empty cache (at most 15)")


def nightly(folder):
    (usual, _), (deep, output) = timed(RUN, folder), timed([*RUN, "--size", "nightly"], folder)
    print(f"nightly size: {passed(output)} cases in {deep:.0f} s, {deep / usual:.1f} times the default's {usual:.0f} s")


def plugin(folder):
    # Other plugins stay out, so that their start-up does not shrink npurig's share.
    Path(folder, "test_other.py").write_text("def test_other():\n    assert 1 + 1 == 2\n")
    others = [
        f"-pno:{name}" for name in ("hypothesispytest", "pytest_cov", "random_order", "xdist", "xdist.looponfail")
    ]
    pytest = ["-m", "pytest", "-q", *others]
    installed, absent, _ = in_turns(pytest, [*pytest, "-pno:npurig"], 40, folder)
    print(f"one plain test: {installed * 1e3:.0f} ms with the plugin, {absent * 1e3:.0f} ms without")
    print(f"{installed / absent - 1:+.1%} (at most 10%)")


PARTS = {"run": run, "nightly": nightly, "plugin": plugin}
for name in sys.argv[1:] or PARTS:
    with tempfile.TemporaryDirectory() as folder:
        PARTS[name](folder)
